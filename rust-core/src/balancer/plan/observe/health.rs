//! The only judge of how a node is.

use std::collections::BTreeSet;

use uuid::Uuid;

use super::facts::Facts;
use super::nodes::Node;
use super::services::Service;
use crate::balancer::model::{Answer, NodeProblem, Probe, Results, Silence};
use crate::base::clock::Moment;
use crate::cluster::Readiness;
use crate::inventory::InstanceState;

const AUTOSCALER_TAINT: &str = "ToBeDeletedByClusterAutoscaler";
const OUT_OF_SERVICE_TAINT: &str = "node.kubernetes.io/out-of-service";

/// The one order of health, the best first. A move for health's sake needs a target that comes before the holder.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Health {
    Well,
    /// It is alive, and late with its health checks. That is no reason to leave.
    Slow,
    Cordoned,
    /// Its Node is being deleted, or an autoscaler is about to do that.
    Retiring,
    /// The Service's only `Local` pods there are terminating, and still serve.
    Terminating,
    /// The trouble may pass, or mean nothing. Such a node takes no address, and loses none.
    Suspect(NodeProblem),
    Down(NodeProblem),
}

impl Health {
    /// Why it may not serve.
    pub fn problem(self) -> Option<NodeProblem> {
        if let Self::Suspect(problem) | Self::Down(problem) = self { Some(problem) } else { None }
    }

    pub fn works(self) -> bool {
        self.problem().is_none()
    }

    pub fn why_down(self) -> Option<NodeProblem> {
        self.problem().filter(|_| matches!(self, Self::Down(_)))
    }

    /// Why it serves, and will not for long.
    pub fn why_ending(self) -> Option<NodeProblem> {
        match self {
            Self::Cordoned => Some(NodeProblem::NodeCordoned),
            Self::Retiring => Some(NodeProblem::NodeDeleting),
            Self::Terminating => Some(NodeProblem::PodTerminating),
            _ => None,
        }
    }

    /// The worse of the two, or the first of equals.
    pub fn or(self, other: impl FnOnce() -> Self) -> Self {
        match self {
            Self::Down(_) => self,
            Self::Suspect(_) => other().why_down().map_or(self, Self::Down),
            _ => self.max(other()),
        }
    }
}

