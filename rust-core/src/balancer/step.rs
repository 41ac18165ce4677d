//! What the planner orders and the executor carries out.

use std::net::IpAddr;

use uuid::Uuid;

use super::plan::NodeProblem;
use crate::base::net::Family;
use crate::cluster::Status;
use crate::cluster::events::{ObjectRef, Reason};
use crate::inventory::{Address, Inventory};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Allocator {
    Exact(IpAddr),
    Pool(Uuid),
    Default(Family),
}

impl Allocator {
    pub fn describe(self, inventory: &Inventory) -> String {
        match self {
            Self::Exact(ip) => format!("the address {ip}"),
            Self::Default(family) => format!("an address from the default {family} pool"),
            Self::Pool(id) => {
                let asked_as =
                    inventory.pools.iter().filter(|(_, (_, pool))| pool.as_ref().is_ok_and(|pool| pool.id == id));
                format!(
                    "an address from pool {}",
                    asked_as.map(|(reference, _)| reference).min().unwrap_or(&id.to_string())
                )
            }
        }
    }
}

/// A step that names an address carries it as the planner saw it. If a fresh
/// read shows another holder or description, the step does nothing.
#[derive(Clone, Debug)]
pub enum Step {
    Allocate {
        name: String,
        description: String,
        allocator: Allocator,
        family: Family,
        restoring: bool,
    },
    UpdateMark {
        address: Address,
        name: Option<String>,
        description: String,
    },
    /// Detach it if it is attached, then attach it. A first attachment has no departure.
    Move {
        address: Address,
        to: Uuid,
        node: String,
        departure: Option<Departure>,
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
    },
}

impl Step {
    /// Whether it completes what an earlier step began, and begins nothing itself.
    /// `placed` is where the Service's other address has just gone.
    pub fn finishes_something(&self, placed: Option<Uuid>) -> bool {
        match self {
            Self::Move { address, to, .. } => address.instance.is_none() || placed == Some(*to),
            other => matches!(other, Self::Publish { .. } | Self::Start { .. }),
        }
    }
}

/// Where an address left, and why.
#[derive(Clone, Debug)]
pub struct Departure {
    pub instance: Option<Uuid>,
    pub node: String,
    pub cause: NodeProblem,
}

/// The room and ports on a node that a step keeps for its Service while it runs.
#[derive(Clone, Copy, Debug)]
pub struct Reservation {
    pub instance: Uuid,
    pub slots: usize,
}

#[derive(Clone, Debug)]
pub struct PlannedStep {
    pub service: ObjectRef,
    pub step: Step,
    pub reservation: Option<Reservation>,
    /// The Event to record if the step succeeds.
    pub announce: Option<(Reason, String)>,
}

impl PlannedStep {
    pub fn new(service: ObjectRef, step: Step) -> Self {
        Self { service, step, reservation: None, announce: None }
    }

    pub fn announcing(self, reason: Reason, message: String) -> Self {
        Self { announce: Some((reason, message)), ..self }
    }
}

/// A kind of work that fails and rests by itself, so that a full pool does not hold up a failover.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operation {
    Allocate(Allocator),
    UpdateMark,
    /// By address, so that one stuck on a dead sled does not hold up another.
    Detach(Uuid),
    AttachTo(Uuid),
    Release,
    Recover,
}
