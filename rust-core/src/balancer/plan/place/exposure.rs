//! The ways in which a Service can be wider than its spec asks, or harm a node, and what is said of each.

use std::net::IpAddr;

use crate::balancer::model::NodeProblem;
use crate::balancer::plan::findings::{Problem, Reason, or_accept};
use crate::base::net::{AddressKind, Family, Port};
use crate::cluster::annotations::{MODE, NODE_SELECTOR};
use crate::cluster::data_plane::DirectReturn;
use crate::config::Risk;
use crate::inventory::Address;
use crate::rack::RackError;

pub const SAFE_MODES: &str =
    "set oxide.computer/address-mode: routed or, for pods on host ports, oxide.computer/publish-node-ip: \"false\"";

/// An address that a node has, or may get.
#[derive(Clone, Copy)]
pub struct Candidate {
    pub kind: AddressKind,
    pub family: Family,
    /// `None` until it is allocated.
    pub ip: Option<IpAddr>,
}

impl Candidate {
    pub fn new(kind: AddressKind, family: Family) -> Self {
        Self { kind, family, ip: None }
    }

    pub fn at(kind: AddressKind, ip: IpAddr) -> Self {
        Self { kind, family: Family::of(ip), ip: Some(ip) }
    }

    pub fn of(address: &Address) -> Self {
        Self::at(address.kind, address.ip)
    }

    /// Only a floating IP reaches all the ports of its holder's own address.
    pub fn is_nat_and(self, test: impl FnOnce(IpAddr) -> bool) -> bool {
        self.kind.takes_node_ports() && self.ip.is_some_and(test)
    }
}

/// One risk, as it arises for one address on one node. The text in most is another Service's key.
#[derive(Clone, Copy)]
pub enum Exposure<'a> {
    PublicBeside(&'a str),
    PrivateBeside(&'a str),
    /// With the rule's name.
    OpenFirewall(Family, &'a str),
    /// Without an error, the rules have yet to be read.
    UnknownFirewall(Family, Option<&'a RackError>),
    OpenedByRuleOf(Port, &'a str),
    OpensPortOf(Port, &'a str),
    /// With what listens there.
    TakesPort(Port, &'static str),
    /// With the evidence.
    CutsOffNode(&'a str),
    LosesReplies(&'a DirectReturn),
}

impl Exposure<'_> {
    pub fn risk(self) -> Risk {
        self.kind().0
    }

    pub fn kind(self) -> (Risk, NodeProblem, Reason) {
        match self {
            Self::PublicBeside(_) | Self::PrivateBeside(_) => {
                (Risk::MixedPools, NodeProblem::MixesPools, Reason::PoolsShareNode)
            }
            Self::OpenFirewall(..) | Self::UnknownFirewall(..) | Self::OpenedByRuleOf(..) | Self::OpensPortOf(..) => {
                (Risk::SourceRanges, NodeProblem::RangesUnenforced, Reason::SourceRangesUnenforced)
            }
            Self::TakesPort(..) => (Risk::NodePorts, NodeProblem::NeedsPort, Reason::NodePortTaken),
            Self::CutsOffNode(_) | Self::LosesReplies(_) => {
                (Risk::DataPlane, NodeProblem::DataPlaneUnsafe, Reason::DataPlaneUnsafe)
            }
        }
    }

    /// For a Service that it keeps from this node.
    pub fn refusal(self, node: &str) -> Problem {
        self.problem("refused", node)
    }

    pub fn problem(self, outcome: &str, node: &str) -> Problem {
        let unenforced = |family| format!("the service proxy does not enforce the source ranges for {family}");
        let cause = match self {
            Self::PublicBeside(other) => {
                format!("on node {node} the public address of Service {other} reaches this private one's ports")
            }
            Self::PrivateBeside(other) => {
                format!("on node {node} this public address reaches the ports of Service {other}, which is private")
            }
            Self::OpenFirewall(family, rule) => {
                format!("{}, and on node {node} the VPC rule {rule} lets others in", unenforced(family))
            }
            Self::UnknownFirewall(family, error) => {
                let error = error.map(|error| format!(" ({error})")).unwrap_or_default();
                format!("{}, and the VPC firewall cannot be read{error}", unenforced(family))
            }
            Self::OpenedByRuleOf(port, other) => {
                format!("on node {node} the rule of Service {other} opens {port} past this Service's source ranges")
            }
            Self::OpensPortOf(port, other) => {
                format!("on node {node} this Service's rule opens {port} past the source ranges of Service {other}")
            }
            Self::TakesPort(port, owner) => format!("on node {node} it takes {port} from {owner}"),
            Self::CutsOffNode(hazard) => format!("{hazard}, so its status cuts node {node} off"),
            Self::LosesReplies(proxy) => {
                format!("{}, so Oxide drops the replies of pods that are not on node {node}", proxy.evidence())
            }
        };
        let remedy = match self {
            Self::PublicBeside(_) | Self::PrivateBeside(_) => {
                format!("add a node, give the private one source ranges, set {MODE}: routed")
            }
            Self::OpenFirewall(family, _) | Self::UnknownFirewall(family, _) => {
                format!("narrow the firewall, list {family} ranges in spec.loadBalancerSourceRanges")
            }
            Self::OpenedByRuleOf(..) | Self::OpensPortOf(..) => {
                format!("keep them apart with {NODE_SELECTOR}, use spec.loadBalancerSourceRanges")
            }
            Self::TakesPort(..) => format!("use another port, set {MODE}: routed"),
            Self::CutsOffNode(_) => SAFE_MODES.to_owned(),
            Self::LosesReplies(_) => DirectReturn::REMEDY.to_owned(),
        };
        Problem::new(self.kind().2, format!("{outcome}: {cause}; {remedy}, {}", or_accept(self.risk())))
    }
}
