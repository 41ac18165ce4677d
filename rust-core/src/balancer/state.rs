//! What the loop, its steps and the framework's calls share.

use std::collections::{HashMap, HashSet};

use parking_lot::Mutex;
use tokio::sync::watch;

use super::model::health::Probe;
use super::model::memory::Memory;
use super::model::output::{Read, Verdict};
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
    pub(super) loading: Mutex<HashSet<Read>>,
    pub(super) probing: Mutex<HashSet<Probe>>,
    pub(super) prober: Box<dyn Prober>,
}

impl Balancer {
    pub fn new(prober: Box<dyn Prober>) -> Self {
        let (memory, verdicts, loading, probing) = Default::default();
        Self { memory, verdicts, loading, probing, prober }
    }
}
