//! Addresses marked for an earlier Service with this one's `namespace/name` or group: retained, or left by a restore.

use std::time::Duration;

use itertools::Itertools;

use super::access::Access;
use super::claims::Register;
use super::held::{Held, Ownership};
use super::members::Members;
use super::requested::AddressSpec;
use crate::balancer::model::Subject;
use crate::balancer::plan::findings::{Findings, Reason, Unresolved};
use crate::balancer::plan::observe::Facts;
use crate::base::mark::Mark;
use crate::cluster::annotations::ADDRESS;
use crate::inventory::custody::Place;
use crate::inventory::{Address, Instance};

/// How long a Service waits for a new Node to be initialised, in case that one has its address.
const INITIALISATION_PATIENCE: Duration = Duration::from_secs(15);
/// A Node that brings an address along this soon after its stand-in was made belongs to the same rebuild.
const REBUILD_LASTS: Duration = Duration::from_secs(3600);

/// An owner, as it looks for the addresses that it asks for.
pub struct Applicant<'a, 'p> {
    pub facts: &'a Facts<'a>,
    pub register: &'p Register<'a>,
    pub members: &'p Members<'a>,
    pub earlier: &'p [&'a Address],
    pub access: Option<Access<'a>>,
}

pub enum Takeover {
    Take,
    /// It is the Service's, and not free yet.
    Wait(Unresolved),
    /// Why not, and the way back. Nothing is said of another live cluster's Service of the same name.
    Leave(Option<String>),
}

