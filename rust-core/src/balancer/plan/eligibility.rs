//! Whether a node may take some of a frontend's addresses, and whether it may keep them.

use std::cmp::Reverse;
use std::collections::HashMap;

use super::context::Context;
use super::frontend::{Frontend, Held};
use super::nodes::{NodeState, NodeTable};
use super::port_table::Listener;
use super::ports::reserved_port;
use super::service::ServiceState;
use crate::balancer::model::history::Failure;
use crate::balancer::model::node_problem::NodeProblem;
use crate::balancer::model::retry::Retry;
use crate::balancer::model::step::Operation;
use crate::base::clock::Moment;
use crate::base::net::Family;
use crate::cluster::{Endpoints, Readiness};
use crate::inventory::{Attachment, InstanceState};

const EXCLUDE_LABEL: &str = "node.kubernetes.io/exclude-from-external-load-balancers";
const AUTOSCALER_TAINT: &str = "ToBeDeletedByClusterAutoscaler";
const OUT_OF_SERVICE_TAINT: &str = "node.kubernetes.io/out-of-service";

/// What some of a frontend's addresses need of a node.
#[derive(Clone)]
pub struct Requirements<'a, 'p> {
    pub cx: &'p Context<'a>,
    pub nodes: &'p NodeTable<'a>,
    pub frontend: &'p Frontend<'a>,
    pub addresses: Vec<Held<'a>>,
    /// Families of addresses that do not exist yet.
    pub unallocated: Vec<Family>,
    /// By node name, for `externalTrafficPolicy: Local`.
    pub endpoints: Option<&'p HashMap<&'a str, Endpoints>>,
}

