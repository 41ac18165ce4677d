//! Whether what Oxide shows can be acted on.

use std::time::Duration;

use super::facts::Facts;
use super::lists::explain;
use super::services::Phase;
use crate::balancer::model::Read;
use crate::balancer::plan::findings::{Reason, Unresolved};
use crate::base::net::AddressKind::{ExternalSubnet, FloatingIp};

const SUBNETS_PATIENCE: Duration = Duration::from_secs(2);

/// While the lists have not shown this to be the cluster's project.
pub fn unread(facts: &Facts) -> Option<Unresolved> {
    let (view, inventory) = (facts.input.view, facts.input.inventory);
    let (instances, floating_ips) = (facts.instances, facts.address_list(FloatingIp));
    if let Some(cause) = facts.input.no_credentials {
        return Some(Unresolved::problem(Reason::OxideUnavailable, cause.to_owned()));
    }
    if instances.listed.is_none() || floating_ips.listed.is_none() {
        let late = || "Oxide has not answered yet; run the check subcommand".to_owned();
        let error = instances.error.as_ref().or(floating_ips.error.as_ref()).map(explain);
        return Some(Unresolved::blocked_by(
            Reason::OxideUnavailable,
            error.or((!facts.is_reading_first_lists()).then(late)),
        ));
    }
    // A Service's only trace may be a subnet.
    if facts.address_list(ExternalSubnet).tried.is_none() && facts.wait_until(facts.started.plus(SUBNETS_PATIENCE)) {
        return Some(Unresolved::Waiting);
    }
    if inventory.confirmed {
        return None;
    }
    let newest_node = view.nodes().filter(|node| node.instance.is_some()).map(|node| node.first_seen).max();
    if newest_node.is_some_and(|seen| !instances.listed_after(seen)) {
        facts.read(Read::NewInstances);
        return Some(Unresolved::Waiting);
    }
    // With no instance to recognise and no address at stake, any project will do.
    let has_addresses = facts.services.iter().any(|it| it.phase != Phase::Unmanaged && !it.listed.is_empty());
    (newest_node.is_some() || has_addresses)
        .then(|| Unresolved::problem(Reason::ProjectMismatch, inventory.mismatch_message()))
}

/// While this may be a copy of a cluster that is alive.
pub fn hold(facts: &Facts) -> Option<Unresolved> {
    let hold = facts.input.inventory.standing.hold.as_ref()?;
    facts.watch_all_instances();
    hold.until.into_iter().for_each(|until| _ = facts.wait_until(until));
    // Every restart is unproven at first, and that is no news until the kubelets have had time to report.
    let is_early = !facts.is_dry_run && facts.wait_until(facts.started.plus(facts.settings.settle_time));
    Some(if is_early { Unresolved::Waiting } else { Unresolved::problem(hold.reason, hold.message.clone()) })
}
