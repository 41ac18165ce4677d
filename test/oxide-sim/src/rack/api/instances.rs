use oxide::types::{ExternalIp, Instance, InstanceNetworkInterface, InstanceState};
use uuid::Uuid;

use super::Api;
use super::lookup::Kind;
use crate::{ApiError, ApiResult, Page, Role, Selector};

impl Api<'_> {
    pub fn instance_list(&self, project: impl Into<Selector>, page: &Page) -> ApiResult<Vec<Instance>> {
        let project = self.project(project, Role::Viewer)?;
        page.select(self.rack.instances.children(project).map(|row| &row.value.view))
    }

    pub fn instance_view(&self, instance: impl Into<Selector>) -> ApiResult<Instance> {
        Ok(self.instance(self.open(Kind::Instance, instance, Role::Viewer)?))
    }

    /// The instance is `stopped` by the next call, whatever the reply shows.
    pub fn instance_stop(&mut self, instance: impl Into<Selector>) -> ApiResult<Instance> {
        use InstanceState::*;
        let id = self.open(Kind::Instance, instance, Role::LimitedCollaborator)?;
        match self.instance(id).run_state {
            Stopping | Stopped => Ok(self.instance(id)),
            Failed => Ok(self.pass_through(id, Stopped, Stopped)),
            Starting | Running | Rebooting => Ok(self.pass_through(id, Stopping, Stopped)),
            state => Err(ApiError::invalid(format_args!("cannot stop an instance in state {state}"))),
        }
    }

    /// The instance is `running` by the next call, whatever the reply shows.
    pub fn instance_start(&mut self, instance: impl Into<Selector>) -> ApiResult<Instance> {
        use InstanceState::*;
        let id = self.open(Kind::Instance, instance, Role::LimitedCollaborator)?;
        match self.instance(id).run_state {
            Starting | Running | Rebooting | Migrating => Ok(self.instance(id)),
            Stopped | Failed => Ok(self.pass_through(id, Starting, Running)),
            state => Err(ApiError::conflict(format_args!(
                "instance is in state {state} but it must be stopped to be started"
            ))),
        }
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

    fn instance(&self, id: Uuid) -> Instance {
        self.rack.instances[id].value.view.clone()
    }

    fn pass_through(&mut self, id: Uuid, shown: InstanceState, end: InstanceState) -> Instance {
        self.rack.change_state(id, end);
        Instance { run_state: shown, ..self.instance(id) }
    }
}
