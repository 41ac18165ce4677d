//! Finding the instance of a Node that has no provider ID.

use crate::base::text;
use crate::inventory::{Instance, Inventory};

pub enum Match<'a> {
    One(&'a Instance),
    Several(Vec<&'a Instance>),
    None,
}

/// By instance name, then hostname; then the same for the first label of a dotted name.
pub fn find<'a>(inventory: &'a Inventory, node: &str) -> Match<'a> {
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
        return Match::One(instance);
    }
    for test in tests {
        let matches: Vec<_> = inventory.instances.values().filter(|instance| test(instance)).collect();
        match matches[..] {
            [] => {}
            [only] => return Match::One(only),
            _ => return Match::Several(matches),
        }
    }
    Match::None
}

impl Match<'_> {
    /// What to tell the Node's owner, unless there is exactly one match.
    pub fn problem(&self, project: &str) -> String {
        const REMEDY: &str = "give kubelet --provider-id=oxide://<instance ID>";
        match self {
            Self::Several(instances) => {
                let mut names: Vec<_> = instances.iter().map(|instance| instance.name.as_str()).collect();
                names.sort_unstable();
                format!(
                    "instances {} all have this Node's hostname; make it unique, or {REMEDY}",
                    text::join(names.iter().take(10), ", ")
                )
            }
            _ => format!(
                "no instance in project {project} has this Node's name or hostname; rename the Node, or {REMEDY}"
            ),
        }
    }
}
