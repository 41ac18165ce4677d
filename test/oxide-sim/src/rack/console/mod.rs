//! What an operator does to the rack, outside the API and with every right.
//!
//! An instance, floating IP or VPC is given as an ID, `name`, `project/name` or
//! `silo/project/name`, and a floating IP also by its address. A project or
//! pool is an ID, `name` or `silo/name`. What is left out, or empty, is the
//! default silo, project or VPC.

mod access;
mod floating_ips;
mod info;
mod instances;
mod nics;
mod pools;
mod sleds;
mod vpcs;

use std::net::IpAddr;

use uuid::Uuid;

use super::names::Key;
use super::table::Table;
use super::{DEFAULT_NAME, DEFAULT_PROJECT, DEFAULT_SILO, FLEET, Rack};
use crate::{ApiError, ApiResult};
pub use access::TokenSpec;
pub use floating_ips::FloatingIpSpec;
pub use info::*;
pub use instances::InstanceSpec;
pub use nics::NicSpec;
pub use pools::PoolSpec;
pub use sleds::SledReturn;
pub use vpcs::SubnetSpec;

/// Splits a path into its parent's path and its last part.
fn split(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}

fn or<'a>(text: &'a str, default: &'a str) -> &'a str {
    if text.is_empty() { default } else { text }
}

fn child<T>(table: &Table<T>, parent: Uuid, name: &str) -> ApiResult<Uuid> {
    Ok(table.find(Key::of(name), || Ok(parent))?.id)
}

impl Rack {
    fn silo_at(&self, path: &str) -> ApiResult<Uuid> {
        child(&self.silos, FLEET, or(path, DEFAULT_SILO))
    }

    fn in_silo<T>(&self, table: &Table<T>, path: &str) -> ApiResult<Uuid> {
        let (silo, name) = split(path);
        child(table, self.silo_at(silo)?, name)
    }

    fn project_at(&self, path: &str) -> ApiResult<Uuid> {
        self.in_silo(&self.projects, or(path, DEFAULT_PROJECT))
    }

    fn in_project<T>(&self, table: &Table<T>, path: &str) -> ApiResult<Uuid> {
        let (project, name) = split(path);
        child(table, self.project_at(project)?, name)
    }

    fn instance_at(&self, path: &str) -> ApiResult<Uuid> {
        self.in_project(&self.instances, path)
    }

    fn vpc_at(&self, path: &str) -> ApiResult<Uuid> {
        self.in_project(&self.vpcs, or(path, DEFAULT_NAME))
    }

    fn floating_ip_at(&self, path: &str) -> ApiResult<Uuid> {
        let Ok(ip) = path.parse::<IpAddr>() else {
            return self.in_project(&self.floating_ips, path);
        };
        let found = self.all_floating_ips().find(|floating_ip| floating_ip.ip == ip);
        found
            .map(|floating_ip| floating_ip.id)
            .ok_or_else(|| ApiError::not_found(format_args!("floating-ip with address {ip}")))
    }
}
