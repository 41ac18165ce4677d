//! Finding the instance of a Node that has no provider ID.

use std::collections::BTreeSet;
use std::net::IpAddr;

use uuid::Uuid;

use crate::base::clock::Moment;
use crate::base::text::{self, first_label};
use crate::cluster::{Identity, NodeRecord, View};
use crate::inventory::{Instance, InstancesByIp, Inventory, Pace, Session};
use crate::rack::RackResult;
use crate::shared::Shared;

const NAMES: &str = "name or hostname";

pub enum Match {
    One(Instance),
    /// The instances' names, and what they share with the Node.
    Several(BTreeSet<String>, &'static str),
    /// Only an IP matches, and the project may be the wrong one.
    Unconfirmed {
        instance: String,
    },
    /// Only an IP matches, and the instance is that other Node's.
    Taken {
        instance: String,
        node: String,
    },
    /// Only an IP matches, and it is all that the other Node has to go by too.
    Contested {
        instance: String,
        node: String,
    },
    None,
}

impl Match {
    fn among<'a>(instances: impl Iterator<Item = &'a Instance>, shared: &'static str) -> Self {
        match Vec::from_iter(instances)[..] {
            [] => Self::None,
            [only] => Self::One(only.clone()),
            ref several => Self::Several(several.iter().map(|instance| instance.name.clone()).collect(), shared),
        }
    }

    /// What to tell the Node's owner, unless there is exactly one match.
    pub fn problem(&self, project: &str) -> String {
        const REMEDY: &str = "give kubelet --provider-id=oxide://<instance ID>";
        match self {
            Self::Several(names, shared) => format!(
                "instances {} all have this Node's {shared}; make it unique, or {REMEDY}",
                text::join(names.iter().take(10), ", ")
            ),
            Self::Unconfirmed { instance } => format!(
                "instance {instance} has this Node's IP, but IPs repeat between projects, and no Node's name or provider ID matches in project {project}; check OXIDE_PROJECT, or {REMEDY} on one Node"
            ),
            Self::Taken { instance, node } => format!(
                "instance {instance} has this Node's IP, but is Node {node}'s; delete the Node that is stale, or {REMEDY}"
            ),
            Self::Contested { instance, node } => format!(
                "instance {instance} has this Node's IP, but so has Node {node}; delete the Node that is stale, or {REMEDY}"
            ),
            _ => format!(
                "no instance in project {project} has this Node's name, hostname or IP; rename the Node, or {REMEDY}"
            ),
        }
    }
}

/// By what the latest list says. If that leaves no candidate or several, by IP, among NICs read at or after `since`.
pub async fn find(shared: &Shared, session: &Session, node: &NodeRecord, since: Moment) -> RackResult<Match> {
    {
        let inventory = session.inventory.lock();
        let candidates = candidates(&inventory, node);
        if candidates.len() == 1 || node_ips(node).is_empty() {
            return Ok(closest(candidates));
        }
    }
    let by_ip = session.instances_by_ip(since).await?;
    let owners = owners(&by_ip, node);
    // An instance may be newer than our list of them.
    if owners.iter().any(|&id| session.inventory.lock().instances.get(id).is_none()) {
        session.list_instances(Moment::now(), Pace::Patient).await?;
    }
    let (view, mut inventory) = (shared.view.lock(), session.inventory.lock());
    inventory.confirm(&view);
    // A provider ID is for good, and an IP is weak evidence.
    let vet = |found| match found {
        Match::One(instance) => objection(&view, &inventory, &by_ip, node, &instance).unwrap_or(Match::One(instance)),
        other => other,
    };
    let only_by_ip = || vet(Match::among(owners.iter().filter_map(|&id| inventory.instances.get(id)), "IP"));
    let found = match (find_by_name(&inventory, node), find_by_name_and_ip(&inventory, &by_ip, node)) {
        (Match::None, _) => return Ok(only_by_ip()),
        (Match::One(named), Match::One(narrowed)) if named.id == narrowed.id => Match::One(named),
        (_, Match::Several(..)) => only_by_ip(),
        (_, narrowed) => vet(narrowed),
    };
    Ok(match found {
        Match::One(_) => found,
        _ => Match::among(candidates(&inventory, node).into_iter().map(|(_, instance)| instance), NAMES),
    })
}

