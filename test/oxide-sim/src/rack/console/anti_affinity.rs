//! Making and changing anti-affinity groups.

use std::collections::BTreeSet;

use oxide::types::{AffinityPolicy, AntiAffinityGroup, FailureDomain};
use serde::Deserialize;
use uuid::Uuid;

use super::child;
use crate::rack::anti_affinity::Group;
use crate::rack::names::parse_name;
use crate::{ApiError, ApiResult, Rack};

const MAX_MEMBERS: usize = 32;
const MAX_GROUPS: usize = 16;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AntiAffinityGroupSpec {
    pub name: String,
    #[serde(default)]
    pub project: String,
    pub policy: AffinityPolicy,
    /// Instances of the same project, in any state.
    #[serde(default)]
    pub members: Vec<String>,
}

impl AntiAffinityGroupSpec {
    pub fn new(name: &str, policy: AffinityPolicy, members: &[&str]) -> Self {
        let members = members.iter().map(ToString::to_string).collect();
        Self { name: name.into(), project: String::new(), policy, members }
    }
}

impl Rack {
    /// Returns the group's ID.
    pub fn add_anti_affinity_group(&mut self, spec: AntiAffinityGroupSpec) -> ApiResult<Uuid> {
        let (project, id, now) = (self.project_at(&spec.project)?, self.new_id(), self.now());
        let view = AntiAffinityGroup {
            id,
            name: parse_name(&spec.name)?,
            description: String::new(),
            project_id: project,
            policy: spec.policy,
            failure_domain: FailureDomain::Sled,
            time_created: now,
            time_modified: now,
        };
        let members = self.members_for(&view, &spec.members)?;
        self.groups.insert(project, id, &spec.name, Group { view, members })?;
        Ok(id)
    }

    pub fn set_anti_affinity_members(&mut self, group: &str, members: &[impl AsRef<str>]) -> ApiResult<()> {
        let id = self.in_project(&self.groups, group)?;
        self.groups.value_mut(id).members = self.members_for(&self.groups[id].value.view, members)?;
        Ok(())
    }

    pub fn delete_anti_affinity_group(&mut self, group: &str) -> ApiResult<()> {
        self.groups.remove(self.in_project(&self.groups, group)?);
        Ok(())
    }

    /// Refuses what could not be on a rack.
    fn members_for(&self, group: &AntiAffinityGroup, names: &[impl AsRef<str>]) -> ApiResult<BTreeSet<Uuid>> {
        let ids = names.iter().map(|name| child(&self.instances, group.project_id, name.as_ref()));
        let members = ids.collect::<ApiResult<BTreeSet<_>>>()?;
        if members.len() > MAX_MEMBERS {
            return Err(ApiError::invalid(format_args!("a group has up to {MAX_MEMBERS} members")));
        }
        for &id in &members {
            let problem = if self.instances[id].parent != group.project_id {
                "is in another project".into()
            } else if self.groups_of(id).filter(|other| other.view.id != group.id).count() >= MAX_GROUPS {
                format!("is in {MAX_GROUPS} groups already")
            } else if group.policy == AffinityPolicy::Fail && self.has_vm(id) && self.shares_sled(id, &members) {
                "shares a sled with another member, which the policy forbids".into()
            } else {
                continue;
            };
            return Err(ApiError::invalid(format_args!("instance {:?} {problem}", self.instances[id].name)));
        }
        Ok(members)
    }
}
