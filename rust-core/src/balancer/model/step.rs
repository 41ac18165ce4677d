//! What the planner orders and the executor carries out.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use uuid::Uuid;

use super::node_problem::NodeProblem;
use crate::base::net::{AddressKind, Family};
use crate::cluster::Status;
use crate::cluster::events::{ObjectRef, Reason};
use crate::inventory::{Address, Allocator};

/// A step that names an address carries it as the planner saw it. If a fresh
/// read shows another holder or description, the step does nothing.
#[derive(Clone, Debug)]
pub enum Step {
    Allocate {
        name: String,
        description: String,
        kind: AddressKind,
        allocator: Allocator,
        /// Its frontend's.
        owner: OwnerId,
        index: u8,
        restoring: bool,
        /// The instance on which room and ports are kept for it.
        intended_for: Option<Uuid>,
    },
    UpdateMark {
        address: Address,
        name: Option<String>,
        description: String,
    },
    /// Detach it if it is on another instance, then attach it. A first attachment has no departure.
    Move {
        address: Address,
        to: Uuid,
        node: String,
        departure: Option<Departure>,
        /// The detach is likely to fail, so the step ends after it, and no port is opened for it.
        is_trial: bool,
        /// The UIDs of the Services whose statuses should name the new holder before the attach.
        told: Vec<String>,
    },
    /// Detach it if it is attached, and perhaps delete it.
    Release {
        address: Address,
        delete: bool,
    },
    /// Release it, unless the API server knows its Service after all.
    ReleaseOrphan {
        address: Address,
    },
    /// Stop an instance if it is still `failed`.
    Stop {
        instance: Uuid,
        restart_recorded: bool,
    },
    Start {
        instance: Uuid,
    },
    Publish {
        resource_version: String,
        status: Status,
        /// Added, and removed, in the same write.
        finalizer: Option<&'static str>,
        drop_finalizers: Vec<&'static str>,
    },
}

impl Step {
    pub fn subject(&self) -> Subject {
        match self {
            Self::Allocate { owner, index, allocator, .. } => Subject::NewAddress(*owner, *index, allocator.family()),
            Self::UpdateMark { address, .. }
            | Self::Move { address, .. }
            | Self::Release { address, .. }
            | Self::ReleaseOrphan { address } => Subject::Address(address.id),
            Self::Stop { instance, .. } | Self::Start { instance } => Subject::Instance(*instance),
            Self::Publish { .. } => Subject::Status,
        }
    }

    /// The operation that it begins with. A status write is none.
    pub fn first_operation(&self) -> Option<Operation> {
        Some(match self {
            Self::Allocate { owner, kind, allocator, .. } => Operation::Allocate(*owner, *kind, *allocator),
            Self::UpdateMark { address, .. } => Operation::UpdateMark(address.id),
            Self::Move { address, to, .. } if address.instance.is_some_and(|from| from != *to) => {
                Operation::Detach(address.id)
            }
            Self::Move { address, to, .. } => Operation::Attach { address: address.id, instance: *to },
            Self::Release { address, .. } | Self::ReleaseOrphan { address } => Operation::Release(address.id),
            Self::Stop { instance, .. } | Self::Start { instance } => Operation::Recover(*instance),
            Self::Publish { .. } => return None,
        })
    }

    /// The name that it gives an address. Each kind has names of its own.
    pub fn new_name(&self) -> Option<(AddressKind, &str)> {
        match self {
            Self::Allocate { name, kind, .. } => Some((*kind, name)),
            Self::UpdateMark { name: Some(name), address, .. } => Some((address.kind, name)),
            _ => None,
        }
    }

    /// Unless that is yet to be made.
    pub fn address(&self) -> Option<&Address> {
        match self {
            Self::UpdateMark { address, .. }
            | Self::Move { address, .. }
            | Self::Release { address, .. }
            | Self::ReleaseOrphan { address } => Some(address),
            _ => None,
        }
    }

    /// The kind of its address.
    pub fn kind(&self) -> Option<AddressKind> {
        if let Self::Allocate { kind, .. } = self { Some(*kind) } else { Some(self.address()?.kind) }
    }

    pub fn is_exact_allocation(&self) -> bool {
        matches!(self, Self::Allocate { allocator: Allocator::Exact(_), .. })
    }

    /// The instances whose sleds it needs.
    pub fn instances(&self) -> impl Iterator<Item = Uuid> {
        let (from, to) = match self {
            Self::Move { address, to, .. } => (address.instance, Some(*to)),
            Self::Release { address, .. } | Self::ReleaseOrphan { address } => (address.instance, None),
            _ => (None, None),
        };
        from.into_iter().chain(to)
    }

    /// The instance that gains an address through it.
    pub fn destination(&self) -> Option<Uuid> {
        match self {
            Self::Allocate { intended_for, .. } => *intended_for,
            Self::Move { to, .. } => Some(*to),
            _ => None,
        }
    }
}

/// Stands for a Service, or for a group that shares addresses. It is never stored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct OwnerId(u64);

impl OwnerId {
    /// With an empty `share-address` key, it stands for the Service with this UID.
    pub fn of(namespace: &str, key: &str, uid: &str) -> Self {
        let name = if key.is_empty() { ("", uid) } else { (namespace, key) };
        Self(BuildHasherDefault::<DefaultHasher>::new().hash_one(name))
    }
}

/// What a step changes. Each has at most one step under way.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Subject {
    Address(Uuid),
    /// By its frontend's owner and index.
    NewAddress(OwnerId, u8, Family),
    Instance(Uuid),
    Status,
}

/// Where an address left, and why.
#[derive(Clone, Debug)]
pub struct Departure {
    pub instance: Option<Uuid>,
    pub node: String,
    pub cause: NodeProblem,
}

#[derive(Clone, Debug)]
pub struct PlannedStep {
    /// Whose status or Events it concerns.
    pub service: ObjectRef,
    pub step: Step,
    /// The Event to record if the step succeeds.
    pub announce: Option<(Reason, String)>,
}

/// Work that fails and rests by itself, so that a full pool or a stuck address holds up nothing else.
/// The IDs are of addresses, except in `Recover`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Operation {
    Allocate(OwnerId, AddressKind, Allocator),
    UpdateMark(Uuid),
    Detach(Uuid),
    Attach { address: Uuid, instance: Uuid },
    Release(Uuid),
    Recover(Uuid),
}
