//! Allocating an external subnet, once the caller is known to be allowed.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;
use oxide::types::{ExternalSubnet, ExternalSubnetAllocator, ExternalSubnetCreate, IpVersion, PoolSelector};
use uuid::Uuid;

use super::addresses::Range;
use super::names::{Key, check_description, parse};
use super::{AddressKind, Pool, Rack};
use crate::{ApiError, ApiResult};

fn bits(ip: IpAddr) -> u128 {
    match ip {
        IpAddr::V4(ip) => ip.to_bits().into(),
        IpAddr::V6(ip) => ip.to_bits(),
    }
}

/// The lowest block of this length in a gap of a member. Oxide passes over a gap of one address.
fn block_in(member: IpNet, first: u128, last: u128, length: u8) -> Option<IpNet> {
    let size = 1u128.checked_shl((member.max_prefix_len() - length).into())?;
    let start = first.checked_next_multiple_of(size)?;
    if first >= last || start.checked_add(size - 1)? > last {
        return None;
    }
    let ip: IpAddr = match member {
        IpNet::V4(_) => Ipv4Addr::from_bits(start.try_into().ok()?).into(),
        IpNet::V6(_) => Ipv6Addr::from_bits(start).into(),
    };
    IpNet::new(ip, length).ok()
}

impl Pool {
    /// The members from which a subnet of this length may come.
    fn members_allowing(&self, length: u8) -> impl Iterator<Item = IpNet> {
        self.ranges.iter().filter_map(Range::block).filter(move |member| {
            (member.prefix_len()..=member.max_prefix_len()).contains(&length) && self.prefix_lengths.contains(&length)
        })
    }

    fn member_id(&self, block: IpNet) -> Uuid {
        let member =
            self.ranges.iter().find(|range| range.contains(block.addr())).expect("the block is from this pool");
        Uuid::from_u128(self.view.id.as_u128() ^ bits(member.first))
    }
}

impl Rack {
    /// Whether automatic allocation picks the last address of an existing subnet again, as
    /// releases 18 to 20 do. At first it does not.
    pub fn set_release20_allocation(&mut self, on: bool) {
        self.release_20_allocation = on;
    }

    pub(super) fn create_external_subnet(
        &mut self,
        project: Uuid,
        body: ExternalSubnetCreate,
    ) -> ApiResult<ExternalSubnet> {
        let silo = self.projects[project].parent;
        let (block, pool) = match &body.allocator {
            ExternalSubnetAllocator::Explicit { subnet } => self.explicit_block(silo, parse(&subnet.to_string())?)?,
            ExternalSubnetAllocator::Auto { pool_selector, prefix_length } => {
                self.automatic_block(silo, pool_selector, *prefix_length)?
            }
        };
        let (subnet_pool_id, subnet_pool_member_id) = (pool.view.id, pool.member_id(block));
        check_description(&body.description)?;
        if self.external_blocks.contains(&block) {
            // Release 20 picked a taken block, and Oxide blames any uniqueness error on the name.
            return Err(ApiError::already_exists(self.external_subnets.kind, &body.name));
        }
        let now = self.now();
        let created = ExternalSubnet {
            id: self.new_id(),
            name: body.name,
            description: body.description,
            subnet: parse(&block.to_string())?,
            subnet_pool_id,
            subnet_pool_member_id,
            project_id: project,
            instance_id: None,
            time_created: now,
            time_modified: now,
        };
        self.external_subnets.insert(project, created.id, &created.name, created.clone())?;
        self.external_blocks.insert(block);
        Ok(created)
    }

    /// Only completed attachments.
    pub(super) fn external_subnets_of(&self, instance: Uuid) -> impl Iterator<Item = &ExternalSubnet> {
        let held = self.instances[instance].value.external_subnets.iter();
        held.filter(|id| !self.is_in_transition(**id)).map(|id| &self.external_subnets[*id].value)
    }

    fn explicit_block(&self, silo: Uuid, block: IpNet) -> ApiResult<(IpNet, &Pool)> {
        if block != block.trunc() {
            return Err(ApiError::invalid(format_args!("{block} has bits set after its prefix")));
        }
        let mut pools = self.subnet_pools.children(silo).map(|row| &row.value);
        let pool = pools.find(|pool| pool.members_allowing(block.prefix_len()).any(|member| member.contains(&block)));
        let pool = pool.ok_or_else(|| {
            ApiError::invalid(
                "The requested IP subnet is not contained in any subnet pool available in the current silo.",
            )
        })?;
        if self.external_blocks.iter().any(|taken| taken.contains(&block) || block.contains(taken)) {
            return Err(ApiError::invalid("The requested IP subnet overlaps with an existing external subnet"));
        }
        Ok((block, pool))
    }

    fn automatic_block(&self, silo: Uuid, selector: &PoolSelector, length: u8) -> ApiResult<(IpNet, &Pool)> {
        let pool = self.select_subnet_pool(silo, selector)?;
        let block = pool.members_allowing(length).filter_map(|member| self.lowest_block(member, length)).min();
        block.map(|block| (block, pool)).ok_or_else(|| {
            let source = match selector {
                PoolSelector::Explicit { pool } => match Key::of(&pool.to_string()) {
                    Key::Id(id) => format!("subnet pool with ID '{id}'"),
                    Key::Name(name) => format!("subnet pool with name '{name}'"),
                },
                PoolSelector::Auto { ip_version } => {
                    let family = ip_version.map(|version| format!("IP{version} ")).unwrap_or_default();
                    format!("default {family}subnet pool for the current silo")
                }
            };
            ApiError::invalid(format_args!("Could not allocate a /{length} subnet from the {source}"))
        })
    }

    fn lowest_block(&self, member: IpNet, length: u8) -> Option<IpNet> {
        let mut first = bits(member.network());
        for taken in self.external_blocks.iter().filter(|taken| member.contains(*taken) || taken.contains(&member)) {
            let before = bits(taken.network()).checked_sub(1);
            if let Some(block) = before.and_then(|last| block_in(member, first, last, length)) {
                return Some(block);
            }
            first = first.max(bits(taken.broadcast()).checked_add((!self.release_20_allocation).into())?);
        }
        block_in(member, first, bits(member.broadcast()), length)
    }

    /// Only the link to the silo is checked, so it takes no role.
    pub(super) fn select_subnet_pool(&self, silo: Uuid, selector: &PoolSelector) -> ApiResult<&Pool> {
        let version: Option<IpVersion> = match selector {
            PoolSelector::Explicit { pool } => {
                return self.linked_pool(AddressKind::ExternalSubnet, silo, Key::of(&pool.to_string()));
            }
            PoolSelector::Auto { ip_version } => *ip_version,
        };
        let pools = self.subnet_pools.children(silo).map(|row| &row.value);
        let mut defaults = pools.filter(|pool| pool.is_default_for(version));
        match (defaults.next(), defaults.next()) {
            (Some(pool), None) => Ok(pool),
            (Some(_), Some(_)) => Err(ApiError::invalid(
                "Must specify an IP version when there is more than one default subnet pool for the silo",
            )),
            (None, _) => Err(ApiError::invalid(
                "Must specify a subnet pool, as there is no linked default pool for the current silo",
            )),
        }
    }
}
