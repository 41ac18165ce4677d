//! Where the temporary addresses come from, and what it means when Oxide gives none.

use super::report::{Report, Status, timed};
use super::temporary::{self, Created, DESCRIPTION};
use crate::base::naming::Reference;
use crate::base::net::{AddressKind, Family};
use crate::inventory::{Address, AddressApi, Allocator};
use crate::rack::{Fault, RackError};

const RELEASE_20: &str = "Oxide says that a new name is taken, as release 20 does beside a single address; routed mode needs rack release 21 or later";

/// One list for each address to try. It has several entries where a pool's family can only be found by trying.
pub async fn sources(
    report: &mut Report,
    api: AddressApi<'_>,
    pools: &[Reference],
    families: &[Family],
) -> Vec<Vec<Allocator>> {
    if pools.is_empty() {
        return families.iter().map(|&family| vec![Allocator::Default(family)]).collect();
    }
    let mut sources = Vec::new();
    for &pool in pools {
        let families = match api.pool(&pool).await {
            Ok(known) => vec![known.family],
            Err(error) if error.fault == Fault::NotFound => {
                let (status, detail) = refusal(api.kind, Allocator::Pool(pool, families[0]), &error);
                report.subject = api.kind.to_string();
                report.add(status, "pool", None, detail);
                continue;
            }
            Err(_) => families.to_vec(),
        };
        sources.push(families.into_iter().map(|family| Allocator::Pool(pool, family)).collect());
    }
    sources
}

/// The address to try, from the first of `choices` that gives one.
pub async fn first(report: &mut Report, created: &Created<'_>, choices: &[Allocator]) -> Option<(Address, Allocator)> {
    let api = created.api;
    for (index, &from) in choices.iter().enumerate() {
        report.subject = format!("{} {}", from.family(), api.kind);
        let name = temporary::name();
        let (result, took) = timed(created.create(&name, from)).await?;
        let (status, detail) = match &result {
            Ok(made) => {
                let is_as_asked =
                    (&made.name, made.description.as_str(), made.family()) == (&name, DESCRIPTION, from.family());
                match is_as_asked && made.is_single && made.instance.is_none() {
                    true => (Status::Ok, format!("{} is one free address, named and described as asked", made.ip)),
                    false => (Status::Fail, format!("{made} is not one free address, named and described as asked")),
                }
            }
            Err(error) if error.fault == Fault::Invalid && index + 1 < choices.len() => continue,
            Err(error) => refusal(api.kind, from, error),
        };
        report.add(status, "create", Some(took), detail);
        return result.ok().map(|address| (address, from));
    }
    None
}

/// A second address beside the first, which release 20 cannot give of a subnet pool. Returns whether there is room.
pub async fn second(report: &mut Report, created: &Created<'_>, first: &Address, from: Allocator) -> Option<bool> {
    let (result, took) = timed(created.create(&temporary::name(), from)).await?;
    let (status, detail) = match &result {
        Ok(made) if made.ip != first.ip => (Status::Ok, format!("{} is another address", made.ip)),
        Ok(made) => (Status::Fail, format!("{} was given out twice", made.ip)),
        Err(error) if is_exhausted(error) => (Status::Warn, format!("the pool has no second address: {error}")),
        Err(error) => refusal(created.api.kind, from, error),
    };
    report.add(status, "create-second", Some(took), detail);
    let Ok(made) = result else { return Some(false) };
    report.succeeds("delete-second", "it is deleted", created.delete(made.id), |()| true).await.map(|_| true)
}

fn is_exhausted(error: &RackError) -> bool {
    error.fault == Fault::NoCapacity || (error.fault == Fault::Invalid && error.message.contains("Could not allocate"))
}

fn refusal(kind: AddressKind, from: Allocator, error: &RackError) -> (Status, String) {
    let (flag, has_no_default) = match kind {
        AddressKind::FloatingIp => ("--pool", error.fault == Fault::NotFound && error.message.contains("default")),
        AddressKind::ExternalSubnet => ("--subnet-pool", error.message.contains("no linked default pool")),
    };
    match error.fault {
        _ if has_no_default && matches!(from, Allocator::Default(_)) => {
            (Status::Skip, format!("the silo has no default pool for it; name one with {flag}"))
        }
        Fault::AlreadyExists if kind == AddressKind::ExternalSubnet => (Status::Warn, RELEASE_20.to_owned()),
        Fault::NotFound => (Status::Fail, format!("{error}; correct {flag}, or have the pool linked to the silo")),
        Fault::Invalid if is_exhausted(error) => {
            (Status::Fail, format!("{error}; the pool is full, or allows no single addresses: ask the rack's operator"))
        }
        fault if fault.is_ambiguous() => {
            (Status::Fail, format!("{error}; if it is made later, the next run releases it"))
        }
        _ => (Status::Fail, error.to_string()),
    }
}
