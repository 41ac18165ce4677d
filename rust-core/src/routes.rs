//! The answers behind the framework's `Routes`: a VPC route for each pod CIDR.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures::future::try_join_all;
use ipnet::IpNet;
use oxide::types as sdk;
use parking_lot::Mutex;
use serde::Serialize;
use uuid::Uuid;

use crate::clock::Moment;
use crate::cluster::Identity;
use crate::cluster::access::Purpose;
use crate::controller::Controller;
use crate::error::{Error, Result};
use crate::events::{Event, Reason};
use crate::inventory::{Instance, Nic, Pace, Site, Subnets};
use crate::mark::Mark;
use crate::naming;
use crate::rack::{Fault, checked, found};

/// The framework lists routes and then creates many at once. They all share what the list read.
const FRESHNESS: Duration = Duration::from_secs(5);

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
pub struct Survey {
    subnets: Subnets,
    /// By VPC, the custom routers that must carry every route.
    routers: BTreeMap<Uuid, BTreeSet<Uuid>>,
    /// Those with our mark, each with the Node that it names.
    ours: Vec<(String, sdk::RouterRoute)>,
    foreign: Vec<sdk::RouterRoute>,
    cluster: String,
}

#[derive(Default)]
pub struct Routes(Mutex<Option<Arc<Survey>>>);

