//! Address ranges, allocation from pools, and the addresses of an instance.

use std::collections::BTreeSet;
use std::fmt::{self, Display};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;
use oxide::types::{
    AddressAllocator, ExternalIp, InstanceNetworkInterface, IpPoolType, IpVersion, PoolSelector, PrivateIpStack,
    PrivateIpv4Stack, PrivateIpv6Stack,
};
use uuid::Uuid;

use super::names::{Key, parse};
use super::{AddressKind, Pool, Rack};
use crate::{ApiError, ApiResult};

/// Stands for an operator's pool that no silo can see. SNAT addresses come
/// from it, so that instances do not eat into the pools that tests size.
pub const HIDDEN_POOL: Uuid = Uuid::from_u128(0x5a47_0000_0000_4000_8000_0000_0000_0001);
const FIRST_SNAT_IP: IpAddr = IpAddr::V4(Ipv4Addr::new(198, 19, 0, 1));
const SNAT_PORTS: u16 = 16384;
const INSTANCES_PER_SNAT_IP: u32 = 4;

pub fn version_of(ip: IpAddr) -> IpVersion {
    if ip.is_ipv4() { IpVersion::V4 } else { IpVersion::V6 }
}

pub fn offset(ip: IpAddr, by: u32) -> IpAddr {
    match ip {
        IpAddr::V4(ip) => Ipv4Addr::from_bits(ip.to_bits().saturating_add(by)).into(),
        IpAddr::V6(ip) => Ipv6Addr::from_bits(ip.to_bits().saturating_add(by.into())).into(),
    }
}

/// Addresses of one version, both ends included.
#[derive(Clone, Copy, Debug)]
pub struct Range {
    pub first: IpAddr,
    pub last: IpAddr,
}

impl Range {
    /// Accepts `first-last`, a CIDR block or one address.
    pub fn parse(text: &str) -> ApiResult<Self> {
        if let Ok(block) = text.parse::<IpNet>() {
            return Ok(Self { first: block.network(), last: block.broadcast() });
        }
        let (first, last) = text.split_once('-').unwrap_or((text, text));
        let (first, last) = (parse(first)?, parse(last)?);
        if version_of(first) != version_of(last) || first > last {
            return Err(ApiError::invalid(format_args!("{text:?} is not a range of addresses")));
        }
        Ok(Self { first, last })
    }

    pub fn contains(&self, ip: IpAddr) -> bool {
        (self.first..=self.last).contains(&ip)
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        self.first <= other.last && other.first <= self.last
    }

    /// The CIDR block with exactly these addresses, if there is one.
    pub fn block(&self) -> Option<IpNet> {
        let mut blocks = std::iter::successors(Some(IpNet::from(self.first)), IpNet::supernet);
        blocks.find(|block| block.network() == self.first && block.broadcast() == self.last)
    }

    pub fn lowest_free(&self, used: &BTreeSet<IpAddr>) -> Option<IpAddr> {
        let mut candidate = self.first;
        for taken in used.range(self.first..) {
            if *taken != candidate {
                break;
            }
            candidate = offset(candidate, 1);
        }
        (self.contains(candidate) && !used.contains(&candidate)).then_some(candidate)
    }
}

impl Display for Range {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.first, self.last)
    }
}

impl Pool {
    pub(super) fn is_default_for(&self, version: Option<IpVersion>) -> bool {
        self.view.is_default && version.is_none_or(|version| version == self.view.ip_version)
    }
}

pub fn stacks(nic: &InstanceNetworkInterface) -> (Option<&PrivateIpv4Stack>, Option<&PrivateIpv6Stack>) {
    match &nic.ip_stack {
        PrivateIpStack::V4(v4) => (Some(v4), None),
        PrivateIpStack::V6(v6) => (None, Some(v6)),
        PrivateIpStack::DualStack { v4, v6 } => (Some(v4), Some(v6)),
    }
}

pub fn private_ip(nic: &InstanceNetworkInterface, version: IpVersion) -> Option<IpAddr> {
    let (v4, v6) = stacks(nic);
    match version {
        IpVersion::V4 => v4.map(|stack| stack.ip.into()),
        IpVersion::V6 => v6.map(|stack| stack.ip.into()),
    }
}

