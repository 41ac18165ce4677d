use oxide::types::{AntiAffinityGroup, AntiAffinityGroupMember, Instance};

use super::Api;
use super::lookup::Kind;
use crate::{ApiResult, Page, Role, Selector};

impl Api<'_> {
    pub fn anti_affinity_group_list(
        &self,
        project: impl Into<Selector>,
        page: &Page,
    ) -> ApiResult<Vec<AntiAffinityGroup>> {
        let project = self.project(project, Role::Viewer)?;
        page.select(self.rack.groups.children(project).map(|row| &row.value.view))
    }

    pub fn anti_affinity_group_view(&self, group: impl Into<Selector>) -> ApiResult<AntiAffinityGroup> {
        Ok(self.rack.groups[self.open(Kind::Group, group, Role::Viewer)?].value.view.clone())
    }

    pub fn anti_affinity_group_member_list(
        &self,
        group: impl Into<Selector>,
        page: &Page,
    ) -> ApiResult<Vec<AntiAffinityGroupMember>> {
        let members = &self.rack.groups[self.open(Kind::Group, group, Role::Viewer)?].value.members;
        let instances = page.select(members.iter().map(|id| &self.rack.instances[*id].value.view))?;
        let member = |Instance { id, name, run_state, .. }| AntiAffinityGroupMember::Instance { id, name, run_state };
        Ok(instances.into_iter().map(member).collect())
    }

    pub fn instance_anti_affinity_group_list(
        &self,
        instance: impl Into<Selector>,
        page: &Page,
    ) -> ApiResult<Vec<AntiAffinityGroup>> {
        let instance = self.open(Kind::Instance, instance, Role::Viewer)?;
        page.select(self.rack.groups_of(instance).map(|group| &group.view))
    }
}
