//! The routes of a VPC router.

use oxide::types::{
    IpNet, RouteDestination as Destination, RouteTarget as Target, RouterRoute, RouterRouteCreate, RouterRouteKind,
    VpcRouterKind,
};
use uuid::Uuid;

use super::Rack;
use super::names::{check_description, check_name};
use crate::{ApiError, ApiResult};

/// What Oxide refuses while it parses the body.
pub fn check_syntax(route: &RouterRouteCreate) -> ApiResult<()> {
    check_name(&route.name)?;
    if let Destination::Vpc(name) | Destination::Subnet(name) = &route.destination {
        check_name(name)?;
    }
    match &route.target {
        Target::Vpc(name) | Target::Subnet(name) | Target::Instance(name) | Target::InternetGateway(name) => {
            check_name(name)
        }
        Target::Ip(_) | Target::Drop => Ok(()),
    }
}

fn check_ends(route: &RouterRouteCreate) -> ApiResult<()> {
    let to_v4 = match &route.destination {
        Destination::Ip(ip) => Some(ip.is_ipv4()),
        Destination::IpNet(block) => Some(matches!(block, IpNet::V4(_))),
        Destination::Vpc(_) | Destination::Subnet(_) => None,
    };
    let problem = match (&route.destination, &route.target) {
        (Destination::Vpc(_), _) | (_, Target::Vpc(_)) => {
            "VPCs cannot be used as a destination or target in custom routers"
        }
        (_, Target::Subnet(_)) => "subnets cannot be used as a target in custom routers",
        (_, Target::Ip(ip)) if to_v4.is_some_and(|v4| v4 != ip.is_ipv4()) => {
            "cannot mix explicit IPv4 and IPv6 addresses between destination and target"
        }
        _ => return Ok(()),
    };
    Err(ApiError::invalid(problem))
}

impl Rack {
    pub(super) fn create_custom_route(&mut self, router: Uuid, route: RouterRouteCreate) -> ApiResult<RouterRoute> {
        if self.routers[router].value.kind == VpcRouterKind::System {
            return Err(ApiError::invalid("user-provided routes cannot be added to a system router"));
        }
        check_ends(&route)?;
        check_description(&route.description)?;
        self.insert_route(router, RouterRouteKind::Custom, route)
    }

    pub(super) fn delete_custom_route(&mut self, route: Uuid) -> ApiResult<()> {
        if self.routes[route].value.kind != RouterRouteKind::Custom {
            return Err(ApiError::invalid("DELETE not allowed on system routes"));
        }
        self.routes.remove(route);
        Ok(())
    }

    pub(super) fn insert_route(
        &mut self,
        router: Uuid,
        kind: RouterRouteKind,
        route: RouterRouteCreate,
    ) -> ApiResult<RouterRoute> {
        let now = self.now();
        let route = RouterRoute {
            id: self.new_id(),
            vpc_router_id: router,
            kind,
            name: route.name,
            description: route.description,
            destination: route.destination,
            target: route.target,
            time_created: now,
            time_modified: now,
        };
        self.routes.insert(router, route.id, &route.name, route.clone())?;
        Ok(route)
    }
}
