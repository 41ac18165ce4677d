//! The operations that the simulator serves.

use http::{Method, StatusCode};
use serde::{Deserialize, Serialize};

/// Serialises as the operation ID in Oxide's OpenAPI document.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Operation {
    Ping,
    CurrentUserView,
    ProjectView,
    InstanceList,
    InstanceView,
    InstanceStop,
    InstanceStart,
    InstanceExternalIpList,
    InstanceNetworkInterfaceList,
    FloatingIpList,
    FloatingIpView,
    FloatingIpCreate,
    FloatingIpUpdate,
    FloatingIpDelete,
    FloatingIpAttach,
    FloatingIpDetach,
    IpPoolList,
    IpPoolView,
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
    VpcRouterRouteCreate,
    VpcRouterRouteDelete,
}

impl Operation {
    pub fn is_write(self) -> bool {
        self.method_and_success().0 != Method::GET
    }

    /// Whether it involves a sled, and so takes time.
    pub(super) fn is_saga(self) -> bool {
        use Operation::*;
        matches!(self, FloatingIpAttach | FloatingIpDetach | InstanceStop | VpcFirewallRulesUpdate)
    }

    /// The SDK takes any other status for an error, even another 2xx.
    pub(super) fn method_and_success(self) -> (Method, StatusCode) {
        use Operation::*;
        match self {
            FloatingIpCreate | VpcRouterRouteCreate => (Method::POST, StatusCode::CREATED),
            InstanceStop | InstanceStart | FloatingIpAttach | FloatingIpDetach => (Method::POST, StatusCode::ACCEPTED),
            FloatingIpUpdate | VpcFirewallRulesUpdate => (Method::PUT, StatusCode::OK),
            FloatingIpDelete | VpcRouterRouteDelete => (Method::DELETE, StatusCode::NO_CONTENT),
            _ => (Method::GET, StatusCode::OK),
        }
    }
}
