//! Which URL leads to which method of [`crate::Api`].

use dropshot::{ApiDescription, ResultsPage};
use oxide::types::{Ping as Pong, PingStatus};

use super::Operation::*;
use super::Sim;
use super::routing::Routes;

pub fn describe() -> ApiDescription<Sim> {
    let mut routes = Routes(ApiDescription::new());
    silo(&mut routes);
    instances(&mut routes);
    anti_affinity_groups(&mut routes);
    floating_ips(&mut routes);
    external_subnets(&mut routes);
    vpcs(&mut routes);
    routers(&mut routes);
    routes.0
}

fn silo(routes: &mut Routes) {
    routes.plain(Ping, "/v1/ping", |_, _| Ok(Pong { status: PingStatus::Ok }));
    routes.plain(CurrentUserView, "/v1/me", |api, _| api.current_user_view());
    routes.paginated(CurrentUserAccessTokenList, "/v1/me/access-tokens", |api, _, page| {
        api.current_user_access_token_list(page)
    });
    routes.plain(ProjectView, "/v1/projects/{object}", |api, project| api.project_view(project));
    routes.paginated(IpPoolList, "/v1/ip-pools", |api, _, page| api.ip_pool_list(page));
    routes.plain(IpPoolView, "/v1/ip-pools/{object}", |api, pool| api.ip_pool_view(pool));
    routes.paginated(SubnetPoolList, "/v1/subnet-pools", |api, _, page| api.subnet_pool_list(page));
    routes.plain(SubnetPoolView, "/v1/subnet-pools/{object}", |api, pool| api.subnet_pool_view(pool));
}

fn instances(routes: &mut Routes) {
    routes.paginated(InstanceList, "/v1/instances?project", |api, project, page| api.instance_list(project, page));
    routes.plain(InstanceView, "/v1/instances/{object}", |api, instance| api.instance_view(instance));
    routes.plain(InstanceStop, "/v1/instances/{object}/stop", |api, instance| api.begin_instance_stop(instance));
    routes.plain(InstanceStart, "/v1/instances/{object}/start", |api, instance| api.instance_start(instance));
    routes.plain(InstanceExternalIpList, "/v1/instances/{object}/external-ips", |api, instance| {
        Ok(ResultsPage { items: api.instance_external_ip_list(instance)?, next_page: None })
    });
    routes.paginated(InstanceNetworkInterfaceList, "/v1/network-interfaces?instance", |api, instance, page| {
        api.instance_network_interface_list(instance, page)
    });
}

fn anti_affinity_groups(routes: &mut Routes) {
    let (all, one) = ("/v1/anti-affinity-groups?project", "/v1/anti-affinity-groups/{object}");
    routes.paginated(AntiAffinityGroupList, all, |api, project, page| api.anti_affinity_group_list(project, page));
    routes.plain(AntiAffinityGroupView, one, |api, group| api.anti_affinity_group_view(group));
    routes.paginated(AntiAffinityGroupMemberList, "/v1/anti-affinity-groups/{object}/members", |api, group, page| {
        api.anti_affinity_group_member_list(group, page)
    });
    routes.paginated(
        InstanceAntiAffinityGroupList,
        "/v1/instances/{object}/anti-affinity-groups",
        |api, instance, page| api.instance_anti_affinity_group_list(instance, page),
    );
}

fn floating_ips(routes: &mut Routes) {
    let (all, one) = ("/v1/floating-ips?project", "/v1/floating-ips/{object}");
    routes.paginated(FloatingIpList, all, |api, project, page| api.floating_ip_list(project, page));
    routes.with_body(FloatingIpCreate, all, |api, project, body| api.floating_ip_create(project, body));
    routes.plain(FloatingIpView, one, |api, ip| api.floating_ip_view(ip));
    routes.with_body(FloatingIpUpdate, one, |api, ip, body| api.floating_ip_update(ip, body));
    routes.plain(FloatingIpDelete, one, |api, ip| api.floating_ip_delete(ip));
    routes.with_body(FloatingIpAttach, "/v1/floating-ips/{object}/attach", |api, ip, body| {
        api.begin_floating_ip_attach(ip, body)
    });
    routes.plain(FloatingIpDetach, "/v1/floating-ips/{object}/detach", |api, ip| api.begin_floating_ip_detach(ip));
}

fn external_subnets(routes: &mut Routes) {
    let (all, one) = ("/v1/external-subnets?project", "/v1/external-subnets/{object}");
    routes.paginated(ExternalSubnetList, all, |api, project, page| api.external_subnet_list(project, page));
    routes.with_body(ExternalSubnetCreate, all, |api, project, body| api.external_subnet_create(project, body));
    routes.plain(ExternalSubnetView, one, |api, subnet| api.external_subnet_view(subnet));
    routes.with_body(ExternalSubnetUpdate, one, |api, subnet, body| api.external_subnet_update(subnet, body));
    routes.plain(ExternalSubnetDelete, one, |api, subnet| api.external_subnet_delete(subnet));
    routes.with_body(ExternalSubnetAttach, "/v1/external-subnets/{object}/attach", |api, subnet, body| {
        api.begin_external_subnet_attach(subnet, body)
    });
    routes.plain(ExternalSubnetDetach, "/v1/external-subnets/{object}/detach", |api, subnet| {
        api.begin_external_subnet_detach(subnet)
    });
    routes.plain(InstanceExternalSubnetList, "/v1/instances/{object}/external-subnets", |api, instance| {
        Ok(ResultsPage { items: api.instance_external_subnet_list(instance)?, next_page: None })
    });
}

fn vpcs(routes: &mut Routes) {
    routes.paginated(VpcList, "/v1/vpcs?project", |api, project, page| api.vpc_list(project, page));
    routes.plain(VpcView, "/v1/vpcs/{object}", |api, vpc| api.vpc_view(vpc));
    routes.paginated(VpcSubnetList, "/v1/vpc-subnets?vpc", |api, vpc, page| api.vpc_subnet_list(vpc, page));
    routes.plain(VpcSubnetView, "/v1/vpc-subnets/{object}", |api, subnet| api.vpc_subnet_view(subnet));
    routes.paginated(
        VpcSubnetListNetworkInterfaces,
        "/v1/vpc-subnets/{object}/network-interfaces",
        |api, subnet, page| api.vpc_subnet_list_network_interfaces(subnet, page),
    );
    let rules = "/v1/vpc-firewall-rules?vpc";
    routes.plain(VpcFirewallRulesView, rules, |api, vpc| api.vpc_firewall_rules_view(vpc));
    routes.with_body(VpcFirewallRulesUpdate, rules, |api, vpc, body| api.begin_vpc_firewall_rules_update(vpc, body));
}

fn routers(routes: &mut Routes) {
    routes.paginated(VpcRouterList, "/v1/vpc-routers?vpc", |api, vpc, page| api.vpc_router_list(vpc, page));
    routes.plain(VpcRouterView, "/v1/vpc-routers/{object}", |api, router| api.vpc_router_view(router));
    let all = "/v1/vpc-router-routes?router";
    routes.paginated(VpcRouterRouteList, all, |api, router, page| api.vpc_router_route_list(router, page));
    routes.with_body(VpcRouterRouteCreate, all, |api, router, body| api.vpc_router_route_create(router, body));
    let one = "/v1/vpc-router-routes/{object}";
    routes.plain(VpcRouterRouteView, one, |api, route| api.vpc_router_route_view(route));
    routes.plain(VpcRouterRouteDelete, one, |api, route| api.vpc_router_route_delete(route));
}
