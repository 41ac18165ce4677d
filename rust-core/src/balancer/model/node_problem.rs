//! Why a node cannot take an address, or why an address leaves it.

/// What a problem means for the addresses that are on the node, mildest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Impact {
    /// They work, and another node would be better.
    Preference,
    /// They work, and the frontend's other address cannot join them.
    NoRoomForMore,
    /// The node works, and has no pod to send the traffic to.
    NoEndpoint,
    Down,
}

macro_rules! node_problems {
    ($($name:ident $impact:ident $phrase:literal,)*) => {
        /// The names are metric labels.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
        pub enum NodeProblem { $($name,)* }

        impl NodeProblem {
            pub fn impact(self) -> Impact {
                match self { $(Self::$name => Impact::$impact,)* }
            }

            pub fn phrase(self) -> &'static str {
                match self { $(Self::$name => $phrase,)* }
            }
        }
    };
}

node_problems! {
    NotOxide Down "no Oxide provider ID",
    Loading Down "not yet read from Oxide",
    NodeRemoved Down "not a Node of this cluster",
    InstanceMissing Down "instance not in the project",
    InstanceStopped Down "instance stopped",
    InstanceFailed Down "instance failed",
    InstanceNotRunning Down "instance not running",
    NodeNotReady Down "NotReady",
    NodeUnreachable Down "readiness Unknown",
    NodeOutOfService Down "tainted node.kubernetes.io/out-of-service",
    NetworkUnavailable Down "network unavailable",
    NodeSettling Down "only just Ready again",
    NodeNotAnswering Down "not answering health checks",
    ProxyUnhealthy Down "service proxy failing health checks",
    NotProbed Down "no good answer to a health check",
    PodTerminating Preference "its pod is terminating",
    NodeDeleting Preference "being deleted",
    NodeExcluded Preference "labelled node.kubernetes.io/exclude-from-external-load-balancers",
    NodeNotSelected Preference "not matched by the node selector",
    NodeCordoned Preference "cordoned",
    NotPreferred Preference "not the preferred node",
    HasSibling Preference "holding another of the Service's addresses",
    OtherPool Preference "holding an address from another pool",
    MakingWay Preference "needed by a Service that is down",
    NoAddressFamily NoRoomForMore "primary NIC lacks the address family",
    NoRoom NoRoomForMore "no room for another external IP",
    NoSubnetRoom NoRoomForMore "at Oxide's limit of 32 external subnets",
    AttachRefused NoRoomForMore "Oxide refused to attach",
    SledSilent NoRoomForMore "sled not answering",
    NodeIpWithheld NoRoomForMore "cut off when its IP was published",
    ReservedPort Down "port needed by the node itself",
    PortInUse Down "port in use",
    MixesPools Down "would put a private address beside a public one",
    RangesUnenforced Down "would not enforce source ranges",
    NeedsPort Down "port needed by the node, or a node port",
    DataPlaneUnsafe Down "would be cut off by its service proxy",
    NoReadyEndpoint NoEndpoint "no ready endpoint",
    Drift Down "detached or moved outside the controller",
}

impl NodeProblem {
    /// Whether the node works, and serving there would be a risk.
    pub fn is_risk(self) -> bool {
        matches!(self, Self::MixesPools | Self::RangesUnenforced | Self::NeedsPort | Self::DataPlaneUnsafe)
    }

    /// Whether the holder is about to go, or is no longer meant to have the address, even if no other node can.
    pub fn is_for_good(self) -> bool {
        use NodeProblem::*;
        matches!(self, NodeCordoned | NodeDeleting | PodTerminating | NodeExcluded | NodeNotSelected)
    }

    /// The start of a message about why a Service is down.
    pub fn of_holder(self, node: &str) -> String {
        format!("holder {node}: {}; ", self.phrase())
    }

    pub fn is_preference(self) -> bool {
        self.impact() == Impact::Preference
    }

    pub fn stops_traffic(self) -> bool {
        self.impact() >= Impact::NoEndpoint
    }
}
