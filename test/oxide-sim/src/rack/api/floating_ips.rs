use oxide::types::{AddressAllocator, FloatingIp, FloatingIpAttach, FloatingIpCreate, FloatingIpUpdate, PoolSelector};
use uuid::Uuid;

use super::Api;
use super::lookup::Kind;
use crate::rack::names::{Key, check_name};
use crate::{ApiResult, Page, Role, Saga, Selector};

impl Api<'_> {
    pub fn floating_ip_list(&self, project: impl Into<Selector>, page: &Page) -> ApiResult<Vec<FloatingIp>> {
        let project = self.project(project, Role::Viewer)?;
        page.select(self.rack.floating_ips.children(project).map(|row| &row.value))
    }

    pub fn floating_ip_view(&self, floating_ip: impl Into<Selector>) -> ApiResult<FloatingIp> {
        let id = self.open(Kind::FloatingIp, floating_ip, Role::Viewer)?;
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
        self.rack.create_address(project, body)
    }

    pub fn floating_ip_update(
        &mut self,
        floating_ip: impl Into<Selector>,
        body: FloatingIpUpdate,
    ) -> ApiResult<FloatingIp> {
        body.name.iter().try_for_each(|name| check_name(name))?;
        let id = self.writable(floating_ip)?;
        self.rack.update_address(id, body)
    }

    pub fn floating_ip_delete(&mut self, floating_ip: impl Into<Selector>) -> ApiResult<()> {
        let id = self.writable(floating_ip)?;
        self.rack.delete_address(id)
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
        let parent = body.parent.to_string();
        Key::of(&parent).check()?;
        let id = self.writable(floating_ip)?;
        let instance = self.open(Kind::Instance, self.beside(id, &parent), Role::LimitedCollaborator)?;
        self.rack.begin_attach(id, instance)
    }

    /// The reply still shows the old holder.
    pub fn floating_ip_detach(&mut self, floating_ip: impl Into<Selector>) -> ApiResult<FloatingIp> {
        self.begin_floating_ip_detach(floating_ip).and_then(|saga| self.rack.finish(saga))
    }

    pub fn begin_floating_ip_detach(&mut self, floating_ip: impl Into<Selector>) -> ApiResult<Saga<FloatingIp>> {
        let id = self.writable(floating_ip)?;
        self.rack.begin_detach(id)
    }

    fn writable(&self, floating_ip: impl Into<Selector>) -> ApiResult<Uuid> {
        self.open(Kind::FloatingIp, floating_ip, Role::LimitedCollaborator)
    }
}
