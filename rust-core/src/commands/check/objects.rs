//! The checks on each Node and Service.

use std::collections::btree_map::{BTreeMap, Entry};

use futures::future::join_all;

use super::lines::{Checks, Line, Status};
use crate::balancer::Plan;
use crate::base::clock::Moment;
use crate::base::error::Result;
use crate::base::net::Family;
use crate::base::text;
use crate::cluster::{Identity, NodeRecord, Readiness, Service};
use crate::commands::dry_run::DryRun;
use crate::commands::forecast::Forecast;
use crate::commands::question::HostPort;
use crate::firewall;
use crate::inventory::{Inventory, Session};
use crate::nodes::{self, Match};
use crate::routes::RouteSnapshot;
use crate::shared::Shared;

impl Checks {
    pub(super) async fn cluster(&mut self, shared: &Shared, session: &Session, host_ports: &[HostPort]) -> Result<()> {
        let mut dry_run = DryRun::begin(shared).await?;
        let plan = dry_run.plan().await;
        self.nodes(shared, session).await;
        self.host_ports(shared, session, host_ports);
        let network = self.network(shared, session, &plan).await;
        // The forecast comes last, since the other checks are about the present.
        self.services(&plan);
        self.services(&Forecast::new(dry_run).play(plan).await);
        network
    }

    /// Adds only what an earlier plan has not said of the Service.
    fn services(&mut self, plan: &Plan) {
        let earlier = self.0.len();
        let mut add = |check, subject: &str, topic: &str, detail| {
            let is_said = |line: &Line| {
                let is_alike = line.check == check || (line.check, check) == ("served", "service");
                is_alike && line.subject == subject && line.detail.starts_with(topic)
            };
            if !self.0[..earlier].iter().any(is_said) {
                self.add(check, subject, Status::Warn, detail);
            }
        };
        for warning in plan.reports.warnings.iter().filter(|warning| warning.object.kind == "Service") {
            let subject = format!("{}/{}", warning.object.namespace, warning.object.name);
            let topic = format!("{}: ", warning.reason);
            add("service", &subject, &topic, format!("{topic}{}", warning.message));
        }
        let mut weaknesses = plan.weaknesses.clone();
        weaknesses.dedup();
        weaknesses.into_iter().for_each(|weakness| add(weakness.check, &weakness.service, "", weakness.message));
    }

    async fn network(&mut self, shared: &Shared, session: &Session, plan: &Plan) -> Result<()> {
        self.firewall(shared, session, plan).await?;
        if shared.config.settings.routes {
            for (node, cidr, obstacle) in RouteSnapshot::read(shared, session).await?.prospects(shared, session) {
                let (status, detail) = match obstacle {
                    Some(obstacle) => (Status::Fail, obstacle),
                    None if shared.config.cluster_cidrs.is_empty() => (
                        Status::Warn,
                        format!("transit_ips covers {cidr}; give --cluster-cidr to check that it covers all pods"),
                    ),
                    None => (Status::Ok, format!("{cidr} can be routed")),
                };
                self.add("route", &node, status, detail);
            }
        }
        Ok(())
    }

    async fn nodes(&mut self, shared: &Shared, session: &Session) {
        let records: Vec<_> = shared.view.lock().nodes().map(|node| node.record.clone()).collect();
        let check = async |node: &NodeRecord| {
            let opened = session.inventory.lock().opened;
            let found = match node.identity() {
                Identity::Unknown => nodes::find(shared, session, node, opened).await,
                // A machine elsewhere may well have the private IP of an instance.
                _ => Ok(nodes::find_by_name(&session.inventory.lock(), node)),
            };
            let (status, detail) = match found {
                Ok(found) => instance_of(&session.inventory.lock(), node, found),
                Err(error) => (Status::Fail, error.to_string()),
            };
            let has_node_ip = status == Status::Ok && !node.node_ip.is_empty();
            let (status, detail) = match has_node_ip {
                true => nodes::metadata(shared, node.clone())
                    .await
                    .map_or_else(|error| (Status::Fail, error.message), |_| (status, detail)),
                false => (status, detail),
            };
            let readiness = if node.ready == Readiness::False { "NotReady" } else { "not reporting" };
            match status == Status::Ok && node.ready != Readiness::True {
                true => (
                    Status::Warn,
                    format!("{detail}, but the Node is {readiness}, so it gets no address; see its kubelet"),
                ),
                false => (status, detail),
            }
        };
        for (node, (status, detail)) in records.iter().zip(join_all(records.iter().map(check)).await) {
            self.add("node", &node.name, status, detail);
        }
    }

