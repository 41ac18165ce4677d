//! The life of a floating IP, once the caller is known to be allowed.

use oxide::types::{FloatingIp, FloatingIpCreate, FloatingIpUpdate, InstanceState};
use uuid::Uuid;

use super::Rack;
use super::addresses::version_of;
use super::names::check_description;
use crate::{ApiError, ApiResult};

/// Oxide allows 32 addresses and one for SNAT, but counts them together, so a
/// dual-stack instance's second SNAT address costs it a floating IP.
const MAX_EXTERNAL_IPS: usize = 33;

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

    /// The checks come in Oxide's order.
    pub(super) fn attach_address(&mut self, id: Uuid, instance: Uuid) -> ApiResult<FloatingIp> {
        self.check_in_project(self.floating_ips[id].parent, instance)?;
        match self.floating_ips[id].value.instance_id {
            Some(holder) if holder == instance => self.check_settled(instance)?,
            Some(_) => {
                return Err(ApiError::invalid(
                    "floating IP cannot be attached to one instance while still attached to another",
                ));
            }
            None => {
                self.check_attachable(instance, "attach floating IP to")?;
                self.check_fits(id, instance)?;
                self.check_settled(instance)?;
                self.set_holder(id, Some(instance));
            }
        }
        Ok(self.floating_ips[id].value.clone())
    }

    /// Returns the floating IP as it was before, old holder and all.
    pub(super) fn detach_address(&mut self, id: Uuid) -> ApiResult<FloatingIp> {
        let before = self.floating_ips[id].value.clone();
        if let Some(holder) = before.instance_id {
            self.check_attachable(holder, "detach floating IP from")?;
            self.check_settled(holder)?;
            self.set_holder(id, None);
        }
        Ok(before)
    }

    pub(super) fn set_holder(&mut self, id: Uuid, holder: Option<Uuid>) {
        let now = self.now();
        let floating_ip = self.floating_ips.value_mut(id);
        floating_ip.time_modified = now;
        if let Some(old) = std::mem::replace(&mut floating_ip.instance_id, holder) {
            self.instances.value_mut(old).floating_ips.remove(&id);
        }
        if let Some(new) = holder {
            self.instances.value_mut(new).floating_ips.insert(id);
        }
    }

    pub(super) fn check_in_project(&self, project: Uuid, instance: Uuid) -> ApiResult<()> {
        if self.instances[instance].parent != project {
            return Err(ApiError::invalid("floating IP must be in the same project as the instance"));
        }
        Ok(())
    }

    fn check_fits(&self, id: Uuid, instance: Uuid) -> ApiResult<()> {
        if self.external_ips_of(instance).len() >= MAX_EXTERNAL_IPS {
            return Err(ApiError::invalid("an instance may not have more than 32 external IP addresses"));
        }
        let version = version_of(self.floating_ips[id].value.ip);
        if self.primary_ip(instance, version).is_none() {
            return Err(ApiError::invalid(format_args!(
                "The floating external IP is an IP{version} address, but the instance with ID \
                 {instance} does not have a primary network interface with a VPC-private \
                 IP{version} address"
            )));
        }
        Ok(())
    }

    /// The states that Oxide's database refuses.
    fn check_attachable(&self, instance: Uuid, action: &str) -> ApiResult<()> {
        match self.instances[instance].value.view.run_state {
            InstanceState::Migrating => Err(ApiError::from_status(503)),
            state @ (InstanceState::Creating | InstanceState::Failed) => {
                Err(ApiError::invalid(format_args!("cannot {action} instance in {state} state")))
            }
            _ => Ok(()),
        }
    }

    /// The states in which Oxide cannot update the instance's sled.
    fn check_settled(&self, instance: Uuid) -> ApiResult<()> {
        use InstanceState::*;
        let machine = &self.instances[instance].value;
        match machine.view.run_state {
            Running | Rebooting | Stopped => Ok(()),
            Starting | Stopping | Migrating | Repairing if !machine.crashing => Err(ApiError::from_status(503)),
            _ => Err(ApiError::invalid("cannot modify instance IPs, instance is in unhealthy state")),
        }
    }
}
