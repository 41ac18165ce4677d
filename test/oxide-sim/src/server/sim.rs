//! The state behind a server.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use chrono::Utc;
use dropshot::{Body, ClientSpecifiesVersionInHeader, DynamicVersionPolicy, HttpError};
use http::{HeaderName, Request};
use oxide::ClientInfo;
use semver::Version;

use super::faults::Faults;
use super::pace::Pace;
use super::traffic::Traffic;
use super::{Counters, Fault, FaultId, Write};
use crate::{ApiResult, Rack};

/// A handle on a served rack. Clones share it.
#[derive(Clone, Debug)]
pub struct Sim(Arc<Shared>);

/// `rack` is locked before either of the others, never after.
#[derive(Debug)]
struct Shared {
    rack: Mutex<Rack>,
    conditions: Mutex<Conditions>,
    traffic: Mutex<Traffic>,
}

#[derive(Debug)]
pub(super) struct Conditions {
    pub api_version: Version,
    pub latency: Duration,
    pub pace: Pace,
    pub page_limit: Option<usize>,
    pub faults: Faults,
}

/// A test that fails while it holds a lock should not fail again elsewhere.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Sim {
    pub(super) fn new(rack: Rack) -> Self {
        let conditions = Conditions {
            api_version: oxide::Client::api_version().parse().expect("the SDK's version is semver"),
            latency: Duration::ZERO,
            pace: Pace::default(),
            page_limit: None,
            faults: Faults::default(),
        };
        Self(Arc::new(Shared { rack: Mutex::new(rack), conditions: Mutex::new(conditions), traffic: Mutex::default() }))
    }

    /// Every request waits while the guard lives, so drop it before awaiting one.
    pub fn rack(&self) -> MutexGuard<'_, Rack> {
        let mut rack = lock(&self.0.rack);
        rack.advance_clock(Utc::now());
        // Nothing sees or changes the rack except through here, so restarts need no timer.
        rack.run_auto_restarts();
        rack
    }

    /// The newest `api-version` that the rack accepts. At first, the SDK's.
    pub fn set_api_version(&self, version: Version) {
        self.conditions().api_version = version;
    }

    /// Half passes before a call takes effect, and half after.
    pub fn set_latency(&self, latency: Duration) {
        self.conditions().latency = latency;
    }

    /// How long an attach, detach, stop or firewall update takes once accepted.
    /// At first, no time. It also applies to those under way.
    pub fn set_saga_time(&self, time: Duration) {
        self.conditions().pace.saga_time = time;
    }

    /// How long a saga waits for a dead sled before it fails. At first, 60 s.
    /// It also applies to those under way.
    pub fn set_hang_time(&self, time: Duration) {
        self.conditions().pace.hang_time = time;
    }

    /// Caps the size of every page. 0 leaves only Oxide's own cap.
    pub fn set_page_limit(&self, limit: usize) {
        self.conditions().page_limit = (limit > 0).then_some(limit);
    }

    pub fn add_fault(&self, fault: Fault) -> ApiResult<FaultId> {
        self.conditions().faults.add(fault)
    }

    /// Also lets go of the calls that the fault holds.
    pub fn remove_fault(&self, id: FaultId) {
        self.conditions().faults.retain(|other| other != id);
    }

    pub fn clear_faults(&self) {
        self.conditions().faults.retain(|_| false);
    }

    pub fn counters(&self) -> Counters {
        self.traffic().counters.clone()
    }

    /// In the order in which they were applied or refused.
    pub fn writes(&self) -> Vec<Write> {
        self.traffic().writes.clone()
    }

    /// Also empties the log of writes.
    pub fn reset_counters(&self) {
        self.traffic().reset();
    }

    pub(super) fn conditions(&self) -> MutexGuard<'_, Conditions> {
        lock(&self.0.conditions)
    }

    pub(super) fn traffic(&self) -> MutexGuard<'_, Traffic> {
        lock(&self.0.traffic)
    }
}

impl DynamicVersionPolicy for Sim {
    fn request_extract_version(&self, request: &Request<Body>, log: &slog::Logger) -> Result<Version, HttpError> {
        let newest = self.conditions().api_version.clone();
        ClientSpecifiesVersionInHeader::new(HeaderName::from_static("api-version"), newest.clone())
            .on_missing(newest)
            .request_extract_version(request, log)
            // Routing has not happened yet, so there is no operation to count under.
            .inspect_err(|_| self.traffic().counters.total.calls += 1)
    }
}