impl Rack {
    /// Picks a free address and its pool, without yet taking it.
    pub(super) fn choose_address(&self, silo: Uuid, allocator: &AddressAllocator) -> ApiResult<(IpAddr, Uuid)> {
        match allocator {
            AddressAllocator::Explicit { ip } => {
                let pool = self
                    .pool_containing(silo, *ip)
                    .ok_or_else(|| ApiError::invalid(format_args!("IP address {ip} is not in any configured pool")))?;
                self.check_address_free(*ip)?;
                Ok((*ip, pool))
            }
            AddressAllocator::Auto { pool_selector } => {
                let pool = match pool_selector {
                    PoolSelector::Explicit { pool } => self.unicast_pool(silo, &pool.to_string())?,
                    PoolSelector::Auto { ip_version } => self.default_pool(silo, *ip_version)?,
                };
                let ip = pool.ranges.iter().find_map(|range| range.lowest_free(&self.external_ips));
                Ok((ip.ok_or_else(|| ApiError::from_status(507))?, pool.view.id))
            }
        }
    }

    pub(super) fn check_address_free(&self, ip: IpAddr) -> ApiResult<()> {
        if self.external_ips.contains(&ip) {
            return Err(ApiError::invalid("Requested external IP address not available"));
        }
        Ok(())
    }

    pub(super) fn pool_containing(&self, silo: Uuid, ip: IpAddr) -> Option<Uuid> {
        self.unicast_pools(silo)
            .find(|pool| pool.ranges.iter().any(|range| range.contains(ip)))
            .map(|pool| pool.view.id)
    }

    pub(super) fn linked_pool(&self, kind: AddressKind, silo: Uuid, key: Key) -> ApiResult<&Pool> {
        let row = self.pools_of(kind).find(key, || Ok(silo))?;
        if row.parent != silo {
            return Err(self.pools_of(kind).missing(key));
        }
        Ok(&row.value)
    }

    fn unicast_pools(&self, silo: Uuid) -> impl Iterator<Item = &Pool> {
        let pools = self.pools.children(silo).map(|row| &row.value);
        pools.filter(|pool| pool.view.pool_type == IpPoolType::Unicast)
    }

    fn unicast_pool(&self, silo: Uuid, pool: &str) -> ApiResult<&Pool> {
        let found = self.linked_pool(AddressKind::FloatingIp, silo, Key::of(pool))?;
        if found.view.pool_type != IpPoolType::Unicast {
            return Err(ApiError::invalid(format_args!("Pool '{pool}' is not a unicast pool")));
        }
        Ok(found)
    }

    fn default_pool(&self, silo: Uuid, version: Option<IpVersion>) -> ApiResult<&Pool> {
        let mut defaults = self.unicast_pools(silo).filter(|pool| pool.is_default_for(version));
        match (defaults.next(), defaults.next()) {
            (Some(pool), None) => Ok(pool),
            (Some(_), Some(_)) => Err(ApiError::invalid(
                "Multiple default unicast IP pools exist with different IP versions. \
                 Please specify ip_version (v4 or v6) or provide a pool explicitly.",
            )),
            (None, _) => Err(ApiError::not_found(format_args!(
                "default unicast IP{} pool for current silo",
                version.map(|version| version.to_string()).unwrap_or_default()
            ))),
        }
    }

    /// The address that a floating IP of this version is translated to.
    pub(super) fn primary_ip(&self, instance: Uuid, version: IpVersion) -> Option<IpAddr> {
        let primary = self.nics.children(instance).find(|nic| nic.value.primary)?;
        private_ip(&primary.value, version)
    }

    /// SNAT first, so that a client that takes the first item is caught out.
    /// Floating IPs in transition are left out.
    pub(super) fn external_ips_of(&self, instance: Uuid) -> Vec<ExternalIp> {
        let machine = &self.instances[instance].value;
        let has_v6 = self.primary_ip(instance, IpVersion::V6).is_some();
        let has_v4 = !has_v6 || self.primary_ip(instance, IpVersion::V4).is_some();
        let first_port = (machine.snat_slot % INSTANCES_PER_SNAT_IP) as u16 * SNAT_PORTS;
        // Oxide makes no SNAT address for IPv6.
        let snat = has_v4.then(|| ExternalIp::Snat {
            ip: offset(FIRST_SNAT_IP, machine.snat_slot / INSTANCES_PER_SNAT_IP),
            ip_pool_id: HIDDEN_POOL,
            first_port,
            last_port: first_port + (SNAT_PORTS - 1),
        });
        let floating = machine.floating_ips.iter().filter(|id| !self.is_in_transition(**id)).map(|id| {
            let floating_ip = self.floating_ips[*id].value.clone();
            ExternalIp::Floating {
                description: floating_ip.description,
                id: floating_ip.id,
                instance_id: floating_ip.instance_id,
                ip: floating_ip.ip,
                ip_pool_id: floating_ip.ip_pool_id,
                name: floating_ip.name,
                project_id: floating_ip.project_id,
                time_created: floating_ip.time_created,
                time_modified: floating_ip.time_modified,
            }
        });
        snat.into_iter().chain(floating).chain(machine.ephemeral_ips.iter().cloned()).collect()
    }
}
