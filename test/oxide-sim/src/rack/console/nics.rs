//! Network interfaces and their private addresses.

use std::net::IpAddr;

use ipnet::IpNet;
use oxide::types::{InstanceNetworkInterface, IpVersion, PrivateIpStack, PrivateIpv4Stack, PrivateIpv6Stack};
use serde::Deserialize;
use uuid::Uuid;

use super::{InstanceInfo, child, or};
use crate::rack::Subnet;
use crate::rack::addresses::{Range, offset, private_ip};
use crate::rack::names::{parse, parse_name};
use crate::{ApiError, ApiResult, DEFAULT_NAME, Rack};

const AUTO: &str = "auto";
const MAX_NICS: usize = 8;
/// Oxide keeps the first addresses of every subnet for itself.
const RESERVED_ADDRESSES: u32 = 5;

/// The default is an automatic IPv4 address on the default subnet.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct NicSpec {
    /// `net0`, `net1` and so on, when empty.
    pub name: String,
    pub vpc: String,
    pub subnet: String,
    /// An address, `auto`, or empty for none.
    pub ipv4: String,
    pub ipv6: String,
    /// Falls to the first NIC when none sets it.
    pub primary: bool,
    pub transit_ips: Vec<IpNet>,
}

impl NicSpec {
    pub fn dual_stack() -> Self {
        Self { ipv4: AUTO.into(), ipv6: AUTO.into(), ..Self::default() }
    }

    fn transit<T: std::str::FromStr<Err: std::fmt::Display>>(&self, like: IpAddr) -> ApiResult<Vec<T>> {
        let blocks = self.transit_ips.iter().filter(|block| block.addr().is_ipv4() == like.is_ipv4());
        blocks.map(|block| parse(&block.to_string())).collect()
    }

    fn stack(&self, subnet: &Subnet) -> ApiResult<PrivateIpStack> {
        let ipv4 = if self.ipv6.is_empty() { or(&self.ipv4, AUTO) } else { &self.ipv4 };
        let (mut v4, mut v6) = (None, None);
        for (wanted, block) in [ipv4, &self.ipv6].into_iter().zip(subnet.blocks) {
            match subnet.choose(block, wanted)? {
                Some(any @ IpAddr::V4(ip)) => v4 = Some(PrivateIpv4Stack { ip, transit_ips: self.transit(any)? }),
                Some(any @ IpAddr::V6(ip)) => v6 = Some(PrivateIpv6Stack { ip, transit_ips: self.transit(any)? }),
                None if self.transit::<IpNet>(block.addr())?.is_empty() => {}
                None => {
                    return Err(ApiError::invalid("a transit IP needs an address of its version"));
                }
            }
        }
        Ok(match (v4, v6) {
            (Some(v4), Some(v6)) => PrivateIpStack::DualStack { v4, v6 },
            (Some(v4), None) => PrivateIpStack::V4(v4),
            (None, Some(v6)) => PrivateIpStack::V6(v6),
            (None, None) => unreachable!("IPv4 is automatic when there is no IPv6"),
        })
    }
}

impl Subnet {
    fn choose(&self, block: IpNet, wanted: &str) -> ApiResult<Option<IpAddr>> {
        let ip = match wanted {
            "" => return Ok(None),
            AUTO => {
                let first = offset(block.network(), RESERVED_ADDRESSES);
                Range { first, last: block.broadcast() }.lowest_free(&self.used)
            }
            given => Some(parse(given)?).filter(|ip| block.contains(ip) && !self.used.contains(ip)),
        };
        ip.map(Some).ok_or_else(|| ApiError::invalid(format_args!("address {wanted} is not free in {block}")))
    }
}

fn addresses(nic: &InstanceNetworkInterface) -> impl Iterator<Item = IpAddr> {
    [IpVersion::V4, IpVersion::V6].into_iter().filter_map(|version| private_ip(nic, version))
}

impl Rack {
    /// Replaces an instance's NICs, whatever its state.
    pub fn set_nics(&mut self, instance: &str, nics: &[NicSpec]) -> ApiResult<InstanceInfo> {
        let id = self.instance_at(instance)?;
        let old = self.remove_nics(id);
        if let Err(error) = self.add_nics(id, nics) {
            self.remove_nics(id);
            old.into_iter().try_for_each(|nic| self.insert_nic(nic))?;
            return Err(error);
        }
        Ok(self.instance_info(id))
    }

    pub(super) fn add_nics(&mut self, instance: Uuid, specs: &[NicSpec]) -> ApiResult<()> {
        if specs.len() > MAX_NICS || specs.iter().filter(|spec| spec.primary).count() > 1 {
            return Err(ApiError::invalid("an instance has up to 8 NICs, and one is primary"));
        }
        let primary = specs.iter().position(|spec| spec.primary).unwrap_or(0);
        for (slot, spec) in specs.iter().enumerate() {
            let project = self.instances[instance].parent;
            let vpc_id = child(&self.vpcs, project, or(&spec.vpc, DEFAULT_NAME))?;
            let subnet_id = child(&self.subnets, vpc_id, or(&spec.subnet, DEFAULT_NAME))?;
            let (id, now) = (self.new_id(), self.now());
            let [.., high, middle, low] = self.serial.to_be_bytes();
            self.insert_nic(InstanceNetworkInterface {
                id,
                name: parse_name(or(&spec.name, &format!("net{slot}")))?,
                description: String::new(),
                instance_id: instance,
                vpc_id,
                subnet_id,
                mac: parse(&format!("A8:40:25:{:02X}:{middle:02X}:{low:02X}", 0xf0 | high))?,
                primary: slot == primary,
                ip_stack: spec.stack(&self.subnets[subnet_id].value)?,
                time_created: now,
                time_modified: now,
            })?;
        }
        Ok(())
    }

    fn insert_nic(&mut self, nic: InstanceNetworkInterface) -> ApiResult<()> {
        self.nics.insert(nic.instance_id, nic.id, &nic.name, nic.clone())?;
        let subnet = self.subnets.value_mut(nic.subnet_id);
        subnet.nics.insert(nic.id);
        subnet.used.extend(addresses(&nic));
        Ok(())
    }

    pub(super) fn remove_nics(&mut self, instance: Uuid) -> Vec<InstanceNetworkInterface> {
        let nics: Vec<_> = self.nics.children(instance).map(|row| row.value.clone()).collect();
        for nic in &nics {
            self.nics.remove(nic.id);
            let subnet = self.subnets.value_mut(nic.subnet_id);
            subnet.nics.remove(&nic.id);
            for ip in addresses(nic) {
                subnet.used.remove(&ip);
            }
        }
        nics
    }
}
