//! The project's addresses. Each kind has a list of its own, so one that fails does not hide the other.

use std::collections::HashMap;
use std::ops::{Index, IndexMut};

use uuid::Uuid;

use super::objects::{Address, Attachment};
use super::table::Table;
use crate::base::clock::Moment;
use crate::base::net::{AddressKind, Family};

#[derive(Clone, Debug, Default)]
pub struct Addresses {
    tables: [Table<Address>; 2],
    /// By the name in a mark: the ID and family that an address from that subnet pool turned out to have.
    subnet_pools: HashMap<String, (Uuid, Family)>,
}

impl Index<AddressKind> for Addresses {
    type Output = Table<Address>;

    fn index(&self, kind: AddressKind) -> &Table<Address> {
        &self.tables[kind as usize]
    }
}

impl IndexMut<AddressKind> for Addresses {
    fn index_mut(&mut self, kind: AddressKind) -> &mut Table<Address> {
        &mut self.tables[kind as usize]
    }
}

impl Addresses {
    pub fn get(&self, id: Uuid) -> Option<&Address> {
        self.tables.iter().find_map(|table| table.get(id))
    }

    pub fn values(&self) -> impl Iterator<Item = &Address> + Clone {
        self.tables.iter().flat_map(Table::values)
    }

    /// What the addresses show of a subnet pool, for a token that may not look it up.
    pub fn subnet_pool(&self, reference: &str) -> Option<(Uuid, Family)> {
        self.subnet_pools.get(reference).copied()
    }

    pub fn put(&mut self, address: Address, as_of: Moment) {
        let address = self.merge(address);
        self[address.kind].update(address.id, Some(address), as_of);
    }

    /// Another that had its IP must have been deleted.
    pub fn add_new(&mut self, address: Address, as_of: Moment) {
        let former = self[address.kind].values().find(|other| other.ip == address.ip && other.id != address.id);
        if let Some(former) = former.cloned() {
            self.remove(&former, as_of);
        }
        self.put(address, as_of);
    }

    pub fn remove(&mut self, address: &Address, as_of: Moment) {
        self[address.kind].update(address.id, None, as_of);
    }

    pub fn replace(&mut self, kind: AddressKind, addresses: Vec<Address>, began: Moment) {
        let addresses = addresses.into_iter().map(|address| (address.id, self.merge(address))).collect();
        self[kind].replace(addresses, began);
    }

    /// What is known of its attachment lasts for as long as it shows the same instance.
    fn merge(&mut self, address: Address) -> Address {
        if let Some(mark) = address.mark.as_ref().filter(|mark| !mark.pool.is_empty()) {
            self.subnet_pools.insert(mark.pool.clone(), (address.pool, address.family()));
        }
        let known = self.get(address.id).filter(|known| known.instance == address.instance);
        Address { attachment: known.map_or(address.attachment, |known| known.attachment), ..address }
    }

    /// Oxide has said that an attach or a detach is done.
    pub fn finish_attachment(&mut self, address: &Address, instance: Option<Uuid>) {
        let now = Moment::now();
        let known = self.get(address.id).unwrap_or(address).clone();
        let finished = Address { instance, attachment: (Attachment::Finished, now), ..known };
        self[address.kind].update(address.id, Some(finished), now);
    }

    /// An attach or a detach may have begun.
    pub fn doubt_attachment(&mut self, address: &Address) {
        if let Some(known) = self[address.kind].get_mut(address.id) {
            known.attachment = (Attachment::Unread, Moment::now());
        }
    }

    /// The result of a read of an instance's finished attachments. `None` if it failed.
    pub(crate) fn set_attachments(
        &mut self,
        kind: AddressKind,
        instance: Uuid,
        finished: Option<&[Uuid]>,
        began: Moment,
    ) {
        for address in self[kind].values_mut().filter(|a| a.instance == Some(instance) && a.attachment.1 < began) {
            let attachment = match (finished, address.attachment.0) {
                (Some(finished), _) if finished.contains(&address.id) => Attachment::Finished,
                (Some(_), _) => Attachment::Unfinished,
                (None, Attachment::Unread) => Attachment::Unreadable,
                (None, known) => known,
            };
            address.attachment = (attachment, began);
        }
    }
}
