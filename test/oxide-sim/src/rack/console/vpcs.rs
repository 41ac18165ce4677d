//! VPCs, subnets, routers, and other people's routes and firewall rules.

use std::collections::{BTreeMap, BTreeSet};

use ipnet::IpNet;
use oxide::types::{
    RouteDestination, RouteTarget, RouterRoute, RouterRouteCreate, RouterRouteKind, Vpc, VpcFirewallRuleUpdate,
    VpcRouter, VpcRouterKind, VpcSubnet,
};
use serde::Deserialize;
use uuid::Uuid;

use super::{SubnetInfo, VpcInfo, child, or, split};
use crate::rack::names::{parse, parse_name};
use crate::rack::{Network, Subnet, firewall, routes};
use crate::{ApiError, ApiResult, DEFAULT_NAME, Rack};

/// The first 48 bits of every VPC's IPv6 addresses.
const IPV6_PREFIX: &str = "fd00:1122:3344";

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SubnetSpec {
    pub name: String,
    pub vpc: String,
    /// When empty, a VPC's subnets get 172.30.0.0/21, 172.30.8.0/21 and so on.
    pub ipv4_block: String,
    pub ipv6_block: String,
}

impl SubnetSpec {
    pub fn named(name: &str) -> Self {
        Self { name: name.into(), ..Self::default() }
    }
}

impl Rack {
    /// The VPC comes with a default subnet, a system router and the default rules.
    pub fn add_vpc(&mut self, path: &str) -> ApiResult<VpcInfo> {
        let (project, name) = split(path);
        let id = self.create_vpc(self.project_at(project)?, name)?;
        Ok(self.vpc_info(id))
    }

    pub fn add_subnet(&mut self, spec: SubnetSpec) -> ApiResult<SubnetInfo> {
        let id = self.create_subnet(self.vpc_at(&spec.vpc)?, &spec)?;
        Ok(self.subnet_info(id))
    }

    /// Creates a custom router, attached to no subnet.
    pub fn add_router(&mut self, vpc: &str, name: &str) -> ApiResult<Uuid> {
        let (vpc, id) = (self.vpc_at(vpc)?, self.new_id());
        self.create_router(vpc, id, name, VpcRouterKind::Custom)?;
        Ok(id)
    }

    /// An empty `router` detaches the subnet's custom router.
    pub fn set_subnet_router(&mut self, vpc: &str, subnet: &str, router: &str) -> ApiResult<()> {
        let vpc = self.vpc_at(vpc)?;
        let subnet = child(&self.subnets, vpc, or(subnet, DEFAULT_NAME))?;
        let router = (!router.is_empty()).then(|| child(&self.routers, vpc, router)).transpose()?;
        if let Some(router) = router.map(|id| &self.routers[id].value)
            && (router.kind == VpcRouterKind::System || router.vpc_id != vpc)
        {
            return Err(ApiError::invalid("a subnet takes a custom router of its own VPC"));
        }
        self.subnets.value_mut(subnet).view.custom_router_id = router;
        Ok(())
    }

    pub fn add_route(&mut self, vpc: &str, router: &str, route: RouterRouteCreate) -> ApiResult<()> {
        routes::check_syntax(&route)?;
        self.create_custom_route(self.router_at(vpc, router)?, route).map(drop)
    }

    pub fn delete_route(&mut self, vpc: &str, router: &str, route: &str) -> ApiResult<()> {
        self.delete_custom_route(child(&self.routes, self.router_at(vpc, router)?, route)?)
    }

    pub fn routes(&self, vpc: &str, router: &str) -> ApiResult<Vec<RouterRoute>> {
        Ok(self.routes_of(self.router_at(vpc, router)?))
    }

    /// Succeeds once the rules are stored, even if a sled does not take them.
    pub fn set_firewall_rules(&mut self, vpc: &str, rules: Vec<VpcFirewallRuleUpdate>) -> ApiResult<()> {
        firewall::check_syntax(&rules)?;
        self.begin_push(self.vpc_at(vpc)?, rules).map(drop)
    }

