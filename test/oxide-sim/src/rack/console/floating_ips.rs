//! Floating IPs, handled by somebody other than the client under test.

use std::net::IpAddr;

use oxide::types::{AddressAllocator, FloatingIp, FloatingIpCreate, FloatingIpUpdate, IpVersion, PoolSelector};
use serde::Deserialize;
use uuid::Uuid;

use super::{FloatingIpInfo, child};
use crate::rack::names::{parse, parse_name};
use crate::{ApiError, ApiResult, Rack, Saga};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct FloatingIpSpec {
    pub name: String,
    pub description: String,
    pub project: String,
    /// At most one of `ip`, `pool` and `version` may be set.
    pub ip: Option<IpAddr>,
    pub pool: Option<String>,
    pub version: Option<IpVersion>,
    /// An instance of the same project, in any state.
    pub holder: Option<String>,
}

impl FloatingIpSpec {
    pub fn named(name: &str) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    pub(super) fn allocator(&self) -> ApiResult<AddressAllocator> {
        let pool_selector = match (self.ip, &self.pool, self.version) {
            (Some(ip), None, None) => return Ok(AddressAllocator::Explicit { ip }),
            (None, Some(pool), None) => PoolSelector::Explicit { pool: parse(pool)? },
            (None, None, ip_version) => PoolSelector::Auto { ip_version },
            _ => {
                return Err(ApiError::invalid("give at most one of ip, pool and version"));
            }
        };
        Ok(AddressAllocator::Auto { pool_selector })
    }
}

impl Rack {
    pub fn add_floating_ip(&mut self, spec: FloatingIpSpec) -> ApiResult<FloatingIpInfo> {
        let project = self.project_at(&spec.project)?;
        let holder = self.holder_in(project, spec.holder.as_deref())?;
        let body = FloatingIpCreate {
            name: parse_name(&spec.name)?,
            address_allocator: spec.allocator()?,
            description: spec.description,
        };
        let id = self.create_address(project, body)?.id;
        self.set_holder(id, holder);
        Ok(self.floating_ip_info(id))
    }

    /// Under Oxide's rules. The instance is named within the floating IP's project.
    pub fn attach_floating_ip(&mut self, floating_ip: &str, instance: &str) -> ApiResult<()> {
        self.begin_attach_at(floating_ip, instance).and_then(|saga| self.finish(saga)).map(drop)
    }

    /// Under Oxide's rules.
    pub fn detach_floating_ip(&mut self, floating_ip: &str) -> ApiResult<()> {
        self.begin_detach(self.floating_ip_at(floating_ip)?).and_then(|saga| self.finish(saga)).map(drop)
    }

    /// Begins an attach whose Nexus then dies. Only a repeat of it ends the transition.
    pub fn leave_attaching(&mut self, floating_ip: &str, instance: &str) -> ApiResult<()> {
        self.begin_attach_at(floating_ip, instance).map(drop)
    }

    /// Begins a detach whose Nexus then dies. Only a repeat of it ends the transition.
    pub fn leave_detaching(&mut self, floating_ip: &str) -> ApiResult<()> {
        self.begin_detach(self.floating_ip_at(floating_ip)?).map(drop)
    }

    /// Under Oxide's rules.
    pub fn delete_floating_ip(&mut self, floating_ip: &str) -> ApiResult<()> {
        self.delete_address(self.floating_ip_at(floating_ip)?)
    }

    /// Attaches, moves or detaches in one step, whatever the instances' states.
    pub fn force_holder(&mut self, floating_ip: &str, instance: Option<&str>) -> ApiResult<()> {
        let id = self.floating_ip_at(floating_ip)?;
        let holder = self.holder_in(self.floating_ips[id].parent, instance)?;
        self.set_holder(id, holder);
        Ok(())
    }

    pub fn force_delete_floating_ip(&mut self, floating_ip: &str) -> ApiResult<()> {
        self.force_holder(floating_ip, None)?;
        self.delete_floating_ip(floating_ip)
    }

    pub fn update_floating_ip(
        &mut self,
        floating_ip: &str,
        name: Option<&str>,
        description: Option<&str>,
    ) -> ApiResult<()> {
        let body =
            FloatingIpUpdate { name: name.map(parse_name).transpose()?, description: description.map(String::from) };
        self.update_address(self.floating_ip_at(floating_ip)?, body).map(drop)
    }

    fn begin_attach_at(&mut self, floating_ip: &str, instance: &str) -> ApiResult<Saga<FloatingIp>> {
        let id = self.floating_ip_at(floating_ip)?;
        self.begin_attach(id, child(&self.instances, self.floating_ips[id].parent, instance)?)
    }

    fn holder_in(&self, project: Uuid, instance: Option<&str>) -> ApiResult<Option<Uuid>> {
        let Some(instance) = instance else {
            return Ok(None);
        };
        let instance = child(&self.instances, project, instance)?;
        self.check_in_project(project, instance)?;
        Ok(Some(instance))
    }
}