    async fn firewall(&mut self, shared: &Shared, session: &Session, plan: &Plan) -> Result<()> {
        let mut services: Vec<Service> =
            shared.view.lock().services().filter(|service| service.is_ours(&shared.config.settings)).cloned().collect();
        services.sort_by(|a, b| a.key.cmp(&b.key));
        let mut rules = BTreeMap::new();
        let began = Moment::now();
        for service in &services {
            let is_managed = shared.config.settings.firewall && service.request.manage_firewall;
            let (holders, is_planned) = holders(&session.inventory.lock(), plan, service);
            if holders.is_empty() || (is_planned && is_managed) {
                self.add("firewall", &service.key, Status::Skip, "it has no holder yet");
                continue;
            }
            for Holder { instance, vpc, subnet, ip } in holders {
                if let Entry::Vacant(entry) = rules.entry(vpc) {
                    entry.insert(session.rack.firewall_rules(vpc).await?);
                }
                let subnets = session.subnets(began).await?;
                let subnet = subnets.iter().find(|known| known.id == subnet).map_or("", |known| known.name.as_str());
                let (rules, pod_ranges) = (&rules[&vpc], &shared.config.cluster_cidrs);
                let shut = firewall::shut_ports(rules, &service.record, &instance, subnet, ip, pod_ranges);
                let narrowed = firewall::closed_ports(rules, &service.record, &instance, subnet, ip);
                let family = Family::of(ip);
                let remedy = match is_managed {
                    true => "see the Service's Events and source ranges, and look for a deny rule",
                    false => {
                        "allow it on every node that may hold the address, or let the controller manage it with firewall.enabled"
                    }
                };
                let (status, detail) = match (&shut[..], &narrowed[..]) {
                    ([], _) if is_planned => {
                        (Status::Skip, format!("it has no address yet; its {family} ports would be open on {instance}"))
                    }
                    ([], []) => (Status::Ok, format!("its ports are open to its {family} clients on {instance}")),
                    // The rule is the limit that was meant, unless the Service names clients that it keeps out.
                    ([], _) => (
                        if service.clients.limit(family).is_some() { Status::Warn } else { Status::Ok },
                        format!(
                            "the VPC firewall keeps some of its {family} clients from {} on {instance}",
                            text::first_few(narrowed)
                        ),
                    ),
                    _ => (
                        if is_planned { Status::Warn } else { Status::Fail },
                        format!(
                            "the VPC firewall closes {} on {instance} to its {family} clients; {remedy}",
                            text::first_few(shut)
                        ),
                    ),
                };
                self.add("firewall", &service.key, status, detail);
            }
        }
        Ok(())
    }
}

fn instance_of(inventory: &Inventory, node: &NodeRecord, found: Match) -> (Status, String) {
    let (id, project) = (&node.provider_id, &inventory.project);
    match (node.identity(), found) {
        (Identity::Instance(id), _) => match inventory.instances.get(id) {
            Some(instance) => {
                let status = if nodes::is_down(instance.state) { Status::Warn } else { Status::Ok };
                (status, format!("instance {} is {}", instance.name, instance.state))
            }
            None => (
                Status::Fail,
                format!("instance {id} is not in project {project}; check OXIDE_PROJECT, or delete the Node"),
            ),
        },
        (Identity::Malformed, _) => {
            (Status::Fail, format!("provider ID {id:?} is not oxide://<instance ID>; correct kubelet's --provider-id"))
        }
        (Identity::Unknown, Match::One(_)) => (Status::Fail, inventory.mismatch_message()),
        (Identity::Unknown, other) => (Status::Fail, other.problem(project)),
        (Identity::Foreign, _) if node.is_uninitialized() => (
            Status::Fail,
            format!(
                "it waits for a cloud controller, but provider ID {id:?} is not Oxide's; correct it and register the Node again"
            ),
        ),
        (Identity::Foreign, Match::One(instance)) => {
            let remedy =
                "run kubelet with --cloud-provider=external and no other provider's ID, and register the Node again";
            (Status::Fail, format!("it looks like instance {} but will not be initialised; {remedy}", instance.name))
        }
        (Identity::Foreign, _) => (Status::Skip, "not an Oxide node".to_owned()),
    }
}

struct Holder {
    instance: String,
    vpc: uuid::Uuid,
    subnet: uuid::Uuid,
    ip: std::net::IpAddr,
}

/// Where each of a Service's addresses is. With none, where the first would go, and `true`.
fn holders(inventory: &Inventory, plan: &Plan, service: &Service) -> (Vec<Holder>, bool) {
    let addresses = inventory.addresses.values().filter(|address| service.listed.contains(&address.ip));
    let mut places: Vec<_> = addresses.filter_map(|address| Some((address.instance?, address.family()))).collect();
    let is_planned = places.is_empty();
    let planned = plan.steps.iter().find(|planned| is_planned && planned.service.uid == service.record.uid);
    if let Some(instance) = planned.and_then(|planned| planned.step.destination()) {
        places.extend(service.record.ip_families.iter().map(|&family| (instance, family)));
    }
    let holder = |(id, family)| {
        let (instance, nic) = (inventory.instances.get(id)?, inventory.primary_nic(id)?);
        Some(Holder { instance: instance.name.clone(), vpc: nic.vpc, subnet: nic.subnet, ip: nic.ip(family)? })
    };
    (places.into_iter().filter_map(holder).collect(), is_planned)
}
