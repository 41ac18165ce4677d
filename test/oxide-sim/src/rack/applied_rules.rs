//! The firewall rules that sleds enforce, which can lag behind the stored ones.

use oxide::types::VpcFirewallRuleUpdate;
use uuid::Uuid;

use super::Rack;
use super::sagas::{Saga, Work};
use super::sleds::SledCall;
use crate::{ApiError, ApiResult};

/// The part of a firewall update that sleds did not take at once.
#[derive(Clone, Debug)]
pub(super) struct Push {
    vpc: Uuid,
    rules: Vec<VpcFirewallRuleUpdate>,
    waiting: Vec<(Uuid, SledCall)>,
    refused: bool,
}

impl Rack {
    /// The rules in force on the instance's primary NIC. Without a VM, those that it would start with.
    pub fn applied_rules(&self, instance: Uuid) -> Vec<VpcFirewallRuleUpdate> {
        let Some(nic) = self.nics.children(instance).find(|nic| nic.value.primary) else {
            return Vec::new();
        };
        let vpc = nic.value.vpc_id;
        self.vpcs[vpc].value.kept_rules.get(&instance).cloned().unwrap_or_else(|| self.rule_updates(vpc))
    }

    /// Stores the rules. Healthy sleds have them at once, and nothing sends them to the others again.
    pub(super) fn begin_push(&mut self, vpc: Uuid, rules: Vec<VpcFirewallRuleUpdate>) -> ApiResult<Saga<()>> {
        let unwell = self.sleds.values().filter(|sled| sled.dead || sled.refuses_rules);
        let missed: Vec<_> = unwell
            .flat_map(|sled| sled.instances.iter().copied())
            .filter(|id| self.has_vm(*id) && self.nics.children(*id).any(|nic| nic.value.vpc_id == vpc))
            .collect();
        let old = self.rule_updates(vpc);
        self.replace_rules(vpc, rules)?;

        let kept = &mut self.vpcs.value_mut(vpc).kept_rules;
        kept.retain(|id, _| missed.contains(id));
        for id in &missed {
            kept.entry(*id).or_insert_with(|| old.clone());
        }
        let (dead, refusing): (Vec<_>, Vec<_>) = missed.into_iter().partition(|id| self.is_sled_dead(*id));
        let waiting: Vec<_> = dead.into_iter().filter_map(|id| Some((id, self.call_sled(id)?))).collect();
        let calls: Vec<_> = waiting.iter().map(|(_, call)| call.clone()).collect();
        let push = Push { vpc, rules: self.rule_updates(vpc), waiting, refused: !refusing.is_empty() };
        Ok(Saga::new(Work::Push(push), calls, ()))
    }

    pub(super) fn finish_push(&mut self, push: Push) -> ApiResult<()> {
        self.deliver(&push);
        if push.refused { Err(ApiError::from_status(500)) } else { Ok(()) }
    }

    /// A sled that answers late takes this update's rules, even if newer ones are stored.
    pub(super) fn deliver(&mut self, push: &Push) {
        for (id, call) in &push.waiting {
            if self.has_vm(*id) && self.answers(call) {
                self.vpcs.value_mut(push.vpc).kept_rules.insert(*id, push.rules.clone());
            }
        }
    }

    /// The instance's next VM starts with the stored rules.
    pub(super) fn forget_rules(&mut self, instance: Uuid) {
        let vpcs: Vec<_> = self.nics.children(instance).map(|nic| nic.value.vpc_id).collect();
        for vpc in vpcs {
            self.vpcs.value_mut(vpc).kept_rules.remove(&instance);
        }
    }
}
