use oxide::types::{AddressAllocator, FloatingIp, FloatingIpAttach, FloatingIpCreate, FloatingIpUpdate, PoolSelector};

use super::Api;
use super::lookup::Kind;
use crate::rack::names::{Key, check_name};
use crate::{AddressKind, ApiResult, Page, Role, Saga, Selector};

const KIND: AddressKind = AddressKind::FloatingIp;

impl Api<'_> {
    pub fn floating_ip_list(&self, project: impl Into<Selector>, page: &Page) -> ApiResult<Vec<FloatingIp>> {
        let project = self.project(project, Role::Viewer)?;
        page.select(self.rack.floating_ips.children(project).map(|row| &row.value))
    }

    pub fn floating_ip_view(&self, floating_ip: impl Into<Selector>) -> ApiResult<FloatingIp> {
        let id = self.open(Kind::Address(KIND), floating_ip, Role::Viewer)?;
        Ok(self.rack.floating_ips[id].value.clone())
    }

    pub fn floating_ip_create(
        &mut self,
        project: impl Into<Selector>,
        body: FloatingIpCreate,
    ) -> ApiResult<FloatingIp> {
        check_name(&body.name)?;
        if let AddressAllocator::Auto { pool_selector: PoolSelector::Explicit { pool } } = &body.address_allocator {
            Key::of(&pool.to_string()).check()?;
        }
        let project = self.project(project, Role::LimitedCollaborator)?;
        self.rack.create_floating_ip(project, body)
    }

    pub fn floating_ip_update(
        &mut self,
        floating_ip: impl Into<Selector>,
        body: FloatingIpUpdate,
    ) -> ApiResult<FloatingIp> {
        let id = self.update_address(KIND, floating_ip, body.name, body.description)?;
        Ok(self.rack.floating_ips[id].value.clone())
    }

    pub fn floating_ip_delete(&mut self, floating_ip: impl Into<Selector>) -> ApiResult<()> {
        self.rack.delete_address(self.writable(KIND, floating_ip)?)
    }

    pub fn floating_ip_attach(
        &mut self,
        floating_ip: impl Into<Selector>,
        body: FloatingIpAttach,
    ) -> ApiResult<FloatingIp> {
        self.begin_floating_ip_attach(floating_ip, body).and_then(|saga| self.rack.finish(saga))
    }

    pub fn begin_floating_ip_attach(
        &mut self,
        floating_ip: impl Into<Selector>,
        body: FloatingIpAttach,
    ) -> ApiResult<Saga<FloatingIp>> {
        let saga = self.begin_attach(KIND, floating_ip, &body.parent)?;
        Ok(saga.map(|id| self.rack.floating_ips[id].value.clone()))
    }

    /// The reply still shows the old holder.
    pub fn floating_ip_detach(&mut self, floating_ip: impl Into<Selector>) -> ApiResult<FloatingIp> {
        self.begin_floating_ip_detach(floating_ip).and_then(|saga| self.rack.finish(saga))
    }

    pub fn begin_floating_ip_detach(&mut self, floating_ip: impl Into<Selector>) -> ApiResult<Saga<FloatingIp>> {
        let saga = self.rack.begin_detach(self.writable(KIND, floating_ip)?)?;
        Ok(saga.map(|id| self.rack.floating_ips[id].value.clone()))
    }
}
