//! What a plan holds.

use std::collections::{BTreeSet, HashMap};

use strum::IntoEnumIterator;
use uuid::Uuid;

use super::cut_offs::CutOffs;
use super::health::Probe;
use super::read::Read;
use super::step::PlannedStep;
use super::watch::Watch;
use crate::base::clock::Moment;
use crate::cluster::events::{Event, Reason};
use crate::firewall;
use crate::shared::Holding;

pub struct Plan {
    pub steps: Vec<PlannedStep>,
    pub reads: BTreeSet<Read>,
    pub watch: Watch,
    pub probes: BTreeSet<Probe>,
    /// Those that may rightly get a 503.
    pub excused: BTreeSet<Probe>,
    pub cut_offs: CutOffs,
    /// Only in a dry run.
    pub weaknesses: Vec<Weakness>,
    /// The addresses whose moves are over and published.
    pub settled: Vec<Uuid>,
    /// Every instance that has stopped answering its health checks.
    pub silent: BTreeSet<Uuid>,
    pub wake_at: Moment,
    pub reports: Reports,
}

/// What a plan says, apart from the statuses that it writes.
#[derive(Default)]
pub struct Reports {
    /// The problems that exist now. The same ones come back in each plan.
    pub warnings: Vec<Event>,
    /// By Service UID, with the resource version that was judged.
    pub verdicts: HashMap<String, (String, Verdict)>,
    pub firewall: Option<firewall::Desired>,
    pub addresses: AddressReport,
    /// Why Oxide cannot be judged now. Then there are no `addresses`.
    pub blindness: Option<String>,
    /// `None` while what Oxide shows cannot be acted on.
    pub holding: Option<Holding>,
    /// How many addresses forward and are off the list for DNS.
    pub draining: usize,
    /// By Service UID: the faults for its Healthy condition, and from when each is told.
    pub troubled: HashMap<String, Vec<(Reason, Moment)>>,
    /// Those of all Services, as far as they have lasted.
    pub troubles: Vec<Reason>,
    pub unserved: usize,
    /// A published address does not serve, or soon may not. Then any change or wait may be part of a failover.
    pub has_outage: bool,
}

/// How one more failure would take down a Service that works now.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Weakness {
    /// `namespace/name`.
    pub service: String,
    /// The name of its line in `check`.
    pub check: &'static str,
    pub message: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// A step or a read is under way.
    Working,
    Served,
    Blocked(String),
    /// It no longer wants an address, and the framework has yet to ask for the release.
    Leaving,
    Released,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumIter, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum AddressState {
    Serving,
    Stranded,
    Unattached,
    Retained,
    Orphaned,
}

/// One address of this cluster's.
pub struct AddressRow {
    pub address: Uuid,
    pub state: AddressState,
    pub service: String,
    pub is_borrowed: bool,
    /// It is an orphan that goes after its grace period.
    pub is_releasable: bool,
}

#[derive(Default)]
pub struct AddressReport(pub Vec<AddressRow>);

impl AddressReport {
    pub fn orphans(&self) -> impl Iterator<Item = &AddressRow> {
        self.0.iter().filter(|row| row.state == AddressState::Orphaned)
    }

    pub fn by_state(&self) -> impl Iterator<Item = (&'static str, usize)> {
        AddressState::iter().map(|state| (state.into(), self.0.iter().filter(|row| row.state == state).count()))
    }
}
