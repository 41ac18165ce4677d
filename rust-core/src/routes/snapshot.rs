//! The routes that exist, and what stands in the way of those that should.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use futures::future::try_join_all;
use ipnet::IpNet;
use oxide::types as sdk;
use serde::Serialize;
use uuid::Uuid;

use crate::base::clock::Moment;
use crate::base::error::{Error, Result};
use crate::base::mark::Mark;
use crate::cluster::access::Purpose;
use crate::inventory::{Instance, Nic, Pace, Session, Subnets};
use crate::shared::Shared;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Route {
    pub name: String,
    pub node: String,
    pub destination: String,
    /// It leads to an instance that is not, or no longer, that Node's.
    pub blackhole: bool,
}

/// The routers and routes of the nodes' VPCs, as last read.
pub struct RouteSnapshot {
    subnets: Subnets,
    /// By VPC, the custom routers that must carry every route.
    pub(super) routers: BTreeMap<Uuid, BTreeSet<Uuid>>,
    /// By name: each router's copy of a route with our mark, with the Node that it names.
    ours: BTreeMap<String, Vec<(String, sdk::RouterRoute)>>,
    /// By destination.
    foreign: HashMap<IpNet, Vec<sdk::RouterRoute>>,
    pub(super) cluster: String,
}

impl RouteSnapshot {
    pub async fn read(shared: &Shared, session: &Session) -> Result<Self> {
        shared.synced().await;
        let newest_node = shared.view.lock().nodes().map(|node| node.first_seen).max();
        let since = Moment::ago(shared.config.settings.resync_period);
        session.list_instances(newest_node.map_or(since, |seen| seen.max(since)), Pace::Patient).await?;
        session.load_outdated_nics(&shared.view).await?;
        let subnets = session.subnets(Moment::now()).await?;
        let (cluster, in_use) = {
            let (view, mut inventory) = (shared.view.lock(), session.inventory.lock());
            inventory.confirm(&view);
            if !inventory.confirmed && view.nodes().any(|node| node.instance.is_some()) {
                return Err(Error::blocked(inventory.mismatch_message()));
            }
            let nics = view.nodes().filter_map(|node| inventory.primary_nic(node.instance?));
            (view.cluster_id.clone(), nics.map(|nic| nic.subnet).collect::<BTreeSet<_>>())
        };

        let mut routers: BTreeMap<Uuid, BTreeSet<Uuid>> = BTreeMap::new();
        for subnet in subnets.iter().filter(|subnet| in_use.contains(&subnet.id)) {
            routers.entry(subnet.vpc_id).or_default().extend(subnet.custom_router_id);
        }
        if let Some(named) = &shared.config.settings.router {
            for (vpc, routers) in &mut routers {
                let is_named = |router: &sdk::VpcRouter| *router.name == *named || router.id.to_string() == *named;
                let custom = session
                    .rack
                    .routers(*vpc)
                    .await?
                    .into_iter()
                    .filter(|router| router.kind == sdk::VpcRouterKind::Custom);
                *routers = custom.filter(is_named).map(|router| router.id).collect();
            }
        }
        // Routes to a deleted Node may be on a router that no remaining node uses.
        let attached = subnets.iter().filter_map(|subnet| subnet.custom_router_id);
        let searched: BTreeSet<_> = routers.values().flatten().copied().chain(attached).collect();
        let routes = try_join_all(searched.into_iter().map(|router| session.rack.routes(router))).await?;
        let (mut ours, mut foreign) = (BTreeMap::<_, Vec<_>>::new(), HashMap::<_, Vec<_>>::new());
        for route in routes.into_iter().flatten() {
            if let Some(mark) = Mark::parse(&route.description).filter(|mark| mark.is_from(&cluster)) {
                ours.entry(route.name.to_string()).or_default().push((mark.node, route));
            } else if let Some(destination) = destination_of(&route) {
                foreign.entry(destination).or_default().push(route);
            }
        }
        Ok(Self { subnets, routers, ours, foreign, cluster })
    }

    /// Our routes. One that a router lacks, or that cannot work, is left out, so that the framework asks for it again.
    pub fn routes(&self, shared: &Shared, session: &Session) -> Vec<Route> {
        let (view, inventory) = (shared.view.lock(), session.inventory.lock());
        let describe = |(name, copies): (&String, &Vec<(String, sdk::RouterRoute)>)| {
            let (node, route) = &copies[0];
            let cidr = destination_of(route)?;
            let destination = cidr.to_string();
            let known = view.node(node).filter(|known| known.record.pod_cidrs.contains(&destination));
            let instance = known.and_then(|known| inventory.instances.get(known.instance?));
            let blackhole =
                !instance.is_some_and(|instance| copies.iter().all(|(_, copy)| is_route(copy, cidr, instance)));
            let routers = instance.and_then(|instance| self.routers.get(&inventory.primary_nic(instance.id)?.vpc));
            let is_everywhere = routers.is_some_and(|routers| {
                !routers.is_empty()
                    && routers.iter().all(|router| copies.iter().any(|(_, copy)| copy.vpc_router_id == *router))
            });
            let is_obstructed = instance.is_some_and(|instance| {
                self.obstacle(shared, instance, inventory.primary_nic(instance.id), cidr).is_some()
            });
            let node = if blackhole { String::new() } else { node.clone() };
            (blackhole || (is_everywhere && !is_obstructed)).then(|| Route {
                name: name.to_owned(),
                node,
                destination,
                blackhole,
            })
        };
        self.ours.iter().filter_map(describe).collect()
    }

