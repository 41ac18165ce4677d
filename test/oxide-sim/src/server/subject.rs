//! What a request is about, for matching faults and logging writes.

use oxide::types::{
    ExternalSubnetAttach, ExternalSubnetCreate, ExternalSubnetUpdate, FloatingIpAttach, FloatingIpCreate,
    FloatingIpUpdate, RouteTarget, RouterRouteCreate, VpcFirewallRuleUpdate, VpcFirewallRuleUpdateParams,
};

use super::Operation;
use crate::rack::Identity;
use crate::{Api, Selector};

/// What a request's body adds to its URL.
#[derive(Default)]
pub struct Mentions {
    pub new_name: Option<String>,
    pub instance: Option<String>,
    pub rules: Vec<VpcFirewallRuleUpdate>,
}

pub trait RequestBody {
    fn mentions(&self) -> Mentions {
        Mentions::default()
    }
}

impl RequestBody for FloatingIpUpdate {}

impl RequestBody for FloatingIpCreate {
    fn mentions(&self) -> Mentions {
        Mentions { new_name: Some(self.name.to_string()), ..Mentions::default() }
    }
}

impl RequestBody for FloatingIpAttach {
    fn mentions(&self) -> Mentions {
        Mentions { instance: Some(self.parent.to_string()), ..Mentions::default() }
    }
}

impl RequestBody for ExternalSubnetUpdate {}

impl RequestBody for ExternalSubnetCreate {
    fn mentions(&self) -> Mentions {
        Mentions { new_name: Some(self.name.to_string()), ..Mentions::default() }
    }
}

impl RequestBody for ExternalSubnetAttach {
    fn mentions(&self) -> Mentions {
        Mentions { instance: Some(self.instance.to_string()), ..Mentions::default() }
    }
}

impl RequestBody for VpcFirewallRuleUpdateParams {
    fn mentions(&self) -> Mentions {
        Mentions { rules: self.rules.clone(), ..Mentions::default() }
    }
}

impl RequestBody for RouterRouteCreate {
    fn mentions(&self) -> Mentions {
        let instance = match &self.target {
            RouteTarget::Instance(name) => Some(name.to_string()),
            _ => None,
        };
        Mentions { new_name: Some(self.name.to_string()), instance, ..Mentions::default() }
    }
}

#[derive(Default)]
pub struct Subject {
    pub object: String,
    pub instance: Identity,
    pub address: Identity,
}

impl Subject {
    pub fn of(api: &Api, operation: Operation, selector: &Selector, mentions: &Mentions) -> Self {
        use Operation::*;
        let by_name = |name: &Option<String>| Identity { name: name.clone().unwrap_or_default(), id: None };
        let mut subject = Self::default();
        subject.object = match operation {
            InstanceView
            | InstanceStop
            | InstanceStart
            | InstanceExternalIpList
            | InstanceExternalSubnetList
            | InstanceAntiAffinityGroupList
            | InstanceNetworkInterfaceList => {
                subject.instance = api.identify_instance(selector);
                subject.instance.name.clone()
            }
            FloatingIpCreate | ExternalSubnetCreate => {
                subject.address = by_name(&mentions.new_name);
                subject.address.name.clone()
            }
            VpcRouterRouteCreate => {
                subject.instance = by_name(&mentions.instance);
                by_name(&mentions.new_name).name
            }
            VpcRouterRouteView | VpcRouterRouteDelete => api.identify_route(selector).name,
            VpcFirewallRulesUpdate => api.identify_vpc(selector).name,
            _ => {
                if let Some(kind) = operation.address_kind() {
                    let (address, instance) = api.identify_address(kind, selector, mentions.instance.as_deref());
                    if operation.is_attach() || operation.is_detach() {
                        subject.instance = instance;
                    }
                    subject.address = address;
                }
                subject.address.name.clone()
            }
        };
        subject
    }
}
