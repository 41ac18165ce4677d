//! Oxide's objects, cut down to what decisions need.

use std::collections::HashSet;
use std::fmt;
use std::net::IpAddr;

use chrono::{DateTime, Utc};
use ipnet::IpNet;
use oxide::types as sdk;
pub use sdk::InstanceState;
use uuid::Uuid;

use crate::base::clock::Moment;
use crate::base::mark::{self, Mark};
use crate::base::naming::Reference;
use crate::base::net::{AddressKind, Family};
use crate::rack::{Fault, RackError, RackResult};

#[derive(Clone, Debug, PartialEq)]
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

    /// Whether its guest may be taking traffic, or about to.
    pub fn may_serve(&self) -> bool {
        !matches!(self.state, InstanceState::Stopped | InstanceState::Failed | InstanceState::Destroyed)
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

/// A floating IP or an external subnet.
#[derive(Clone, Debug, PartialEq)]
pub struct Address {
    pub kind: AddressKind,
    pub id: Uuid,
    pub name: String,
    pub description: String,
    pub mark: Option<Mark>,
    pub ip: IpAddr,
    /// False for a subnet of several addresses, of which `ip` is the first.
    pub is_single: bool,
    pub pool: Uuid,
    /// Oxide shows it from the first step of an attach until the last of a detach.
    pub instance: Option<Uuid>,
    /// With when we learnt that. It says nothing while there is no instance.
    pub attachment: (Attachment, Moment),
    pub created: Moment,
    /// The same by the rack's clock, in microseconds, which orders addresses alike in every list.
    pub born: i64,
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

    pub fn has_mark(&self, test: impl FnOnce(&Mark) -> bool) -> bool {
        self.mark.as_ref().is_some_and(test)
    }

    /// Whether a step that was planned for `planned` still holds.
    pub fn is_as_planned(&self, planned: &Self) -> bool {
        (self.instance, &self.description) == (planned.instance, &planned.description)
    }

    /// Whether it has upstream's description and nothing more.
    pub fn is_bare(&self) -> bool {
        self.description == mark::UPSTREAM && self.kind == AddressKind::FloatingIp
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} ({})", self.kind, self.name, self.ip)
    }
}

impl From<sdk::FloatingIp> for Address {
    fn from(address: sdk::FloatingIp) -> Self {
        Self {
            kind: AddressKind::FloatingIp,
            id: address.id,
            name: address.name.into(),
            mark: Mark::parse(&address.description),
            description: address.description,
            ip: address.ip,
            is_single: true,
            pool: address.ip_pool_id,
            created: Moment::of(address.time_created),
            born: address.time_created.timestamp_micros(),
            modified: address.time_modified.timestamp(),
            instance: address.instance_id,
            attachment: (Attachment::Unread, Moment::now()),
        }
    }
}

impl TryFrom<sdk::ExternalSubnet> for Address {
    type Error = RackError;

    fn try_from(subnet: sdk::ExternalSubnet) -> RackResult<Self> {
        let range: IpNet = subnet.subnet.to_string().parse().map_err(|_| {
            RackError::new(Fault::BadReply, format!("external subnet {} has no readable range", *subnet.name))
        })?;
        Ok(Self {
            kind: AddressKind::ExternalSubnet,
            id: subnet.id,
            name: subnet.name.into(),
            mark: Mark::parse(&subnet.description),
            description: subnet.description,
            ip: range.addr(),
            is_single: range.prefix_len() == range.max_prefix_len(),
            pool: subnet.subnet_pool_id,
            created: Moment::of(subnet.time_created),
            born: subnet.time_created.timestamp_micros(),
            modified: subnet.time_modified.timestamp(),
            instance: subnet.instance_id,
            attachment: (Attachment::Unread, Moment::now()),
        })
    }
}

/// An IP pool or a subnet pool.
#[derive(Clone, Debug)]
pub struct Pool {
    pub id: Uuid,
    pub name: String,
    pub family: Family,
    pub is_default: bool,
}

fn family_of(version: sdk::IpVersion) -> Family {
    match version {
        sdk::IpVersion::V4 => Family::V4,
        sdk::IpVersion::V6 => Family::V6,
    }
}

impl From<sdk::SiloIpPool> for Pool {
    fn from(pool: sdk::SiloIpPool) -> Self {
        let is_default = pool.is_default && pool.pool_type == sdk::IpPoolType::Unicast;
        Self { id: pool.id, name: pool.name.into(), family: family_of(pool.ip_version), is_default }
    }
}

impl From<sdk::SiloSubnetPool> for Pool {
    fn from(pool: sdk::SiloSubnetPool) -> Self {
        Self { id: pool.id, name: pool.name.into(), family: family_of(pool.ip_version), is_default: pool.is_default }
    }
}

/// Where a new address comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Allocator {
    Exact(IpAddr),
    Pool(Reference, Family),
    Default(Family),
}

impl Allocator {
    pub fn family(self) -> Family {
        match self {
            Self::Exact(ip) => Family::of(ip),
            Self::Pool(_, family) | Self::Default(family) => family,
        }
    }

    pub fn describe(self, kind: AddressKind) -> String {
        let pool = if kind == AddressKind::FloatingIp { "pool" } else { "subnet pool" };
        match self {
            Self::Exact(ip) => format!("the address {ip}"),
            Self::Default(family) => format!("an address from the default {family} {pool}"),
            Self::Pool(name, _) => format!("an address from {pool} {name}"),
        }
    }
}

#[derive(Clone, Debug)]
pub struct AntiAffinityGroup {
    /// Its policy is `fail`, so its running members are on different sleds. Otherwise Oxide only tries.
    pub is_strict: bool,
    pub instances: HashSet<Uuid>,
}