    pub fn add_firewall_rules(&mut self, vpc: &str, mut rules: Vec<VpcFirewallRuleUpdate>) -> ApiResult<()> {
        rules.extend(self.rule_updates(self.vpc_at(vpc)?));
        self.set_firewall_rules(vpc, rules)
    }

    fn router_at(&self, vpc: &str, router: &str) -> ApiResult<Uuid> {
        child(&self.routers, self.vpc_at(vpc)?, router)
    }

    pub(super) fn create_vpc(&mut self, project: Uuid, name: &str) -> ApiResult<Uuid> {
        let (id, router, now) = (self.new_id(), self.new_id(), self.now());
        let view = Vpc {
            id,
            name: parse_name(name)?,
            dns_name: parse_name(name)?,
            description: String::new(),
            project_id: project,
            ipv6_prefix: parse(&format!("{IPV6_PREFIX}::/48"))?,
            system_router_id: router,
            time_created: now,
            time_modified: now,
        };
        self.vpcs.insert(project, id, name, Network { view, rules: Vec::new(), kept_rules: BTreeMap::new() })?;
        self.install_default_rules(id)?;
        self.create_router(id, router, "system", VpcRouterKind::System)?;
        for (name, everywhere) in [("default-v4", "0.0.0.0/0"), ("default-v6", "::/0")] {
            let route = RouterRouteCreate {
                name: parse(name)?,
                description: "to the internet".into(),
                destination: RouteDestination::IpNet(parse(everywhere)?),
                target: RouteTarget::InternetGateway(parse(DEFAULT_NAME)?),
            };
            self.insert_route(router, RouterRouteKind::Default, route)?;
        }
        self.create_subnet(id, &SubnetSpec::named(DEFAULT_NAME))?;
        Ok(id)
    }

    fn create_router(&mut self, vpc: Uuid, id: Uuid, name: &str, kind: VpcRouterKind) -> ApiResult<()> {
        let now = self.now();
        let router = VpcRouter {
            id,
            name: parse_name(name)?,
            description: String::new(),
            kind,
            vpc_id: vpc,
            time_created: now,
            time_modified: now,
        };
        self.routers.insert(vpc, id, name, router)
    }

    fn create_subnet(&mut self, vpc: Uuid, spec: &SubnetSpec) -> ApiResult<Uuid> {
        let nth = self.subnets.children(vpc).count();
        let v4: IpNet = parse(or(&spec.ipv4_block, &format!("172.30.{}.0/21", nth * 8)))?;
        let v6: IpNet = parse(or(&spec.ipv6_block, &format!("{IPV6_PREFIX}:{nth:x}::/64")))?;
        let overlaps = |old: &IpNet| [v4, v6].iter().any(|new| new.contains(old) || old.contains(new));
        if self.subnets.children(vpc).any(|row| row.value.blocks.iter().any(overlaps)) {
            return Err(ApiError::invalid(format_args!("{v4} or {v6} overlaps another subnet")));
        }
        let (id, now, name) = (self.new_id(), self.now(), parse_name(&spec.name)?);
        let view = VpcSubnet {
            id,
            name: name.clone(),
            description: String::new(),
            vpc_id: vpc,
            ipv4_block: parse(&v4.to_string())?,
            ipv6_block: parse(&v6.to_string())?,
            custom_router_id: None,
            time_created: now,
            time_modified: now,
        };
        let subnet = Subnet { view, blocks: [v4, v6], used: BTreeSet::new(), nics: BTreeSet::new() };
        self.subnets.insert(vpc, id, &name, subnet)?;
        let route = RouterRouteCreate {
            name: name.clone(),
            description: "to a subnet".into(),
            destination: RouteDestination::Subnet(name.clone()),
            target: RouteTarget::Subnet(name),
        };
        let system_router = self.vpcs[vpc].value.view.system_router_id;
        self.insert_route(system_router, RouterRouteKind::VpcSubnet, route)?;
        Ok(id)
    }
}
