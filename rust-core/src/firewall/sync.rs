//! The one writer of firewall rules. Changes that come during a write share the next.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use uuid::Uuid;

use super::desired::{Desired, RuleIntent};
use super::merge::{MAX_RULES, merge};
use crate::base::clock::{Moment, backoff};
use crate::cluster::events::Reason;
use crate::rack::{Fault, Rack, RackError, RackResult};
use crate::shared::Shared;

/// The longest that an attach waits for its port to open.
const OPENING_PATIENCE: Duration = Duration::from_secs(1);

/// How the latest round went.
#[derive(Clone, Debug, Default)]
pub struct Report {
    pub began: Option<Moment>,
    pub error: Option<RackError>,
    desired: Arc<Desired>,
    /// UIDs of the Services whose rules are not known to be right.
    unmet: BTreeSet<String>,
    overflow: BTreeSet<String>,
}

impl Report {
    /// Whether a look after the release was asked for found no rule of this Service's.
    pub fn is_clear_of(&self, uid: &str, since: Moment) -> bool {
        self.desired.services.get(uid) == Some(&RuleIntent::Close(Some(since))) && !self.unmet.contains(uid)
    }

    pub fn problem(&self, uid: &str) -> Option<(Reason, String)> {
        if let Some(error) = self.error.as_ref().filter(|_| self.unmet.contains(uid)) {
            return Some((Reason::FirewallFailed, format!("cannot bring the VPC firewall up to date: {error}")));
        }
        self.overflow.contains(uid).then(|| (Reason::FirewallIncomplete, overflow_message()))
    }
}

pub fn overflow_message() -> String {
    format!(
        "the VPC has Oxide's limit of {MAX_RULES} firewall rules, so not all of this Service's ports are opened; remove some rules"
    )
}

#[derive(Default)]
pub struct Firewall {
    /// With the time that it was first desired.
    desired: watch::Sender<Option<(Moment, Arc<Desired>)>>,
    report: watch::Sender<Arc<Report>>,
}

impl Firewall {
    /// With `None` the rules are left as they are.
    pub fn desire(&self, desired: Option<Desired>) {
        self.desired.send_if_modified(|current| {
            let is_new = current.as_ref().map(|(_, current)| &**current) != desired.as_ref();
            if is_new {
                *current = desired.map(|desired| (Moment::now(), Arc::new(desired)));
            }
            is_new
        });
    }

    pub fn report(&self) -> Arc<Report> {
        self.report.borrow().clone()
    }

    /// Waits for what is desired now to be written, but not for a firewall that is failing or slow.
    pub async fn opened(&self) {
        let Some(desired_at) = self.desired.borrow().as_ref().map(|(at, _)| *at) else { return };
        let mut reports = self.report.subscribe();
        let written = reports.wait_for(|report| report.began > Some(desired_at) || report.error.is_some());
        let _ = tokio::time::timeout(OPENING_PATIENCE, written).await;
    }
}

pub async fn run(shared: Arc<Shared>, firewall: Arc<Firewall>) {
    let period = shared.config.settings.resync_period;
    let mut intents = firewall.desired.subscribe();
    let mut failures = 0;
    // A VPC stays on the list after its last node has gone, since our rules may still be in it.
    let mut vpcs = BTreeSet::new();
    loop {
        let (began, desired) = {
            let latest = intents.borrow_and_update();
            (Moment::now(), latest.as_ref().map(|(_, desired)| desired.clone()))
        };
        if let (Some(desired), Ok(session)) = (desired, shared.session()) {
            vpcs.extend(&desired.vpcs);
            let mut report = Report { began: Some(began), desired: desired.clone(), ..Report::default() };
            // After a restart the nodes may no longer tell which VPC a departing Service's rules are in.
            if desired.services.values().any(|intent| matches!(intent, RuleIntent::Close(Some(_)))) {
                match session.rack.vpcs().await {
                    Ok(all) => vpcs.extend(all.iter().map(|vpc| vpc.id)),
                    Err(error) => {
                        report.unmet.extend(desired.services.keys().cloned());
                        report.error = Some(error.or_earlier(firewall.report().error.clone()));
                    }
                }
            }
            for vpc in vpcs.clone() {
                match sync(&*session.rack, &desired, vpc, &mut report).await {
                    Ok(()) if desired.vpcs.contains(&vpc) => {}
                    Err(error) if error.fault != Fault::NotFound || desired.vpcs.contains(&vpc) => {
                        report.error = Some(error.or_earlier(firewall.report().error.clone()));
                    }
                    _ => drop(vpcs.remove(&vpc)),
                }
            }
            failures = if report.error.is_some() { failures + 1 } else { 0 };
            firewall.report.send_replace(Arc::new(report));
            shared.note_change();
        }
        let pause = if failures > 0 { backoff(failures, Duration::from_millis(500), period) } else { period };
        let _ = tokio::time::timeout(pause, intents.changed()).await;
    }
}

/// Oxide replaces the whole set and has no ETag, so the write follows its read at once.
async fn sync(rack: &dyn Rack, desired: &Desired, vpc: Uuid, report: &mut Report) -> RackResult<()> {
    let read = async || merge(rack.firewall_rules(vpc).await?, desired, vpc);
    let planned = read().await.inspect_err(|_| report.unmet.extend(desired.services.keys().cloned()))?;
    report.overflow.extend(planned.overflow);
    if planned.changes.is_empty() {
        return Ok(());
    }
    tracing::debug!(%vpc, services = planned.changes.len(), "Writing firewall rules");
    let written = rack.replace_firewall_rules(vpc, planned.rules).await;
    // A failed write may have taken effect, and a good one may have been overwritten since.
    let remaining = read().await.inspect_err(|_| report.unmet.extend(planned.changes.into_keys()))?.changes;
    if remaining.is_empty() {
        return Ok(());
    }
    report.unmet.extend(remaining.into_keys());
    written?;
    Err(RackError::new(
        Fault::BadReply,
        "the rules read back are not those written; another program may be writing them",
    ))
}
