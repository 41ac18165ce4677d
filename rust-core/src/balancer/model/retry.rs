//! How long each kind of work rests after it has failed.

use std::time::Duration;

use crate::base::clock::backoff;

#[derive(Clone, Copy)]
pub enum Retry {
    /// Work that no traffic waits for, or that only a person can unblock.
    Routine,
    /// A failover waits for it.
    Detach,
    /// To a node that refused, for an address that is attached nowhere. A try costs nothing.
    AttachUnattached,
    /// The same, for an address that is attached and does not work.
    AttachUnserved,
    /// The same, for an address that works. A try costs it its connections.
    AttachServing,
    /// The second family under `PreferDualStack`, which a Service can do without for good.
    OptionalFamily,
    /// A detach that a `failed` instance refused. It is also tried again when the instance's state changes.
    FailedHolder,
    /// Attaches and detaches for an instance, after one that got no reply and left no trace.
    Unanswered,
    NextResync,
    Status,
    /// A status that another controller has overwritten again.
    Overwritten,
    Read,
}

impl Retry {
    pub fn rest(self, failures: u32, resync_period: Duration) -> Duration {
        let (millis, seconds) = (Duration::from_millis, Duration::from_secs);
        let (first, longest) = match self {
            Self::Routine => (millis(250), resync_period),
            Self::Detach => (millis(250), seconds(2)),
            Self::AttachUnattached => (seconds(1), seconds(5)),
            Self::AttachUnserved => (seconds(2), seconds(30)),
            Self::AttachServing => (seconds(15), seconds(600)),
            Self::OptionalFamily => (seconds(600), seconds(3600)),
            Self::FailedHolder => (seconds(600), seconds(600)),
            Self::Unanswered => (seconds(5), seconds(65)),
            Self::Overwritten => (seconds(1), seconds(60)),
            Self::NextResync => (resync_period, resync_period),
            Self::Status => (millis(200), seconds(10)),
            Self::Read => (seconds(1), seconds(1)),
        };
        backoff(failures, first, longest)
    }
}
