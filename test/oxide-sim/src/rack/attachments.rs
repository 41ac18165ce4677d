//! Attaching and detaching a floating IP, once the caller is known to be allowed.
//!
//! As in Oxide, a saga's last step and its undo look only at the address's
//! state, so one saga can finish or undo what another began.

use oxide::types::{FloatingIp, InstanceState};
use serde::Serialize;
use uuid::Uuid;

use super::addresses::version_of;
use super::sagas::{Saga, Work};
use super::{Failure, Rack};
use crate::{ApiError, ApiResult};

/// Oxide allows 32 addresses and one for SNAT, and counts them together.
const MAX_EXTERNAL_IPS: usize = 33;

/// The state that the API hides. It shows `instance_id` in all but the first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Attachment {
    Detached,
    Attaching,
    Attached,
    Detaching,
}

impl Rack {
    /// A floating IP that does not exist is detached.
    pub fn attachment(&self, floating_ip: Uuid) -> Attachment {
        match self.floating_ips.get(floating_ip).and_then(|row| row.value.instance_id) {
            Some(_) => self.transitions.get(&floating_ip).copied().unwrap_or(Attachment::Attached),
            None => Attachment::Detached,
        }
    }

    /// The instance to which the floating IP is completely attached.
    pub fn attached_to(&self, floating_ip: Uuid) -> Option<Uuid> {
        self.floating_ips.get(floating_ip)?.value.instance_id.filter(|_| !self.is_in_transition(floating_ip))
    }

    pub fn is_in_transition(&self, floating_ip: Uuid) -> bool {
        self.transitions.contains_key(&floating_ip)
    }

    /// The checks come in Oxide's order.
    pub(super) fn begin_attach(&mut self, id: Uuid, instance: Uuid) -> ApiResult<Saga<FloatingIp>> {
        self.check_in_project(self.floating_ips[id].parent, instance)?;
        let is_repeat = self.floating_ips[id].value.instance_id == Some(instance);
        match self.attachment(id) {
            Attachment::Attached if is_repeat => {
                self.check_settled(instance)?;
                return Ok(Saga::done(self.floating_ips[id].value.clone()));
            }
            Attachment::Attached => {
                return Err(ApiError::invalid(
                    "floating IP cannot be attached to one instance while still attached to another",
                ));
            }
            Attachment::Attaching if is_repeat => self.check_settled(instance).inspect_err(|_| self.undo_attach(id))?,
            Attachment::Attaching | Attachment::Detaching => return Err(ApiError::from_status(503)),
            Attachment::Detached => {
                self.check_attachable(instance, "attach floating IP to")?;
                self.check_fits(id, instance)?;
                self.check_settled(instance)?;
                self.set_holder(id, Some(instance));
                self.transitions.insert(id, Attachment::Attaching);
            }
        }
        Ok(Saga::new(Work::Attach(id), self.call_sled(instance), self.floating_ips[id].value.clone()))
    }

    /// The reply is the floating IP as it was before, old holder and all.
    pub(super) fn begin_detach(&mut self, id: Uuid) -> ApiResult<Saga<FloatingIp>> {
        let before = self.floating_ips[id].value.clone();
        let Some(holder) = before.instance_id else {
            return Ok(Saga::done(before));
        };
        match self.attachment(id) {
            Attachment::Attaching => return Err(ApiError::from_status(503)),
            Attachment::Detaching => {}
            _ => self.check_attachable(holder, "detach floating IP from")?,
        }
        self.check_settled(holder).inspect_err(|_| self.undo_detach(id))?;
        self.transitions.insert(id, Attachment::Detaching);
        Ok(Saga::new(Work::Detach(id), self.call_sled(holder), before))
    }

    pub(super) fn finish_attach(&mut self, id: Uuid) -> ApiResult<()> {
        match self.attachment(id) {
            Attachment::Detached => return Err(ApiError::from_status(500)),
            Attachment::Attaching => drop(self.transitions.remove(&id)),
            Attachment::Attached | Attachment::Detaching => {}
        }
        Ok(())
    }

    pub(super) fn undo_attach(&mut self, id: Uuid) {
        if self.attachment(id) == Attachment::Attaching {
            self.set_holder(id, None);
        }
    }

    /// Succeeds without detaching if another saga's undo came first.
    pub(super) fn finish_detach(&mut self, id: Uuid) {
        if self.attachment(id) == Attachment::Detaching {
            self.set_holder(id, None);
        }
    }

    pub(super) fn undo_detach(&mut self, id: Uuid) {
        if self.attachment(id) == Attachment::Detaching {
            self.transitions.remove(&id);
        }
    }

    /// Also ends any transition.
    pub(super) fn set_holder(&mut self, id: Uuid, holder: Option<Uuid>) {
        self.transitions.remove(&id);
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
        let held = &self.instances[instance].value.floating_ips;
        let in_transition = held.iter().filter(|id| self.is_in_transition(**id)).count();
        if self.external_ips_of(instance).len() + in_transition >= MAX_EXTERNAL_IPS {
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
            _ if self.failure(instance) == Some(Failure::StartUnwound) => Ok(()),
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
            Failed if machine.start_unwound => Ok(()),
            Starting | Stopping | Migrating | Repairing if !machine.crashing => Err(ApiError::from_status(503)),
            _ => Err(ApiError::invalid("cannot modify instance IPs, instance is in unhealthy state")),
        }
    }
}
