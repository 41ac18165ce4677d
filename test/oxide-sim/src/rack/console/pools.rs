//! IP pools, each linked to one silo.

use oxide::types::{IpPoolType, IpVersion, SiloIpPool};
use serde::Deserialize;
use uuid::Uuid;

use super::PoolInfo;
use crate::rack::Pool;
use crate::rack::addresses::{Range, version_of};
use crate::rack::names::parse_name;
use crate::{ApiError, ApiResult, Rack};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PoolSpec {
    pub name: String,
    pub silo: String,
    /// Each is `first-last`, a CIDR block or one address. They are used in order.
    pub ranges: Vec<String>,
    /// Replaces the silo's default pool of the same IP version.
    pub default: bool,
    pub multicast: bool,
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

fn check_version(ranges: &[Range], version: IpVersion) -> ApiResult<()> {
    if ranges.iter().any(|range| version_of(range.first) != version) {
        return Err(ApiError::invalid(format_args!("the pool holds only IP{version} addresses")));
    }
    Ok(())
}

impl Rack {
    pub fn add_pool(&mut self, spec: PoolSpec) -> ApiResult<PoolInfo> {
        let ranges = parse_ranges(&spec.ranges)?;
        let first = ranges.first().ok_or_else(|| ApiError::invalid("a new pool needs a range"))?;
        let ip_version = version_of(first.first);
        check_version(&ranges, ip_version)?;
        let (silo, id, now) = (self.silo_at(&spec.silo)?, self.new_id(), self.now());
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
        self.pools.insert(silo, id, &spec.name, Pool { view, ranges })?;
        self.mark_default(id, spec.default);
        Ok(self.pool_info(id))
    }

    /// Addresses already taken from the pool stay.
    pub fn remove_pool(&mut self, pool: &str) -> ApiResult<()> {
        self.pools.remove(self.in_silo(&self.pools, pool)?);
        Ok(())
    }

    pub fn set_pool_default(&mut self, pool: &str, default: bool) -> ApiResult<()> {
        self.mark_default(self.in_silo(&self.pools, pool)?, default);
        Ok(())
    }

    pub fn set_pool_ranges(&mut self, pool: &str, ranges: &[impl AsRef<str>]) -> ApiResult<()> {
        let (id, ranges) = (self.in_silo(&self.pools, pool)?, parse_ranges(ranges)?);
        let pool = self.pools.value_mut(id);
        check_version(&ranges, pool.view.ip_version)?;
        pool.ranges = ranges;
        Ok(())
    }

    fn mark_default(&mut self, id: Uuid, default: bool) {
        let class = |pool: &Pool| (pool.view.ip_version, pool.view.pool_type);
        let row = &self.pools[id];
        let rival = self
            .pools
            .children(row.parent)
            .find(|other| other.value.view.is_default && class(&other.value) == class(&row.value));
        if let Some(rival) = rival.filter(|_| default).map(|rival| rival.id) {
            self.pools.value_mut(rival).view.is_default = false;
        }
        self.pools.value_mut(id).view.is_default = default;
    }
}
