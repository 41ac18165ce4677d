//! An address, and the right by which an owner has it.

use derive_more::Deref;
use uuid::Uuid;

use crate::balancer::model::Subject;
use crate::cluster::{Claim, Service};
use crate::inventory::Address;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ownership {
    /// It bears the mark of the Service, or of its group.
    Owned,
    /// Upstream made it for this Service.
    Adopted,
    /// An earlier Service of this name left it.
    Reclaimed,
    /// Oxide gave it to a Service that would take any, and this one asks for it.
    Promised,
    /// We made it, and someone erased the mark.
    Erased,
    Borrowed,
    /// The user's own, which upstream served because of its name. It is borrowed, and kept though nothing asks for it.
    Unasked,
}

#[derive(Clone, Copy, Deref)]
pub struct Held<'a> {
    #[deref(forward)]
    pub address: &'a Address,
    pub ownership: Ownership,
    /// A member's status has it.
    pub is_listed: bool,
    /// Otherwise it is being given up, or may be.
    pub is_asked_for: bool,
    /// The second family under `PreferDualStack`.
    pub optional: bool,
    /// Until it is marked, only the node that it is on shows whose it is.
    pub needs_its_node: bool,
}

impl Held<'_> {
    pub fn needs_mark(&self) -> bool {
        self.ownership != Ownership::Owned && !self.is_borrowed()
    }

    pub fn is_borrowed(&self) -> bool {
        matches!(self.ownership, Ownership::Borrowed | Ownership::Unasked)
    }

    /// Enters a borrowed address, which bears no mark, in a claim, with the instances that it is going to.
    pub fn record_in(&self, claim: &mut Claim, service: &Service, going_to: impl IntoIterator<Item = Uuid>) {
        claim.borrowed.insert(self.id);
        claim.instances.extend(self.instance.into_iter().chain(going_to));
        if self.ownership == Ownership::Unasked {
            claim.unasked.insert(self.id);
            if self.is_as_adopted(service) {
                claim.adopted = service.request.spec_digest.clone();
            }
        }
    }

    /// Whether it is from upstream, and the spec fields that upstream ignores have not been edited since.
    pub fn is_as_adopted(&self, service: &Service) -> bool {
        let digest = &service.request.spec_digest;
        match self.ownership {
            Ownership::Adopted => true,
            Ownership::Unasked => service.claim.unasked.is_empty() || service.claim.adopted == *digest,
            _ => self.has_mark(|mark| mark.adopted == *digest),
        }
    }

    pub fn subject(&self) -> Subject {
        Subject::Address(self.id)
    }

    pub fn is_among(&self, others: &[Held]) -> bool {
        others.iter().any(|other| other.id == self.id)
    }
}
