//! The temporary addresses: how they are told from all others, and their removal.

use tokio::time::Instant;
use uuid::Uuid;

use super::report::{Report, Status};
use crate::base::naming;
use crate::base::net::AddressKind;
use crate::commands::release::{Objection, release};
use crate::inventory::{Address, Session};
use crate::rack::RackResult;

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

/// Removes every temporary address of a kind, or with `yes` off names them. It goes on after Ctrl-C.
/// A list finds those too whose creation had no reply. Returns whether that list could be read.
pub async fn remove_all(
    report: &mut Report,
    session: &Session,
    kind: AddressKind,
    check: &'static str,
    yes: bool,
) -> bool {
    const AGAIN: &str = "run selftest again with --yes";
    report.subject = kind.to_string();
    let addresses = match session.api(kind).list().await {
        Ok(addresses) => addresses,
        Err(error) => {
            report.add(Status::Fail, check, None, format!("{error}; to remove any {PREFIX}* address, {AGAIN}"));
            return false;
        }
    };
    for address in addresses.iter().filter(|address| is_temporary(address)) {
        if !yes {
            report.add(Status::Plan, check, None, format!("would release {address}, which an earlier run left"));
            continue;
        }
        let began = Instant::now();
        let (status, detail) = match release(session, address, &OnlyTemporary).await {
            Ok(Ok(())) => (Status::Ok, format!("released {address}")),
            Ok(Err(objection)) => (Status::Warn, format!("{address} is left: {objection}")),
            Err(error) => (Status::Fail, format!("{address} is left: {error}; {AGAIN}")),
        };
        report.add(status, check, Some(began.elapsed()), detail);
    }
    true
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