impl Survey {
    pub async fn read(controller: &Controller, site: &Site) -> Result<Self> {
        controller.synced().await;
        let newest_node = controller.view.lock().nodes().map(|node| node.first_seen).max();
        let since = Moment::ago(controller.config.settings.resync_period);
        site.list_instances(newest_node.map_or(since, |seen| seen.max(since)), Pace::Patient).await?;
        site.load_outdated_nics(&controller.view).await?;
        let subnets = site.subnets(Moment::now()).await?;
        let (cluster, in_use) = {
            let (view, mut inventory) = (controller.view.lock(), site.inventory.lock());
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
        if let Some(named) = &controller.config.settings.router {
            for (vpc, routers) in &mut routers {
                let is_named = |router: &sdk::VpcRouter| *router.name == *named || router.id.to_string() == *named;
                let custom = site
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
        let routes = try_join_all(searched.into_iter().map(|router| site.rack.routes(router))).await?;
        let (mut ours, mut foreign) = (Vec::new(), Vec::new());
        for route in routes.into_iter().flatten() {
            match Mark::parse(&route.description).filter(|mark| mark.is_from(&cluster)) {
                Some(mark) => ours.push((mark.node, route)),
                None => foreign.push(route),
            }
        }
        Ok(Self { subnets, routers, ours, foreign, cluster })
    }

    /// Our routes. One that a router lacks, or that cannot work, is left out, so that the framework asks for it again.
    pub fn routes(&self, controller: &Controller, site: &Site) -> Vec<Route> {
        let (view, inventory) = (controller.view.lock(), site.inventory.lock());
        let mut copies: BTreeMap<&str, Vec<&(String, sdk::RouterRoute)>> = BTreeMap::new();
        self.ours.iter().for_each(|entry| copies.entry(&entry.1.name).or_default().push(entry));
        let describe = |(name, copies): (&str, Vec<&(String, sdk::RouterRoute)>)| {
            let (node, route) = copies[0];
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
                self.obstacle(controller, instance, inventory.primary_nic(instance.id), cidr).is_some()
            });
            let node = if blackhole { String::new() } else { node.clone() };
            (blackhole || (is_everywhere && !is_obstructed)).then(|| Route {
                name: name.to_owned(),
                node,
                destination,
                blackhole,
            })
        };
        copies.into_iter().filter_map(describe).collect()
    }

    /// Each pod CIDR of each Oxide Node, with what stands in the way of its route.
    pub fn prospects(&self, controller: &Controller, site: &Site) -> Vec<(String, IpNet, Option<String>)> {
        let (view, inventory) = (controller.view.lock(), site.inventory.lock());
        let mut prospects = Vec::new();
        for (node, instance) in
            view.nodes().filter_map(|node| Some((&node.record, inventory.instances.get(node.instance?)?)))
        {
            for cidr in node.pod_cidrs.iter().filter_map(|cidr| cidr.parse().ok()) {
                prospects.push((
                    node.name.clone(),
                    cidr,
                    self.obstacle(controller, instance, inventory.primary_nic(instance.id), cidr),
                ));
            }
        }
        prospects
    }

    /// What to set before routes to this instance can work, if anything.
    fn obstacle(
        &self,
        controller: &Controller,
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
        let (subnet_name, named) = (&*subnet.name, controller.config.settings.router.as_deref());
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
            destination_of(route) == Some(pod_cidr)
                && !leads_here
                && routers.is_some_and(|routers| routers.contains(&route.vpc_router_id))
        };
        if let Some(rival) = self.foreign.iter().find(is_rival) {
            return Some(format!(
                "route {}, which is not this cluster's, already sends {pod_cidr} elsewhere, and Oxide defines no winner; delete it, or use another pod range",
                *rival.name
            ));
        }
        let cluster_cidrs = &controller.config.cluster_cidrs;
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

fn is_route(route: &sdk::RouterRoute, destination: IpNet, instance: &Instance) -> bool {
    destination_of(route) == Some(destination)
        && matches!(&route.target, sdk::RouteTarget::Instance(target) if **target == instance.name)
}

pub async fn list(controller: &Controller) -> Result<Vec<Route>> {
    let site = controller.site()?;
    let survey = Arc::new(Survey::read(controller, &site).await?);
    *controller.routes.0.lock() = Some(survey.clone());
    Ok(survey.routes(controller, &site))
}

fn latest(controller: &Controller) -> Result<Arc<Survey>> {
    controller.routes.0.lock().clone().ok_or_else(|| Error::blocked("the routes have not been listed yet"))
}

pub async fn create(controller: &Controller, node: &str, destination: &str) -> Result<()> {
    let (site, survey) = (controller.site()?, latest(controller)?);
    let pod_cidr: IpNet = destination.parse().map_err(|_| Error::blocked(format!("{destination:?} is not a CIDR")))?;
    let known = controller.view.lock().node(node).map(|node| (node.instance, node.record.clone()));
    // An error would make the framework taint a Node whose network is somebody else's business.
    if let Some((_, record)) = known.as_ref().filter(|(_, record)| record.identity() == Identity::Foreign) {
        let message = format!("this is not an Oxide node, so {pod_cidr} gets no VPC route; route it by other means");
        controller.warn_once(Event::new(record.reference(), Reason::RequestNotHonoured, message));
        return Ok(());
    }
    let id = known.and_then(|(instance, _)| instance);
    let instance = id.and_then(|id| site.inventory.lock().instances.get(id).cloned());
    let instance =
        instance.ok_or_else(|| Error::blocked("the Node has no instance in the project, or is not initialised yet"))?;
    let mut nic = site.inventory.lock().primary_nic(instance.id).cloned();
    if survey.obstacle(controller, &instance, nic.as_ref(), pod_cidr).is_some() {
        nic = site.nics(instance.id, Moment::ago(FRESHNESS)).await?.into_iter().find(|nic| nic.primary);
    }
    if let Some(obstacle) = survey.obstacle(controller, &instance, nic.as_ref(), pod_cidr) {
        return Err(Error::blocked(obstacle));
    }

    let name =
        naming::hashed(&format!("k8s-{node}"), &format!("{} {node} {pod_cidr} {}", survey.cluster, instance.name));
    let mark = Mark { node: node.to_owned(), cluster: survey.cluster.clone(), ..Mark::default() };
    let body = sdk::RouterRouteCreate {
        name: checked(&name)?,
        description: mark.to_string(),
        destination: sdk::RouteDestination::IpNet(checked(&pod_cidr.to_string())?),
        target: sdk::RouteTarget::Instance(checked(&instance.name)?),
    };
    let routers = nic.and_then(|nic| survey.routers.get(&nic.vpc)).filter(|routers| !routers.is_empty());
    for &router in routers.ok_or_else(|| Error::blocked("the Node's subnet is newer than the last list of routers"))? {
        match survey.ours.iter().find(|(_, route)| route.vpc_router_id == router && *route.name == name) {
            Some((_, route)) if is_route(route, pod_cidr, &instance) => continue,
            Some((_, edited)) => drop(found(site.rack.delete_route(edited.id).await)?),
            None => {}
        }
        site.rack.create_route(router, body.clone()).await.map_err(|error| match error.fault {
            Fault::AlreadyExists => {
                Error::blocked(format!("{error}; if this lasts, delete that route, which lacks our mark"))
            }
            _ => error.into(),
        })?;
    }
    Ok(())
}

/// Deletes by ID, and only what the last list showed with our mark.
pub async fn delete(controller: &Controller, name: &str) -> Result<()> {
    let (site, survey) = (controller.site()?, latest(controller)?);
    for (_, route) in survey.ours.iter().filter(|(_, route)| *route.name == name) {
        found(site.rack.delete_route(route.id).await)?;
    }
    Ok(())
}