/// Why an instance that the Node's IP points to may still not be the Node's.
fn objection(
    view: &View,
    inventory: &Inventory,
    by_ip: &InstancesByIp,
    node: &NodeRecord,
    instance: &Instance,
) -> Option<Match> {
    if !(inventory.confirmed || any_name_matches(view, inventory)) {
        return Some(Match::Unconfirmed { instance: instance.name.clone() });
    }
    let (ips, mut contested) = (node_ips(node), None);
    for other in view.nodes().filter(|other| other.record.name != node.name) {
        let its_instance = other.instance.or_else(|| match find_by_name_and_ip(inventory, by_ip, &other.record) {
            Match::One(named) => Some(named.id),
            _ => None,
        });
        if its_instance == Some(instance.id) {
            return Some(Match::Taken { instance: instance.name.clone(), node: other.record.name.clone() });
        }
        let goes_by_ip = its_instance.is_none() && other.record.identity() == Identity::Unknown;
        if goes_by_ip && node_ips(&other.record).iter().any(|ip| ips.contains(ip)) {
            contested = Some(Match::Contested { instance: instance.name.clone(), node: other.record.name.clone() });
        }
    }
    contested
}

/// Before any Node has a provider ID, their names and system UUIDs are all the evidence for the project.
/// Every project has the same IPs.
pub fn any_name_matches(view: &View, inventory: &Inventory) -> bool {
    let mut waiting = view.nodes().filter(|node| node.record.identity() == Identity::Unknown);
    waiting.any(|node| !candidates(inventory, &node.record).is_empty())
}

/// By system UUID or names alone, which costs no call.
pub fn find_by_name(inventory: &Inventory, node: &NodeRecord) -> Match {
    closest(candidates(inventory, node))
}

/// A candidate that has the Node's IP beats any that lacks it, however close its name.
fn find_by_name_and_ip(inventory: &Inventory, by_ip: &InstancesByIp, node: &NodeRecord) -> Match {
    let (owners, candidates) = (owners(by_ip, node), candidates(inventory, node));
    let (with_ip, without): (Vec<_>, _) = candidates.into_iter().partition(|(_, one)| owners.contains(&one.id));
    closest(if with_ip.is_empty() { without } else { with_ip })
}

/// The instance whose ID is the Node's system UUID. Failing that, all that go by its name, and how loosely.
fn candidates<'a>(inventory: &'a Inventory, node: &NodeRecord) -> Vec<(usize, &'a Instance)> {
    if let Some(instance) = node.system_uuid.trim().parse().ok().and_then(|id| inventory.instances.get(id)) {
        return vec![(0, instance)];
    }
    let (whole, label) = (node.name.as_str(), first_label(&node.name));
    let looseness = |instance: &Instance| {
        let (name, hostname) = (instance.name.as_str(), instance.hostname.as_str());
        [(name, whole), (hostname, whole), (name, label), (hostname, label), (first_label(hostname), whole)]
            .iter()
            .position(|(theirs, ours)| theirs.eq_ignore_ascii_case(ours))
    };
    inventory.namesakes(whole).into_iter().filter_map(|instance| Some((looseness(instance)?, instance))).collect()
}

fn closest(candidates: Vec<(usize, &Instance)>) -> Match {
    let least = candidates.iter().map(|(looseness, _)| *looseness).min();
    Match::among(candidates.into_iter().filter(|(looseness, _)| Some(*looseness) == least).map(|(_, one)| one), NAMES)
}

/// The instances that have one of the Node's IPs.
fn owners(by_ip: &InstancesByIp, node: &NodeRecord) -> BTreeSet<Uuid> {
    node_ips(node).iter().filter_map(|ip| by_ip.get(ip)).flatten().copied().collect()
}

/// kubelet's `--node-ip`, or else the Node's InternalIPs. `0.0.0.0` and `::` only choose a family.
pub fn node_ips(node: &NodeRecord) -> Vec<IpAddr> {
    let given = text::items(&node.node_ip).filter_map(|ip| text::parse_ip(ip).ok());
    let given: Vec<_> = given.filter(|ip| !ip.is_unspecified()).collect();
    if given.is_empty() { node.internal_ips().collect() } else { given }
}
