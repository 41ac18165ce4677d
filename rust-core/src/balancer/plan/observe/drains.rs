//! How long a Service's addresses drain, and whether one has.

use std::net::IpAddr;
use std::time::Duration;

use super::facts::Facts;
use super::services::Service;
use crate::base::net::AddressKind;

impl Facts<'_> {
    pub fn asked_drain_time(&self, service: &Service) -> Duration {
        service.request.drain_time.unwrap_or(self.settings.drain_time)
    }

    /// A subcommand shows where things will end.
    pub fn drain_time(&self, service: &Service, kind: AddressKind) -> Duration {
        if service.can_unlist(kind) && !self.is_dry_run { self.asked_drain_time(service) } else { Duration::ZERO }
    }

    /// Whether the Service's clients may still come to an address that is to go.
    pub fn wait_for_drain(&self, service: &Service, kind: AddressKind, ip: IpAddr) -> bool {
        let time = self.drain_time(service, kind);
        let is_shown = || service.companions.iter().any(|companion| companion.record.status.is_in_ingress(ip));
        !time.is_zero() && (service.claim.draining.get(&ip).is_none_or(|&it| self.wait_out(it, time)) || is_shown())
    }

    /// Whether less than `span` has passed since a stored time. If so, there will be a plan when it has.
    pub fn wait_out(&self, since: i64, span: Duration) -> bool {
        self.wait_until(self.now.plus(span.saturating_sub(self.now.since_stored(since))))
    }
}
