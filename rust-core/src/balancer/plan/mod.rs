//! The planner. It is pure: view, inventory, settings and memory give the next
//! step for each address, what to read, and what to say. Any state that a crash
//! can leave is a valid input, because a plan never goes beyond one step.

mod serve;
mod offline;
mod orphans;
mod firewall;
mod moves;
mod release;
mod status;
mod locations;
mod targets;
mod placement;
mod marks;
mod addresses;
mod allocation;
mod acquire;
mod inheritance;
mod requested;
mod recovery;
mod ownership;
mod clusters;
mod eligibility;
mod ports;
mod nodes;
mod port_table;
mod frontend;
mod service;
mod context;

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use super::model::output::{Plan, Read, Verdict};
use crate::cluster::events::{Event, ObjectRef, Reason};
use clusters::OtherClusters;
pub use context::Input;
use context::{Context, explain_list_failure};
use frontend::Frontend;
use nodes::NodeTable;
use offline::Offline;
use ownership::AddressOwners;
use service::{Decision, Phase, ServiceState};
use status::Outcome;

const WATCH_PERIOD: Duration = Duration::from_secs(2);
/// Up to this many holders are read one by one. One list is no dearer for more.
const FEW_HOLDERS: usize = 2;

/// For one Service at one time.
const MAX_WARNINGS: usize = 10;

pub fn plan(input: &Input) -> Plan {
    let cx = Context::new(input);
    let services = service::classify(input);
    let mut frontends: Vec<_> = services.iter().map(|service| Frontend::of(input, service)).collect();
    let mut plan = Plan {
        steps: Vec::new(),
        reads: BTreeSet::new(),
        warnings: Vec::new(),
        verdicts: HashMap::with_capacity(services.len()),
        settled: Vec::new(),
        firewall: None,
        orphans: Vec::new(),
        addresses: Err("Oxide has not been read yet".to_owned()),
        former_clusters: BTreeSet::new(),
        unserved: services.iter().filter(|service| service.phase == Phase::Active && !service.is_served()).count(),
        wake_at: input.now,
    };
    cx.keep_inventory_fresh();
    match offline::cause(&cx, &services).map_or_else(|| OtherClusters::of(&cx).map_err(Offline::Because), Err) {
        Ok(clusters) => plan_with_inventory(&cx, clusters, &mut frontends, &mut plan),
        Err(offline) => {
            offline.decide_all(&cx, &frontends, |frontend, decision| add(&mut plan, frontend, decision));
            if let Offline::Because(problem) = offline {
                plan.addresses = Err(problem.message);
            }
        }
    }
    (plan.reads, plan.wake_at) = cx.finish();
    plan
}

fn plan_with_inventory<'a>(cx: &Context<'a>, clusters: OtherClusters, frontends: &mut [Frontend<'a>], plan: &mut Plan) {
    let has_services = frontends.iter().any(|frontend| frontend.service.phase != Phase::Unmanaged);
    let mut nodes = NodeTable::new(cx, has_services || cx.settings.firewall || cx.settings.release_orphans);

    // Which address is whose, and then which ports and room that takes.
    let mut owners = AddressOwners::assign_all(cx, &nodes, clusters, frontends);
    nodes.record_usage(cx, frontends);
    inheritance::record_usage(cx, &mut nodes, &owners, frontends);
    watch_holders(cx, frontends);
    if has_services {
        warn_of_failing_lists(cx, plan);
    }

    // Each frontend's next steps. Serving ones go first: a failover must not lose the last free node to a newcomer.
    let managed = frontends.iter().filter(|frontend| frontend.service.phase != Phase::Unmanaged);
    let (serving, new): (Vec<_>, Vec<_>) = managed.partition(|frontend| !frontend.service.listed.is_empty());
    let mut outcomes = Vec::with_capacity(frontends.len());
    for frontend in serving.into_iter().chain(new) {
        let outcome = match frontend.service.phase {
            Phase::Active => serve::next_steps(cx, &mut nodes, &mut owners, frontend),
            Phase::Releasing(since) => Outcome::Decided(release::decide(cx, &nodes, &owners, frontend, since)),
            Phase::Leaving | Phase::Unmanaged => Outcome::Decided(Decision::new(Verdict::Leaving)),
        };
        for planned in outcome.steps() {
            nodes.reserve(frontend, &planned.step);
            owners.reserve(frontend, &planned.step);
        }
        outcomes.push((frontend, outcome));
    }

    // Each Service's status, from where its addresses really are, and its firewall rules.
    let mut rules = cx.settings.firewall.then(|| firewall::no_rules(cx, &nodes, &owners.clusters));
    for (frontend, outcome) in outcomes {
        let mut decision = status::decide(cx, &nodes, frontend, outcome);
        if let Some(rules) = &mut rules {
            firewall::add_rules(cx, &nodes, &owners, frontend, &mut decision, rules);
        }
        add(plan, frontend, decision);
    }
    plan.firewall = rules.filter(|_| cx.inventory.confirmed);
    orphans::review(cx, &nodes, &owners, frontends, plan);
    plan.former_clusters = owners.clusters.former;
}

/// Asks for the state of the instances that carry addresses, or that we have stopped.
fn watch_holders(cx: &Context, frontends: &[Frontend]) {
    let instances = &cx.inventory.instances;
    let holders =
        frontends.iter().flat_map(|frontend| frontend.instances().chain(frontend.service.claim.restart.clone()));
    let holders: BTreeSet<_> = holders.collect();
    let is_listing = holders.len() > FEW_HOLDERS || holders.iter().any(|&id| instances.get(id).is_none());
    if is_listing && !cx.keep_fresh(instances.listed, WATCH_PERIOD, || Read::Instances) {
        // Nothing else wakes us if the list that is about to begin hangs.
        cx.wait_until(cx.now.plus(WATCH_PERIOD));
    }
    // A list that fails or hangs must not hide what happens to a holder.
    let is_late = || instances.listing_since.is_some_and(|since| !cx.wait_until(since.plus(WATCH_PERIOD)));
    if !is_listing || instances.error.is_some() || is_late() {
        for id in holders.into_iter().filter(|&id| instances.get(id).is_some()) {
            cx.keep_fresh(instances.known_as_of(id), WATCH_PERIOD, || Read::Instance(id));
        }
    }
}

fn warn_of_failing_lists(cx: &Context, plan: &mut Plan) {
    let inventory = cx.inventory;
    for (error, effect) in [
        (&inventory.instances.error, "holders are read one by one, and new Nodes get no address"),
        (&inventory.addresses.error, "changes made in Oxide go unnoticed"),
    ] {
        let message =
            error.as_ref().map(|error| format!("{}; until this list works, {effect}", explain_list_failure(error)));
        plan.warnings
            .extend(message.map(|message| Event::new(ObjectRef::cluster(), Reason::OxideUnavailable, message)));
    }
}

fn add(plan: &mut Plan, frontend: &Frontend, decision: Decision) {
    let ServiceState { known, .. } = frontend.service;
    let (record, history) = (&known.record, frontend.history);
    let warnings = decision.warnings.into_iter().take(MAX_WARNINGS);
    plan.warnings.extend(warnings.map(|problem| Event::new(record.reference(), problem.reason, problem.message)));
    plan.steps.extend(decision.steps);
    if decision.verdict == Verdict::Served && !(history.placed.is_empty() && history.departures.is_empty()) {
        plan.settled.push(frontend.id.clone());
    }
    plan.verdicts.insert(record.uid.clone(), (record.resource_version.clone(), decision.verdict));
}
