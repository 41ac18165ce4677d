//! The routes of one VPC's custom routers.

use std::collections::BTreeMap;

use futures::future::join_all;
use oxide::types as sdk;
use uuid::Uuid;

use super::scope::{Item, Outcome, Scope};
use crate::rack::{RackResult, found};

const KIND: &str = "route";
/// How many deletions are sent together after one read.
const AT_ONCE: usize = 16;

pub async fn clean(scope: &Scope<'_>, vpc: &sdk::Vpc) -> Vec<Item> {
    let routers = match scope.session.rack.routers(vpc.id).await {
        Ok(routers) => routers,
        Err(error) => return vec![Item::unlisted(KIND, &format!("VPC {}", *vpc.name), error)],
    };
    let mut items = Vec::new();
    for router in routers.iter().filter(|router| router.kind == sdk::VpcRouterKind::Custom) {
        let (place, mut seen) = (format!("router {}/{}", *vpc.name, *router.name), BTreeMap::new());
        let result = clean_router(scope, router.id, &place, &mut seen).await;
        items.extend(seen.into_values().chain(result.err().map(|error| Item::unlisted(KIND, &place, error))));
    }
    items
}

async fn clean_router(scope: &Scope<'_>, router: Uuid, place: &str, seen: &mut BTreeMap<Uuid, Item>) -> RackResult<()> {
    let rack = &scope.session.rack;
    loop {
        let (running, routes) = (scope.running().await?, rack.routes(router).await?);
        // What has not been tried is judged again by each read.
        seen.retain(|_, item| matches!(item.outcome, Outcome::Removed | Outcome::Failed));
        for route in routes {
            let Some(mark) = scope.mark(&route.description) else { continue };
            let target = match &route.target {
                sdk::RouteTarget::Instance(name) => Some(name.as_str()),
                _ => None,
            };
            let item = Item::new(KIND, &route.name, place.to_owned(), mark, scope.objection([target], &running));
            seen.entry(route.id).or_insert(item);
        }
        let due: Vec<_> = seen.iter_mut().filter(|(_, item)| item.is_due()).collect();
        let is_last = due.len() <= AT_ONCE;
        if !scope.may_write() {
            return Ok(());
        }
        let results = join_all(due.iter().take(AT_ONCE).map(|(id, _)| rack.delete_route(**id))).await;
        for ((_, item), result) in due.into_iter().zip(results) {
            match found(result) {
                Ok(_) => item.end(Outcome::Removed, ""),
                Err(error) => item.end(Outcome::Failed, error),
            }
        }
        if is_last {
            return Ok(());
        }
    }
}
