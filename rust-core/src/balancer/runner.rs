//! The floating-IP loop: plan whenever something changes, and start what the plan orders.

use std::collections::HashSet;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures::FutureExt;
use parking_lot::Mutex;

use super::apply::Executor;
use super::model::{Memory, Plan, PlannedStep, Step, Verdict};
use super::plan::{self, Input};
use super::rest::{Haste, Rest};
use super::state::{Balancer, Verdicts};
use super::{probes, reads};
use crate::base::clock::Moment;
use crate::cluster::events::{Reason, Reported};
use crate::firewall::Firewall;
use crate::inventory::{Inventory, Session};
use crate::shared::Shared;
use crate::telemetry::metrics;

const LEASE_RECHECK: Duration = Duration::from_secs(1);

pub async fn run(shared: Arc<Shared>, balancer: Arc<Balancer>, firewall: Arc<Firewall>) {
    shared.synced().await;
    let (mut reported, mut rest) = (Reported::default(), Rest::new());
    loop {
        let began = Moment::now();
        shared.forget_urgency();
        let (alarm, haste) = match shared.lease.is_held() {
            true => run_once(&shared, &balancer, &firewall, &mut reported),
            false => (began.plus(LEASE_RECHECK), Haste::None),
        };
        let urgent_news = async {
            tokio::select! {
                biased;
                () = shared.changed_urgently() => {}
                () = alarm.arrive(), if haste == Haste::Moving => {}
            }
        };
        rest.after_plan(began.elapsed(), haste, urgent_news).await;
        tokio::select! {
            biased;
            () = shared.changed() => {}
            () = alarm.arrive() => {}
        }
    }
}

/// Returns when to plan again if nothing happens before.
fn run_once(
    shared: &Arc<Shared>,
    balancer: &Arc<Balancer>,
    firewall: &Arc<Firewall>,
    reported: &mut Reported,
) -> (Moment, Haste) {
    let session = shared.session();
    let (now, plan) =
        plan_and_reserve(shared, balancer, firewall, session.as_deref().map_err(|error| error.message.as_str()));
    shared.metrics.plan_seconds.with_label_values::<&str>(&[]).observe(now.elapsed().as_secs_f64());
    let session = session.ok();

    firewall.desire(plan.reports.firewall);
    probes::start_wanted(shared, balancer);
    for planned in plan.steps {
        if matches!(&planned.step, Step::Move { departure: Some(left), is_trial: false, .. } if left.cause.stops_traffic())
        {
            shared.right_of_way.take();
        }
        shared.spawn(execute(shared.clone(), balancer.clone(), firewall.clone(), session.clone(), planned));
    }
    if let Some(session) = &session {
        reads::start_wanted(shared, balancer, session, plan.reads, now);
    }
    balancer.watch.send_if_modified(|watch| std::mem::replace(watch, plan.watch) != *watch);

    shared.holding.send_if_modified(|told| {
        let mut holding = plan.reports.holding;
        // A failure lasts for as long as the silence, whatever the node still holds.
        if let Some((holding, told)) = holding.as_mut().zip(told.as_ref()) {
            holding.silent.extend(told.silent.intersection(&plan.silent));
        }
        std::mem::replace(told, holding) != *told
    });

    // A Service in the middle of a step says nothing, which does not mean that its problems are over.
    let is_working = |uid: &str| matches!(plan.reports.verdicts.get(uid), Some((_, Verdict::Working)));
    let lasting: HashSet<_> = plan.reports.warnings.iter().collect();
    reported.retain(|event| lasting.contains(event) || is_working(event.object.uid.as_str()));
    for warning in plan.reports.warnings.iter().filter(|warning| reported.is_news(warning)) {
        shared.record(warning.clone());
    }

    if plan.reports.blindness.is_none() {
        for (state, count) in plan.reports.addresses.by_state() {
            shared.metrics.addresses.with_label_values(&[state]).set(count as i64);
        }
        metrics::set(&shared.metrics.orphans, plan.reports.addresses.orphans().count());
    }
    for reason in Reason::TROUBLES {
        let count = plan.reports.troubles.iter().filter(|&&it| it == reason).count();
        shared.metrics.troubled.with_label_values::<&str>(&[reason.into()]).set(count as i64);
    }
    metrics::set(&shared.metrics.draining, plan.reports.draining);
    metrics::set(&shared.metrics.unserved, plan.reports.unserved);
    balancer.verdicts.send_replace(Verdicts { planned: Some(now), services: plan.reports.verdicts });
    let haste = if plan.reports.has_outage { Haste::Outage } else { Haste::None };
    (plan.wake_at, if balancer.memory.lock().is_moving() { Haste::Moving } else { haste })
}

