use oxide::types::{
    ExternalSubnet, ExternalSubnetAllocator, ExternalSubnetAttach, ExternalSubnetCreate, ExternalSubnetUpdate,
    PoolSelector, SiloIpPool, SiloSubnetPool,
};

use super::Api;
use super::lookup::Kind;
use crate::rack::names::{Key, check_name};
use crate::{AddressKind, ApiResult, Page, Role, Saga, Selector};

const KIND: AddressKind = AddressKind::ExternalSubnet;

fn subnet_pool(pool: &SiloIpPool) -> SiloSubnetPool {
    let SiloIpPool { id, name, description, ip_version, is_default, time_created, time_modified, .. } = pool.clone();
    SiloSubnetPool { id, name, description, ip_version, is_default, time_created, time_modified }
}

impl Api<'_> {
    pub fn subnet_pool_list(&self, page: &Page) -> ApiResult<Vec<SiloSubnetPool>> {
        let pools = self.rack.subnet_pools.children(self.readable_silo()?).map(|row| &row.value.view);
        Ok(page.select(pools)?.iter().map(subnet_pool).collect())
    }

    /// Unlike the view of an IP pool, it takes a silo role.
    pub fn subnet_pool_view(&self, pool: impl Into<Selector>) -> ApiResult<SiloSubnetPool> {
        let pool = pool.into();
        pool.check()?;
        Ok(subnet_pool(&self.rack.linked_pool(KIND, self.readable_silo()?, pool.key())?.view))
    }

    pub fn external_subnet_list(&self, project: impl Into<Selector>, page: &Page) -> ApiResult<Vec<ExternalSubnet>> {
        let project = self.project(project, Role::Viewer)?;
        page.select(self.rack.external_subnets.children(project).map(|row| &row.value))
    }

    pub fn external_subnet_view(&self, subnet: impl Into<Selector>) -> ApiResult<ExternalSubnet> {
        Ok(self.rack.external_subnets[self.open(Kind::Address(KIND), subnet, Role::Viewer)?].value.clone())
    }

    /// Leaves out those in transition.
    pub fn instance_external_subnet_list(&self, instance: impl Into<Selector>) -> ApiResult<Vec<ExternalSubnet>> {
        Ok(self.rack.external_subnets_of(self.open(Kind::Instance, instance, Role::Viewer)?).cloned().collect())
    }

    pub fn external_subnet_create(
        &mut self,
        project: impl Into<Selector>,
        body: ExternalSubnetCreate,
    ) -> ApiResult<ExternalSubnet> {
        check_name(&body.name)?;
        if let ExternalSubnetAllocator::Auto { pool_selector: PoolSelector::Explicit { pool }, .. } = &body.allocator {
            Key::of(&pool.to_string()).check()?;
        }
        let project = self.project(project, Role::LimitedCollaborator)?;
        self.rack.create_external_subnet(project, body)
    }

    pub fn external_subnet_update(
        &mut self,
        subnet: impl Into<Selector>,
        body: ExternalSubnetUpdate,
    ) -> ApiResult<ExternalSubnet> {
        let id = self.update_address(KIND, subnet, body.name, body.description)?;
        Ok(self.rack.external_subnets[id].value.clone())
    }

    pub fn external_subnet_delete(&mut self, subnet: impl Into<Selector>) -> ApiResult<()> {
        self.rack.delete_address(self.writable(KIND, subnet)?)
    }

    pub fn external_subnet_attach(
        &mut self,
        subnet: impl Into<Selector>,
        body: ExternalSubnetAttach,
    ) -> ApiResult<ExternalSubnet> {
        self.begin_external_subnet_attach(subnet, body).and_then(|saga| self.rack.finish(saga))
    }

    pub fn begin_external_subnet_attach(
        &mut self,
        subnet: impl Into<Selector>,
        body: ExternalSubnetAttach,
    ) -> ApiResult<Saga<ExternalSubnet>> {
        let saga = self.begin_attach(KIND, subnet, &body.instance)?;
        Ok(saga.map(|id| self.rack.external_subnets[id].value.clone()))
    }

    /// The reply shows the subnet already free. Detaching a free one gives 400.
    pub fn external_subnet_detach(&mut self, subnet: impl Into<Selector>) -> ApiResult<ExternalSubnet> {
        self.begin_external_subnet_detach(subnet).and_then(|saga| self.rack.finish(saga))
    }

    pub fn begin_external_subnet_detach(&mut self, subnet: impl Into<Selector>) -> ApiResult<Saga<ExternalSubnet>> {
        let saga = self.rack.begin_detach(self.writable(KIND, subnet)?)?;
        Ok(saga.map(|id| ExternalSubnet { instance_id: None, ..self.rack.external_subnets[id].value.clone() }))
    }
}
