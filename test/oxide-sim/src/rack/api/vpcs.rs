use oxide::types::{
    InstanceNetworkInterface, RouterRoute, RouterRouteCreate, Vpc, VpcFirewallRuleUpdateParams, VpcFirewallRules,
    VpcRouter, VpcSubnet,
};

use super::Api;
use super::lookup::Kind;
use crate::rack::{firewall, routes};
use crate::{ApiResult, Page, Role, Saga, Selector};

impl Api<'_> {
    pub fn vpc_list(&self, project: impl Into<Selector>, page: &Page) -> ApiResult<Vec<Vpc>> {
        let project = self.project(project, Role::Viewer)?;
        page.select(self.rack.vpcs.children(project).map(|row| &row.value.view))
    }

    pub fn vpc_view(&self, vpc: impl Into<Selector>) -> ApiResult<Vpc> {
        Ok(self.rack.vpcs[self.open(Kind::Vpc, vpc, Role::Viewer)?].value.view.clone())
    }

    pub fn vpc_subnet_list(&self, vpc: impl Into<Selector>, page: &Page) -> ApiResult<Vec<VpcSubnet>> {
        let vpc = self.open(Kind::Vpc, vpc, Role::Viewer)?;
        page.select(self.rack.subnets.children(vpc).map(|row| &row.value.view))
    }

    pub fn vpc_subnet_view(&self, subnet: impl Into<Selector>) -> ApiResult<VpcSubnet> {
        Ok(self.rack.subnets[self.open(Kind::Subnet, subnet, Role::Viewer)?].value.view.clone())
    }

    pub fn vpc_subnet_list_network_interfaces(
        &self,
        subnet: impl Into<Selector>,
        page: &Page,
    ) -> ApiResult<Vec<InstanceNetworkInterface>> {
        let subnet = &self.rack.subnets[self.open(Kind::Subnet, subnet, Role::Viewer)?];
        page.select(subnet.value.nics.iter().map(|nic| &self.rack.nics[*nic].value))
    }

    pub fn vpc_firewall_rules_view(&self, vpc: impl Into<Selector>) -> ApiResult<VpcFirewallRules> {
        let vpc = self.open(Kind::Vpc, vpc, Role::Viewer)?;
        Ok(VpcFirewallRules { rules: self.rack.vpcs[vpc].value.rules.clone() })
    }

    pub fn vpc_firewall_rules_update(
        &mut self,
        vpc: impl Into<Selector>,
        body: VpcFirewallRuleUpdateParams,
    ) -> ApiResult<VpcFirewallRules> {
        self.begin_vpc_firewall_rules_update(vpc, body).and_then(|saga| self.rack.finish(saga))
    }

    pub fn begin_vpc_firewall_rules_update(
        &mut self,
        vpc: impl Into<Selector>,
        body: VpcFirewallRuleUpdateParams,
    ) -> ApiResult<Saga<VpcFirewallRules>> {
        firewall::check_syntax(&body.rules)?;
        let vpc = self.open(Kind::Vpc, vpc, Role::Collaborator)?;
        let saga = self.rack.begin_push(vpc, body.rules)?;
        let stored = self.vpc_firewall_rules_view(vpc)?;
        Ok(saga.map(|()| stored))
    }

    pub fn vpc_router_list(&self, vpc: impl Into<Selector>, page: &Page) -> ApiResult<Vec<VpcRouter>> {
        let vpc = self.open(Kind::Vpc, vpc, Role::Viewer)?;
        page.select(self.rack.routers.children(vpc).map(|row| &row.value))
    }

    pub fn vpc_router_view(&self, router: impl Into<Selector>) -> ApiResult<VpcRouter> {
        Ok(self.rack.routers[self.open(Kind::Router, router, Role::Viewer)?].value.clone())
    }

    pub fn vpc_router_route_view(&self, route: impl Into<Selector>) -> ApiResult<RouterRoute> {
        Ok(self.rack.routes[self.open(Kind::Route, route, Role::Viewer)?].value.clone())
    }

    pub fn vpc_router_route_list(&self, router: impl Into<Selector>, page: &Page) -> ApiResult<Vec<RouterRoute>> {
        let router = self.open(Kind::Router, router, Role::Viewer)?;
        page.select(self.rack.routes.children(router).map(|row| &row.value))
    }

    pub fn vpc_router_route_create(
        &mut self,
        router: impl Into<Selector>,
        body: RouterRouteCreate,
    ) -> ApiResult<RouterRoute> {
        routes::check_syntax(&body)?;
        let router = self.open(Kind::Router, router, Role::Collaborator)?;
        self.rack.create_custom_route(router, body)
    }

    pub fn vpc_router_route_delete(&mut self, route: impl Into<Selector>) -> ApiResult<()> {
        let route = self.open(Kind::Route, route, Role::Collaborator)?;
        self.rack.delete_custom_route(route)
    }
}
