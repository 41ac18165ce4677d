//! Puts what the stages have concluded into one plan.

use std::cell::LazyCell;
use std::collections::HashSet;
use std::time::Duration;

use itertools::Itertools;

use super::act::Actions;
use super::assign::{Ledger, Owner};
use super::observe::{Facts, Service};
use super::place::probe_others;
use super::publish::Writes;
use crate::balancer::model::{Plan, Reports, Subject, Verdict, Watch};

/// Work that hangs brings no news, and only a later plan sees that it is overdue.
const WORK_RECHECK: Duration = Duration::from_secs(2);

pub fn assemble(facts: &Facts, ledger: &Ledger, actions: Actions, reports: Reports, writes: Writes) -> Plan {
    let steps = actions.steps.into_iter().merge_by(writes, |a, b| a.0 <= b.0).map(|(_, step)| step).collect_vec();
    if !steps.is_empty() || reports.verdicts.values().any(|(_, verdict)| *verdict == Verdict::Working) {
        facts.wait_until(facts.now.plus(WORK_RECHECK));
    }
    let is_working = |uid: &str| reports.verdicts.get(uid).map(|(_, verdict)| *verdict == Verdict::Working);
    let is_untold = |it: &&Service| is_working(&it.known.record.uid).is_some_and(|working| working || !it.is_served());
    let untold =
        LazyCell::new(|| HashSet::<_>::from_iter(facts.services.iter().filter(is_untold).flat_map(|it| &it.listed)));
    let is_settled = |id: &_| {
        let is_untold = facts.address(*id).is_some_and(|address| untold.contains(&address.ip));
        facts.blindness.is_none() && !is_untold && facts.history.step(Subject::Address(*id)).is_none()
    };
    let members = ledger.owners.iter().flat_map(|owner| owner.members.iter());
    let holders = ledger.owners.iter().flat_map(Owner::all).filter_map(|held| held.instance);
    let holders = holders.chain(members.flat_map(|member| &member.claim.restart).copied()).collect();
    let (reads, mut probes, includes_all, wake_at) = facts.take();
    // It needs the frontends' probes, so it comes after `take`, and must ask nothing of `facts`.
    probe_others(facts, ledger, &mut probes);
    Plan {
        steps,
        reads,
        watch: Watch { holders, includes_all },
        probes,
        excused: facts.excused_probes(),
        cut_offs: facts.cut_offs.clone(),
        weaknesses: actions.weaknesses,
        settled: facts.history.journeys.keys().copied().filter(is_settled).collect(),
        silent: facts.silent.clone(),
        wake_at,
        reports,
    }
}
