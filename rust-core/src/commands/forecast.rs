//! Pretends that the planner's steps succeed, to see where they lead.

use std::collections::{HashMap, HashSet};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use serde::Serialize;
use uuid::Uuid;

use super::dry_run::DryRun;
use crate::balancer::{Plan, PlannedStep, Step};
use crate::base::clock::Moment;
use crate::base::mark::Mark;
use crate::base::net::{AddressKind, Family, is_private};
use crate::cluster::annotations::Choice;
use crate::cluster::events::{Event, Reason};
use crate::cluster::{Change, Service};
use crate::inventory::{Address, Allocator, Attachment, InstanceState};

/// A Service takes a handful of steps, and a few may wait on one another.
const MAX_ROUNDS: usize = 100;

#[derive(Serialize)]
pub struct Row {
    pub action: &'static str,
    pub object: String,
    pub detail: String,
}

pub struct Forecast<'a> {
    pub dry_run: DryRun<'a>,
    pub rows: Vec<Row>,
    /// Stand-ins for addresses that do not exist yet, with what to call them.
    invented: HashMap<IpAddr, String>,
}

impl<'a> Forecast<'a> {
    pub fn new(dry_run: DryRun<'a>) -> Self {
        Self { dry_run, rows: Vec::new(), invented: HashMap::new() }
    }

    /// Returns the plan in which nothing is left to do. The view and the inventory then show that future.
    pub async fn play(&mut self, mut plan: Plan) -> Plan {
        // These last only until the Service has another address, and are what matters most.
        let (mut warnings, mut drains) = (Vec::new(), HashSet::new());
        for _ in 0..MAX_ROUNDS {
            let is_loss = |event: &&Event| matches!(event.reason, Reason::FloatingIPShared | Reason::FloatingIPLost);
            warnings.extend(plan.reports.warnings.iter().filter(is_loss).cloned());
            if plan.steps.is_empty() {
                break;
            }
            for (object, message) in self.dry_run.drains().into_iter().filter(|drain| drains.insert(drain.clone())) {
                self.rows.push(Row { action: "drain", object, detail: message.replacen("Took", "take", 1) });
            }
            std::mem::take(&mut plan.steps).into_iter().for_each(|planned| self.pretend(planned));
            plan = self.dry_run.plan().await;
        }
        warnings.append(&mut plan.reports.warnings);
        let mut seen = HashSet::new();
        warnings.retain(|event| seen.insert(event.clone()));
        let messages = warnings.iter_mut().map(|event| &mut event.message);
        for message in messages.chain(plan.weaknesses.iter_mut().map(|weakness| &mut weakness.message)) {
            *message = self.uninvent(std::mem::take(message));
        }
        plan.reports.warnings = warnings;
        plan
    }

    fn pretend(&mut self, planned: PlannedStep) {
        let object = format!("{}/{}", planned.service.namespace, planned.service.name);
        let session = self.dry_run.session.clone();
        let put = |address| session.inventory.lock().addresses.put(address, Moment::now());
        let attach = |address: &Address, to| session.inventory.lock().addresses.finish_attachment(address, to);
        let attachment = (Attachment::Finished, Moment::now());
        let set_state = |id, state| {
            let mut inventory = session.inventory.lock();
            let mut instance = inventory.instances.get(id).cloned();
            instance.iter_mut().for_each(|instance| instance.state = state);
            inventory.instances.update(id, instance.clone(), Moment::now());
            format!("instance {}", instance.map(|instance| instance.name).unwrap_or_default())
        };
        let (action, detail) = match planned.step {
            Step::Publish { status, drop_finalizers, .. } => {
                let mut view = self.dry_run.shared.view.lock();
                if let Some(mut record) = view.service(&planned.service.uid).map(|service| service.record.clone()) {
                    record.status = status;
                    record.finalizers.retain(|finalizer| !drop_finalizers.contains(&finalizer.as_str()));
                    view.apply(Change::Service(Box::new(record)));
                }
                let Some((Reason::PortConflict, message)) = planned.announce else { return };
                ("withdraw", message)
            }
            Step::Allocate { name, description, kind, allocator, .. } => {
                let (ip, pool, detail) = self.invent(&name, kind, allocator);
                put(Address {
                    kind,
                    is_single: true,
                    id: Uuid::new_v4(),
                    name,
                    mark: Mark::parse(&description),
                    description,
                    ip,
                    pool,
                    instance: None,
                    attachment,
                    created: Moment::now(),
                    born: i64::MAX,
                    modified: 0,
                });
                ("create", detail)
            }
            Step::UpdateMark { address, name, description } => {
                let action =
                    if matches!(planned.announce, Some((Reason::FloatingIPAdopted, _))) { "adopt" } else { "update" };
                let renaming = name.as_ref().map(|name| format!(", renamed {name}")).unwrap_or_default();
                let detail = format!("{} ({}){renaming}", address.ip, address.name);
                let name = name.unwrap_or(address.name.clone());
                put(Address { name, mark: Mark::parse(&description), description, ..address });
                (action, detail)
            }
            Step::Move { address, to, node, departure, .. } => {
                let ip = address.ip;
                attach(&address, Some(to));
                match departure {
                    Some(from) => ("move", format!("{ip} from {} to {node} ({})", from.node, from.cause.phrase())),
                    None => ("attach", format!("{ip} to {node}")),
                }
            }
            Step::Release { address, delete: false } => {
                let detail = format!("{} ({})", address.ip, address.name);
                attach(&address, None);
                ("detach", detail)
            }
            Step::Release { address, .. } | Step::ReleaseOrphan { address } => {
                session.inventory.lock().addresses.remove(&address, Moment::now());
                ("release", format!("{} ({})", address.ip, address.name))
            }
            Step::Stop { instance, .. } => ("stop", set_state(instance, InstanceState::Stopped)),
            Step::Start { instance } => ("start", set_state(instance, InstanceState::Starting)),
        };
        self.rows.push(Row { action, object, detail: self.uninvent(detail) });
    }

