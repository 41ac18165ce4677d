//! Addresses marked for an earlier Service with this one's `namespace/name` or group: retained, or left by a restore.

use std::time::Duration;

use super::claims::Register;
use super::held::{Held, Ownership};
use super::members::Members;
use super::requested::AddressSpec;
use crate::balancer::model::Subject;
use crate::balancer::plan::findings::{Findings, Reason, Unresolved};
use crate::balancer::plan::observe::Facts;
use crate::base::mark::Mark;
use crate::cluster::annotations;
use crate::inventory::Address;

/// How long a Service waits for a new Node to be initialised, in case that one has its address.
const INITIALISATION_PATIENCE: Duration = Duration::from_secs(15);
/// A Node that brings an address along this soon after its stand-in was made belongs to the same rebuild.
const REBUILD_LASTS: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy)]
pub struct Inheritance<'a, 'p> {
    pub facts: &'a Facts<'a>,
    pub register: &'p Register<'a>,
    pub members: &'p Members<'a>,
    pub earlier: &'p [&'a Address],
}

pub type Found<'a> = Result<Option<Held<'a>>, Unresolved>;

pub enum Takeover {
    Take,
    /// It is the Service's, and not free yet.
    Wait(Unresolved),
    /// Why not, and the way back. Nothing is said of another live cluster's Service of the same name.
    Leave(Option<String>),
}

