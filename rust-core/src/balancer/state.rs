//! What the loop, its steps and the framework's calls share.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::AtomicU64;

use parking_lot::Mutex;
use tokio::sync::watch;

use super::model::{Memory, Probe, Read, Verdict, Watch};
use super::prober::Prober;
use crate::base::clock::Moment;

/// What the latest plan concluded, for the framework's calls that wait on it.
#[derive(Default)]
pub struct Verdicts {
    pub planned: Option<Moment>,
    /// By Service UID, with the resource version that was judged.
    pub services: HashMap<String, (String, Verdict)>,
}

pub struct Balancer {
    pub(super) memory: Mutex<Memory>,
    pub(super) verdicts: watch::Sender<Verdicts>,
    pub(super) watch: watch::Sender<Watch>,
    /// That of the instances, as the latest plan saw them.
    pub(super) planned_revision: AtomicU64,
    pub(super) loading: Mutex<HashSet<Read>>,
    pub(super) probing: Mutex<HashSet<Probe>>,
    pub(super) prober: Box<dyn Prober>,
    /// The rounds of probes count from here.
    pub(super) started: Moment,
}

impl Balancer {
    pub fn new(prober: Box<dyn Prober>) -> Self {
        let (memory, verdicts, watch, planned_revision, loading, probing) = Default::default();
        Self { memory, verdicts, watch, planned_revision, loading, probing, prober, started: Moment::now() }
    }
}
