//! Reads the flags, the settings file and the environment together.

use std::collections::BTreeMap;

use ipnet::IpNet;
use serde::Deserialize;

use super::credentials::Sources;
use super::settings::Settings;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::text;

/// What the shim hands over when it opens the core.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct Options {
    pub version: String,
    pub cloud_provider: String,
    pub cluster_name: String,
    #[serde(rename = "clusterCIDR")]
    pub cluster_cidr: String,
    pub settings_path: String,
    pub environment: BTreeMap<String, String>,
    pub verbosity: u8,
    /// Problems that the shim found in its flags, to be reported with ours.
    pub problems: Vec<String>,
    /// A subcommand is running, so flags that only the controllers need may be absent.
    pub read_only: bool,
    /// The subcommand reads only Kubernetes, so it needs no credentials.
    pub without_oxide: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Config {
    pub version: String,
    pub cluster_name: String,
    pub cluster_cidrs: Vec<IpNet>,
    pub settings: Settings,
}

/// Reads all configuration, and reports all of its problems together.
pub fn load(options: Options) -> Result<(Config, Sources)> {
    let mut problems = options.problems;
    if options.cloud_provider != "oxide" {
        problems.push(format!("--cloud-provider is {:?}; it must be oxide", options.cloud_provider));
    }
    let settings = Settings::read(&options.settings_path, &mut problems);
    let sources = Sources::new(options.environment);
    if !options.without_oxide
        && let Err(unusable) = sources.read()
    {
        problems.extend(unusable.problems);
    }
    let mut cluster_cidrs = Vec::new();
    if settings.routes {
        match parse_cluster_cidrs(&options.cluster_cidr) {
            Ok(cidrs) if cidrs.is_empty() && !options.read_only => {
                problems.push("routes.enabled needs --cluster-cidr, the range of all pods".to_owned());
            }
            Ok(cidrs) => cluster_cidrs = cidrs,
            Err(problem) => problems.push(problem),
        }
    }
    if !problems.is_empty() {
        let message = format!("invalid configuration:\n  - {}", problems.join("\n  - "));
        return Err(Error::new(ErrorKind::Config, message));
    }
    let Options { version, cluster_name, .. } = options;
    Ok((Config { version, cluster_name, cluster_cidrs, settings }, sources))
}

fn parse_cluster_cidrs(flag: &str) -> std::result::Result<Vec<IpNet>, String> {
    let cidrs: Option<Vec<IpNet>> = text::items(flag).map(|cidr| Some(cidr.parse::<IpNet>().ok()?.trunc())).collect();
    let one_per_family = |cidrs: &Vec<IpNet>| match cidrs[..] {
        [] | [_] => true,
        [first, second] => first.addr().is_ipv4() != second.addr().is_ipv4(),
        _ => false,
    };
    cidrs.filter(one_per_family).ok_or_else(|| {
        format!("--cluster-cidr is {flag:?}; it takes one CIDR, or an IPv4 and an IPv6 CIDR with a comma between")
    })
}