    /// Each router's copy of one of our routes.
    pub(super) fn copies(&self, name: &str) -> impl Iterator<Item = &sdk::RouterRoute> {
        self.ours.get(name).into_iter().flatten().map(|(_, route)| route)
    }

    /// Each pod CIDR of each Oxide Node, with what stands in the way of its route.
    pub fn prospects(&self, shared: &Shared, session: &Session) -> Vec<(String, IpNet, Option<String>)> {
        let (view, inventory) = (shared.view.lock(), session.inventory.lock());
        let mut prospects = Vec::new();
        for (node, instance) in
            view.nodes().filter_map(|node| Some((&node.record, inventory.instances.get(node.instance?)?)))
        {
            for cidr in node.pod_cidrs.iter().filter_map(|cidr| cidr.parse().ok()) {
                prospects.push((
                    node.name.clone(),
                    cidr,
                    self.obstacle(shared, instance, inventory.primary_nic(instance.id), cidr),
                ));
            }
        }
        prospects
    }

    /// What to set before routes to this instance can work, if anything.
    pub(super) fn obstacle(
        &self,
        shared: &Shared,
        instance: &Instance,
        nic: Option<&Nic>,
        pod_cidr: IpNet,
    ) -> Option<String> {
        let name = &instance.name;
        if self.cluster.is_empty() {
            return Some(Purpose::ClusterId.loss().to_owned());
        }
        let Some(nic) = nic.filter(|nic| nic.ips.iter().any(|ip| ip.is_ipv4() == pod_cidr.addr().is_ipv4())) else {
            return Some(format!(
                "instance {name} has no primary NIC with an address of the same family as {pod_cidr}; stop it and give it one"
            ));
        };
        let subnet = self.subnets.iter().find(|subnet| subnet.id == nic.subnet)?;
        let routers = self.routers.get(&nic.vpc);
        let (subnet_name, named) = (&*subnet.name, shared.config.settings.router.as_deref());
        if let Some(named) = named.filter(|_| routers.is_none_or(BTreeSet::is_empty)) {
            return Some(format!(
                "the VPC of subnet {subnet_name} has no custom router {named}; create it, or correct routes.router"
            ));
        }
        match subnet.custom_router_id {
            None => {
                let router = named.map_or("a custom router of its VPC".to_owned(), |named| format!("router {named}"));
                return Some(format!("subnet {subnet_name} has no custom router; set its custom_router to {router}"));
            }
            Some(attached) if !routers.is_some_and(|routers| routers.contains(&attached)) => {
                return Some(format!(
                    "subnet {subnet_name} uses custom router {attached}, not the one in routes.router; change one to match the other"
                ));
            }
            Some(_) => {}
        }
        let is_rival = |route: &&sdk::RouterRoute| {
            let leads_here = is_route(route, pod_cidr, instance)
                || matches!(route.target, sdk::RouteTarget::Ip(ip) if nic.ips.contains(&ip));
            !leads_here && routers.is_some_and(|routers| routers.contains(&route.vpc_router_id))
        };
        if let Some(rival) = self.foreign.get(&pod_cidr).into_iter().flatten().find(is_rival) {
            return Some(format!(
                "route {}, which is not this cluster's, already sends {pod_cidr} elsewhere, and Oxide defines no winner; delete it, or use another pod range",
                *rival.name
            ));
        }
        let cluster_cidrs = &shared.config.cluster_cidrs;
        let needed = cluster_cidrs.iter().copied().find(|cidr| cidr.addr().is_ipv4() == pod_cidr.addr().is_ipv4());
        let Some(needed) =
            needed.or(cluster_cidrs.is_empty().then_some(pod_cidr)).filter(|cidr| cidr.contains(&pod_cidr))
        else {
            return Some(format!("{pod_cidr} is outside --cluster-cidr; correct the flag"));
        };
        (!IpNet::aggregate(&nic.transit).iter().any(|range| range.contains(&needed))).then(|| {
            format!(
                "the primary NIC {} of instance {name} drops pod traffic; stop the instance and add {needed} to that NIC's transit_ips",
                nic.name
            )
        })
    }
}

fn destination_of(route: &sdk::RouterRoute) -> Option<IpNet> {
    let sdk::RouteDestination::IpNet(destination) = &route.destination else { return None };
    destination.to_string().parse().ok()
}

pub(super) fn is_route(route: &sdk::RouterRoute, destination: IpNet, instance: &Instance) -> bool {
    destination_of(route) == Some(destination)
        && matches!(&route.target, sdk::RouteTarget::Instance(target) if **target == instance.name)
}
