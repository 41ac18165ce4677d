//! One planning pass: its clock, and the reads and alarms that it asks for.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::ops::Deref;
use std::time::Duration;

use super::service::{Decision, Phase, ServiceState};
use super::{Input, Read, Verdict, status};
use crate::balancer::memory::Failure;
use crate::base::clock::{Moment, backoff};
use crate::cluster::events::Reason;
use crate::config::Settings;

const WATCH_PERIOD: Duration = Duration::from_secs(2);
/// Up to this many holders are read one by one. One list is no dearer for more.
const FEW_HOLDERS: usize = 2;
/// How old the instance list may be when a new holder is chosen from it.
const CHOICE_FRESHNESS: Duration = Duration::from_secs(3);
const START_UP: Duration = Duration::from_secs(5);

pub struct Context<'a> {
    input: &'a Input<'a>,
    pub settings: &'a Settings,
    reads: RefCell<BTreeSet<Read>>,
    alarm: Cell<Moment>,
}

impl<'a> Deref for Context<'a> {
    type Target = Input<'a>;

    fn deref(&self) -> &Input<'a> {
        self.input
    }
}

/// Why no Oxide step can be planned at all.
pub enum Offline {
    Loading,
    Cause(Reason, String),
}

impl<'a> Context<'a> {
    pub fn new(input: &'a Input<'a>) -> Self {
        let settings = &input.config.settings;
        Self { input, settings, reads: RefCell::default(), alarm: Cell::new(input.now.plus(settings.resync_period)) }
    }

    pub fn finish(self) -> (BTreeSet<Read>, Moment) {
        (self.reads.into_inner(), self.alarm.get())
    }

    pub fn read(&self, read: Read) {
        self.reads.borrow_mut().insert(read);
    }

    /// Whether `moment` is still to come. If so, there will be a plan then.
    pub fn wait_until(&self, moment: Moment) -> bool {
        if moment > self.now {
            self.alarm.set(self.alarm.get().min(moment));
        }
        moment > self.now
    }

    /// Asks for a read unless the last one is younger than `age`, and returns whether it is.
    pub fn keep_fresh(&self, last: Option<Moment>, age: Duration, read: impl FnOnce() -> Read) -> bool {
        let is_fresh = last.is_some_and(|last| self.wait_until(last.plus(age)));
        if !is_fresh {
            self.read(read());
        }
        is_fresh
    }

    /// Whether work that failed is still waiting for its next try.
    pub fn wait_for_retry(&self, failure: Option<&Failure>, first: Duration, longest: Duration) -> bool {
        failure.is_some_and(|failure| self.wait_until(failure.at.plus(backoff(failure.failures, first, longest))))
    }

    /// When this replica began to lead, and could read Oxide with these credentials.
    pub fn started(&self) -> Moment {
        let inventory = self.inventory;
        let milestones = [self.view.synced_at, inventory.instances.first_listed, inventory.addresses.first_listed];
        milestones.into_iter().flatten().fold(inventory.opened, Moment::max)
    }

    pub fn has_just_started(&self) -> bool {
        self.wait_until(self.started().plus(START_UP))
    }

    pub fn keep_inventory_fresh(&self) {
        let period = self.settings.resync_period;
        self.keep_fresh(self.inventory.instances.listed, period, || Read::Instances);
        self.keep_fresh(self.inventory.addresses.listed, period, || Read::Addresses);
    }

    /// Whether addresses were listed after `moment`. Asks for a list if not.
    pub fn require_addresses_after(&self, moment: Moment) -> bool {
        let is_listed = self.inventory.addresses.listed_after(moment);
        if !is_listed {
            self.read(Read::Addresses);
        }
        is_listed
    }

    /// A failed list counts too: old news of the other nodes beats staying on a dead one.
    pub fn can_choose_nodes(&self) -> bool {
        self.keep_fresh(self.inventory.instances.tried, CHOICE_FRESHNESS, || Read::Instances)
    }

    pub fn watch_holders(&self, parties: &[ServiceState]) {
        let instances = &self.inventory.instances;
        let holders = parties.iter().flat_map(|party| {
            party
                .held
                .iter()
                .filter_map(|held| held.address.instance)
                .chain(party.service.claim.restart.iter().copied())
        });
        let holders: BTreeSet<_> = holders.collect();
        if holders.len() > FEW_HOLDERS || holders.iter().any(|&id| instances.get(id).is_none()) {
            self.keep_fresh(instances.listed, WATCH_PERIOD, || Read::Instances);
        } else {
            for id in holders {
                self.keep_fresh(instances.known_as_of(id), WATCH_PERIOD, || Read::Instance(id));
            }
        }
    }

    /// Why the address list cannot be read, if it cannot.
    pub fn outage(&self) -> Option<String> {
        self.inventory.addresses.error.as_ref().map(|error| self.explain_read_failure(error))
    }

    fn explain_read_failure(&self, error: &crate::rack::RackError) -> String {
        match error.fault {
            crate::rack::Fault::NotFound => {
                format!("{error}; check OXIDE_PROJECT, and that the token has a role in it")
            }
            _ => error.to_string(),
        }
    }

    pub fn offline(&self, parties: &[ServiceState]) -> Option<Offline> {
        let inventory = self.inventory;
        if let Some(cause) = self.no_credentials {
            return Some(Offline::Cause(Reason::OxideUnavailable, cause.to_owned()));
        }
        if inventory.instances.listed.is_none() || inventory.addresses.listed.is_none() {
            let error = inventory.instances.error.as_ref().or(inventory.addresses.error.as_ref());
            let cause = |error| Offline::Cause(Reason::OxideUnavailable, self.explain_read_failure(error));
            return Some(error.map_or(Offline::Loading, cause));
        }
        if inventory.confirmed {
            return None;
        }
        let newest_node = self.view.nodes().filter(|node| node.instance.is_some()).map(|node| node.first_seen).max();
        if newest_node.is_some_and(|seen| !inventory.instances.listed_after(seen)) {
            self.read(Read::NewInstances);
            return Some(Offline::Loading);
        }
        // With no instance to recognise and no address at stake, any project will do.
        let has_addresses = |party: &ServiceState| party.phase != Phase::Unmanaged && !party.service.listed.is_empty();
        (newest_node.is_some() || parties.iter().any(has_addresses))
            .then(|| Offline::Cause(Reason::ProjectMismatch, inventory.mismatch_message()))
    }
}

impl Offline {
    pub fn decide(&self, cx: &Context, party: &ServiceState) -> Decision {
        match (self, party.phase) {
            (_, Phase::Leaving | Phase::Unmanaged) => Decision::new(Verdict::Leaving),
            (Self::Loading, _) => Decision::working(),
            (Self::Cause(reason, message), phase) => {
                let mut decision = Decision::blocked(*reason, message.clone());
                // A published address goes on serving without us, so its status stays as it is.
                if phase == Phase::Active && party.service.listed.is_empty() {
                    decision.planned = party.publish(cx, status::unserved(party.status().clone(), *reason, message));
                }
                decision
            }
        }
    }
}
