//! What floating IPs and external subnets have in common. No two objects share
//! an ID, so an address's ID also tells its kind.

use std::collections::BTreeSet;

use chrono::{DateTime, Utc};
use oxide::types::{ExternalSubnet, FloatingIp, Name};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::names::{check_description, parse};
use super::table::Table;
use super::{Machine, Pool, Rack};
use crate::{ApiError, ApiResult};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AddressKind {
    FloatingIp,
    ExternalSubnet,
}

impl AddressKind {
    pub const ALL: [Self; 2] = [Self::FloatingIp, Self::ExternalSubnet];

    /// The first of two things for a floating IP, and the second for an external subnet.
    pub(super) fn pick<T>(self, floating_ip: T, external_subnet: T) -> T {
        match self {
            Self::FloatingIp => floating_ip,
            Self::ExternalSubnet => external_subnet,
        }
    }
}

/// An address of either kind.
pub(super) struct Address<'a> {
    pub kind: AddressKind,
    pub name: &'a str,
    pub description: &'a str,
    pub project: Uuid,
    pub pool: Uuid,
    pub block: ipnet::IpNet,
    pub holder: Option<Uuid>,
}

/// The fields that change after creation.
pub(super) struct Changeable<'a> {
    pub name: &'a mut Name,
    pub description: &'a mut String,
    pub holder: &'a mut Option<Uuid>,
    pub time_modified: &'a mut DateTime<Utc>,
}

/// The SDK keeps a block as text.
pub(super) fn block_of(subnet: &ExternalSubnet) -> ipnet::IpNet {
    parse(&subnet.subnet.to_string()).expect("a stored subnet is valid")
}

impl Machine {
    /// Those in transition too.
    pub(super) fn held(&mut self, kind: AddressKind) -> &mut BTreeSet<Uuid> {
        kind.pick(&mut self.floating_ips, &mut self.external_subnets)
    }
}

impl Rack {
    pub(super) fn find_address(&self, id: Uuid) -> Option<Address<'_>> {
        if let Some(row) = self.floating_ips.get(id) {
            let FloatingIp { name, description, ip, ip_pool_id: pool, instance_id: holder, .. } = &row.value;
            let (kind, block) = (AddressKind::FloatingIp, (*ip).into());
            return Some(Address { kind, name, description, project: row.parent, pool: *pool, block, holder: *holder });
        }
        let row = self.external_subnets.get(id)?;
        let ExternalSubnet { name, description, subnet_pool_id: pool, instance_id: holder, .. } = &row.value;
        let (kind, block) = (AddressKind::ExternalSubnet, block_of(&row.value));
        Some(Address { kind, name, description, project: row.parent, pool: *pool, block, holder: *holder })
    }

    pub(super) fn address(&self, id: Uuid) -> Address<'_> {
        self.find_address(id).expect("the address was looked up")
    }

    /// By name within each project.
    pub(super) fn address_ids(&self, kind: AddressKind) -> Vec<Uuid> {
        match kind {
            AddressKind::FloatingIp => self.floating_ips.all().map(|row| row.id).collect(),
            AddressKind::ExternalSubnet => self.external_subnets.all().map(|row| row.id).collect(),
        }
    }

    pub(super) fn changeable(&mut self, id: Uuid) -> Changeable<'_> {
        if self.floating_ips.get(id).is_some() {
            let FloatingIp { name, description, instance_id, time_modified, .. } = self.floating_ips.value_mut(id);
            return Changeable { name, description, holder: instance_id, time_modified };
        }
        let ExternalSubnet { name, description, instance_id, time_modified, .. } = self.external_subnets.value_mut(id);
        Changeable { name, description, holder: instance_id, time_modified }
    }

    pub(super) fn pools_of(&self, kind: AddressKind) -> &Table<Pool> {
        kind.pick(&self.pools, &self.subnet_pools)
    }

    pub(super) fn pools_mut(&mut self, kind: AddressKind) -> &mut Table<Pool> {
        kind.pick(&mut self.pools, &mut self.subnet_pools)
    }

    pub(super) fn update_address(
        &mut self,
        id: Uuid,
        name: Option<Name>,
        description: Option<String>,
    ) -> ApiResult<()> {
        description.as_deref().map(check_description).transpose()?;
        if let Some(name) = &name {
            let renamed = match self.address(id).kind {
                AddressKind::FloatingIp => self.floating_ips.rename(id, name),
                AddressKind::ExternalSubnet => self.external_subnets.rename(id, name),
            };
            // Oxide does not translate the database's error on this path.
            renamed.map_err(|_| ApiError::from_status(500))?;
        }
        let now = self.now();
        let address = self.changeable(id);
        *address.time_modified = now;
        if let Some(name) = name {
            *address.name = name;
        }
        if let Some(description) = description {
            *address.description = description;
        }
        Ok(())
    }

    pub(super) fn delete_address(&mut self, id: Uuid) -> ApiResult<()> {
        let Address { kind, holder, block, .. } = self.address(id);
        if holder.is_some() {
            return Err(ApiError::invalid(kind.pick(
                "Floating IP cannot be deleted while attached to an instance",
                "Cannot delete external subnet while it is attached to an instance. Detach it and try again.",
            )));
        }
        match kind {
            AddressKind::FloatingIp => {
                self.floating_ips.remove(id);
                self.external_ips.remove(&block.addr());
            }
            AddressKind::ExternalSubnet => {
                self.external_subnets.remove(id);
                self.external_blocks.remove(&block);
            }
        }
        Ok(())
    }
}