impl Facts<'_> {
    /// The Service adds only its `Local` pods and its service proxy's answer.
    pub fn health(&self, node: Node, service: &Service) -> Health {
        let proxy = |(probe, results): (Probe, Option<Results>)| match results.map(|results| results.answer) {
            Some(Answer::Slow) => Health::Slow,
            Some(Answer::Unhealthy) if service.has_unplaced_pods => Health::Down(NodeProblem::NoReadyEndpoint),
            Some(Answer::Healthy) => Health::Well,
            _ if self.troubles.contains_key(&probe) => Health::Down(NodeProblem::ProxyUnhealthy),
            _ => Health::Well,
        };
        self.own_health(node).or(|| pods(node, service)).or(|| self.answer(node, service).map_or(Health::Well, proxy))
    }

    /// The Service's health check there, and what it finds now.
    /// A service proxy that works fails it on a node that is being deleted, and for a terminating pod.
    pub fn answer(&self, node: Node, service: &Service) -> Option<(Probe, Option<Results>)> {
        let is_leaving = || is_retiring(node) || pods(node, service) == Health::Terminating;
        let (probe, mut results) = self.probe_of(node, service).map(|probe| (probe, self.results(probe)))?;
        if let Some(Results { answer: answer @ Answer::Unhealthy, .. }) = &mut results {
            *answer = if is_leaving() && !service.has_unplaced_pods { Answer::Healthy } else { *answer };
        }
        Some((probe, results))
    }

    pub fn excused_probes(&self) -> BTreeSet<Probe> {
        let retiring = self.checks.wanted().filter(|probe| self.nodes.get(probe.instance).is_some_and(is_retiring));
        let terminating = self.services.iter().flat_map(|service| {
            let draining = service.endpoints.iter().flatten().filter(|(_, it)| it.draining && it.ready_since.is_none());
            draining.filter_map(|(name, _)| self.probe_of(self.nodes.named(name)?, service))
        });
        let unplaced = self.services.iter().filter(|service| service.has_unplaced_pods);
        let only_witnesses: BTreeSet<_> = unplaced.map(|service| service.record.health_check_node_port).collect();
        retiring.chain(terminating).filter(|probe| !only_witnesses.contains(&probe.port)).collect()
    }

    /// The same for every Service: by Oxide, Kubernetes and the health checks.
    pub fn own_health(&self, node: Node) -> Health {
        let reported = match node.instance.map(|instance| instance.state) {
            None if node.is_loading => self.readiness(node),
            None | Some(InstanceState::Destroyed) => Health::Down(NodeProblem::InstanceMissing),
            Some(InstanceState::Stopping | InstanceState::Stopped) => Health::Down(NodeProblem::InstanceStopped),
            Some(InstanceState::Failed) => Health::Down(NodeProblem::InstanceFailed),
            Some(InstanceState::Running) => self.readiness(node),
            Some(_) => self.readiness(node).or(|| Health::Suspect(NodeProblem::InstanceNotRunning)),
        };
        reported.or(|| match &node.known.record {
            _ if self.silent.contains(&node.id) => Health::Down(NodeProblem::NodeNotAnswering),
            _ if is_retiring(node) => Health::Retiring,
            record if record.is_cordoned() => Health::Cordoned,
            _ => Health::Well,
        })
    }

    fn readiness(&self, node: Node) -> Health {
        // A control-plane outage turns all Nodes Unknown, a few seconds apart, while their traffic flows.
        let since = |began: Moment, problem| match self.wait_until(began.plus(self.settings.settle_time)) {
            true => Health::Suspect(problem),
            false => Health::Down(problem),
        };
        let known = node.known;
        let ready = match known.record.ready {
            _ if known.record.has_taint(OUT_OF_SERVICE_TAINT) => Health::Down(NodeProblem::NodeOutOfService),
            Readiness::False => Health::Down(NodeProblem::NodeNotReady),
            Readiness::Unknown if known.was_not_ready => Health::Down(NodeProblem::NodeUnreachable),
            Readiness::Unknown => since(known.readiness_since, NodeProblem::NodeUnreachable),
            Readiness::True => Health::Well,
        };
        let network = |at| since(at, NodeProblem::NetworkUnavailable);
        ready.or(|| known.network_unavailable_since.map_or(Health::Well, network))
    }

    /// The health check that speaks for this Service there. With no pod anywhere it would fail everywhere.
    pub fn probe_of(&self, node: Node, service: &Service) -> Option<Probe> {
        Probe::of(self.settings, node.known, node.nic, service.record.health_check_node_port)
            .filter(|_| !service.has_no_pod)
    }

    /// What a health check finds now, if it is being made.
    pub fn results(&self, probe: Probe) -> Option<Results> {
        self.checks.current(probe, self.settings, self.now)
    }

    pub fn all_results(&self) -> impl Iterator<Item = (Probe, Results)> {
        self.checks.all_current(self.settings, self.now)
    }

    pub fn has_failed(&self, instance: Uuid) -> bool {
        self.instances.get(instance).is_some_and(|known| known.state == InstanceState::Failed)
    }

    /// Whether a failed instance may be stopped to free the Service's address. One that is no node of ours may not.
    pub fn may_stop(&self, instance: Uuid, service: &Service) -> bool {
        let is_ours = self.nodes.get(instance).is_some() || service.claim.instances.contains(&instance);
        self.settings.recover_failed_holders && is_ours && service.exists
    }

    /// Whether its IP in one of these Services' statuses seems to be what takes it down.
    pub fn is_cut_off<'s>(&self, node: Node, services: impl IntoIterator<Item = &'s Service<'s>>) -> bool {
        self.cut_offs.is_suspected(node.id) && services.into_iter().any(|service| service.request.publishes_node_ip)
    }

    /// When Oxide last failed to finish an attach or a detach there, unless the instance or its Node has shown life since.
    pub fn silence(&self, instance: Uuid) -> Option<Silence> {
        let silence = self.history.silences.get(instance)?;
        let changed = self.instances.get(instance).and_then(|known| known.state_change_seen);
        let ready = self.nodes.get(instance).map(|node| node.known).filter(|node| node.record.ready == Readiness::True);
        (changed.max(ready.map(|node| node.readiness_since)) < Some(silence.sent)).then_some(silence)
    }
}

fn is_retiring(node: Node) -> bool {
    node.known.record.deleting || node.known.record.has_taint(AUTOSCALER_TAINT) || node.is_retired_by_karpenter()
}

fn pods(node: Node, service: &Service) -> Health {
    // The pods of an Unknown node are marked unready with it, which is no news of their own.
    let has_pod = || service.endpoints.iter().any(|by_node| by_node.contains_key(node.name()));
    match service.endpoints_on(node.name()).filter(|on| on.ready_since.is_none()) {
        None => Health::Well,
        Some(endpoints) if endpoints.draining => Health::Terminating,
        Some(_) if has_pod() && !node.is_reporting() => Health::Suspect(NodeProblem::NoReadyEndpoint),
        Some(_) => Health::Down(NodeProblem::NoReadyEndpoint),
    }
}
