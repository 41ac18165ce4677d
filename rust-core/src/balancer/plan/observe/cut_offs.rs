//! Notices when publishing a node's IP is what takes that node down.
//!
//! Some service proxies cut off a node whose IP is in a status. A failover then heals it, and cuts off the next.

use std::collections::HashSet;
use std::time::Duration;

use itertools::Itertools;
use uuid::Uuid;

use super::facts::Facts;
use super::nodes::Node;
use super::services::Phase;
use crate::balancer::model::{CutOffs, Recovery, Sign, Stage};
use crate::base::clock::Moment;
use crate::cluster::Readiness;

const EVIDENCE_LASTS: Duration = Duration::from_secs(900);
const WITHHELD_FOR: Duration = Duration::from_secs(3600);

struct Limits {
    /// From publishing a node to losing it.
    onset: Duration,
    /// From withdrawing it to having it back. A trial delays a real failover by this much.
    recovery: Duration,
    /// How many nodes must have come back that way before the next gets a trial.
    recoveries: usize,
}

/// A link that is cut and mended looks the same to a health check, so that takes more evidence.
fn limits(sign: Sign) -> Limits {
    let seconds = Duration::from_secs;
    match sign {
        Sign::Unknown => Limits { onset: seconds(90), recovery: seconds(45), recoveries: 1 },
        Sign::HealthCheck => Limits { onset: seconds(2), recovery: seconds(5), recoveries: 3 },
    }
}

pub fn advance(facts: &Facts) -> CutOffs {
    let (before, nodes, services) = (&facts.input.memory.cut_offs, &facts.nodes, &facts.services);
    if facts.blindness.is_some() {
        return before.clone();
    }
    let entries = services.iter().filter(|s| s.phase == Phase::Active).flat_map(|service| service.node_entries());
    let published: HashSet<_> = entries.filter_map(|ip| Some(nodes.with_ip(ip)?.id)).collect();
    let mut recoveries = before.recoveries.clone();
    // One node that stays well while published clears the data plane. A control-plane node may need no network for that.
    let is_unharmed = |(id, stage): (&Uuid, &Stage)| {
        let is_well = |node: Node| !node.known.record.is_control_plane() && is_back(facts, node);
        matches!(stage, Stage::Published(None)) && published.contains(id) && nodes.get(*id).is_some_and(is_well)
    };
    let is_cleared = !recoveries.is_empty() && before.stages.iter().flatten().any(is_unharmed);
    recoveries.retain(|recovery| !is_cleared && recovery.at.plus(EVIDENCE_LASTS) > facts.now);
    let mut stages = before.stages.clone().unwrap_or_default();
    for &id in &published {
        stages.entry(id).or_insert(Stage::Published(before.stages.as_ref().map(|_| facts.now)));
    }
    let next =
        stages.into_iter().sorted_by_key(|(_, stage)| !matches!(stage, Stage::Lost(..))).filter_map(|(id, stage)| {
            Some((id, next_stage(facts, nodes.get(id)?, stage, published.contains(&id), &mut recoveries)?))
        });
    CutOffs { stages: Some(next.collect()), recoveries }
}

fn next_stage(
    facts: &Facts,
    node: Node,
    stage: Stage,
    is_published: bool,
    recoveries: &mut Vec<Recovery>,
) -> Option<Stage> {
    let unsuspected = is_published.then_some(Stage::Published(None));
    let changed = node.instance.and_then(|instance| instance.state_change_seen);
    let has_other_cause =
        |since: Moment| !node.is_up() || changed > Some(since) || node.known.record.ready == Readiness::False;
    match stage {
        Stage::Published(Some(at)) if is_published && !has_other_cause(at) => match loss(facts, node) {
            Some((sign, since)) if since > at && since <= at.plus(limits(sign).onset) => {
                let mut alike = recoveries.iter().filter(|recovery| recovery.sign == sign);
                let has_evidence = alike.clone().count() >= limits(sign).recoveries
                    && alike.any(|recovery| recovery.instance != node.id);
                Some(if has_evidence { Stage::OnTrial(sign, facts.now) } else { Stage::Lost(sign, facts.now) })
            }
            _ if facts.wait_until(at.plus(limits(Sign::Unknown).onset)) => Some(stage),
            _ => unsuspected,
        },
        Stage::Published(_) => unsuspected,
        Stage::Lost(_, at) | Stage::OnTrial(_, at) | Stage::Withheld(at) if has_other_cause(at) => unsuspected,
        Stage::Lost(sign, at) => match (is_back(facts, node), is_published) {
            (false, true) => Some(Stage::Lost(sign, facts.now)),
            (false, false) => facts.wait_until(at.plus(limits(sign).recovery)).then_some(stage),
            (true, true) => unsuspected,
            (true, false) => {
                recoveries.push(Recovery { instance: node.id, sign, at: facts.now });
                None
            }
        },
        Stage::OnTrial(..) if is_back(facts, node) => unsuspected.or(Some(Stage::Withheld(facts.now))),
        Stage::OnTrial(sign, at) if facts.wait_until(at.plus(limits(sign).recovery)) => Some(stage),
        Stage::OnTrial(..) => {
            recoveries.clear();
            unsuspected
        }
        Stage::Withheld(at) => {
            (loss(facts, node).is_none() && facts.wait_until(at.plus(WITHHELD_FOR))).then_some(stage)
        }
    }
}

/// What shows the node to be lost, and since when.
fn loss(facts: &Facts, node: Node) -> Option<(Sign, Moment)> {
    let mut own = facts.all_results().filter(|(probe, _)| probe.instance == node.id);
    let failed = facts.silent.contains(&node.id).then(|| own.find(|(_, results)| !results.is_alive())).flatten();
    let is_unknown = node.known.record.ready == Readiness::Unknown;
    (failed.map(|(_, results)| (Sign::HealthCheck, results.since)))
        .or(is_unknown.then_some((Sign::Unknown, node.known.readiness_since)))
}

fn is_back(facts: &Facts, node: Node) -> bool {
    let mut own = facts.all_results().filter(|(probe, _)| probe.instance == node.id);
    node.known.record.ready == Readiness::True && own.all(|(_, results)| results.is_alive() || !results.has_answered)
}
