//! The operations that the simulator serves.

use http::{Method, StatusCode};
use serde::{Deserialize, Serialize};

use crate::AddressKind;

/// Serialises as the operation ID in Oxide's OpenAPI document.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Operation {
    Ping,
    CurrentUserView,
    CurrentUserAccessTokenList,
    ProjectView,
    InstanceList,
    InstanceView,
    InstanceStop,
    InstanceStart,
    InstanceExternalIpList,
    InstanceNetworkInterfaceList,
    InstanceAntiAffinityGroupList,
    AntiAffinityGroupList,
    AntiAffinityGroupView,
    AntiAffinityGroupMemberList,
    FloatingIpList,
    FloatingIpView,
    FloatingIpCreate,
    FloatingIpUpdate,
    FloatingIpDelete,
    FloatingIpAttach,
    FloatingIpDetach,
    IpPoolList,
    IpPoolView,
    InstanceExternalSubnetList,
    ExternalSubnetList,
    ExternalSubnetView,
    ExternalSubnetCreate,
    ExternalSubnetUpdate,
    ExternalSubnetDelete,
    ExternalSubnetAttach,
    ExternalSubnetDetach,
    SubnetPoolList,
    SubnetPoolView,
    VpcList,
    VpcView,
    VpcSubnetList,
    VpcSubnetView,
    VpcSubnetListNetworkInterfaces,
    VpcFirewallRulesView,
    VpcFirewallRulesUpdate,
    VpcRouterList,
    VpcRouterView,
    VpcRouterRouteList,
    VpcRouterRouteView,
    VpcRouterRouteCreate,
    VpcRouterRouteDelete,
}

impl Operation {
    pub fn is_write(self) -> bool {
        self.method_and_success().0 != Method::GET
    }

    pub fn is_attach(self) -> bool {
        matches!(self, Self::FloatingIpAttach | Self::ExternalSubnetAttach)
    }

    pub fn is_detach(self) -> bool {
        matches!(self, Self::FloatingIpDetach | Self::ExternalSubnetDetach)
    }

    /// The kind of the one address that it concerns, if any.
    pub fn address_kind(self) -> Option<AddressKind> {
        use Operation::*;
        match self {
            FloatingIpView | FloatingIpCreate | FloatingIpUpdate | FloatingIpDelete | FloatingIpAttach
            | FloatingIpDetach => Some(AddressKind::FloatingIp),
            ExternalSubnetView | ExternalSubnetCreate | ExternalSubnetUpdate | ExternalSubnetDelete
            | ExternalSubnetAttach | ExternalSubnetDetach => Some(AddressKind::ExternalSubnet),
            _ => None,
        }
    }

    /// Whether it involves a sled, and so takes time.
    pub(super) fn is_saga(self) -> bool {
        self.is_attach() || self.is_detach() || matches!(self, Self::InstanceStop | Self::VpcFirewallRulesUpdate)
    }

    /// The SDK takes any other status for an error, even another 2xx.
    pub(super) fn method_and_success(self) -> (Method, StatusCode) {
        use Operation::*;
        match self {
            FloatingIpCreate | ExternalSubnetCreate | VpcRouterRouteCreate => (Method::POST, StatusCode::CREATED),
            InstanceStop | InstanceStart | FloatingIpAttach | FloatingIpDetach | ExternalSubnetAttach
            | ExternalSubnetDetach => (Method::POST, StatusCode::ACCEPTED),
            FloatingIpUpdate | ExternalSubnetUpdate | VpcFirewallRulesUpdate => (Method::PUT, StatusCode::OK),
            FloatingIpDelete | ExternalSubnetDelete | VpcRouterRouteDelete => (Method::DELETE, StatusCode::NO_CONTENT),
            _ => (Method::GET, StatusCode::OK),
        }
    }
}
