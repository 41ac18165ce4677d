//! What no controller could have known yet, and what rightly slows one down.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::Instant;
use uuid::Uuid;

use crate::rack::Write;

/// No controller can know of a change that is still on its way to it.
pub const IN_FLIGHT: Duration = Duration::from_millis(300);
/// Instance states are read every few seconds.
pub const UNSEEN: Duration = Duration::from_secs(5);
/// The longest rest after a failed write, where traffic is at stake.
const BACK_OFF: Duration = Duration::from_secs(30);

/// Something that a delay may be blamed on.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    /// No controller runs, or it cannot write statuses.
    Kubernetes,
    /// A call that names no address failed, or the console has changed something.
    Oxide,
    /// A call for this address failed.
    Address(Uuid),
    /// A call for this address has had no reply, so where it is may be unknown.
    Unanswered(Uuid),
    /// An attach to this instance failed.
    Target(Uuid),
}

#[derive(Default)]
pub struct Allowances {
    until: BTreeMap<Cause, Instant>,
    /// When each instance was last running, and its Node last Ready.
    pub last_running: BTreeMap<Uuid, Instant>,
    pub last_ready: BTreeMap<Uuid, Instant>,
    /// When each instance list that arrived was asked for.
    pub instance_lists: Vec<Instant>,
}

impl Allowances {
    pub fn grant(&mut self, cause: Cause, span: Duration) {
        let until = Instant::now() + span;
        self.until.entry(cause).and_modify(|earlier| *earlier = until.max(*earlier)).or_insert(until);
    }

    pub fn covers(&self, cause: Cause) -> bool {
        self.until.get(&cause).is_some_and(|until| Instant::now() <= *until)
    }

    pub fn kubernetes_failed(&mut self) {
        self.grant(Cause::Kubernetes, BACK_OFF);
    }

    pub fn moved_by_others(&mut self, resync_period: Duration) {
        self.grant(Cause::Oxide, resync_period);
    }

    /// `silence` is how much longer the caller waits, if it gets no reply.
    pub fn oxide_failed(&mut self, address: Option<Uuid>, write: Option<&Write>, silence: Option<Duration>) {
        let wait = silence.unwrap_or_default();
        let Some(address) = address else { return self.grant(Cause::Oxide, wait + UNSEEN) };
        self.grant(Cause::Address(address), wait + BACK_OFF);
        if silence.is_some() {
            self.grant(Cause::Unanswered(address), wait + UNSEEN);
        }
        if let Some(&Write::Attach(_, instance)) = write {
            self.grant(Cause::Target(instance), wait + BACK_OFF);
        }
    }

    /// Whether a controller may take this instance for a healthy node. While reads fail, the last list stands.
    pub fn may_seem_healthy(&self, instance: Uuid) -> bool {
        let is_recent = |time: &Instant| time.elapsed() <= UNSEEN;
        let is_last_news = |ran: &Instant| {
            self.covers(Cause::Oxide) && self.instance_lists.iter().all(|asked| asked <= ran || is_recent(asked))
        };
        self.last_ready.get(&instance).is_some_and(is_recent)
            && self.last_running.get(&instance).is_some_and(|ran| is_recent(ran) || is_last_news(ran))
    }
}