impl<'a> Requirements<'a, '_> {
    /// The same frontend's, for other addresses.
    pub fn for_addresses(&self, addresses: impl IntoIterator<Item = Held<'a>>) -> Self {
        Self { addresses: addresses.into_iter().collect(), unallocated: Vec::new(), ..*self }
    }

    /// Those of the addresses that are neither on the node nor on their way to it.
    fn arriving(&self, node: NodeState) -> impl Iterator<Item = &Held<'a>> {
        let id = Some(node.id);
        self.addresses.iter().filter(move |&&held| held.address.instance != id && self.frontend.position(held) != id)
    }

    /// How many more external IPs the node would get.
    pub fn slots(&self, node: NodeState) -> usize {
        self.unallocated.len() + self.arriving(node).count()
    }

    pub fn endpoints_on(&self, node: NodeState) -> Option<Endpoints> {
        self.endpoints.map(|endpoints| endpoints.get(node.name()).copied().unwrap_or_default())
    }

    /// Whether a `Local` Service has no ready pod anywhere.
    pub fn has_no_pod(&self) -> bool {
        self.endpoints.is_some_and(|by_node| by_node.values().all(|endpoints| endpoints.ready_since.is_none()))
    }

    /// The node that an address is completely attached to. Until Oxide has said, a status that is served there vouches for it.
    pub fn finished_holder(&self, held: Held) -> Option<NodeState<'a>> {
        let (service, node) = (self.frontend.service, self.nodes.holder_of(held.address)?);
        let is_finished = match held.address.attachment.0 {
            Attachment::Finished => true,
            Attachment::Unfinished => false,
            Attachment::Unread | Attachment::Unreadable => {
                service.is_served()
                    && service.lists(held.address.ip)
                    && self.nodes.is_published(service.status(), node)
                    && !self.frontend.history.departures.contains_key(&held.address.id)
            }
        };
        (is_finished && self.frontend.history.destination_of(held.subject()).is_none()).then_some(node)
    }

    /// Why the addresses may not go to this node.
    pub fn why_not_take(&self, node: NodeState) -> Option<NodeProblem> {
        self.exclusion(node).or_else(|| self.why_not_working(node)).or_else(|| self.why_not_fit(node))
    }

    /// The worst reason why the addresses should leave this node.
    /// Only a node that the status already names gets the benefit of the doubt.
    pub fn why_not_keep(&self, node: NodeState) -> Option<NodeProblem> {
        let is_published = self.nodes.is_published(self.frontend.service.status(), node);
        let is_cordoned = self.cx.settings.move_on_cordon && node.known.record.is_cordoned();
        let problems = [
            if is_published { self.why_no_longer_working(node) } else { self.why_not_working(node) },
            self.why_not_fit(node),
            self.exclusion(node),
            is_cordoned.then_some(NodeProblem::NodeCordoned),
        ];
        problems.into_iter().flatten().min_by_key(|problem| Reverse(problem.impact()))
    }

    fn why_not_working(&self, node: NodeState) -> Option<NodeProblem> {
        let readiness = node_trouble(node, |_| false);
        let is_paused = node.instance.is_some_and(|instance| instance.state != InstanceState::Running);
        let lacks_endpoint = || self.endpoints_on(node).is_some_and(|endpoints| endpoints.ready_since.is_none());
        instance_trouble(node)
            .or(readiness)
            .or(is_paused.then_some(NodeProblem::InstanceNotRunning))
            .or_else(|| lacks_endpoint().then_some(NodeProblem::NoReadyEndpoint))
    }

    fn why_no_longer_working(&self, node: NodeState) -> Option<NodeProblem> {
        // kube-proxy uses a draining pod until its successor on the same node is ready.
        // The pods of an Unknown node are marked unready with it, which is no news of their own.
        let serves = |e: Endpoints| {
            e.ready_since.is_some() || (e.draining && e.starting) || node.known.record.ready == Readiness::Unknown
        };
        instance_trouble(node)
            .or_else(|| holder_trouble(self.cx, self.frontend.service, node))
            .or_else(|| self.endpoints_on(node).filter(|&e| !serves(e)).map(|_| NodeProblem::NoReadyEndpoint))
    }

    /// The stock controller's filters, and our selectors.
    fn exclusion(&self, node: NodeState) -> Option<NodeProblem> {
        let node = &node.known.record;
        let is_false = |value: &String| matches!(value.as_str(), "0" | "f" | "F" | "false" | "False" | "FALSE");
        let selectors = [&self.cx.settings.node_selector, &self.frontend.service.request.node_selector];
        if node.deleting || node.has_taint(AUTOSCALER_TAINT) {
            Some(NodeProblem::NodeDeleting)
        } else if node.labels.get(EXCLUDE_LABEL).is_some_and(|value| !is_false(value)) {
            Some(NodeProblem::NodeExcluded)
        } else {
            selectors.iter().any(|selector| !selector.matches(&node.labels)).then_some(NodeProblem::NodeNotSelected)
        }
    }

    /// Why the addresses do not fit on a node, however healthy.
    pub fn why_not_fit(&self, node: NodeState) -> Option<NodeProblem> {
        let service = self.frontend.service;
        let mut families =
            self.addresses.iter().map(|held| held.address.family()).chain(self.unallocated.iter().copied());
        if reserved_port(self.cx, service, node).is_some() {
            Some(NodeProblem::ReservedPort)
        } else if self.nodes.ports.clash(service, Listener::Node(node.id)).is_some() {
            Some(NodeProblem::PortInUse)
        } else if node.is_loading {
            Some(NodeProblem::Loading)
        } else if families.any(|family| node.ip(family).is_none()) {
            Some(NodeProblem::NoAddressFamily)
        } else if self.slots(node) > self.nodes.room(self.cx, node) {
            Some(NodeProblem::NoRoom)
        } else if self.slots(node) > 0 && self.nodes.wait_for_sled(self.cx, node.id) {
            Some(NodeProblem::SledSilent)
        } else {
            self.wait_after_refusal(node).map(|_| NodeProblem::AttachRefused)
        }
    }

    /// The node's refusal of one of the addresses, while that is resting.
    pub fn wait_after_refusal(&self, node: NodeState) -> Option<&'a Failure> {
        self.arriving(node).find_map(|held| {
            let failure = self.frontend.failure(Operation::Attach { address: held.address.id, instance: node.id })?;
            let costs_a_detach = self.arriving(node).any(|held| held.address.instance.is_some());
            let retry = match (costs_a_detach, self.frontend.service.is_served()) {
                (false, _) => Retry::AttachUnattached,
                (true, false) => Retry::AttachUnserved,
                (true, true) => Retry::AttachServing,
            };
            self.cx.wait_for_retry(Some(failure), retry).then_some(failure)
        })
    }
}

fn instance_trouble(node: NodeState) -> Option<NodeProblem> {
    match node.instance.map(|instance| instance.state) {
        None if node.is_loading => None,
        None | Some(InstanceState::Destroyed) => Some(NodeProblem::InstanceMissing),
        Some(InstanceState::Stopping | InstanceState::Stopped) => Some(NodeProblem::InstanceStopped),
        Some(InstanceState::Failed) => Some(NodeProblem::InstanceFailed),
        Some(_) => None,
    }
}

/// What Kubernetes alone shows to be wrong with a published holder.
pub fn holder_trouble(cx: &Context, service: &ServiceState, node: NodeState) -> Option<NodeProblem> {
    // A control-plane outage turns all Nodes Unknown, a few seconds apart. The wait is for
    // traffic that may still flow, so a restart does not begin it anew for an unserved Service.
    node_trouble(node, |since| service.is_served() && cx.wait_until(since.plus(cx.settings.settle_time)))
}

/// `is_settling` says whether to overlook trouble that began then and may pass.
fn node_trouble(node: NodeState, is_settling: impl Fn(Moment) -> bool) -> Option<NodeProblem> {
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
