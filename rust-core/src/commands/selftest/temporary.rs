//! The temporary addresses: how they are told from all others, and their removal.

use parking_lot::Mutex;
use tokio::time::Instant;
use uuid::Uuid;

use super::report::{Report, Status};
use crate::base::naming;
use crate::base::net::AddressKind;
use crate::commands::release::{Objection, release};
use crate::inventory::{Address, AddressApi, Allocator, Session};
use crate::rack::RackResult;

const AGAIN: &str = "run selftest again with --yes";
const PREFIX: &str = "selftest-";
/// It is neither a mark nor upstream's description, so no controller adopts or releases the address.
pub const DESCRIPTION: &str =
    "Temporary, from the selftest of oxide-cloud-controller-manager. Its next run deletes it.";

/// Upstream goes by names alone, and each of its own has at least two dashes.
pub fn name() -> String {
    format!("{PREFIX}{}", naming::digest(&Uuid::new_v4().to_string()))
}

/// The trial pads the description with dots. Any other edit makes the address its editor's.
fn is_temporary(address: &Address) -> bool {
    let padding = address.description.strip_prefix(DESCRIPTION);
    address.name.starts_with(PREFIX) && padding.is_some_and(|padding| padding.chars().all(|c| c == '.'))
}

struct OnlyTemporary;

impl Objection for OnlyTemporary {
    async fn to(&self, address: &Address) -> RackResult<Option<String>> {
        Ok((!is_temporary(address)).then(|| "someone has changed its name or description".to_owned()))
    }
}

/// This run made it, whatever the rack has stored as its name and description.
struct MadeHere;

impl Objection for MadeHere {
    fn to(&self, _: &Address) -> impl Future<Output = RackResult<Option<String>>> + Send {
        std::future::ready(Ok(None))
    }
}

/// Creates and deletes one trial's addresses, and knows which are left.
pub struct Created<'a> {
    pub api: AddressApi<'a>,
    left: Mutex<Vec<Address>>,
}

impl<'a> Created<'a> {
    pub fn new(api: AddressApi<'a>) -> Self {
        Self { api, left: Mutex::default() }
    }

    pub async fn create(&self, name: &str, from: Allocator) -> RackResult<Address> {
        self.api.create(name, DESCRIPTION, from).await.inspect(|made| self.left.lock().push(made.clone()))
    }

    pub async fn delete(&self, id: Uuid) -> RackResult<()> {
        self.api.delete(id).await.inspect(|()| self.left.lock().retain(|address| address.id != id))
    }

    /// Releases those that are left. A list then finds any whose creation had no reply. It goes on after Ctrl-C.
    pub async fn clean_up(self, report: &mut Report, session: &Session) {
        const CHECK: &str = "clean-up";
        let (kind, left) = (self.api.kind, self.left.into_inner());
        report.subject = kind.to_string();
        for address in &left {
            remove(report, session, address, CHECK, &MadeHere).await;
        }
        for address in list(report, session, kind, CHECK).await.unwrap_or_default() {
            if left.iter().all(|tried| tried.id != address.id) {
                remove(report, session, &address, CHECK, &OnlyTemporary).await;
            }
        }
    }
}

/// Removes what an earlier run left of a kind, or with `yes` off names it. Returns whether the list could be read.
pub async fn remove_earlier(report: &mut Report, session: &Session, kind: AddressKind, yes: bool) -> bool {
    const CHECK: &str = "earlier-run";
    report.subject = kind.to_string();
    let Some(addresses) = list(report, session, kind, CHECK).await else { return false };
    for address in &addresses {
        match yes {
            true => remove(report, session, address, CHECK, &OnlyTemporary).await,
            false => {
                report.add(Status::Plan, CHECK, None, format!("would release {address}, which an earlier run left"))
            }
        }
    }
    true
}

async fn list(report: &mut Report, session: &Session, kind: AddressKind, check: &'static str) -> Option<Vec<Address>> {
    match session.api(kind).list().await {
        Ok(addresses) => Some(addresses.into_iter().filter(is_temporary).collect()),
        Err(error) => {
            report.add(Status::Fail, check, None, format!("{error}; to remove any {PREFIX}* address, {AGAIN}"));
            None
        }
    }
}

async fn remove(
    report: &mut Report,
    session: &Session,
    address: &Address,
    check: &'static str,
    objection: &impl Objection,
) {
    let began = Instant::now();
    let (status, detail) = match release(session, address, objection).await {
        Ok(Ok(())) => (Status::Ok, format!("released {address}")),
        Ok(Err(objection)) => (Status::Warn, format!("{address} is left: {objection}")),
        Err(error) => (Status::Fail, format!("{address} is left: {error}; {AGAIN}")),
    };
    report.add(status, check, Some(began.elapsed()), detail);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::mark;

    #[test]
    fn no_controller_takes_one_for_its_own() {
        assert!(!DESCRIPTION.starts_with(mark::UPSTREAM));
        assert!(naming::is_legal(&name()));
        assert!(name().matches('-').count() < naming::plain("a", "b", "c").matches('-').count());
    }
}
