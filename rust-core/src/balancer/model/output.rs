//! What a plan holds.

use std::collections::{BTreeSet, HashMap};

use strum::IntoEnumIterator;
use uuid::Uuid;

use super::step::{FrontendId, PlannedStep};
use crate::base::clock::Moment;
use crate::cluster::events::Event;
use crate::firewall;

pub struct Plan {
    pub steps: Vec<PlannedStep>,
    pub reads: BTreeSet<Read>,
    /// The problems that exist now. The same ones come back in each plan.
    pub warnings: Vec<Event>,
    /// By Service UID, with the resource version that was judged.
    pub verdicts: HashMap<String, (String, Verdict)>,
    /// Frontends whose moves are finished and published.
    pub settled: Vec<FrontendId>,
    pub firewall: Option<firewall::Desired>,
    pub orphans: Vec<Orphan>,
    /// Or why Oxide cannot be judged now.
    pub addresses: Result<AddressReport, String>,
    /// Cluster IDs that have turned out to be ours.
    pub former_clusters: BTreeSet<String>,
    pub unserved: usize,
    pub wake_at: Moment,
}

/// Something to read from Oxide.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Read {
    Instances,
    /// The same list, for Nodes that have just joined. It can wait for more of them.
    NewInstances,
    Instance(Uuid),
    Nics,
    Addresses,
    /// Which addresses are completely attached to this instance.
    Attachments(Uuid),
    Pool(String),
    DefaultPools,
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
}

#[derive(Default)]
pub struct AddressReport(pub Vec<AddressRow>);

impl AddressReport {
    pub fn by_state(&self) -> impl Iterator<Item = (&'static str, usize)> {
        AddressState::iter().map(|state| (state.into(), self.0.iter().filter(|row| row.state == state).count()))
    }
}

pub struct Orphan {
    pub address: Uuid,
    /// The one that left it.
    pub frontend: FrontendId,
    pub is_releasable: bool,
}
