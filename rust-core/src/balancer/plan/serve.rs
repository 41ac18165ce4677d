//! The next step for a Service that wants to be served.

use std::time::Duration;

use super::addresses::{AddressSet, Missing};
use super::context::Context;
use super::eligibility::{NodeProblem, port_conflict};
use super::nodes::{NodeState, NodeTable};
use super::ownership::AddressOwners;
use super::placement::{self, Placement};
use super::recovery::{self, Detachable};
use super::service::{Decision, Findings, Held, Ownership, ServiceState};
use super::{Verdict, marks, release, status};
use crate::balancer::step::{Departure, Operation, PlannedStep, Reservation, Step};
use crate::base::net::Port;
use crate::cluster::Status;
use crate::cluster::events::Reason;

/// After this many nodes have refused within a second, the fault is hardly theirs.
const MAX_QUICK_REFUSALS: usize = 3;

pub fn decide<'a>(
    cx: &Context<'a>,
    nodes: &NodeTable<'a>,
    owners: &mut AddressOwners<'a>,
    party: &ServiceState<'a>,
) -> Decision {
    if let Some(planned) = status::withdrawal(cx, nodes, party) {
        return Decision::step(planned);
    }
    if party.is_publishing() || party.history.running.is_some() || nodes.is_incomplete {
        return Decision::working();
    }
    if party
        .history
        .reread_after
        .max(owners.adoption_doubt(cx, party))
        .is_some_and(|reread_after| !cx.require_addresses_after(reread_after))
    {
        return cx.outage().map_or(Decision::working(), |cause| {
            let planned = (party.service.listed.is_empty() || !party.history.departures.is_empty())
                .then(|| party.publish(cx, status::unserved(party.status().clone(), Reason::OxideUnavailable, &cause)));
            Decision { planned: planned.flatten(), ..Decision::blocked(Reason::OxideUnavailable, cause) }
        });
    }
    if let Some(planned) = recovery::restart(cx, nodes, party) {
        return Decision::step(planned);
    }
    let mut findings = Findings::default();
    let lineup = AddressSet::of(cx, nodes, owners, party, &mut findings);
    let placement = placement::place(cx, nodes, party, &lineup);
    ServePass { cx, nodes, owners, party, lineup, aim: placement.target, placement, findings, stuck: None }.decide()
}

struct ServePass<'a, 'p> {
    cx: &'p Context<'a>,
    nodes: &'p NodeTable<'a>,
    owners: &'p AddressOwners<'a>,
    party: &'p ServiceState<'a>,
    lineup: AddressSet<'a>,
    placement: Placement<'a>,
    /// The target for what it asks for, even once `placement` has fallen back.
    aim: Option<NodeState<'a>>,
    findings: Findings,
    /// Why an address that should move cannot.
    stuck: Option<(Reason, String)>,
}

