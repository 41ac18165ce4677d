//! How many addresses each instance has or is about to get, from which pools, and of which frontends.

use std::collections::{HashMap, HashSet};

use uuid::Uuid;

use crate::balancer::model::OwnerId;
use crate::balancer::plan::assign::Frontend;
use crate::base::net::{AddressKind, Family};
use crate::inventory::Address;

/// A node that one of an owner's several frontends is on, or on its way to.
#[derive(Clone, Copy)]
pub struct Position {
    pub index: u8,
    pub instance: Uuid,
    pub is_published: bool,
}

#[derive(Default)]
pub struct Usage {
    counts: HashMap<(Uuid, AddressKind), usize>,
    /// By instance and family, then by pool. Floating IPs only: a routed address reaches no other's ports.
    pub pools: HashMap<(Uuid, Family), HashMap<Uuid, usize>>,
    /// The instance and pool of each address that we may not move. Only with `separatePools`.
    pub fixed: HashSet<(Uuid, Uuid)>,
    positions: HashMap<OwnerId, Vec<Position>>,
}

impl Usage {
    pub fn add(&mut self, instance: Uuid, kind: AddressKind) {
        *self.counts.entry((instance, kind)).or_default() += 1;
    }

    pub fn add_address(&mut self, instance: Uuid, address: &Address) {
        self.add(instance, address.kind);
        if address.kind.takes_node_ports() {
            *self.pools.entry((instance, address.family())).or_default().entry(address.pool).or_default() += 1;
        }
    }

    pub fn add_position(&mut self, frontend: &Frontend, position: Position) {
        if frontend.has_siblings {
            self.positions.entry(frontend.owner).or_default().push(position);
        }
    }

    pub fn count(&self, instance: Uuid, kind: AddressKind) -> usize {
        self.counts.get(&(instance, kind)).copied().unwrap_or(0)
    }

    pub fn total(&self, instance: Uuid) -> usize {
        AddressKind::ALL.into_iter().map(|kind| self.count(instance, kind)).sum()
    }

    pub fn siblings(&self, frontend: &Frontend) -> impl Iterator<Item = Position> {
        let positions = self.positions.get(&frontend.owner).filter(|_| frontend.is_wanted);
        let index = frontend.index;
        positions.into_iter().flatten().copied().filter(move |position| position.index != index)
    }
}
