//! Holds an attach until the service proxy has been told of the new holder.
//!
//! A datagram that arrives before the proxy's rule leaves a conntrack entry that bypasses it, for as long as its flow lasts.

use std::net::IpAddr;
use std::time::Duration;

use uuid::Uuid;

use super::state::Balancer;
use crate::base::clock::Moment;
use crate::base::net::Protocol;
use crate::shared::Shared;

/// An outage must not wait longer for the API server.
const PATIENCE: Duration = Duration::from_secs(1);
/// For the proxy to program a new entry. A TCP client just tries again, so only UDP waits for it.
const PROGRAMMING: Duration = Duration::from_millis(500);

pub async fn wait_until_told(shared: &Shared, balancer: &Balancer, uids: &[String], ip: IpAddr, holder: Uuid) {
    let (mut left, mut ready) = (uids, None::<Moment>);
    let told = async {
        while let Some((uid, rest)) = left.split_first() {
            // In this order, no change can pass unseen between the two.
            let change = shared.service_changes.notified();
            let is_told = shared.view.lock().service(uid).is_none_or(|service| {
                let has_udp = service.record.ports.iter().any(|port| port.protocol == Protocol::Udp);
                ready = ready.max(has_udp.then(|| service.programmed.plus(PROGRAMMING)));
                // A routed address is its own entry, on every node.
                service.claim.moving.get(&ip) == Some(&holder)
                    || service.record.status.programmed_ips().any(|it| it == ip)
            });
            if is_told {
                left = rest;
                continue;
            }
            // The write may have been held up by another, or a slow detach has had the new holder withdrawn.
            if !is_being_written(shared, balancer, uid) {
                shared.note_change();
            }
            change.await;
        }
        if let Some(ready) = ready.filter(|&ready| ready > Moment::now()) {
            ready.arrive().await;
        }
    };
    let _ = tokio::time::timeout(PATIENCE, told).await;
}

fn is_being_written(shared: &Shared, balancer: &Balancer, uid: &str) -> bool {
    let (view, memory) = (shared.view.lock(), balancer.memory.lock());
    view.service(uid).zip(memory.statuses.get(uid)).is_some_and(|(service, pending)| {
        pending.failed.is_none() && pending.resource_version == service.record.resource_version
    })
}
