//! One planning pass: its clock, and the reads and alarms that it asks for.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::ops::Deref;
use std::time::Duration;

use super::party::{Decision, Party, Role};
use super::{Need, Verdict, World, status};
use crate::balancer::memory::Setback;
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
    world: &'a World<'a>,
    pub settings: &'a Settings,
    needs: RefCell<BTreeSet<Need>>,
    alarm: Cell<Moment>,
}

impl<'a> Deref for Context<'a> {
    type Target = World<'a>;

    fn deref(&self) -> &World<'a> {
        self.world
    }
}

/// Why no Oxide step can be planned at all.
pub enum Blindness {
    Loading,
    Cause(Reason, String),
}

impl<'a> Context<'a> {
    pub fn new(world: &'a World<'a>) -> Self {
        let settings = &world.config.settings;
        Self { world, settings, needs: RefCell::default(), alarm: Cell::new(world.now.plus(settings.resync_period)) }
    }

    pub fn finish(self) -> (BTreeSet<Need>, Moment) {
        (self.needs.into_inner(), self.alarm.get())
    }

    pub fn need(&self, need: Need) {
        self.needs.borrow_mut().insert(need);
    }

    /// Whether `moment` is still to come. If so, there will be a plan then.
    pub fn is_before(&self, moment: Moment) -> bool {
        if moment > self.now {
            self.alarm.set(self.alarm.get().min(moment));
        }
        moment > self.now
    }

    /// Asks for a read unless the last one is younger than `age`, and returns whether it is.
    pub fn keep_fresh(&self, read: Option<Moment>, age: Duration, need: impl FnOnce() -> Need) -> bool {
        let is_fresh = read.is_some_and(|read| self.is_before(read.plus(age)));
        if !is_fresh {
            self.need(need());
        }
        is_fresh
    }

    /// Whether work that failed is still waiting for its next try.
    pub fn is_resting(&self, setback: Option<&Setback>, first: Duration, longest: Duration) -> bool {
        setback.is_some_and(|setback| self.is_before(setback.at.plus(backoff(setback.failures, first, longest))))
    }

    /// When this replica began to lead, and could read Oxide with these credentials.
    pub fn started(&self) -> Moment {
        let inventory = self.inventory;
        let milestones = [self.view.synced_at, inventory.instances.first_listed, inventory.addresses.first_listed];
        milestones.into_iter().flatten().fold(inventory.opened, Moment::max)
    }

    pub fn has_just_started(&self) -> bool {
        self.is_before(self.started().plus(START_UP))
    }

    pub fn keep_inventory_fresh(&self) {
        let period = self.settings.resync_period;
        self.keep_fresh(self.inventory.instances.listed, period, || Need::Instances);
        self.keep_fresh(self.inventory.addresses.listed, period, || Need::Addresses);
    }

    /// Whether addresses were listed after `moment`. Asks for a list if not.
    pub fn has_addresses_after(&self, moment: Moment) -> bool {
        let is_listed = self.inventory.addresses.listed_after(moment);
        if !is_listed {
            self.need(Need::Addresses);
        }
        is_listed
    }

    /// A failed list counts too: old news of the other nodes beats staying on a dead one.
    pub fn can_choose_nodes(&self) -> bool {
        self.keep_fresh(self.inventory.instances.tried, CHOICE_FRESHNESS, || Need::Instances)
    }

    pub fn watch_holders(&self, parties: &[Party]) {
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
            self.keep_fresh(instances.listed, WATCH_PERIOD, || Need::Instances);
        } else {
            for id in holders {
                self.keep_fresh(instances.known_as_of(id), WATCH_PERIOD, || Need::Instance(id));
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

    pub fn blindness(&self, parties: &[Party]) -> Option<Blindness> {
        let inventory = self.inventory;
        if let Some(cause) = self.no_credentials {
            return Some(Blindness::Cause(Reason::OxideUnavailable, cause.to_owned()));
        }
        if inventory.instances.listed.is_none() || inventory.addresses.listed.is_none() {
            let error = inventory.instances.error.as_ref().or(inventory.addresses.error.as_ref());
            let cause = |error| Blindness::Cause(Reason::OxideUnavailable, self.explain_read_failure(error));
            return Some(error.map_or(Blindness::Loading, cause));
        }
        if inventory.confirmed {
            return None;
        }
        let newest_node = self.view.nodes().filter(|node| node.instance.is_some()).map(|node| node.first_seen).max();
        if newest_node.is_some_and(|seen| !inventory.instances.listed_after(seen)) {
            self.need(Need::NewInstances);
            return Some(Blindness::Loading);
        }
        // With no instance to recognise and no address at stake, any project will do.
        let has_addresses = |party: &Party| party.role != Role::Bystander && !party.service.listed.is_empty();
        (newest_node.is_some() || parties.iter().any(has_addresses))
            .then(|| Blindness::Cause(Reason::ProjectMismatch, inventory.mismatch_message()))
    }
}

impl Blindness {
    pub fn decide(&self, cx: &Context, party: &Party) -> Decision {
        match (self, party.role) {
            (_, Role::Leaving | Role::Bystander) => Decision::new(Verdict::Leaving),
            (Self::Loading, _) => Decision::working(),
            (Self::Cause(reason, message), role) => {
                let mut decision = Decision::blocked(*reason, message.clone());
                // A published address goes on serving without us, so its status stays as it is.
                if role == Role::Managed && party.service.listed.is_empty() {
                    decision.order = party.publish(cx, status::unserved(party.status().clone(), *reason, message));
                }
                decision
            }
        }
    }
}