impl<'a, 'p> Inheritance<'a, 'p> {
    pub fn new(register: &'p Register<'a>, members: &'p Members<'a>, earlier: &'p [&'a Address]) -> Self {
        Self { facts: register.facts, register, members, earlier }
    }

    /// An earlier address that the Service can have.
    pub fn find(&self, spec: &AddressSpec) -> Found<'a> {
        let mut found = Ok(None);
        for address in self.candidates(spec) {
            match self.takeover(address) {
                Takeover::Take => return Ok(Some(self.members.hold(address, Ownership::Reclaimed))),
                Takeover::Wait(cause) => found = Err(cause),
                Takeover::Leave(_) => {}
            }
        }
        found
    }

    /// Those that the Service can have, whatever it asks for. One that it names is borrowed instead.
    pub fn available(&self) -> impl Iterator<Item = Held<'a>> {
        let free = self.earlier.iter().filter(|address| matches!(self.takeover(address), Takeover::Take));
        free.filter(|address| !self.members.names(address)).map(|it| self.members.hold(it, Ownership::Reclaimed))
    }

    /// Those that an edit left behind, now that it has been undone.
    pub fn left_under_this_request(&self) -> impl Iterator<Item = Held<'a>> {
        let is_left = |mark: &Mark| mark.is_left_behind() && mark.group == self.members.group;
        self.available().filter(move |held| held.address.has_mark(is_left) && self.members.answers(held.address))
    }

    pub fn needs_its_node(&self, held: Held) -> bool {
        let is_taken_anyway =
            || matches!(self.takeover(&Address { instance: None, ..held.address.clone() }), Takeover::Take);
        held.needs_mark() && !(held.is_listed && (held.ownership != Ownership::Reclaimed || is_taken_anyway()))
    }

    /// Whether a member's step is writing a mark on it.
    fn is_being_marked(&self, address: &Address) -> bool {
        let step = self.facts.history.running.get(&Subject::Address(address.id));
        step.is_some_and(|(planned, _)| self.members.iter().any(|member| member.record.uid == planned.service.uid))
    }

    /// The earlier address that a new one would stand in for.
    pub fn unavailable_one(&self, spec: &AddressSpec) -> Option<&'a Address> {
        let is_silent = |address: &Address| matches!(self.takeover(address), Takeover::Leave(None));
        // Our UID on an address that we never had is the mark of a copy of this cluster.
        let is_a_copys = |address: &Address| {
            let signer = self.members.signer(address);
            signer.has_signed(address)
                && !signer.lists(address.ip)
                && !signer.claim.owned.contains(&address.id)
                && !self.facts.clusters.is_originals(address)
        };
        self.candidates(spec).into_iter().filter(|it| !is_a_copys(it)).min_by_key(|it| is_silent(it))
    }

    /// Those that meet the request, the likeliest first.
    fn candidates(&self, spec: &AddressSpec) -> Vec<&'a Address> {
        let mut found: Vec<_> = self.earlier.iter().copied().filter(|address| spec.accepts(address)).collect();
        // One that a step in flight is marking has been chosen already.
        found.sort_by_key(|address| {
            let is_ours = address.has_mark(|mark| mark.is_from(&self.facts.clusters.own));
            let is_stand_in = address.has_mark(|mark| mark.instead_of.is_some());
            let is_left_behind = address.has_mark(Mark::is_left_behind) && !self.members.answers(address);
            let (is_chosen, is_listed) = (self.is_being_marked(address), self.members.lists(address.ip));
            (!is_chosen, !is_listed, !is_ours, address.instance.is_none(), is_left_behind, is_stand_in)
        });
        found
    }

    pub fn takeover(&self, address: &Address) -> Takeover {
        let Self { facts, register, members, .. } = *self;
        let Some(mark) = address.mark.as_ref().filter(|mark| members.are_named_in(mark)) else {
            return Takeover::Leave(None);
        };
        let (id, is_outside) = (&mark.cluster, members.is_outside(facts, address));
        let leave = |why: String| Takeover::Leave(Some(why));
        let inherit =
            format!("if that cluster is gone, or is this one under an earlier ID, add {id} to previousClusterIDs");
        // A group's addresses stay while any Service has its key.
        let is_groups = !mark.group.is_empty() && mark.group == members.group;
        match register.rival(address, members).filter(|rival| !(is_groups && rival.is_leaving())) {
            // The earlier Service is still being released.
            Some(rival) if members.iter().any(|member| rival.key == member.key || rival.shares_with(member)) => {
                Takeover::Wait(Unresolved::Waiting)
            }
            Some(rival) => leave(format!("Service {} has it; free it there, then {}", rival.key, ask_for(address))),
            // The proof held when the step began, and its new mark may stand already.
            None if self.is_being_marked(address) => Takeover::Take,
            None if is_outside && self.wait_for_new_nodes() => Takeover::Wait(Unresolved::Waiting),
            None if mark.is_from(&facts.clusters.own) && is_outside => {
                leave(format!("it is attached outside the cluster; detach it, then {}", ask_for(address)))
            }
            None if mark.is_from(&facts.clusters.own) => Takeover::Take,
            None if facts.clusters.former.contains(id) => {
                let running =
                    address.instance.and_then(|id| facts.instances.get(id)).filter(|i| is_outside && i.is_up());
                running.map_or(Takeover::Take, |instance| {
                    let (ip, name) = (address.ip, &instance.name);
                    let message = format!("this Service inherits {ip} from cluster {id}, but it is attached to instance {name}, which is running and is no Node here; detach it, or stop the instance");
                    Takeover::Wait(Unresolved::problem(Reason::FloatingIPUnavailable, message))
                })
            }
            None if facts.clusters.copied_from.contains(id) => {
                leave(format!("it is cluster {id}'s, and this cluster looks like a copy of that one; {inherit}"))
            }
            None => match facts.nodes.holder_of(address) {
                Some(node) if !is_outside && facts.is_live(node) => Takeover::Take,
                // A Node in a copy of etcd goes on saying Ready for a while.
                Some(node) if node.is_reporting() => {
                    let (ip, node) = (address.ip, node.name());
                    let message =
                        format!("{ip} is cluster {id}'s, and is taken over once node {node} reports here; {inherit}");
                    Takeover::Wait(Unresolved::problem(Reason::ClusterIDMismatch, message))
                }
                // Without a cluster ID, a restored status is the only evidence that there can be.
                _ if id.is_empty() && address.instance.is_none() && members.lists(address.ip) => Takeover::Take,
                None if address.instance.is_some() && !members.lists(address.ip) => Takeover::Leave(None),
                _ if id.is_empty() => leave(format!(
                    "its mark names no cluster; if it is this one's, erase its description and {}",
                    ask_for(address)
                )),
                _ => leave(format!("it is cluster {id}'s; {inherit}")),
            },
        }
    }

    fn wait_for_new_nodes(&self) -> bool {
        let facts = self.facts;
        let newest = facts.nodes.newest_uninitialised;
        // Nodes that keep joining must not hold the Service up for ever.
        let since =
            newest.map(|seen| seen.min(self.members.lead().requested.plus(INITIALISATION_PATIENCE)).max(facts.started));
        since.is_some_and(|since| facts.wait_until(since.plus(INITIALISATION_PATIENCE)))
    }

    /// The address that `held` stands in for, if a rebuild or `previousClusterIDs` has brought it back.
    /// Otherwise the Service keeps what it has, and is told of the other.
    pub fn stood_in_for(&self, held: Held, spec: &AddressSpec, findings: &mut Findings) -> Option<Held<'a>> {
        let address = self.facts.address(held.address.mark.as_ref()?.instead_of?)?;
        let mark = address.mark.as_ref().filter(|_| spec.accepts(address) && !spec.is_specific())?;
        let is_rebuild =
            self.facts.nodes.holder_of(address).is_some() && held.address.created.plus(REBUILD_LASTS) > self.facts.now;
        // One that the Service borrows is listed too, but is not among the earlier ones.
        let is_back = self.members.lists(address.ip) && self.earlier.iter().any(|earlier| earlier.id == address.id);
        if matches!(self.takeover(address), Takeover::Take)
            && (is_rebuild || is_back || self.facts.clusters.former.contains(&mark.cluster))
        {
            return Some(self.members.hold(address, Ownership::Reclaimed));
        }
        self.warn_of(address, findings);
        None
    }

    pub fn warn_of(&self, address: &Address, findings: &mut Findings) {
        let why = match self.takeover(address) {
            Takeover::Leave(None) | Takeover::Wait(Unresolved::Waiting) => return,
            Takeover::Wait(Unresolved::Problem(problem)) => return findings.warnings.push(problem),
            Takeover::Leave(Some(why)) => why,
            Takeover::Take => format!("it was not free at the time; to go back to it, {}", ask_for(address)),
        };
        let Address { ip, name, .. } = address;
        let message = format!("this Service does not get its earlier address {ip} ({name}), but another: {why}");
        findings.warn(Reason::FloatingIPNotInherited, message);
    }
}

fn ask_for(address: &Address) -> String {
    format!("set {}: {}", annotations::ADDRESS, address.ip)
}
