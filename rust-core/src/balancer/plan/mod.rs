//! The planner. It is pure: view, inventory, settings and memory give the next
//! step for each Service, what to read, and what to say. Any state that a crash
//! can leave is a valid input, because a plan never goes beyond one step.

mod nodes;
mod context;
mod eligibility;
mod marks;
mod addresses;
mod firewall;
mod orphans;
mod ownership;
mod service;
mod placement;
mod recovery;
mod release;
mod serve;
mod status;
mod requested;

use std::collections::{BTreeSet, HashMap};

use uuid::Uuid;

use super::memory::Memory;
use super::step::PlannedStep;
use crate::base::clock::Moment;
use crate::cluster::View;
use crate::cluster::events::{Event, Reason};
use crate::config::Config;
use crate::inventory::Inventory;
use context::{Context, Offline};
pub use eligibility::NodeProblem;
use nodes::NodeTable;
pub use orphans::{AddressReport, AddressRow, AddressState, Orphan};
use ownership::AddressOwners;
use service::{Decision, Phase, ServiceState};

pub struct Input<'a> {
    pub config: &'a Config,
    pub view: &'a View,
    pub inventory: &'a Inventory,
    pub no_credentials: Option<&'a str>,
    pub memory: &'a Memory,
    pub firewall: &'a crate::firewall::Report,
    pub now: Moment,
}

/// Something to read from Oxide.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Read {
    Instances,
    /// The same list, for Nodes that have just joined. It can wait for more of them.
    NewInstances,
    Instance(Uuid),
    Nics,
    Addresses,
    Pool(String),
    DefaultPools,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// A step or a read is under way.
    Working,
    Served,
    Blocked(String),
    /// It no longer wants an address, and the framework has yet to ask for the release.
    Leaving,
    Released,
}

pub struct Plan {
    pub steps: Vec<PlannedStep>,
    pub reads: BTreeSet<Read>,
    /// The problems that exist now. The same ones come back in each plan.
    pub warnings: Vec<Event>,
    /// By Service UID, with the resource version that was judged.
    pub verdicts: HashMap<String, (String, Verdict)>,
    /// Services that have finished a move, whose notes on it can go.
    pub settled: Vec<String>,
    pub firewall: Option<crate::firewall::Desired>,
    pub orphans: Vec<Orphan>,
    pub addresses: Option<AddressReport>,
    pub unserved: usize,
    pub wake_at: Moment,
}

pub fn plan(input: &Input) -> Plan {
    let cx = Context::new(input);
    let mut parties = service::classify(input);
    let mut plan = Plan {
        steps: Vec::new(),
        reads: BTreeSet::new(),
        warnings: Vec::new(),
        verdicts: HashMap::with_capacity(parties.len()),
        settled: Vec::new(),
        firewall: None,
        orphans: Vec::new(),
        addresses: None,
        unserved: parties.iter().filter(|party| party.phase == Phase::Active && !party.is_served()).count(),
        wake_at: input.now,
    };
    cx.keep_inventory_fresh();
    match cx.offline(&parties) {
        Some(offline) => plan_blind(&cx, &offline, &parties, &mut plan),
        None => plan_with_inventory(&cx, &mut parties, &mut plan),
    }
    (plan.reads, plan.wake_at) = cx.finish();
    plan
}

/// A port clash can be seen and undone from Kubernetes alone.
fn plan_blind<'a>(cx: &Context<'a>, offline: &Offline, parties: &[ServiceState<'a>], plan: &mut Plan) {
    let mut nodes = NodeTable::new(cx, matches!(offline, Offline::Cause(..)) && !parties.is_empty());
    nodes.seat(cx, parties);
    for party in parties {
        let withdrawal = status::withdrawal(cx, &nodes, party).filter(|_| party.phase == Phase::Active);
        plan.add(party, withdrawal.map_or_else(|| offline.decide(cx, party), Decision::step));
    }
}

fn plan_with_inventory<'a>(cx: &Context<'a>, parties: &mut [ServiceState<'a>], plan: &mut Plan) {
    let in_use = cx.settings.firewall
        || cx.settings.release_orphans
        || parties.iter().any(|party| party.phase != Phase::Unmanaged);
    let mut nodes = NodeTable::new(cx, in_use);
    let mut owners = AddressOwners::new(cx, &nodes, parties);
    nodes.seat(cx, parties);
    cx.watch_holders(parties);

    // Services that are serving go first: a failover must not lose the last free node to a newcomer.
    let (serving, new): (Vec<_>, Vec<_>) = parties.iter().partition(|party| !party.service.listed.is_empty());
    let mut desired = cx.settings.firewall.then(|| firewall::none(cx, &nodes));
    for party in serving.into_iter().chain(new) {
        let mut decision = match party.phase {
            Phase::Active => serve::decide(cx, &nodes, &mut owners, party),
            Phase::Releasing(since) => release::decide(cx, &nodes, &owners, party, since),
            Phase::Leaving => Decision::new(Verdict::Leaving),
            Phase::Unmanaged => continue,
        };
        if let Some(planned) = &decision.planned {
            nodes.reserve(party, planned);
            owners.reserve(planned);
        }
        if let Some(desired) = &mut desired {
            firewall::add(cx, &nodes, party, &mut decision, desired);
        }
        plan.add(party, decision);
    }
    plan.firewall = desired.filter(|_| cx.inventory.confirmed);
    orphans::review(cx, &nodes, &owners, parties, plan);
}

impl Plan {
    fn add(&mut self, party: &ServiceState, decision: Decision) {
        let record = &party.service.record;
        if party.phase == Phase::Unmanaged {
            return;
        }
        let event = |(reason, message): (Reason, String)| Event::new(record.reference(), reason, message);
        self.warnings.extend(decision.warnings.into_iter().map(event));
        self.steps.extend(decision.planned);
        let remembers_a_move = party.history.placed.is_some() || !party.history.departures.is_empty();
        if decision.verdict == Verdict::Served && remembers_a_move {
            self.settled.push(record.uid.clone());
        }
        self.verdicts.insert(record.uid.clone(), (record.resource_version.clone(), decision.verdict));
    }
}
