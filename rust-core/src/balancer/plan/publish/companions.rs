//! The Services whose status is another's list for DNS.

use std::collections::HashMap;

use super::served::condition;
use super::timing::{overwriter, write};
use crate::balancer::model::PlannedStep;
use crate::balancer::plan::findings::{Problem, Reason};
use crate::balancer::plan::observe::{Facts, Service};
use crate::base::net::AddressKind;
use crate::cluster::annotations::ADDRESSES_OF;
use crate::cluster::events::Event;
use crate::cluster::{Ingress, SERVED, Status};

/// Each follows its Service's stored status, so it needs nothing from Oxide and never says more than that does.
pub fn writes(facts: &Facts, warnings: &mut Vec<Event>) -> Vec<PlannedStep> {
    let ours = facts.services.iter().filter(|service| service.wants_addresses());
    let named: HashMap<_, _> = ours.flat_map(|of| of.companions.iter().map(move |it| (&it.record.uid, of))).collect();
    let step = |companion: &Service| {
        let (status, problem) = status(companion, named.get(&companion.record.uid).copied());
        let overwritten = overwriter(facts, companion, &status).filter(|_| status != *companion.stored());
        warnings.extend(problem.into_iter().chain(overwritten).map(|problem| problem.about(&companion.record)));
        write(facts, companion, status, Vec::new())
    };
    facts.companions.iter().filter(|companion| !companion.record.deleting).filter_map(step).collect()
}

fn status(companion: &Service, named: Option<&Service>) -> (Status, Option<Problem>) {
    let mistake = companion.request.choice.as_ref().err().map(|it| Problem::new(Reason::InvalidAnnotation, it));
    let name = companion.request.addresses_of.as_ref();
    let Some(service) = named else {
        // An empty list deletes the records in DNS, which a mistake must not.
        let ingress = if name.is_none() && mistake.is_some() { companion.stored().ingress.clone() } else { Vec::new() };
        let message = name.map_or(format!("set {ADDRESSES_OF} to the name of a Service in this namespace"), |name| {
            let namespace = &companion.record.namespace;
            format!(
                "{ADDRESSES_OF}: namespace {namespace} has no LoadBalancer Service {name} that this controller serves"
            )
        });
        let problem = mistake.unwrap_or(Problem::new(Reason::NothingToList, message));
        let conditions = vec![condition(SERVED, "False", problem.reason.into(), problem.message.clone())];
        return (Status { ingress, conditions }, Some(problem));
    };
    // A service proxy programs nothing for a floating IP's kind of entry.
    let ingress = service.list_for_dns().map(|ip| Ingress::of_address(ip, AddressKind::FloatingIp)).collect();
    let served = match service.is_served() {
        true => condition(SERVED, "True", "Listed", format!("Lists the addresses of Service {}", service.key)),
        false => condition(SERVED, "False", "NotServed", format!("Service {} is not served", service.key)),
    };
    (Status { ingress, conditions: vec![served] }, mistake)
}
