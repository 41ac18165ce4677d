//! Floating IPs and external subnets.

use futures::stream::{self, StreamExt};

use super::scope::{CHANGED, Item, Outcome, Scope, is_running};
use crate::base::net::AddressKind;
use crate::commands::release::{Objection, release};
use crate::inventory::Address;
use crate::rack::RackResult;

const AT_ONCE: usize = 8;

pub async fn clean(scope: &Scope<'_>, kind: AddressKind) -> Vec<Item> {
    let addresses = match scope.session.api(kind).list().await {
        Ok(addresses) => addresses,
        Err(error) => return vec![Item::unlisted(kind, "", error)],
    };
    let work: Vec<_> = addresses.iter().map(|address| clean_one(scope, address)).collect();
    let items: Vec<_> = stream::iter(work).buffer_unordered(AT_ONCE).collect().await;
    items.into_iter().flatten().collect()
}

async fn clean_one(scope: &Scope<'_>, address: &Address) -> Option<Item> {
    let mark = scope.mark(&address.description)?;
    let mut item = Item::new(address.kind, &address.name, address.ip.to_string(), mark, None);
    let result = match scope.may_write() {
        true => release(scope.session, address, scope).await.map(|kept| kept.map(|()| Outcome::Removed)),
        false => scope.to(address).await.map(|objection| objection.map_or(Ok(Outcome::WouldRemove), Err)),
    };
    match result {
        Ok(Ok(outcome)) => item.end(outcome, ""),
        Ok(Err(objection)) => item.end(Outcome::Kept, objection),
        Err(error) if error.message.contains("failed state") => {
            item.end(Outcome::Failed, format!("{error}; stop or delete that instance, and run this again"));
        }
        Err(error) => item.end(Outcome::Failed, error),
    }
    Some(item)
}

impl Objection for Scope<'_> {
    async fn to(&self, address: &Address) -> RackResult<Option<String>> {
        let Some(mark) = self.mark(&address.description) else { return Ok(Some(CHANGED.to_owned())) };
        let mut needs = Vec::new();
        if mark.retain && !self.include_retained {
            needs.push(("it is retained".to_owned(), "--include-retained"));
        }
        if let Some(id) = address.instance.filter(|_| !self.include_running)
            && let Some(instance) = self.session.read_instance(id).await?.filter(|instance| is_running(instance.state))
        {
            needs.push((format!("instance {} is {}", instance.name, instance.state), "--include-running"));
        }
        let (causes, flags): (Vec<_>, Vec<_>) = needs.into_iter().unzip();
        Ok((!causes.is_empty()).then(|| format!("{}; add {}", causes.join(", and "), flags.join(" and "))))
    }
}
