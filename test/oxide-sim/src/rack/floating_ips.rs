//! Allocating a floating IP, once the caller is known to be allowed.

use oxide::types::{FloatingIp, FloatingIpCreate};
use uuid::Uuid;

use super::Rack;
use super::names::check_description;
use crate::ApiResult;

impl Rack {
    pub(super) fn create_floating_ip(&mut self, project: Uuid, body: FloatingIpCreate) -> ApiResult<FloatingIp> {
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
}
