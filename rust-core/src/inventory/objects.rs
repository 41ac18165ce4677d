//! Oxide's objects, cut down to what decisions need.

use std::net::IpAddr;

use chrono::{DateTime, Utc};
use ipnet::IpNet;
use oxide::types as sdk;
pub use sdk::InstanceState;
use uuid::Uuid;

use crate::base::clock::Moment;
use crate::base::mark::{self, Mark};
use crate::base::net::Family;

#[derive(Clone, Debug)]
pub struct Instance {
    pub id: Uuid,
    pub name: String,
    pub hostname: String,
    pub cpus: u16,
    pub memory_bytes: u64,
    pub state: InstanceState,
    pub auto_restart: bool,
    pub(crate) state_updated: DateTime<Utc>,
    /// When we last saw its state change. NICs can only change across a stop.
    pub state_change_seen: Option<Moment>,
}

impl Instance {
    /// Whether Oxide attaches and detaches addresses in this state.
    pub fn allows_address_changes(&self) -> bool {
        self.is_up() || self.state == InstanceState::Stopped
    }

    pub fn is_up(&self) -> bool {
        matches!(self.state, InstanceState::Running | InstanceState::Rebooting)
    }
}

impl From<sdk::Instance> for Instance {
    fn from(instance: sdk::Instance) -> Self {
        Self {
            id: instance.id,
            name: instance.name.into(),
            hostname: instance.hostname,
            cpus: instance.ncpus.0,
            memory_bytes: instance.memory.0,
            state: instance.run_state,
            auto_restart: instance.auto_restart_enabled,
            state_updated: instance.time_run_state_updated,
            state_change_seen: None,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Nic {
    pub name: String,
    pub primary: bool,
    pub vpc: Uuid,
    pub subnet: Uuid,
    /// At most one of each family, IPv4 first.
    pub ips: Vec<IpAddr>,
    pub transit: Vec<IpNet>,
}

impl Nic {
    pub fn ip(&self, family: Family) -> Option<IpAddr> {
        self.ips.iter().copied().find(|&ip| Family::of(ip) == family)
    }
}

impl From<sdk::InstanceNetworkInterface> for Nic {
    fn from(nic: sdk::InstanceNetworkInterface) -> Self {
        let (v4, v6) = match nic.ip_stack {
            sdk::PrivateIpStack::V4(v4) => (Some(v4), None),
            sdk::PrivateIpStack::V6(v6) => (None, Some(v6)),
            sdk::PrivateIpStack::DualStack { v4, v6 } => (Some(v4), Some(v6)),
        };
        let v4_transit = v4.iter().flat_map(|v4| &v4.transit_ips).map(|net| net.as_str());
        let v6_transit = v6.iter().flat_map(|v6| &v6.transit_ips).map(|net| net.as_str());
        Self {
            name: nic.name.into(),
            primary: nic.primary,
            vpc: nic.vpc_id,
            subnet: nic.subnet_id,
            transit: v4_transit.chain(v6_transit).filter_map(|net| net.parse().ok()).collect(),
            ips: v4.map(|v4| v4.ip.into()).into_iter().chain(v6.map(|v6| v6.ip.into())).collect(),
        }
    }
}

/// A floating IP.
#[derive(Clone, Debug)]
pub struct Address {
    pub id: Uuid,
    pub name: String,
    pub description: String,
    pub mark: Option<Mark>,
    pub ip: IpAddr,
    pub pool: Uuid,
    /// Oxide shows it from the first step of an attach until the last of a detach.
    pub instance: Option<Uuid>,
    /// With when we learnt that. It says nothing while there is no instance.
    pub attachment: (Attachment, Moment),
    pub created: Moment,
    /// Unix seconds, to compare with the times of Kubernetes objects.
    pub modified: i64,
}

/// Whether an address is completely attached to its instance.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Attachment {
    Unread,
    Unreadable,
    Finished,
    Unfinished,
}

/// Where an address stands with one instance.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    Attached,
    UnderWay,
    Detached,
}

impl Address {
    pub fn family(&self) -> Family {
        Family::of(self.ip)
    }

    /// Whether it has upstream's description and nothing more.
    pub fn is_bare(&self) -> bool {
        self.description == mark::UPSTREAM
    }
}

impl From<sdk::FloatingIp> for Address {
    fn from(address: sdk::FloatingIp) -> Self {
        Self {
            id: address.id,
            name: address.name.into(),
            mark: Mark::parse(&address.description),
            description: address.description,
            ip: address.ip,
            pool: address.ip_pool_id,
            created: Moment::ago((Utc::now() - address.time_created).to_std().unwrap_or_default()),
            modified: address.time_modified.timestamp(),
            instance: address.instance_id,
            attachment: (Attachment::Unread, Moment::now()),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Pool {
    pub id: Uuid,
    pub family: Family,
}

impl From<sdk::SiloIpPool> for Pool {
    fn from(pool: sdk::SiloIpPool) -> Self {
        let family = match pool.ip_version {
            sdk::IpVersion::V4 => Family::V4,
            sdk::IpVersion::V6 => Family::V6,
        };
        Self { id: pool.id, family }
    }
}