/// Plans and reserves under one lock, so no two steps can want the same port or slot.
fn plan_and_reserve(
    shared: &Shared,
    balancer: &Balancer,
    firewall: &Firewall,
    session: Result<&Session, &str>,
) -> (Moment, Plan) {
    let mut view = shared.view.lock();
    let no_inventory = Mutex::new(Inventory::new(""));
    let mut inventory = session.map_or(&no_inventory, |session| &session.inventory).lock();
    inventory.review(&mut view, &shared.config.settings);
    balancer.planned_revision.store(inventory.instances.revision, Ordering::Relaxed);
    let mut memory = balancer.memory.lock();
    let now = Moment::now();
    let mut plan = plan::plan(&Input {
        config: &shared.config,
        view: &view,
        inventory: &inventory,
        no_credentials: session.err(),
        memory: &memory,
        firewall: &firewall.report(),
        now,
        is_dry_run: false,
    });
    memory.reserve(&mut plan, &view, now);
    (now, plan)
}

async fn execute(
    shared: Arc<Shared>,
    balancer: Arc<Balancer>,
    firewall: Arc<Firewall>,
    session: Option<Arc<Session>>,
    planned: PlannedStep,
) {
    let executor = Executor {
        shared: &shared,
        balancer: &balancer,
        firewall: &firewall,
        session: session.as_deref(),
        planned: &planned,
    };
    let began = Moment::now();
    let is_done = AssertUnwindSafe(executor.run()).catch_unwind().await.unwrap_or_else(|_| {
        executor.recover_from_panic();
        false
    });
    if !matches!(planned.step, Step::Publish { .. }) {
        let current = shared.session().ok();
        let history = &mut balancer.memory.lock().history;
        history.running.remove(&planned.step.subject());
        // The credentials changed meanwhile, and the new inventory has not heard of this step.
        if current.as_ref().map(Arc::as_ptr) != session.as_ref().map(Arc::as_ptr) {
            history.doubt(&planned);
        }
    }
    let can_wait = match planned.step {
        Step::Publish { .. } => true,
        // Steps that fail may do so for ever, so only success shortens the rest.
        Step::Allocate { .. } | Step::Move { departure: None, .. } => {
            !is_done || is_more_coming(&shared, &balancer.memory, began)
        }
        _ => false,
    };
    if can_wait { shared.note_routine_change() } else { shared.note_change() }
}

/// Whether a rest would gather anything for the next plan: other steps are running, or Services still ask for addresses.
fn is_more_coming(shared: &Shared, memory: &Mutex<Memory>, since: Moment) -> bool {
    let has_steps = !memory.lock().history.running.is_empty();
    has_steps || shared.view.lock().services().any(|service| service.requested >= since)
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};
    use tokio::time::sleep;
    use uuid::Uuid;

    use super::*;
    use crate::cluster::NodeRecord;
    use crate::config::Config;

    #[tokio::test(start_paused = true)]
    async fn more_is_coming_while_services_arrive_or_other_steps_run() {
        let (shared, memory) = (Shared::new(Config::default()), Mutex::<Memory>::default());
        let observe = |version: &str| {
            let service = json!({"uid": "1", "name": "web", "type": "LoadBalancer", "resourceVersion": version});
            shared.observe(from_value(json!({ "service": service })).unwrap());
        };
        let first = Moment::now();
        observe("1");
        assert!(is_more_coming(&shared, &memory, first));

        sleep(Duration::from_millis(20)).await;
        let second = Moment::now();
        observe("2");
        assert!(!is_more_coming(&shared, &memory, second), "another version of a Service is no new request");

        let step = Step::Start { instance: Uuid::nil() };
        let other = PlannedStep { service: NodeRecord::default().reference(), step, announce: None };
        memory.lock().history.begin(&other, second);
        assert!(is_more_coming(&shared, &memory, second));
    }
}
