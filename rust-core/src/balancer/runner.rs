//! The floating-IP loop: plan whenever something changes, and start what the plan orders.

use std::collections::{HashMap, HashSet};
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

use super::apply::Executor;
use super::memory::Memory;
use super::plan::{self, Need, Plan, Verdict, World};
use super::step::{Order, Step};
use crate::clock::Moment;
use crate::controller::Controller;
use crate::events::Reported;
use crate::inventory::{Inventory, Pace, Site};
use crate::metrics;
use crate::rack::RackResult;

/// The pause before repeating a read that failed.
const READ_REST: Duration = Duration::from_secs(1);
/// After a plan, rest this many times as long as it took. Changes that come meanwhile share the next.
const REST_FACTOR: u32 = 9;
const LONGEST_REST: Duration = Duration::from_millis(25);

/// What the latest plan concluded, for the framework's calls that wait on it.
#[derive(Default)]
pub struct Verdicts {
    pub planned: Option<Moment>,
    /// By Service UID, with the resource version that was judged.
    pub services: HashMap<String, (String, Verdict)>,
}

#[derive(Default)]
pub struct Balancer {
    pub(super) memory: Mutex<Memory>,
    pub(super) verdicts: watch::Sender<Verdicts>,
    loading: Mutex<HashSet<Need>>,
    woken: Notify,
}

impl Balancer {
    pub fn wake(&self) {
        self.woken.notify_one();
    }
}

pub async fn run(controller: Arc<Controller>) {
    controller.synced().await;
    let mut reported = Reported::default();
    loop {
        let began = Moment::now();
        let (alarm, is_moving) = turn(&controller, &mut reported);
        let rest = if is_moving { Duration::ZERO } else { began.elapsed() * REST_FACTOR };
        // A timer takes a millisecond at least, which a small cluster need not wait.
        match rest >= Duration::from_millis(1) {
            true => tokio::time::sleep(rest.min(LONGEST_REST)).await,
            false => tokio::task::yield_now().await,
        }
        tokio::select! {
            () = controller.balancer.woken.notified() => {}
            () = alarm.arrive() => {}
        }
    }
}

/// Returns when to plan again if nothing happens before, and whether an address is between two nodes.
fn turn(controller: &Arc<Controller>, reported: &mut Reported) -> (Moment, bool) {
    let site = controller.site();
    let (now, plan) = decide(controller, site.as_deref().map_err(|error| error.message.as_str()));
    let site = site.ok();

    controller.firewall.desire(plan.firewall);
    for order in plan.orders {
        controller.spawn(execute(controller.clone(), site.clone(), order));
    }
    if let Some(site) = &site {
        for need in plan.needs.into_iter().filter(|need| controller.balancer.loading.lock().insert(need.clone())) {
            controller.spawn(satisfy(controller.clone(), site.clone(), need, now));
        }
    }

    // A Service in the middle of a step says nothing, which does not mean that its problems are over.
    let is_working = |uid: &str| matches!(plan.verdicts.get(uid), Some((_, Verdict::Working)));
    let lasting: HashSet<_> = plan.notices.iter().collect();
    reported.retain(|event| lasting.contains(event) || is_working(event.object.uid.as_str()));
    for notice in plan.notices.iter().filter(|notice| reported.is_news(notice)) {
        controller.record(notice.clone());
    }

    if let Some(census) = plan.census {
        for (state, count) in census.by_state() {
            controller.metrics.addresses.with_label_values(&[state]).set(count as i64);
        }
        metrics::set(&controller.metrics.orphans, plan.orphans.len());
    }
    metrics::set(&controller.metrics.unserved, plan.unserved);
    controller.balancer.verdicts.send_replace(Verdicts { planned: Some(now), services: plan.verdicts });
    (plan.wake_at, controller.balancer.memory.lock().is_moving())
}

/// Plans and reserves under one lock, so no two steps can want the same port or slot.
fn decide(controller: &Controller, site: Result<&Site, &str>) -> (Moment, Plan) {
    let view = controller.view.lock();
    let no_inventory = Mutex::new(Inventory::new(""));
    let mut inventory = site.map_or(&no_inventory, |site| &site.inventory).lock();
    inventory.confirm(&view);
    let mut memory = controller.balancer.memory.lock();
    let now = Moment::now();
    let mut plan = plan::plan(&World {
        config: &controller.config,
        view: &view,
        inventory: &inventory,
        no_credentials: site.err(),
        memory: &memory,
        firewall: &controller.firewall.report(),
        now,
    });
    for (uid, _) in plan.verdicts.iter().filter(|(_, (_, verdict))| *verdict == Verdict::Released) {
        memory.releasing.remove(uid);
        memory.released.insert(uid.clone());
    }
    for uid in &plan.settled {
        let notes = memory.notes_mut(uid);
        notes.placed = None;
        notes.departures.clear();
    }
    memory.tidy(&view, &plan.orphans, now);
    if memory.draining {
        plan.orders.retain(|order| order.step.finishes_something(memory.notes_mut(&order.service.uid).placed));
    }
    plan.orders.iter().for_each(|order| memory.begin(order));
    (now, plan)
}

async fn execute(controller: Arc<Controller>, site: Option<Arc<Site>>, order: Order) {
    let executor = Executor { controller: &controller, site: site.as_deref(), order: &order };
    if AssertUnwindSafe(executor.run()).catch_unwind().await.is_err() {
        executor.recover_from_panic();
    }
    if !matches!(order.step, Step::Publish { .. }) {
        let current = controller.site().ok();
        let mut memory = controller.balancer.memory.lock();
        let notes = memory.notes_mut(&order.service.uid);
        notes.running = None;
        // The credentials changed meanwhile, and the new inventory has not heard of this step.
        if current.as_ref().map(Arc::as_ptr) != site.as_ref().map(Arc::as_ptr) {
            notes.doubt = Some(Moment::now());
        }
    }
    controller.balancer.wake();
}

async fn satisfy(controller: Arc<Controller>, site: Arc<Site>, need: Need, since: Moment) {
    let result = AssertUnwindSafe(load(&controller, &site, &need, since)).catch_unwind().await;
    if !matches!(result, Ok(Ok(()))) {
        if let Ok(Err(error)) = result {
            tracing::debug!(?need, %error, "Cannot read from Oxide");
        }
        controller.balancer.wake();
        tokio::time::sleep(READ_REST).await;
    }
    controller.balancer.loading.lock().remove(&need);
    controller.balancer.wake();
}

/// Reads what a plan lacks.
pub async fn load(controller: &Controller, site: &Site, need: &Need, since: Moment) -> RackResult<()> {
    match need {
        Need::Instances => site.list_instances(since, Pace::Now).await,
        Need::NewInstances => site.list_instances(since, Pace::Patient).await,
        Need::Instance(id) => site.read_instance(*id).await.map(drop),
        Need::Addresses => site.list_addresses(since).await,
        Need::Pool(reference) => site.read_pool(reference).await,
        Need::DefaultPools => {
            site.read_default_pools().await;
            Ok(())
        }
        Need::Nics => site.load_outdated_nics(&controller.view).await,
    }
}
