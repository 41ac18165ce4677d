//! Creating, changing and deleting a floating IP, once the caller is known to be allowed.

use oxide::types::{FloatingIp, FloatingIpCreate, FloatingIpUpdate};
use uuid::Uuid;

use super::Rack;
use super::names::check_description;
use crate::{ApiError, ApiResult};

impl Rack {
    pub(super) fn create_address(&mut self, project: Uuid, body: FloatingIpCreate) -> ApiResult<FloatingIp> {
        let silo = self.projects[project].parent;
        let (ip, ip_pool_id) = self.choose_address(silo, &body.address_allocator)?;
        check_description(&body.description)?;
        let now = self.now();
        let created = FloatingIp {
            id: self.new_id(),
            name: body.name,
            description: body.description,
            ip,
            ip_pool_id,
            project_id: project,
            instance_id: None,
            time_created: now,
            time_modified: now,
        };
        self.floating_ips.insert(project, created.id, &created.name, created.clone())?;
        self.external_ips.insert(ip);
        Ok(created)
    }

    pub(super) fn update_address(&mut self, id: Uuid, body: FloatingIpUpdate) -> ApiResult<FloatingIp> {
        let mut updated = self.floating_ips[id].value.clone();
        updated.name = body.name.unwrap_or(updated.name);
        updated.description = body.description.unwrap_or(updated.description);
        check_description(&updated.description)?;
        let namesake = self.floating_ips.named(updated.project_id, &updated.name);
        if namesake.is_some_and(|other| other.id != id) {
            // Oxide does not translate the database's error on this path.
            return Err(ApiError::from_status(500));
        }
        updated.time_modified = self.now();
        self.floating_ips.remove(id);
        self.floating_ips.insert(updated.project_id, id, &updated.name, updated.clone())?;
        Ok(updated)
    }

    pub(super) fn delete_address(&mut self, id: Uuid) -> ApiResult<()> {
        if self.floating_ips[id].value.instance_id.is_some() {
            return Err(ApiError::invalid("Floating IP cannot be deleted while attached to an instance"));
        }
        let deleted = self.floating_ips.remove(id);
        self.external_ips.remove(&deleted.value.ip);
        Ok(())
    }
}
