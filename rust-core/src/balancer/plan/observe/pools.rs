//! What is known of a pool that an annotation or a setting names.

use uuid::Uuid;

use super::facts::Facts;
use crate::balancer::model::{Read, Retry};
use crate::balancer::plan::findings::{Reason, Unresolved};
use crate::base::naming::{self, Reference};
use crate::base::net::{AddressKind, Family};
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
        self.id == Some(address.pool) || address.has_mark(|mark| *mark.pool == *self.reference)
    }
}

impl<'a> Facts<'a> {
    /// `None` while it is being read.
    pub fn pool(&self, kind: AddressKind, reference: &str) -> Option<Result<NamedPool, &'a RackError>> {
        let is_hidden = |error: &RackError| kind == AddressKind::ExternalSubnet && error.fault == Fault::Forbidden;
        let known = self.input.inventory.pools.get(&(kind, reference.to_owned()));
        let lasts = match known {
            Some((_, Err(error))) if error.fault.is_transient() => self.rest(Retry::Read, 1),
            Some((_, Err(error))) if is_hidden(error) => self.settings.resync_period * 5,
            _ => self.settings.resync_period,
        };
        let unknown = NamedPool { reference: naming::reference(reference), id: None, family: None, is_default: false };
        Some(match self.latest(known, lasts, Read::Pool(kind, reference.to_owned()))? {
            Ok(pool) => {
                Ok(NamedPool { id: Some(pool.id), family: Some(pool.family), is_default: pool.is_default, ..unknown })
            }
            Err(error) if is_hidden(error) => {
                let by_claim = || self.claimed_pools.get(reference).map(|it| (it.pool, it.family()));
                let (id, family) = self.input.inventory.addresses.subnet_pool(reference).or_else(by_claim).unzip();
                Ok(NamedPool { id: id.or(reference.parse().ok()), family, ..unknown })
            }
            Err(error) => Err(error),
        })
    }

    /// Or its ID, if it cannot be read. `None` until that is known.
    pub fn pool_name(&self, address: &Address) -> Option<String> {
        let id = address.pool.to_string();
        let known = self.input.inventory.pools.get(&(address.kind, id.clone()));
        let known = self.latest(known, self.settings.resync_period * 5, Read::Pool(address.kind, id.clone()))?;
        Some(known.as_ref().map_or(id, |pool| pool.name.clone()))
    }

    /// Whether the family has a default pool. `None` while that is being read, or if the token may not.
    pub fn has_default_pool(&self, kind: AddressKind, family: Family) -> Option<bool> {
        let known = self.input.inventory.default_pools.get(&kind);
        Some(self.latest(known, self.settings.resync_period, Read::DefaultPools(kind))?.as_ref()?.contains(&family))
    }

    /// Each with its family. Where that cannot be read, one pool is taken to be of family `alone`, and two to be IPv4 and IPv6.
    pub fn pools(
        &self,
        kind: AddressKind,
        references: &[String],
        origin: &str,
        alone: Family,
    ) -> Result<Vec<(Family, NamedPool)>, Unresolved> {
        let what = if kind == AddressKind::FloatingIp { "" } else { "a subnet pool in routed mode, and " };
        let find = |reference: &String| {
            self.pool(kind, reference).ok_or(Unresolved::Waiting)?.map_err(|error| match error.fault {
                Fault::NotFound | Fault::Invalid => Unresolved::problem(
                    Reason::AllocationFailed,
                    format!("{origin}: cannot use pool {reference}, which must be {what}linked to the silo: {error}"),
                ),
                _ => Unresolved::problem(Reason::OxideUnavailable, error.to_string()),
            })
        };
        let pools: Vec<_> = references.iter().map(find).collect::<Result<_, _>>()?;
        let family = |index: usize| match pools.len() {
            2 if pools[1 - index].family.map_or(index == 0, |other| other == Family::V6) => Family::V4,
            2 => Family::V6,
            _ => alone,
        };
        Ok((0..pools.len()).map(|at| (pools[at].family.unwrap_or_else(|| family(at)), pools[at])).collect())
    }
}
