//! The `Healthy` condition: faults that stop traffic or a failover, and that `Served` may not show.

use std::collections::BTreeSet;
use std::time::Duration;

use super::rows::Sheet;
use super::served::condition;
use super::status::{Row, Rows};
use crate::balancer::plan::findings::{Problem, Reason};
use crate::base::clock::Moment;
use crate::base::text;
use crate::cluster::{Condition, HEALTHY};
use crate::firewall;

pub struct Troubles {
    /// Each that it has, and from when it is told.
    pub due: Vec<(Reason, Moment)>,
    /// Those that are to be told.
    pub lasting: Vec<Problem>,
    pub condition: Option<Condition>,
    /// The condition's reasons after the first.
    pub lesser: BTreeSet<String>,
}

/// The VPC's rules are being read.
struct Unread;

impl Sheet<'_, '_> {
    /// Pods start and rules are added a little after their Service, so a fault counts once it has lasted for `settleTime`.
    pub fn troubles(&self, rows: &Rows, is_unsettled: bool) -> Troubles {
        let (facts, stored) = (self.facts, self.service.stored().condition(HEALTHY));
        let known = facts.history.troubled.get(&self.service.record.uid).map_or(&[][..], Vec::as_slice);
        // A new leader does not take back what its predecessor has told.
        let told = stored.into_iter().flat_map(|it| self.service.claim.also.iter().chain([&it.reason]));
        let was_told = |reason: Reason| known.is_empty() && told.clone().any(|it| *it == reason.to_string());
        let wait = |reason| if was_told(reason) { Duration::ZERO } else { facts.settings.settle_time };
        let due_at = |reason| known.iter().find(|it| it.0 == reason).map_or(facts.now.plus(wait(reason)), |it| it.1);
        let found = self.find_troubles(rows).ok().filter(|_| !facts.is_dry_run);
        if is_unsettled || found.is_none() {
            let lasting = found.into_iter().flatten().filter(|it| stored.is_some() && due_at(it.reason) <= facts.now);
            let (condition, lesser) = (stored.cloned(), self.service.claim.also.clone());
            return Troubles { due: known.to_vec(), lasting: lasting.collect(), condition, lesser };
        }
        let due = found.iter().flatten().map(|it| (it.reason, due_at(it.reason))).collect();
        let lasting: Vec<_> = found.into_iter().flatten().filter(|it| !facts.wait_until(due_at(it.reason))).collect();
        let message = || text::join(lasting.iter().map(|it| &it.message), ". Also, ");
        let condition = lasting.first().map(|worst| condition(HEALTHY, "False", worst.reason.into(), message()));
        Troubles { due, condition, lesser: lasting.iter().skip(1).map(|it| it.reason.to_string()).collect(), lasting }
    }

    fn find_troubles(&self, rows: &Rows) -> Result<Vec<Problem>, Unread> {
        let (facts, service, serving) = (self.facts, self.service, || rows.all.iter().filter(|row| row.serves()));
        if !rows.are_served() {
            return Ok(Vec::new());
        }
        let closed = serving().map(|row| self.closed_ports(row)).find_map(Result::transpose).transpose()?;
        let no_pods = || "no pod is ready for its traffic; check its selector and its pods".to_owned();
        let unreachable = facts.why_unreachable().map(|cause| format!("it cannot fail over: {cause}"));
        let is_alone = rows.main().filter(|row| row.serves()).count() == 1;
        let no_failover = self.parts().filter(|_| is_alone).find_map(|(_, outcome)| outcome.no_failover.clone());
        let mistake = service.request.choice.clone().err();
        let messages = [closed, service.lacks_pods.then(no_pods), unreachable, no_failover, mistake];
        let each = Reason::TROUBLES.into_iter().zip(messages);
        Ok(each.filter_map(|(reason, message)| Some(Problem::new(reason, message?))).collect())
    }

    fn closed_ports(&self, row: &Row) -> Result<Option<String>, Unread> {
        let (facts, service) = (self.facts, self.service);
        let node = row.holder.filter(|_| !facts.is_dry_run).and_then(|id| facts.nodes.get(id));
        let Some((nic, instance)) = node.and_then(|node| node.nic.zip(node.instance)) else { return Ok(None) };
        let is_first_try = facts.manages_firewall() && facts.firewall.error.is_none();
        let (rules, remedy) = match facts.settings.firewall && service.request.manage_firewall {
            true if is_first_try && !facts.firewall.stored.contains_key(&nic.vpc) => return Err(Unread),
            true => (facts.firewall.stored.get(&nic.vpc), "see its other Warnings, and look for a deny rule"),
            false => (facts.rules(nic.vpc).ok_or(Unread)?.as_ref().ok(), "add a rule, or set firewall.enabled"),
        };
        let Some((rules, ip)) = rules.zip(nic.ip(row.family())) else { return Ok(None) };
        let (family, name) = (row.family(), &instance.name);
        let ports = text::first_few(firewall::shut_ports(rules, &service.record, name, "", ip, facts.pod_ranges));
        let message = || format!("the VPC firewall lets no {family} client reach {ports} on instance {name}; {remedy}");
        Ok((!ports.is_empty()).then(message))
    }
}
