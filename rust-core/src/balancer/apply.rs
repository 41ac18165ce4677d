//! Carries out one step. Nothing is decided here.

use uuid::Uuid;

use super::model::{Departure, History, NodeProblem, Operation, PlannedStep, Step};
use super::saga::Saga;
use super::state::Balancer;
use super::telling;
use crate::base::clock::Moment;
use crate::base::net::AddressKind;
use crate::cluster::Status;
use crate::cluster::events::{Event, ObjectRef, Reason};
use crate::cluster::outbox::{Outcome, Work};

use crate::firewall::Firewall;
use crate::inventory::{Address, AddressApi, Allocator, InstanceState, Progress, Session};
use crate::rack::{Fault, Rack, RackError, RackResult, SAGA_PATIENCE};
use crate::shared::Shared;

/// `Ok(false)` means that the world had changed, and nothing was done.
type Applied = Result<bool, (Operation, Box<RackError>)>;

pub struct Executor<'a> {
    pub shared: &'a Shared,
    pub balancer: &'a Balancer,
    pub firewall: &'a Firewall,
    /// Absent only for status writes.
    pub session: Option<&'a Session>,
    pub planned: &'a PlannedStep,
}

impl Executor<'_> {
    /// Returns whether the step was carried out.
    pub async fn run(&self) -> bool {
        let applied = self.apply().await;
        let is_done = matches!(applied, Ok(true));
        match applied {
            Ok(true) => {
                if let Some((reason, message)) = &self.planned.announce {
                    self.announce(*reason, message.clone());
                }
            }
            Ok(false) => tracing::debug!(service = %self.key(), "Skipped an outdated step"),
            Err((operation, error)) => self.fail(operation, *error),
        }
        is_done
    }

    async fn apply(&self) -> Applied {
        let (operation, result) = match &self.planned.step {
            Step::Publish { resource_version, status, finalizer, drop_finalizers } => {
                let work = |id| Work::Publish {
                    id,
                    service: self.planned.service.clone(),
                    resource_version: resource_version.clone(),
                    status: status.clone(),
                    finalizer: *finalizer,
                    drop_finalizers: drop_finalizers.clone(),
                };
                return Ok(self.note_outcome(self.shared.outbox.request(work).await, resource_version, status));
            }
            Step::Move { address, to, node, departure, is_trial, told } => {
                return self.relocate(address, *to, node, departure, *is_trial, told).await;
            }
            Step::Allocate { name, description, kind, allocator, owner, restoring, .. } => (
                Operation::Allocate(*owner, *kind, *allocator),
                self.allocate(*kind, name, description, *allocator, *restoring).await,
            ),
            Step::UpdateMark { address, name, description } => {
                (Operation::UpdateMark(address.id), self.update_mark(address, name, description).await)
            }
            Step::Release { address, delete } => (Operation::Release(address.id), self.release(address, *delete).await),
            Step::ReleaseOrphan { address } => (Operation::Release(address.id), self.release_orphan(address).await),
            Step::Stop { instance, restart_recorded } => {
                (Operation::Recover(*instance), self.stop(*instance, *restart_recorded).await)
            }
            Step::Start { instance } => (Operation::Recover(*instance), self.start(*instance).await),
        };
        self.conclude(operation, result)
    }

    fn conclude<T>(&self, operation: Operation, result: RackResult<T>) -> Result<T, (Operation, Box<RackError>)> {
        let value = result.map_err(|error| (operation, Box::new(error)))?;
        self.with_history(|history| history.failures.remove(&operation));
        Ok(value)
    }

    fn fail(&self, operation: Operation, error: RackError) {
        let is_new = self.with_history(|history| history.fail(self.planned, operation, error.clone()));
        tracing::debug!(service = %self.key(), ?operation, %error, "A step failed");
        // The planner reports these, since only it knows what they mean for the Service.
        let has_failed =
            |id| self.session().inventory.lock().instances.get(id).is_some_and(|i| i.state == InstanceState::Failed);
        let is_planners = matches!(operation, Operation::Allocate(..))
            || (error.fault == Fault::Invalid && self.planned.step.instances().next().is_some_and(has_failed));
        if is_new && !is_planners {
            self.announce(error.reason(Reason::OxideWriteFailed), format!("{error}. It will be tried again"));
        }
    }

    async fn allocate(
        &self,
        kind: AddressKind,
        name: &str,
        description: &str,
        allocator: Allocator,
        restoring: bool,
    ) -> RackResult<bool> {
        let allocator = self.session().inventory.lock().by_pool_id(kind, allocator);
        let created = self.api(kind)?.create(name, description, allocator).await?;
        let ip = created.ip;
        self.session().inventory.lock().addresses.add_new(created, Moment::now());
        match restoring {
            true => self.announce(
                Reason::FloatingIPRepaired,
                format!("{ip} was deleted in Oxide and has been allocated again"),
            ),
            false => self.announce(Reason::FloatingIPAllocated, format!("Allocated {ip} as {kind} {name}")),
        }
        Ok(true)
    }

    async fn update_mark(&self, address: &Address, name: &Option<String>, description: &str) -> RackResult<bool> {
        if !self.is_unchanged(address).await? {
            return Ok(false);
        }
        self.remember(self.api(address.kind)?.update(address.id, name.as_deref(), description).await?);
        Ok(true)
    }

    async fn relocate(
        &self,
        address: &Address,
        to: Uuid,
        node: &str,
        departure: &Option<Departure>,
        is_trial: bool,
        told: &[String],
    ) -> Applied {
        let is_in_use = || told.iter().any(|uid| self.is_in_use_by(uid, address));
        let (began, was_in_use) = (Moment::now(), is_in_use());
        self.firewall.opened().await;
        let note_departure = || {
            let Some(departure) = departure else { return };
            self.with_history(|history| history.note_departure(address.id, departure, began));
        };
        if let Some(from) = address.instance.filter(|&from| from != to) {
            let look = self.session().look_before_move(address, to).await;
            let (fresh, is_running) = look.map_err(|error| (Operation::Detach(address.id), Box::new(error)))?;
            // Its status may name the next holder by now, so no later plan could tell why it left.
            if fresh.as_ref().is_some_and(|fresh| fresh.instance.is_none()) {
                note_departure();
            }
            if !(fresh.is_some_and(|fresh| fresh.is_as_planned(address)) && is_running) {
                return Ok(false);
            }
            let asked = Moment::now();
            let detached = self.saga(address, from, Progress::Detached).await;
            if detached.as_ref().is_err_and(|error| error.fault.is_ambiguous()) {
                note_departure();
            }
            self.conclude(Operation::Detach(address.id), detached)?;
            // After so long, another node may be the better one.
            if is_trial || asked.elapsed() > SAGA_PATIENCE * 2 {
                note_departure();
                return Ok(false);
            }
        }
        note_departure();
        telling::wait_until_told(self.shared, self.balancer, told, address.ip, to).await;
        // An address that was given up meanwhile has no business on the new node.
        if was_in_use && !is_in_use() {
            return Ok(false);
        }
        self.with_history(|history| {
            history.journey(address.id, began).placed = Some((to, self.planned.service.uid.clone()))
        });
        let attached = self.saga(address, to, Progress::Attached).await;
        self.conclude(Operation::Attach { address: address.id, instance: to }, attached)?;
        let departed = self.with_history(|history| history.journey(address.id, began).departure.take());
        self.report_arrival(address, to, node, departed);
        Ok(true)
    }

    fn report_arrival(&self, address: &Address, to: Uuid, node: &str, departed: Option<(Departure, Moment)>) {
        let ip = address.ip;
        let Some((Departure { instance, node: from, cause }, began)) = departed else {
            return self.announce(Reason::FloatingIPAttached, format!("Attached {ip} to node {node}"));
        };
        if cause == NodeProblem::Drift {
            self.announce(
                Reason::FloatingIPRepaired,
                format!("{ip} was {}; attached it to node {node}", cause.phrase()),
            );
        } else if instance == Some(to) {
            self.announce(
                Reason::FloatingIPAttached,
                format!("Attached {ip} to node {node} again, since no other node took it"),
            );
        } else {
            let metrics = &self.shared.metrics;
            metrics.moves.with_label_values(&[cause.to_string()]).inc();
            metrics.move_seconds.with_label_values(&[cause.to_string()]).observe(began.elapsed().as_secs_f64());
            let message = format!("Moved {ip} from {from} to {node} ({cause})");
            self.announce(Reason::FloatingIPMoved, message);
        }
    }

    async fn release(&self, address: &Address, delete: bool) -> RackResult<bool> {
        if !self.is_unchanged(address).await? {
            return Ok(false);
        }
        if let Some(from) = address.instance {
            self.saga(address, from, Progress::Detached).await?;
        }
        if delete {
            // An edit may have been undone during the detach.
            if self.is_in_use_by(&self.planned.service.uid, address) {
                return Ok(false);
            }
            self.api(address.kind)?.delete(address.id).await?;
            self.session().inventory.lock().addresses.remove(address, Moment::now());
        }
        Ok(true)
    }

    fn is_in_use_by(&self, uid: &str, address: &Address) -> bool {
        self.shared.view.lock().service(uid).is_some_and(|service| {
            service.is_ours(&self.shared.config.settings) && !service.record.deleting && service.lists(address.ip)
        })
    }

    async fn release_orphan(&self, address: &Address) -> RackResult<bool> {
        let service = self.planned.service.clone();
        match self.shared.outbox.request(|id| Work::Find { id, service }).await {
            outcome if outcome.rules_out(&self.planned.service.uid) => self.release(address, true).await,
            other => {
                tracing::warn!(service = %self.key(), outcome = ?other, "Cannot confirm that an orphan's Service is gone");
                // Its grace starts again.
                self.balancer.memory.lock().history.orphans.remove(&address.id);
                Ok(false)
            }
        }
    }

    async fn stop(&self, id: Uuid, restart_recorded: bool) -> RackResult<bool> {
        let instance = self.session().read_instance(id).await?;
        if !instance.is_some_and(|i| i.state == InstanceState::Failed && (restart_recorded || !i.auto_restart)) {
            return Ok(false);
        }
        let stopped = self.writer()?.stop_instance(id).await?;
        self.session().inventory.lock().update_instance(id, Some(stopped.into()), Moment::now());
        Ok(true)
    }

    async fn start(&self, id: Uuid) -> RackResult<bool> {
        if self
            .session()
            .read_instance(id)
            .await?
            .is_none_or(|instance| !matches!(instance.state, InstanceState::Stopped | InstanceState::Failed))
        {
            return Ok(false);
        }
        let started = self.writer()?.start_instance(id).await?;
        self.session().inventory.lock().update_instance(id, Some(started.into()), Moment::now());
        Ok(true)
    }

    fn note_outcome(&self, outcome: Outcome, resource_version: &str, status: &Status) -> bool {
        match outcome {
            Outcome::Done => {
                self.balancer.memory.lock().note_written(&self.planned.service.uid, status);
                true
            }
            Outcome::Conflict | Outcome::Absent | Outcome::Found { .. } => false,
            Outcome::Failed(error) => {
                self.fail_status(resource_version, &error);
                false
            }
        }
    }

    fn fail_status(&self, resource_version: &str, error: &str) {
        tracing::warn!(service = %self.key(), error, "Cannot write a Service's status");
        // Once is a hiccup.
        if self.balancer.memory.lock().fail_status(&self.planned.service.uid, resource_version) == Some(2) {
            self.announce(Reason::StatusWriteFailed, format!("cannot write the Service's status: {error}"));
        }
    }

    /// Oxide has no compare-and-swap, so this look comes as late as it can.
    async fn is_unchanged(&self, planned: &Address) -> RackResult<bool> {
        Ok(self.session().read_address(planned).await?.is_some_and(|fresh| fresh.is_as_planned(planned)))
    }

    async fn saga(&self, address: &Address, instance: Uuid, goal: Progress) -> RackResult<()> {
        Saga { shared: self.shared, balancer: self.balancer, session: self.session(), address, instance, goal }
            .run()
            .await
    }

    fn writer(&self) -> RackResult<&dyn Rack> {
        self.shared.writer(self.session())
    }

    fn api(&self, kind: AddressKind) -> RackResult<AddressApi<'_>> {
        Ok(AddressApi { rack: self.writer()?, kind })
    }

    fn remember(&self, address: Address) {
        self.session().inventory.lock().addresses.put(address, Moment::now());
    }

    fn session(&self) -> &Session {
        self.session.expect("Oxide steps are planned from a session's inventory")
    }

    fn with_history<T>(&self, change: impl FnOnce(&mut History) -> T) -> T {
        change(&mut self.balancer.memory.lock().history)
    }

    fn announce(&self, reason: Reason, message: String) {
        let object = match self.planned.step {
            Step::ReleaseOrphan { .. } => ObjectRef::cluster(),
            _ => self.planned.service.clone(),
        };
        self.shared.record(Event::new(object, reason, message));
    }

    fn key(&self) -> String {
        format!("{}/{}", self.planned.service.namespace, self.planned.service.name)
    }

    /// After a panic nobody knows how far the step got, so it counts as a write that failed.
    pub fn recover_from_panic(&self) {
        const MESSAGE: &str = "the controller panicked during a step";
        if let Step::Publish { resource_version, .. } = &self.planned.step {
            self.fail_status(resource_version, MESSAGE);
        } else if let Some(operation) = self.planned.step.first_operation() {
            self.fail(operation, RackError::new(Fault::Internal, MESSAGE));
        }
    }
}
