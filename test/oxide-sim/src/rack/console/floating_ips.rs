//! Short forms of the methods of [`crate::Addresses`], for floating IPs and IP pools.

use super::{AddressInfo, AddressSpec, PoolInfo, PoolSpec};
use crate::AddressKind::FloatingIp;
use crate::{ApiResult, Rack};

pub type FloatingIpSpec = AddressSpec;
pub type FloatingIpInfo = AddressInfo;

impl Rack {
    pub fn add_floating_ip(&mut self, spec: AddressSpec) -> ApiResult<AddressInfo> {
        self.addresses(FloatingIp).add(spec)
    }

    pub fn attach_floating_ip(&mut self, floating_ip: &str, instance: &str) -> ApiResult<()> {
        self.addresses(FloatingIp).attach(floating_ip, instance)
    }

    pub fn detach_floating_ip(&mut self, floating_ip: &str) -> ApiResult<()> {
        self.addresses(FloatingIp).detach(floating_ip)
    }

    pub fn leave_attaching(&mut self, floating_ip: &str, instance: &str) -> ApiResult<()> {
        self.addresses(FloatingIp).leave_attaching(floating_ip, instance)
    }

    pub fn leave_detaching(&mut self, floating_ip: &str) -> ApiResult<()> {
        self.addresses(FloatingIp).leave_detaching(floating_ip)
    }

    pub fn delete_floating_ip(&mut self, floating_ip: &str) -> ApiResult<()> {
        self.addresses(FloatingIp).delete(floating_ip)
    }

    pub fn force_holder(&mut self, floating_ip: &str, instance: Option<&str>) -> ApiResult<()> {
        self.addresses(FloatingIp).force_holder(floating_ip, instance)
    }

    pub fn force_delete_floating_ip(&mut self, floating_ip: &str) -> ApiResult<()> {
        self.addresses(FloatingIp).force_delete(floating_ip)
    }

    pub fn update_floating_ip(
        &mut self,
        floating_ip: &str,
        name: Option<&str>,
        description: Option<&str>,
    ) -> ApiResult<()> {
        self.addresses(FloatingIp).update(floating_ip, name, description)
    }

    pub fn add_pool(&mut self, spec: PoolSpec) -> ApiResult<PoolInfo> {
        self.addresses(FloatingIp).add_pool(spec)
    }

    pub fn remove_pool(&mut self, pool: &str) -> ApiResult<()> {
        self.addresses(FloatingIp).remove_pool(pool)
    }

    pub fn set_pool_default(&mut self, pool: &str, default: bool) -> ApiResult<()> {
        self.addresses(FloatingIp).set_pool_default(pool, default)
    }

    pub fn set_pool_ranges(&mut self, pool: &str, ranges: &[impl AsRef<str>]) -> ApiResult<()> {
        self.addresses(FloatingIp).set_pool_ranges(pool, ranges)
    }
}