    /// An address and pool for one that would be made, and how to describe making it.
    fn invent(&mut self, name: &str, kind: AddressKind, allocator: Allocator) -> (IpAddr, Uuid, String) {
        let family = allocator.family();
        let (view, inventory) = (self.dry_run.shared.view.lock(), self.dry_run.session.inventory.lock());
        let existing = || inventory.addresses[kind].values().filter(|address| address.family() == family);
        let pool = match inventory.by_pool_id(kind, allocator) {
            Allocator::Pool(pool, _) => pool.parse().ok().or(inventory.addresses.subnet_pool(&pool).map(|(id, _)| id)),
            // Which pool is the default cannot be read by every token. A Service that names none shows it.
            _ => {
                let names_none =
                    |service: &&Service| matches!(service.request.choice, Ok(Choice::Automatic | Choice::Versions(_)));
                let listed: HashSet<_> =
                    view.services().filter(names_none).flat_map(|service| &service.listed).collect();
                existing().find(|address| listed.contains(&address.ip)).map(|address| address.pool)
            }
        };
        let is_private = existing().any(|address| Some(address.pool) == pool && is_private(address.ip));
        let stand_in = stand_in(family, is_private, self.invented.len());
        self.invented.insert(stand_in, format!("the new {family} address"));
        let ip = if let Allocator::Exact(ip) = allocator { ip } else { stand_in };
        // Failing that, any address of ours is the best guess at the default pool.
        let is_guess = |address: &&Address| {
            !matches!(allocator, Allocator::Pool(..)) && (address.mark.is_some() || address.is_bare())
        };
        let pool = pool.or_else(|| existing().find(is_guess).map(|address| address.pool));
        (ip, pool.unwrap_or_default(), format!("{kind} {name} with {}", allocator.describe(kind)))
    }

    pub fn uninvent(&self, text: String) -> String {
        let words = text.split(|c: char| !c.is_ascii_hexdigit() && !".:".contains(c));
        let phrase = |word: &str| {
            let word = word.trim_end_matches(['.', ':']);
            Some((word.to_owned(), self.invented.get(&word.parse::<IpAddr>().ok()?)?))
        };
        let found: Vec<_> = words.filter_map(phrase).collect();
        found.into_iter().fold(text, |text, (ip, phrase)| text.replace(&ip, phrase))
    }
}

/// From ranges that a pool is unlikely to have. The odd start gives all the same length as text.
fn stand_in(family: Family, is_private: bool, serial: usize) -> IpAddr {
    let digits = |unit: usize| 100 + (serial / unit % 100) as u8;
    match family {
        Family::V4 => {
            Ipv4Addr::new(if is_private { 10 } else { 240 }, 100 + digits(10_000), digits(100), digits(1)).into()
        }
        Family::V6 => {
            Ipv6Addr::new(if is_private { 0xfc00 } else { 0x100 }, 0, 0, 0, 0, 0, 0x1000, 0x1000 + serial as u16).into()
        }
    }
}
