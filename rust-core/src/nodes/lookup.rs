//! Finding the instance of a Node that has no provider ID.

use std::collections::BTreeSet;
use std::net::IpAddr;

use crate::base::clock::Moment;
use crate::base::text;
use crate::cluster::{Identity, NodeRecord, View};
use crate::inventory::{Instance, Inventory, Pace, Session};
use crate::rack::RackResult;
use crate::shared::Shared;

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

/// By names in the latest list. If they do not settle it, by IP, among NICs read at or after `since`.
pub async fn find(shared: &Shared, session: &Session, node: &NodeRecord, since: Moment) -> RackResult<Match> {
    let (by_name, ips) = (find_by_name(&session.inventory.lock(), &node.name), node_ips(node));
    if matches!(by_name, Match::One(_)) || ips.is_empty() {
        return Ok(by_name);
    }
    let by_ip = session.instances_by_ip(since).await?;
    let ids: BTreeSet<_> = ips.iter().filter_map(|ip| by_ip.get(ip)).flatten().copied().collect();
    // An instance may be newer than our list of them.
    if ids.iter().any(|&id| session.inventory.lock().instances.get(id).is_none()) {
        session.list_instances(Moment::now(), Pace::Patient).await?;
    }
    let (view, mut inventory) = (shared.view.lock(), session.inventory.lock());
    inventory.confirm(&view);
    let by_ip = match Match::among(ids.iter().filter_map(|&id| inventory.instances.get(id)), "IP") {
        // A provider ID is for good, and an IP is weak evidence.
        Match::One(instance) => objection(&view, &inventory, node, &instance).unwrap_or(Match::One(instance)),
        other => other,
    };
    Ok(match (find_by_name(&inventory, &node.name), by_ip) {
        (one @ Match::One(_), _) | (_, one @ Match::One(_)) => one,
        (Match::None, by_ip) => by_ip,
        (several, _) => several,
    })
}

/// Why the one instance with the Node's IP may still not be the Node's.
fn objection(view: &View, inventory: &Inventory, node: &NodeRecord, instance: &Instance) -> Option<Match> {
    if !(inventory.confirmed || any_name_matches(view, inventory)) {
        return Some(Match::Unconfirmed { instance: instance.name.clone() });
    }
    let (ips, mut contested) = (node_ips(node), None);
    for other in view.nodes().filter(|other| other.record.name != node.name) {
        let its_instance = other.instance.or_else(|| match find_by_name(inventory, &other.record.name) {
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

/// Before any Node has a provider ID, their names are all the evidence for the project. Every project has the same IPs.
pub fn any_name_matches(view: &View, inventory: &Inventory) -> bool {
    let mut waiting = view.nodes().filter(|node| node.record.identity() == Identity::Unknown);
    waiting.any(|node| !matches!(find_by_name(inventory, &node.record.name), Match::None))
}

/// By instance name, then hostname; then the same for the first label of a dotted name.
pub fn find_by_name(inventory: &Inventory, node: &str) -> Match {
    fn first_label(name: &str) -> &str {
        name.split('.').next().unwrap_or(name)
    }
    let label = first_label(node);
    let tests: [&dyn Fn(&Instance) -> bool; 4] = [
        &|instance| instance.hostname.eq_ignore_ascii_case(node),
        &|instance| instance.name.eq_ignore_ascii_case(label),
        &|instance| instance.hostname.eq_ignore_ascii_case(label),
        &|instance| first_label(&instance.hostname).eq_ignore_ascii_case(node),
    ];
    if let Some(instance) = inventory.instance_named(&node.to_ascii_lowercase()) {
        return Match::One(instance.clone());
    }
    let mut matches = tests
        .iter()
        .map(|test| Match::among(inventory.instances.values().filter(|instance| test(instance)), "hostname"));
    matches.find(|found| !matches!(found, Match::None)).unwrap_or(Match::None)
}

/// kubelet's `--node-ip`, or else the Node's InternalIPs. `0.0.0.0` and `::` only choose a family.
pub fn node_ips(node: &NodeRecord) -> Vec<IpAddr> {
    let given = text::items(&node.node_ip).filter_map(|ip| text::parse_ip(ip).ok());
    let given: Vec<_> = given.filter(|ip| !ip.is_unspecified()).collect();
    if given.is_empty() { node.internal_ips().collect() } else { given }
}
