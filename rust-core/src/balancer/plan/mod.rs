//! The planner. It is pure: view, inventory, settings and memory give the next
//! step for each Service, what to read, and what to say. Any state that a crash
//! can leave is a valid input, because a plan never goes beyond one step.

mod board;
mod context;
mod eligibility;
mod labels;
mod lineup;
mod openings;
mod orphans;
mod ownership;
mod party;
mod placement;
mod recovery;
mod release;
mod serve;
mod status;
mod wants;

use std::collections::{BTreeSet, HashMap};

use uuid::Uuid;

use super::memory::Memory;
use super::step::Order;
use crate::base::clock::Moment;
use crate::cluster::View;
use crate::cluster::events::{Event, Reason};
use crate::config::Config;
use crate::firewall;
use crate::inventory::Inventory;
use board::Board;
use context::{Blindness, Context};
pub use eligibility::Obstacle;
pub use orphans::{AddressState, Census, Counted, Orphan};
use ownership::Register;
use party::{Decision, Party, Role};

pub struct World<'a> {
    pub config: &'a Config,
    pub view: &'a View,
    pub inventory: &'a Inventory,
    pub no_credentials: Option<&'a str>,
    pub memory: &'a Memory,
    pub firewall: &'a firewall::Report,
    pub now: Moment,
}

/// Something to read from Oxide.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Need {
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
    pub orders: Vec<Order>,
    pub needs: BTreeSet<Need>,
    /// The problems that exist now. The same ones come back in each plan.
    pub notices: Vec<Event>,
    /// By Service UID, with the resource version that was judged.
    pub verdicts: HashMap<String, (String, Verdict)>,
    /// Services that have finished a move, whose notes on it can go.
    pub settled: Vec<String>,
    pub firewall: Option<firewall::Desired>,
    pub orphans: Vec<Orphan>,
    pub census: Option<Census>,
    pub unserved: usize,
    pub wake_at: Moment,
}

pub fn plan(world: &World) -> Plan {
    let cx = Context::new(world);
    let mut parties = party::gather(world);
    let mut plan = Plan {
        orders: Vec::new(),
        needs: BTreeSet::new(),
        notices: Vec::new(),
        verdicts: HashMap::with_capacity(parties.len()),
        settled: Vec::new(),
        firewall: None,
        orphans: Vec::new(),
        census: None,
        unserved: parties.iter().filter(|party| party.role == Role::Managed && !party.is_served()).count(),
        wake_at: world.now,
    };
    cx.keep_inventory_fresh();
    match cx.blindness(&parties) {
        Some(blindness) => plan_blind(&cx, &blindness, &parties, &mut plan),
        None => plan_with_inventory(&cx, &mut parties, &mut plan),
    }
    (plan.needs, plan.wake_at) = cx.finish();
    plan
}

/// A port clash can be seen and undone from Kubernetes alone.
fn plan_blind<'a>(cx: &Context<'a>, blindness: &Blindness, parties: &[Party<'a>], plan: &mut Plan) {
    let mut board = Board::new(cx, matches!(blindness, Blindness::Cause(..)) && !parties.is_empty());
    board.seat(cx, parties);
    for party in parties {
        let withdrawal = status::withdrawal(cx, &board, party).filter(|_| party.role == Role::Managed);
        plan.add(party, withdrawal.map_or_else(|| blindness.decide(cx, party), Decision::step));
    }
}

fn plan_with_inventory<'a>(cx: &Context<'a>, parties: &mut [Party<'a>], plan: &mut Plan) {
    let in_use = cx.settings.firewall
        || cx.settings.release_orphans
        || parties.iter().any(|party| party.role != Role::Bystander);
    let mut board = Board::new(cx, in_use);
    let mut register = Register::new(cx, &board, parties);
    board.seat(cx, parties);
    cx.watch_holders(parties);

    // Services that are serving go first: a failover must not lose the last free node to a newcomer.
    let (serving, new): (Vec<_>, Vec<_>) = parties.iter().partition(|party| !party.service.listed.is_empty());
    let mut desired = cx.settings.firewall.then(|| openings::none(cx, &board));
    for party in serving.into_iter().chain(new) {
        let mut decision = match party.role {
            Role::Managed => serve::decide(cx, &board, &mut register, party),
            Role::Releasing(since) => release::decide(cx, &board, &register, party, since),
            Role::Leaving => Decision::new(Verdict::Leaving),
            Role::Bystander => continue,
        };
        if let Some(order) = &decision.order {
            board.reserve(party, order);
            register.reserve(order);
        }
        if let Some(desired) = &mut desired {
            openings::add(cx, &board, party, &mut decision, desired);
        }
        plan.add(party, decision);
    }
    plan.firewall = desired.filter(|_| cx.inventory.confirmed);
    orphans::review(cx, &board, &register, parties, plan);
}

impl Plan {
    fn add(&mut self, party: &Party, decision: Decision) {
        let record = &party.service.record;
        if party.role == Role::Bystander {
            return;
        }
        let event = |(reason, message): (Reason, String)| Event::new(record.reference(), reason, message);
        self.notices.extend(decision.notices.into_iter().map(event));
        self.orders.extend(decision.order);
        let remembers_a_move = party.notes.placed.is_some() || !party.notes.departures.is_empty();
        if decision.verdict == Verdict::Served && remembers_a_move {
            self.settled.push(record.uid.clone());
        }
        self.verdicts.insert(record.uid.clone(), (record.resource_version.clone(), decision.verdict));
    }
}
