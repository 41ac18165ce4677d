//! Faults: which calls they match, and what they do to them.

use std::time::Duration;

use serde::{Deserialize, Deserializer};
use tokio::sync::watch;

use super::Operation;
use super::call::Reply;
use super::subject::Subject;
use crate::rack::Identity;
use crate::{AddressKind, ApiError, ApiResult};

pub type FaultId = u64;

/// The operations that a fault matches.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    #[default]
    All,
    Writes,
    #[serde(untagged)]
    Only(Operation),
}

/// Spoils the calls that it matches. The oldest matching fault applies.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Fault {
    pub operation: Scope,
    /// A bare name or an ID. An attach concerns the instance that it names,
    /// and a detach the holder.
    pub instance: Option<String>,
    /// A floating IP or an external subnet.
    pub address: Option<String>,
    /// Like `address`, but never an external subnet.
    pub floating_ip: Option<String>,
    /// How many matching calls to let through first.
    pub skip: u32,
    /// How many calls to spoil. 0 means until the fault is removed.
    pub times: u32,

    /// Carries the call out first, and spoils only its reply.
    pub after_effect: bool,
    /// Holds the call. Unless a reply is chosen below, it then goes on as usual.
    #[serde(rename = "delay_ns", deserialize_with = "nanoseconds")]
    pub delay: Duration,
    /// Like `delay`, until the fault is removed.
    pub hang: bool,

    /// Replies with an error. The code and message default to Oxide's for this status.
    pub status: Option<u16>,
    pub code: Option<String>,
    pub message: Option<String>,
    /// Replies with a proxy's page instead, by default a 502.
    pub html: bool,
    /// Puts the `Authorization` header in the page or the error, by default a 400.
    pub echo_authorization: bool,
    /// Closes the connection without a complete reply.
    pub drop_connection: bool,
    /// The call's saga begins and never ends. The connection is then closed, after any `delay` or `hang`.
    pub nexus_dies: bool,
}

fn nanoseconds<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    u64::deserialize(deserializer).map(Duration::from_nanos)
}

impl Fault {
    /// Matches one operation, and as yet does nothing to it.
    pub fn on(operation: Operation) -> Self {
        Self { operation: Scope::Only(operation), ..Self::default() }
    }

    /// Fails an operation until the fault is removed.
    pub fn error(operation: Operation, status: u16) -> Self {
        Self { status: Some(status), ..Self::on(operation) }
    }

    /// The next such call takes effect, and its connection is dropped.
    pub fn lost_reply(operation: Operation) -> Self {
        Self { times: 1, after_effect: true, drop_connection: true, ..Self::on(operation) }
    }

    fn matches(&self, operation: Operation, subject: &Subject) -> bool {
        let is = |wanted: &Option<String>, found: &Identity| {
            wanted
                .as_ref()
                .is_none_or(|wanted| *wanted == found.name || found.id.is_some_and(|id| wanted.parse() == Ok(id)))
        };
        let in_scope = match self.operation {
            Scope::All => true,
            Scope::Writes => operation.is_write(),
            Scope::Only(only) => only == operation,
        };
        let is_of_kind = self.floating_ip.is_none() || operation.address_kind() == Some(AddressKind::FloatingIp);
        let is_address = is_of_kind && is(&self.floating_ip, &subject.address) && is(&self.address, &subject.address);
        in_scope && is(&self.instance, &subject.instance) && is_address
    }

    /// The reply that takes the place of the real one, if any.
    pub(super) fn reply(&self, authorization: &str) -> Option<Reply> {
        let echo = if self.echo_authorization { format!(" (Authorization: {authorization})") } else { String::new() };
        if self.drop_connection || self.nexus_dies {
            return Some(Reply::Dropped);
        }
        if self.html {
            let status = self.status.unwrap_or(502);
            let page = format!("<html><body><h1>{status}</h1><p>proxy{echo}</p></body></html>\n");
            return Some(Reply::Html(status, page));
        }
        let usual = ApiError::from_status(self.status.or(self.echo_authorization.then_some(400))?);
        Some(Reply::Error(ApiError {
            status: usual.status,
            code: self.code.clone().or(usual.code),
            message: self.message.clone().unwrap_or(usual.message) + &echo,
        }))
    }
}

#[derive(Debug)]
struct Armed {
    id: FaultId,
    fault: Fault,
    matched: u32,
    /// Dropping it wakes the calls that are held.
    holding: watch::Sender<()>,
}

/// A fault that has run out stays here, since it may still be holding calls.
#[derive(Debug, Default)]
pub(super) struct Faults {
    armed: Vec<Armed>,
    last_id: FaultId,
}

/// A fault that has matched a call.
pub(super) struct Hit {
    pub fault: Fault,
    removed: watch::Receiver<()>,
}

impl Faults {
    pub fn add(&mut self, fault: Fault) -> ApiResult<FaultId> {
        let lowest = if fault.html { 200 } else { 400 };
        if fault.status.is_some_and(|status| !(lowest..600).contains(&status)) {
            return Err(ApiError::invalid(format_args!("the status must be from {lowest} to 599")));
        }
        self.last_id += 1;
        self.armed.push(Armed { id: self.last_id, fault, matched: 0, holding: watch::Sender::new(()) });
        Ok(self.last_id)
    }

    pub fn retain(&mut self, keep: impl Fn(FaultId) -> bool) {
        self.armed.retain(|armed| keep(armed.id));
    }

    pub fn hit(&mut self, operation: Operation, subject: &Subject) -> Option<Hit> {
        let mut matching = self.armed.iter_mut().filter(|armed| armed.fault.matches(operation, subject));
        matching.find_map(|armed| {
            armed.matched += 1;
            let nth = armed.matched.saturating_sub(armed.fault.skip);
            let due = nth > 0 && (armed.fault.times == 0 || nth <= armed.fault.times);
            due.then(|| Hit { fault: armed.fault.clone(), removed: armed.holding.subscribe() })
        })
    }
}

impl Hit {
    pub async fn hold(&mut self) {
        let removed = self.removed.changed();
        if self.fault.hang {
            let _ = removed.await;
        } else if !self.fault.delay.is_zero() {
            let _ = tokio::time::timeout(self.fault.delay, removed).await;
        }
    }
}
