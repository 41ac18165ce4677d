//! What we know of Oxide.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use uuid::Uuid;

use super::addresses::Addresses;
use super::clusters::Standing;
use super::namesakes::Namesakes;
use super::objects::{Allocator, AntiAffinityGroup, Instance, Nic, Pool};
use super::table::Table;
use crate::base::clock::Moment;
use crate::base::naming;
use crate::base::net::{AddressKind, Family};
use crate::base::recent::Recent;
use crate::cluster::View;
use crate::rack::RackResult;

/// Longer than Kubernetes takes to notice that a Node has gone quiet.
const DEPARTURES_LAST: Duration = Duration::from_secs(300);

#[derive(Clone, Debug)]
pub struct Inventory {
    pub project: String,
    pub opened: Moment,
    pub instances: Table<Instance>,
    namesakes: RefCell<Namesakes>,
    /// The instances that have lately left the list. One that was never in it may be in another project.
    pub departed: Recent<Uuid>,
    pub addresses: Addresses,
    /// By instance, primary first, with the time the read began.
    nics: HashMap<Uuid, (Moment, Vec<Nic>)>,
    /// By instance, as far as known. They count against its limit of addresses.
    pub ephemeral_ips: HashMap<Uuid, usize>,
    /// By the name or ID that was asked for.
    pub pools: HashMap<(AddressKind, String), (Moment, RackResult<Pool>)>,
    /// The families that have a default pool. `None` inside means the token may not list pools.
    pub default_pools: HashMap<AddressKind, (Moment, Option<Vec<Family>>)>,
    /// With when they were last asked for. A read that fails leaves them as they were.
    pub anti_affinity: Option<(Moment, Vec<AntiAffinityGroup>)>,
    /// By VPC, and only while source ranges depend on them. A passing failure leaves them as they were.
    pub firewall_rules: HashMap<Uuid, (Moment, RackResult<Vec<oxide::types::VpcFirewallRule>>)>,
    /// Something of this cluster's has been seen in the project. Until then the
    /// credentials may point elsewhere, and absence proves nothing.
    pub confirmed: bool,
    pub standing: Standing,
    /// Any system UUID but its instance's ID counts against a Node, and not only that of an instance in the project.
    pub(super) is_strict_on_uuids: bool,
}

impl Inventory {
    pub fn new(project: &str) -> Self {
        Self {
            project: project.to_owned(),
            opened: Moment::now(),
            instances: Table::default(),
            namesakes: RefCell::default(),
            departed: Recent::default(),
            addresses: Addresses::default(),
            nics: HashMap::new(),
            ephemeral_ips: HashMap::new(),
            pools: HashMap::new(),
            default_pools: HashMap::new(),
            anti_affinity: None,
            firewall_rules: HashMap::new(),
            confirmed: false,
            standing: Standing::default(),
            is_strict_on_uuids: false,
        }
    }

    pub fn confirm(&mut self, view: &View) {
        self.confirmed = self.confirmed
            || view.nodes().any(|node| node.instance.is_some_and(|id| self.instances.get(id).is_some()))
            || self.addresses.values().any(|a| a.has_mark(|mark| view.service(&mark.uid).is_some()));
    }

    pub fn mismatch_message(&self) -> String {
        format!(
            "none of this cluster's instances is in Oxide project {:?}, so nothing is deleted, moved or released; check OXIDE_HOST, OXIDE_PROJECT and the token's silo",
            self.project
        )
    }

    /// Names the very pool that was looked up, if it was, since its name may have gone to another.
    pub fn by_pool_id(&self, kind: AddressKind, allocator: Allocator) -> Allocator {
        let Allocator::Pool(name, family) = allocator else { return allocator };
        match self.pools.get(&(kind, name.to_string())) {
            Some((_, Ok(pool))) => Allocator::Pool(naming::reference(pool.id), family),
            _ => allocator,
        }
    }

    /// The instances whose name or hostname has the same first label, whatever the case.
    pub fn namesakes(&self, name: &str) -> Vec<&Instance> {
        self.namesakes.borrow_mut().of(name, &self.instances)
    }

    pub fn nics(&self, instance: Uuid) -> Option<&[Nic]> {
        self.nics.get(&instance).map(|(_, nics)| nics.as_slice())
    }

    pub fn primary_nic(&self, instance: Uuid) -> Option<&Nic> {
        self.nics(instance)?.first().filter(|nic| nic.primary)
    }

    /// Whether an instance's NICs were never read, or may have changed since.
    pub fn nics_outdated(&self, instance: &Instance) -> bool {
        self.nics.get(&instance.id).is_none_or(|(read, _)| Some(*read) < instance.state_change_seen)
    }

    pub(super) fn nics_since(&self, instance: Uuid, since: Moment) -> Option<Vec<Nic>> {
        self.nics.get(&instance).filter(|(read, _)| *read >= since).map(|(_, nics)| nics.clone())
    }

    pub(crate) fn set_nics(&mut self, instance: Uuid, mut nics: Vec<Nic>, began: Moment) -> Vec<Nic> {
        nics.sort_by(|a, b| (!a.primary, &a.name).cmp(&(!b.primary, &b.name)));
        if self.nics.get(&instance).is_none_or(|(read, _)| *read < began) {
            self.nics.insert(instance, (began, nics.clone()));
        }
        nics
    }

    pub fn update_instance(&mut self, id: Uuid, instance: Option<Instance>, as_of: Moment) {
        let instance = instance.map(|instance| self.with_history(instance));
        self.instances.update(id, instance, as_of);
    }

    pub(super) fn replace_instances(&mut self, instances: Vec<oxide::types::Instance>, began: Moment) {
        let instances: BTreeMap<_, _> = instances.into_iter().map(|i| (i.id, self.with_history(i.into()))).collect();
        for known in self.instances.values().filter(|known| !instances.contains_key(&known.id)) {
            self.departed.insert(known.id, DEPARTURES_LAST);
        }
        self.instances.replace(instances, began);
        self.nics.retain(|&id, (read, _)| *read > began || self.instances.get(id).is_some());
        self.ephemeral_ips.retain(|&id, _| self.instances.get(id).is_some());
    }

    fn with_history(&self, mut instance: Instance) -> Instance {
        instance.state_change_seen = self.instances.get(instance.id).and_then(|known| {
            let changed = (known.state, known.state_updated) != (instance.state, instance.state_updated);
            changed.then(Moment::now).or(known.state_change_seen)
        });
        instance
    }
}
