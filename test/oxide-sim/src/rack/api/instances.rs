use oxide::types::{ExternalIp, Instance, InstanceNetworkInterface};

use super::Api;
use super::lookup::Kind;
use crate::{ApiResult, Page, Role, Saga, Selector};

impl Api<'_> {
    pub fn instance_list(&self, project: impl Into<Selector>, page: &Page) -> ApiResult<Vec<Instance>> {
        let project = self.project(project, Role::Viewer)?;
        page.select(self.rack.instances.children(project).map(|row| &row.value.view))
    }

    pub fn instance_view(&self, instance: impl Into<Selector>) -> ApiResult<Instance> {
        Ok(self.rack.instances[self.open(Kind::Instance, instance, Role::Viewer)?].value.view.clone())
    }

    /// The instance is `stopped` by the next call, whatever the reply shows.
    pub fn instance_stop(&mut self, instance: impl Into<Selector>) -> ApiResult<Instance> {
        self.begin_instance_stop(instance).and_then(|saga| self.rack.finish(saga))
    }

    pub fn begin_instance_stop(&mut self, instance: impl Into<Selector>) -> ApiResult<Saga<Instance>> {
        let id = self.open(Kind::Instance, instance, Role::LimitedCollaborator)?;
        self.rack.begin_stop(id)
    }

    /// The instance is `running` by the next call, whatever the reply shows. With a
    /// floating IP in transition the reply is 503, and the start has unwound.
    pub fn instance_start(&mut self, instance: impl Into<Selector>) -> ApiResult<Instance> {
        let id = self.open(Kind::Instance, instance, Role::LimitedCollaborator)?;
        self.rack.start_instance(id)
    }

    pub fn instance_external_ip_list(&self, instance: impl Into<Selector>) -> ApiResult<Vec<ExternalIp>> {
        Ok(self.rack.external_ips_of(self.open(Kind::Instance, instance, Role::Viewer)?))
    }

    pub fn instance_network_interface_list(
        &self,
        instance: impl Into<Selector>,
        page: &Page,
    ) -> ApiResult<Vec<InstanceNetworkInterface>> {
        let instance = self.open(Kind::Instance, instance, Role::Viewer)?;
        page.select(self.rack.nics.children(instance).map(|row| &row.value))
    }
}
