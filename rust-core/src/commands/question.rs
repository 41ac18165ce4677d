//! What the shim asks for when a subcommand runs.

use serde::Deserialize;

use crate::base::net::Port;
use crate::cluster::access::Permission;

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Command {
    Check,
    Plan,
    Addresses,
}

/// How far the shim got with Kubernetes.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Cluster {
    /// The view is complete. These permissions were refused.
    Read(Vec<Permission>),
    /// It was not asked for, and there is none to be found.
    Absent,
    Failed {
        error: String,
        denied: Vec<Permission>,
    },
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Question {
    pub command: Command,
    pub cluster: Cluster,
    /// Of running pods. Empty if they may not be listed.
    #[serde(default)]
    pub host_ports: Vec<HostPort>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct HostPort {
    pub node: String,
    /// `namespace/name`.
    pub pod: String,
    pub port: Port,
    #[serde(rename = "hostIP", default)]
    pub host_ip: String,
}
