//! What is known of a pool that an annotation or a setting names.

use uuid::Uuid;

use super::context::Context;
use super::findings::Unresolved;
use crate::balancer::model::read::Read;
use crate::balancer::model::retry::Retry;
use crate::base::naming::{self, Reference};
use crate::base::net::{AddressKind, Family};
use crate::cluster::events::Reason;
use crate::inventory::Address;
use crate::rack::{Fault, RackError};

/// A token with no role on the silo may allocate from a subnet pool and not look it up. Then only its addresses tell.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NamedPool {
    pub reference: Reference,
    pub id: Option<Uuid>,
    pub family: Option<Family>,
    pub is_default: bool,
}

impl NamedPool {
    pub fn of(address: &Address) -> Self {
        let (id, family) = (Some(address.pool), Some(address.family()));
        Self { reference: naming::reference(address.pool), id, family, is_default: false }
    }

    pub fn has(&self, address: &Address) -> bool {
        self.id == Some(address.pool) || address.mark.as_ref().is_some_and(|mark| *mark.pool == *self.reference)
    }
}

/// `None` while it is being read.
pub fn look_up<'a>(cx: &Context<'a>, kind: AddressKind, reference: &str) -> Option<Result<NamedPool, &'a RackError>> {
    let known = cx.inventory.pools.get(&(kind, reference.to_owned()));
    let is_hidden = |error: &RackError| kind == AddressKind::ExternalSubnet && error.fault == Fault::Forbidden;
    let lasts = match known {
        Some((_, Err(error))) if error.fault.is_transient() => cx.rest(Retry::Read, 1),
        Some((_, Err(error))) if is_hidden(error) => cx.settings.resync_period * 5,
        _ => cx.settings.resync_period,
    };
    cx.keep_fresh(known.map(|(read, _)| *read), lasts, || Read::Pool(kind, reference.to_owned()));
    let unknown = NamedPool { reference: naming::reference(reference), id: None, family: None, is_default: false };
    Some(match &known?.1 {
        Ok(pool) => {
            Ok(NamedPool { id: Some(pool.id), family: Some(pool.family), is_default: pool.is_default, ..unknown })
        }
        Err(error) if is_hidden(error) => {
            let (id, family) = cx.inventory.addresses.subnet_pool(reference).unzip();
            Ok(NamedPool { id: id.or(reference.parse().ok()), family, ..unknown })
        }
        Err(error) => Err(error),
    })
}

/// Each with its family. Where that cannot be read, one pool is taken to be of family `alone`, and two to be IPv4 and IPv6.
pub fn with_families(
    cx: &Context,
    kind: AddressKind,
    references: &[String],
    origin: &str,
    alone: Family,
) -> Result<Vec<(Family, NamedPool)>, Unresolved> {
    let find = |reference: &String| {
        look_up(cx, kind, reference).ok_or(Unresolved::Waiting)?.map_err(|error| match error.fault {
            Fault::NotFound | Fault::Invalid => {
                let mode = kind.mode();
                let what = if kind == AddressKind::FloatingIp {
                    String::new()
                } else {
                    format!("a subnet pool in {mode} mode, and ")
                };
                let message =
                    format!("{origin}: cannot use pool {reference}, which must be {what}linked to the silo: {error}");
                Unresolved::problem(Reason::AllocationFailed, message)
            }
            _ => Unresolved::problem(Reason::OxideUnavailable, error.to_string()),
        })
    };
    let pools: Vec<_> = references.iter().map(find).collect::<Result<_, _>>()?;
    let family = |index: usize| match pools.len() {
        2 if pools[1 - index].family.map_or(index == 0, |other| other == Family::V6) => Family::V4,
        2 => Family::V6,
        _ => alone,
    };
    Ok(pools.iter().enumerate().map(|(index, &pool)| (pool.family.unwrap_or_else(|| family(index)), pool)).collect())
}