impl<'a> ServePass<'a, '_> {
    fn decide(mut self) -> Decision {
        // What is serving is kept up before anything new is made.
        let is_serving = self.lineup.all().any(|held| self.party.lists(held.address.ip));
        let planned = self.take_ownership().or_else(|| match is_serving {
            true => self.relocate().or_else(|| self.allocate()),
            false => self.allocate().or_else(|| self.relocate()),
        });
        let unread = self.holder().filter(|host| host.is_loading);
        if let Some(host) = unread.filter(|host| planned.is_none() && !host.is_worth_waiting_for(self.cx)) {
            let message = format!(
                "the instance or NICs of holder {} cannot be read from Oxide; run the check subcommand",
                host.name()
            );
            return Decision::blocked(Reason::OxideUnavailable, message);
        }
        let is_waiting = self.placement.is_waiting || unread.is_some() || (self.lineup.is_waiting && !is_serving);
        if planned.is_some() || is_waiting {
            return Decision { planned, warnings: self.findings.warnings, ..Decision::working() };
        }

        let (status, verdict) = self.conclude();
        // Until the request is understood, only a change of address or node is worth a write.
        if self.lineup.is_waiting && status.ingress == self.party.status().ingress {
            return Decision::working();
        }
        let is_published = status == *self.party.status();
        let planned = self.publish(status).or_else(|| self.release_surplus());
        let is_done = is_published && planned.is_none() && !self.lineup.is_waiting;
        Decision {
            verdict: if is_done { verdict } else { Verdict::Working },
            planned,
            warnings: self.findings.warnings,
        }
    }

    fn take_ownership(&self) -> Option<PlannedStep> {
        let unmarked = self
            .lineup
            .all()
            .find(Held::needs_mark)
            .filter(|_| !self.party.wait_for_retry(self.cx, Operation::UpdateMark))?;
        marks::update_mark(self.cx, self.owners, self.party, unmarked)
    }

    fn allocate(&mut self) -> Option<PlannedStep> {
        let (cx, nodes, target) = (self.cx, self.nodes, self.placement.target);
        let has_a_place = |missing: &Missing| match missing.optional {
            true => target
                .filter(|_| self.stuck.is_none())
                .is_some_and(|host| host.ip(missing.family).is_some() && nodes.room(cx, host) > self.placement.slots),
            false => target.is_some() || !self.lineup.keep.is_empty(),
        };
        let missing =
            self.lineup.missing.iter().find(|m| {
                m.is_due && (m.restoring || has_a_place(m)) && (!m.optional || !self.lineup.keep.is_empty())
            })?;
        Some(PlannedStep {
            reservation: self.reservation(),
            ..marks::allocate(cx, self.owners, self.party, &self.lineup, *missing)
        })
    }

    fn reservation(&self) -> Option<Reservation> {
        self.placement.target.map(|host| Reservation { instance: host.id, slots: self.placement.slots })
    }

    fn relocate(&mut self) -> Option<PlannedStep> {
        let planned = self.next_move();
        if planned.is_some() || self.stuck.is_none() {
            return planned;
        }
        self.placement = placement::fall_back(self.cx, self.nodes, self.party, &self.lineup, &self.placement)?;
        self.next_move()
    }

    fn next_move(&mut self) -> Option<PlannedStep> {
        let (cx, party, target) = (self.cx, self.party, self.placement.target?);
        // Until it is marked, only the status shows that an address is ours, or the node that it is on.
        let can_move = |held: &Held| !held.needs_mark() || party.lists(held.address.ip);
        let astray = self.placement.to_place.iter().copied().filter(|held| held.address.instance != Some(target.id));
        let mut astray: Vec<_> = astray.filter(can_move).collect();
        if self.placement.seat().is_some_and(|(_, ailment)| ailment.is_some_and(NodeProblem::still_serves)) {
            // An address that works is detached only once the target has accepted any other that must go with it.
            let is_required =
                |held: &Held| self.lineup.required().any(|required| required.address.id == held.address.id);
            astray.sort_by_key(|held| {
                (!is_required(held), party.lists(held.address.ip), held.address.instance.is_some())
            });
        }
        if astray.is_empty()
            || self.is_refused_everywhere()
            || !target.instance.is_some_and(|instance| instance.is_up())
        {
            return None;
        }
        let mut is_replacement_stuck = false;
        for held in astray {
            let is_published = party.lists(held.address.ip);
            // Where the published ones belong is then for the fallback to say.
            if is_published && is_replacement_stuck {
                continue;
            }
            match recovery::free(cx, self.nodes, party, held.address, Operation::Detach(held.address.id)) {
                Detachable::Possible => {
                    return self
                        .move_to(held, target)
                        .map(|planned| PlannedStep { reservation: self.reservation(), ..planned });
                }
                Detachable::Step(planned) => return Some(*planned),
                Detachable::Stuck(reason, message) => {
                    self.stuck = Some((reason, message));
                    is_replacement_stuck |= !is_published;
                }
            }
        }
        None
    }

    fn is_refused_everywhere(&self) -> bool {
        let refusals =
            self.party.history.failures.iter().filter(|(operation, _)| matches!(operation, Operation::AttachTo(_)));
        refusals.filter(|(_, failure)| self.cx.wait_until(failure.at.plus(Duration::from_secs(1)))).count()
            >= MAX_QUICK_REFUSALS
    }

    fn move_to(&self, held: Held<'a>, target: NodeState<'a>) -> Option<PlannedStep> {
        let (party, address) = (self.party, held.address);
        if held.ownership == Ownership::Borrowed {
            // It bears no mark, so the status must say that it is in use, and where, before it gets there.
            let mut claim = party.service.claim.clone();
            claim.borrowed.insert(address.id);
            claim.instances.extend(address.instance.into_iter().chain([target.id]));
            if claim != party.service.claim {
                return party.publish(self.cx, claim.stored_in(party.status().clone()));
            }
        }
        let departure = self.departure(held);
        Some(party.planned(Step::Move {
            address: address.clone(),
            to: target.id,
            node: target.name().to_owned(),
            departure,
        }))
    }

    fn departure(&self, held: Held<'a>) -> Option<Departure> {
        let (party, address) = (self.party, held.address);
        let published = self.nodes.published_hosts(party.status()).next();
        let Some(instance) = address.instance else {
            if let Some((departure, _)) = party.history.departures.get(&address.id) {
                return Some(departure.clone());
            }
            // Deleting an instance detaches its addresses.
            let is_deleted = published.is_some_and(|host| host.instance.is_none());
            return party.lists(address.ip).then(|| Departure {
                instance: published.map(|host| host.id),
                node: published.map_or("no node", |host| host.name()).to_owned(),
                cause: if is_deleted { NodeProblem::InstanceMissing } else { NodeProblem::Drift },
            });
        };
        let Some(host) = self.nodes.host(instance) else {
            let name =
                self.cx.inventory.instances.get(instance).map_or(instance.to_string(), |known| known.name.clone());
            let cause = if published.is_some() { NodeProblem::Drift } else { NodeProblem::NodeRemoved };
            return Some(Departure { instance: Some(instance), node: name, cause });
        };
        let cause = match published {
            Some(published) if published.id != instance && party.history.placed != Some(instance) => NodeProblem::Drift,
            _ => self.placement.ailment_of(instance).unwrap_or(NodeProblem::Drift),
        };
        Some(Departure { instance: Some(instance), node: host.name().to_owned(), cause })
    }

    fn holder(&self) -> Option<NodeState<'a>> {
        self.placement.seat().map(|(host, _)| host)
    }

    /// The status for things as they stand, when no step can improve them.
    fn conclude(&mut self) -> (Status, Verdict) {
        let entries = status::entries(self.nodes, self.owners, self.party, &self.lineup, self.holder());
        let claim = status::claim(self.cx, self.party, &self.lineup, self.aim, entries.node.is_some());
        let status = claim.stored_in(Status { ingress: entries.ingress, conditions: Vec::new() });
        let ailment = self.placement.seat().and_then(|(host, ailment)| Some((host, ailment?)));

        let shortage = self.placement.shortage.clone().map(|shortage| match ailment {
            Some((host, ailment)) => {
                let conflict = port_conflict(self.nodes, self.party, host);
                (
                    Reason::NoEligibleNode,
                    format!(
                        "{}; {shortage}",
                        conflict.unwrap_or(format!("holder {}: {}", host.name(), ailment.phrase()))
                    ),
                )
            }
            None => (Reason::NoEligibleNode, shortage),
        });
        let hindrance = self.stuck.take().or(shortage);
        let is_lacking =
            self.lineup.required().any(|held| self.holder().is_none_or(|host| held.address.instance != Some(host.id)));
        match hindrance.clone() {
            Some((reason, message)) if is_lacking => self.findings.fail(reason, message),
            Some((reason, message)) => self.findings.warn(reason, message),
            None => {}
        }
        let unmet = self.findings.unmet.clone();

        if let Some(node) = entries
            .node
            .filter(|_| entries.has_main_family && ailment.is_none_or(|(_, ailment)| ailment.still_serves()))
        {
            self.warn_of_side_effects(node);
            let message = format!("Served by node {}", node.name());
            return match unmet {
                None => (status::served(status, &message), Verdict::Served),
                Some((_, unmet)) => {
                    (status::served(status, &format!("{message}, but {unmet}")), Verdict::Blocked(unmet))
                }
            };
        }
        let pending = (Reason::OxideWriteFailed, "waiting to try Oxide again; see the Service's Events".to_owned());
        let (reason, message) = hindrance.or(unmet).unwrap_or(pending);
        (status::unserved(status, reason, &message), Verdict::Blocked(message))
    }

    fn warn_of_side_effects(&mut self, host: NodeState) {
        let node = host.name();
        if self.party.service.record.ports.contains(&Port::tcp(22)) {
            self.findings.warn(
                Reason::SSHPortTaken,
                format!("SSH to node {node} now reaches this Service; use another port to keep it"),
            );
        }
        if self.lineup.surplus.is_empty()
            && self.lineup.keep.iter().any(|kept| self.nodes.has_other_pool(host.id, kept.held.address))
        {
            let message = format!(
                "node {node} also has an address from another pool, through which this Service's ports can be reached; add nodes, or separate the Services with a node selector"
            );
            self.findings.warn(Reason::PoolsShareNode, message);
        }
        let unplaced =
            self.lineup.keep.iter().filter(|kept| kept.optional && kept.held.address.instance != Some(host.id));
        let unallocated = self
            .lineup
            .missing
            .iter()
            .filter(|missing| missing.optional && missing.is_due)
            .map(|missing| missing.family);
        for family in unplaced.map(|kept| kept.held.address.family()).chain(unallocated) {
            let message = format!(
                "node {node} cannot take an {family} address; its primary NIC needs that family, and room for another external IP"
            );
            self.findings.warn(Reason::IPFamilyUnavailable, message);
        }
    }

    fn publish(&self, status: Status) -> Option<PlannedStep> {
        let was = self.nodes.published_hosts(self.party.status()).next();
        let is = self.nodes.published_hosts(&status).next();
        let planned = self.party.publish(self.cx, status)?;
        Some(match was.zip(is) {
            Some((was, is)) if was.id != is.id && self.party.history.placed != Some(is.id) => {
                let message = format!(
                    "Found the address on node {} instead of {}, and published it there",
                    is.name(),
                    was.name()
                );
                planned.announcing(Reason::FloatingIPRepaired, message)
            }
            _ => planned,
        })
    }

    /// Gives up what has been replaced and unpublished, then corrects names and marks.
    fn release_surplus(&mut self) -> Option<PlannedStep> {
        let (cx, party) = (self.cx, self.party);
        let may_be_listed = |held: &Held| {
            party.lists(held.address.ip)
                || party.sent_statuses().iter().any(|s| s.ips().any(|ip| ip == held.address.ip))
        };
        let is_spare = |held: &Held| self.lineup.is_clear && held.address.instance.is_none();
        let given_up = self.lineup.surplus.iter().filter(|held| !may_be_listed(held));
        let given_up: Vec<_> = given_up
            .filter(|&held| is_spare(held) || status::is_replaced(&self.lineup, self.holder(), *held))
            .copied()
            .collect();
        for held in given_up {
            match release::give_up(cx, self.nodes, self.owners, party, held, false) {
                Ok(None) => {}
                Ok(planned) => return planned,
                Err((reason, message)) => self.findings.warn(reason, message),
            }
        }
        let mut kept = self.lineup.keep.iter().filter(|_| !party.wait_for_retry(cx, Operation::UpdateMark));
        kept.find_map(|kept| marks::update_mark(cx, self.owners, party, kept.held))
    }
}
