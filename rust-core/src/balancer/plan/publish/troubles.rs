//! The `Healthy` condition: faults that stop traffic or a failover, and that `Served` may not show.

use std::collections::BTreeSet;
use std::time::Duration;

use super::rows::Sheet;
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
        let (known, lesser) = (
            facts.history.troubled.get(&self.service.record.uid).map_or(&[][..], Vec::as_slice),
            self.service.claim.also.clone(),
        );
        // A new leader does not take back what its predecessor has told.
        let told = stored.into_iter().flat_map(|it| self.service.claim.also.iter().chain([&it.reason]));
        let was_told = |reason: Reason| known.is_empty() && told.clone().any(|it| *it == reason.to_string());
        let wait = |reason| if was_told(reason) { Duration::ZERO } else { facts.settings.settle_time };
        let due_at = |reason| known.iter().find(|it| it.0 == reason).map_or(facts.now.plus(wait(reason)), |it| it.1);
        let mut found = match self.find_troubles(rows) {
            Ok(found) if !is_unsettled && !facts.is_dry_run => found,
            found => {
                let mut lasting = found.unwrap_or_default();
                lasting.retain(|it| stored.is_some() && !facts.is_dry_run && due_at(it.reason) <= facts.now);
                return Troubles { due: known.to_vec(), lasting, condition: stored.cloned(), lesser };
            }
        };
        let due = found.iter().map(|it| (it.reason, due_at(it.reason))).collect();
        found.retain(|it| !facts.wait_until(due_at(it.reason)));
        let condition = found.first().map(|first| Condition {
            kind: HEALTHY.into(),
            status: "False".into(),
            reason: first.reason.to_string(),
            message: text::message(text::join(found.iter().map(|it| &it.message), ". Also, ")),
        });
        let lesser = found.iter().skip(1).map(|it| it.reason.to_string()).collect();
        Troubles { due, lasting: found, condition, lesser }
    }

    fn find_troubles(&self, rows: &Rows) -> Result<Vec<Problem>, Unread> {
        let (facts, service, serving) = (self.facts, self.service, || rows.0.iter().filter(|row| row.serves()));
        if !rows.are_served() {
            return Ok(Vec::new());
        }
        let closed = serving().map(|row| self.closed_ports(row)).find_map(Result::transpose).transpose()?;
        let no_pods = || "no pod is ready for its traffic; check its selector and its pods".to_owned();
        let unreachable = facts.why_unreachable().map(|cause| format!("it cannot fail over: {cause}"));
        let is_alone = rows.main().filter(|row| row.serves()).count() == 1;
        let no_failover = self.parts().filter(|_| is_alone).find_map(|(_, outcome)| outcome.no_failover.clone());
        let messages = [
            closed,
            (!facts.may_have_pods(service)).then(no_pods),
            unreachable,
            no_failover,
            service.request.choice.clone().err(),
        ];
        let each = Reason::TROUBLES.into_iter().zip(messages);
        Ok(each.filter_map(|(reason, message)| Some(Problem::new(reason, message?))).collect())
    }

    fn closed_ports(&self, row: &Row) -> Result<Option<String>, Unread> {
        let (facts, service) = (self.facts, self.service);
        let node = row.holder.filter(|_| !facts.is_dry_run).and_then(|id| facts.nodes.get(id));
        let Some((nic, instance)) = node.and_then(|node| node.nic.zip(node.instance)) else { return Ok(None) };
        let (rules, remedy) = match facts.settings.firewall && service.request.manage_firewall {
            true if facts.manages_firewall()
                && facts.firewall.error.is_none()
                && !facts.firewall.stored.contains_key(&nic.vpc) =>
            {
                return Err(Unread);
            }
            true => (facts.firewall.stored.get(&nic.vpc), "see its other Warnings, and look for a deny rule"),
            false => (facts.rules(nic.vpc).ok_or(Unread)?.as_ref().ok(), "add a rule, or set firewall.enabled"),
        };
        let Some((rules, ip)) = rules.zip(nic.ip(row.family())) else { return Ok(None) };
        let ports = firewall::shut_ports(rules, &service.record, &instance.name, "", ip, facts.pod_ranges);
        let ports = text::first_few(ports);
        Ok((!ports.is_empty()).then(|| {
            format!(
                "the VPC firewall lets no {} client reach {ports} on instance {}; {remedy}",
                row.family(),
                instance.name
            )
        }))
    }
}