impl<'a, 'p> Applicant<'a, 'p> {
    pub fn new(register: &'p Register<'a>, members: &'p Members<'a>, earlier: &'p [&'a Address]) -> Self {
        Self { facts: register.facts, register, members, earlier, access: None }
    }

    /// An earlier address that the Service can have.
    pub fn inherit(&self, spec: &AddressSpec) -> Result<Option<Held<'a>>, Unresolved> {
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
        self.available().filter(move |held| held.has_mark(is_left) && self.members.answers(held.address))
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
            let had_it = signer.lists(address.ip) || signer.claim.owned.contains(&address.id);
            signer.has_signed(address) && !had_it && !self.facts.clusters.is_originals(address)
        };
        self.candidates(spec).filter(|it| !is_a_copys(it)).min_by_key(|it| is_silent(it))
    }

    /// Those that meet the request, the likeliest first. One that a step in flight is marking has been chosen already.
    fn candidates(&self, spec: &AddressSpec) -> impl Iterator<Item = &'a Address> {
        self.earlier.iter().copied().filter(|address| spec.accepts(address)).sorted_by_key(|address| {
            let is_ours = address.has_mark(|mark| mark.is_from(&self.facts.clusters.own));
            let is_stand_in = address.has_mark(|mark| mark.instead_of.is_some());
            let is_left_behind = address.has_mark(Mark::is_left_behind) && !self.members.answers(address);
            let (is_chosen, is_listed) = (self.is_being_marked(address), self.members.lists(address.ip));
            (!is_chosen, !is_listed, !is_ours, address.instance.is_none(), is_left_behind, is_stand_in)
        })
    }

    pub fn takeover(&self, address: &Address) -> Takeover {
        let Self { facts, register, members, .. } = *self;
        let Some(mark) = address.mark.as_ref().filter(|mark| members.are_named_in(mark)) else {
            return Takeover::Leave(None);
        };
        let (id, is_outside) = (&mark.cluster, members.is_outside(facts, address));
        let leave = |why: String| Takeover::Leave(Some(why));
        let (ip, ask) = (address.ip, format_args!("set {ADDRESS}: {}", address.ip));
        let inherit =
            format!("if that cluster is gone, or is this one under an earlier ID, add {id} to previousClusterIDs");
        // A group's addresses stay while any Service has its key.
        let is_groups = !mark.group.is_empty() && mark.group == members.group;
        match register.rival(address, members).filter(|rival| !(is_groups && rival.is_leaving())) {
            // The earlier Service is still being released.
            Some(rival) if members.iter().any(|member| rival.key == member.key || rival.shares_with(member)) => {
                Takeover::Wait(Unresolved::Waiting)
            }
            Some(rival) => leave(format!("Service {} has it; free it there, then {ask}", rival.key)),
            // The proof held when the step began, and its new mark may stand already.
            None if self.is_being_marked(address) => Takeover::Take,
            None if is_outside && self.wait_for_new_nodes() => Takeover::Wait(Unresolved::Waiting),
            None if mark.is_from(&facts.clusters.own) && is_outside => {
                leave(format!("it is attached outside the cluster; detach it, then {ask}"))
            }
            None if mark.is_from(&facts.clusters.own) => Takeover::Take,
            None if facts.clusters.former.contains(id) => match facts.place(address) {
                Place::Outside(Some(instance @ Instance { name, .. })) if is_outside && instance.is_up() => {
                    let message = format!(
                        "this Service inherits {ip} from cluster {id}, but it is attached to instance {name}, which is running and is no Node here; detach it, or stop the instance"
                    );
                    Takeover::Wait(Unresolved::problem(Reason::FloatingIPUnavailable, message))
                }
                _ => Takeover::Take,
            },
            None if facts.clusters.copied_from.contains(id) => {
                leave(format!("it is cluster {id}'s, and this cluster looks like a copy of that one; {inherit}"))
            }
            None => match facts.nodes.holder_of(address) {
                Some(node) if !is_outside && node.is_live => Takeover::Take,
                // A Node in a copy of etcd goes on saying Ready for a while.
                Some(node) if node.is_reporting() => {
                    let node = node.name();
                    let message =
                        format!("{ip} is cluster {id}'s, and is taken over once node {node} reports here; {inherit}");
                    Takeover::Wait(Unresolved::problem(Reason::ClusterIDMismatch, message))
                }
                // Without a cluster ID, a restored status is the only evidence that there can be.
                _ if id.is_empty() && address.instance.is_none() && members.lists(address.ip) => Takeover::Take,
                None if address.instance.is_some() && !members.lists(address.ip) => Takeover::Leave(None),
                _ if id.is_empty() => {
                    leave(format!("its mark names no cluster; if it is this one's, erase its description and {ask}"))
                }
                _ => leave(format!("it is cluster {id}'s; {inherit}")),
            },
        }
    }

    /// Nodes that keep joining must not hold the Service up for ever.
    fn wait_for_new_nodes(&self) -> bool {
        let (facts, latest) = (self.facts, self.members.lead().requested.plus(INITIALISATION_PATIENCE));
        let since = facts.nodes.newest_uninitialised.map(|seen| seen.min(latest).max(facts.started));
        since.is_some_and(|since| facts.wait_until(since.plus(INITIALISATION_PATIENCE)))
    }

    /// The address that `held` stands in for, if a rebuild or `previousClusterIDs` has brought it back.
    /// Otherwise the Service keeps what it has, and is told of the other.
    pub fn stood_in_for(&self, held: Held, spec: &AddressSpec, findings: &mut Findings) -> Option<Held<'a>> {
        let address = self.facts.address(held.mark.as_ref()?.instead_of?)?;
        let mark = address.mark.as_ref().filter(|_| spec.accepts(address) && !spec.source.is_specific())?;
        let is_rebuild =
            self.facts.nodes.holder_of(address).is_some() && held.created.plus(REBUILD_LASTS) > self.facts.now;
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
        let Address { ip, name, .. } = address;
        let why = match self.takeover(address) {
            Takeover::Leave(None) | Takeover::Wait(Unresolved::Waiting) => return,
            Takeover::Wait(Unresolved::Problem(problem)) => return findings.warnings.push(problem),
            Takeover::Leave(Some(why)) => why,
            Takeover::Take => format!("it was not free at the time; to go back to it, set {ADDRESS}: {ip}"),
        };
        let message = format!("this Service does not get its earlier address {ip} ({name}), but another: {why}");
        findings.warn(Reason::FloatingIPNotInherited, message);
    }
}
