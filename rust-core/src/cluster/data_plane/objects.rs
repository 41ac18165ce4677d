//! The ConfigMaps and DaemonSets that show which service proxy runs, as the shim copies them.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

pub const SYSTEM: &str = "kube-system";
pub const CILIUM_NAMESPACES: [&str; 3] = [SYSTEM, "cilium", "cilium-system"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
pub enum Kind {
    ConfigMap,
    DaemonSet,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Object {
    pub kind: Kind,
    pub namespace: String,
    pub name: String,
}

impl Object {
    pub fn new(kind: Kind, namespace: &str, name: &str) -> Self {
        Self { kind, namespace: namespace.to_owned(), name: name.to_owned() }
    }
}

impl fmt::Display for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}/{}", self.kind, self.namespace, self.name)
    }
}

/// What the shim is to get. The chart's roles name each of them.
pub fn objects() -> Vec<Object> {
    use Kind::*;
    let system = [
        (ConfigMap, "kube-proxy"),
        (DaemonSet, "kube-proxy"),
        (DaemonSet, "kube-router"),
        (ConfigMap, "antrea-config"),
    ];
    let cilium =
        |namespace| [Object::new(ConfigMap, namespace, "cilium-config"), Object::new(DaemonSet, namespace, "cilium")];
    let system = system.map(|(kind, name)| Object::new(kind, SYSTEM, name));
    system.into_iter().chain(CILIUM_NAMESPACES.into_iter().flat_map(cilium)).collect()
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Reading {
    pub object: Object,
    pub outcome: Outcome,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Outcome {
    Found(Content),
    Absent,
    Refused,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct Content {
    /// A ConfigMap's. The other fields are a DaemonSet's.
    pub data: BTreeMap<String, String>,
    pub containers: Vec<Container>,
    pub observed_generation: i64,
    pub desired_number_scheduled: i32,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Container {
    pub name: String,
    pub image: String,
    pub command: Vec<String>,
    pub args: Vec<String>,
}

impl Content {
    /// The DaemonSet is meant for no node, which is how some network plugins switch kube-proxy off.
    pub fn is_idle(&self) -> bool {
        self.observed_generation > 0 && self.desired_number_scheduled == 0
    }

    /// The last value of a flag in any container. It is empty for a flag without one.
    pub fn flag(&self, name: &str) -> Option<&str> {
        // An argument may be a whole command line for a shell.
        let arguments = self.containers.iter().flat_map(|container| container.command.iter().chain(&container.args));
        let words: Vec<_> = arguments.flat_map(|argument| argument.split_whitespace()).collect();
        let value = words.iter().enumerate().rev().find_map(|(at, word)| match word.strip_prefix(name)? {
            "" => Some(words.get(at + 1).copied().filter(|next| !next.starts_with('-')).unwrap_or_default()),
            rest => rest.strip_prefix('='),
        });
        value.map(|value| value.trim_matches(['"', '\'']))
    }
}

pub fn refused(readings: &[Reading]) -> Vec<Object> {
    let refused = readings.iter().filter(|reading| matches!(reading.outcome, Outcome::Refused));
    refused.map(|reading| reading.object.clone()).collect()
}
