//! What Oxide and Kubernetes show to be wrong with a node, whatever is placed on it.

use super::context::Context;
use super::nodes::NodeState;
use super::service::ServiceState;
use crate::balancer::model::node_problem::NodeProblem;
use crate::base::clock::Moment;
use crate::cluster::{Endpoints, Readiness};
use crate::inventory::InstanceState;

const OUT_OF_SERVICE_TAINT: &str = "node.kubernetes.io/out-of-service";

pub fn instance_trouble(node: NodeState) -> Option<NodeProblem> {
    match node.instance.map(|instance| instance.state) {
        None if node.is_loading => None,
        None | Some(InstanceState::Destroyed) => Some(NodeProblem::InstanceMissing),
        Some(InstanceState::Stopping | InstanceState::Stopped) => Some(NodeProblem::InstanceStopped),
        Some(InstanceState::Failed) => Some(NodeProblem::InstanceFailed),
        Some(_) => None,
    }
}

/// What Kubernetes alone shows to be wrong with a published holder.
pub fn holder_trouble(cx: &Context, is_served: bool, node: NodeState) -> Option<NodeProblem> {
    // A control-plane outage turns all Nodes Unknown, a few seconds apart. The wait is for
    // traffic that may still flow, so a restart does not begin it anew for an unserved Service.
    node_trouble(node, |since| is_served && cx.wait_until(since.plus(cx.settings.settle_time)))
}

/// Whether a `Local` Service has lost its pods on a published holder.
pub fn pod_trouble(service: &ServiceState, node: NodeState) -> Option<NodeProblem> {
    (!still_has_pod(node, service.endpoints_on(node.name())?)).then_some(NodeProblem::NoReadyEndpoint)
}

pub fn still_has_pod(node: NodeState, endpoints: Endpoints) -> bool {
    // kube-proxy uses a draining pod until its successor on the same node is ready.
    // The pods of an Unknown node are marked unready with it, which is no news of their own.
    endpoints.ready_since.is_some()
        || (endpoints.draining && endpoints.starting)
        || node.known.record.ready == Readiness::Unknown
}

/// `is_settling` says whether to overlook trouble that began then and may pass.
pub fn node_trouble(node: NodeState, is_settling: impl Fn(Moment) -> bool) -> Option<NodeProblem> {
    let known = node.known;
    match known.record.ready {
        _ if known.record.has_taint(OUT_OF_SERVICE_TAINT) => Some(NodeProblem::NodeOutOfService),
        Readiness::False => Some(NodeProblem::NodeNotReady),
        Readiness::Unknown if !is_settling(known.readiness_since) => Some(NodeProblem::NodeUnreachable),
        _ => known
            .network_unavailable_since
            .filter(|&since| !is_settling(since))
            .map(|_| NodeProblem::NetworkUnavailable),
    }
}
