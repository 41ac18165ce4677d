//! IP pools and subnet pools, each linked to one silo.

use oxide::types::{IpPoolType, IpVersion, SiloIpPool};
use serde::Deserialize;
use uuid::Uuid;

use super::{Addresses, PoolInfo};
use crate::rack::Pool;
use crate::rack::addresses::{Range, version_of};
use crate::rack::names::parse_name;
use crate::{AddressKind, ApiError, ApiResult};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PoolSpec {
    pub name: String,
    pub silo: String,
    /// Each is `first-last`, a CIDR block or one address. An IP pool uses them in
    /// order. A subnet pool's are its members, so each must amount to a CIDR block.
    pub ranges: Vec<String>,
    /// Replaces the silo's default pool of the same IP version.
    pub default: bool,
    pub multicast: bool,
    /// For a subnet pool. By default a member allows any length from its own to 32 or 128.
    pub min_prefix_length: Option<u8>,
    pub max_prefix_length: Option<u8>,
}

impl PoolSpec {
    pub fn new(name: &str, ranges: &[&str]) -> Self {
        let ranges = ranges.iter().map(ToString::to_string).collect();
        Self { name: name.into(), ranges, ..<Self as Default>::default() }
    }
}

fn parse_ranges(ranges: &[impl AsRef<str>]) -> ApiResult<Vec<Range>> {
    ranges.iter().map(|range| Range::parse(range.as_ref())).collect()
}

impl Addresses<'_> {
    pub fn add_pool(&mut self, spec: PoolSpec) -> ApiResult<PoolInfo> {
        let ranges = parse_ranges(&spec.ranges)?;
        let first = ranges.first().ok_or_else(|| ApiError::invalid("a new pool needs a range"))?;
        let ip_version = version_of(first.first);
        self.check_ranges(&ranges, ip_version)?;
        let (silo, id, now) = (self.rack.silo_at(&spec.silo)?, self.rack.new_id(), self.rack.now());
        let view = SiloIpPool {
            id,
            name: parse_name(&spec.name)?,
            description: String::new(),
            ip_version,
            pool_type: if spec.multicast { IpPoolType::Multicast } else { IpPoolType::Unicast },
            is_default: false,
            time_created: now,
            time_modified: now,
        };
        let prefix_lengths = spec.min_prefix_length.unwrap_or(0)..=spec.max_prefix_length.unwrap_or(u8::MAX);
        self.rack.pools_mut(self.kind).insert(silo, id, &spec.name, Pool { view, ranges, prefix_lengths })?;
        self.mark_default(id, spec.default);
        Ok(self.rack.pool_info(&self.rack.pools_of(self.kind)[id]))
    }

    /// Addresses already taken from the pool stay.
    pub fn remove_pool(&mut self, pool: &str) -> ApiResult<()> {
        let id = self.pool_at(pool)?;
        self.rack.pools_mut(self.kind).remove(id);
        Ok(())
    }

    pub fn set_pool_default(&mut self, pool: &str, default: bool) -> ApiResult<()> {
        self.mark_default(self.pool_at(pool)?, default);
        Ok(())
    }

    /// With no range, the pool is exhausted.
    pub fn set_pool_ranges(&mut self, pool: &str, ranges: &[impl AsRef<str>]) -> ApiResult<()> {
        let (id, ranges) = (self.pool_at(pool)?, parse_ranges(ranges)?);
        self.check_ranges(&ranges, self.rack.pools_of(self.kind)[id].value.view.ip_version)?;
        self.rack.pools_mut(self.kind).value_mut(id).ranges = ranges;
        Ok(())
    }

    fn pool_at(&self, path: &str) -> ApiResult<Uuid> {
        self.rack.in_silo(self.rack.pools_of(self.kind), path)
    }

    fn check_ranges(&self, ranges: &[Range], version: IpVersion) -> ApiResult<()> {
        let other_kind = self.kind.pick(&self.rack.subnet_pools, &self.rack.pools);
        for range in ranges {
            if version_of(range.first) != version {
                return Err(ApiError::invalid(format_args!("the pool holds only IP{version} addresses")));
            }
            if self.kind == AddressKind::ExternalSubnet && range.block().is_none() {
                return Err(ApiError::invalid(format_args!("a subnet pool takes CIDR blocks, and {range} is not one")));
            }
            if let Some(pool) = other_kind.all().find(|pool| pool.value.ranges.iter().any(|used| used.overlaps(range)))
            {
                return Err(ApiError::invalid(format_args!("{range} overlaps {} {:?}", other_kind.kind, pool.name)));
            }
        }
        Ok(())
    }

    fn mark_default(&mut self, id: Uuid, default: bool) {
        let class = |pool: &Pool| (pool.view.ip_version, pool.view.pool_type);
        let pools = self.rack.pools_mut(self.kind);
        let row = &pools[id];
        let rival = pools
            .children(row.parent)
            .find(|other| other.value.view.is_default && class(&other.value) == class(&row.value));
        if let Some(rival) = rival.filter(|_| default).map(|rival| rival.id) {
            pools.value_mut(rival).view.is_default = false;
        }
        pools.value_mut(id).view.is_default = default;
    }
}
