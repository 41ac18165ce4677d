//! One temporary address, from its creation to its release.

use std::time::Duration;

use uuid::Uuid;

use super::access::Host;
use super::allocation;
use super::report::{Report, Status};
use super::temporary::{self, Created, DESCRIPTION};
use crate::base::net::AddressKind::{ExternalSubnet, FloatingIp};
use crate::commands::release::follow;
use crate::inventory::{Address, AddressApi, Allocator};
use crate::rack::{Fault, RackResult};

/// The most that Oxide stores, and that a mark may need.
const LONGEST_DESCRIPTION: usize = 512;
const INVALID: (Fault, &str) = (Fault::Invalid, "");
const NOT_FOUND: (Fault, &str) = (Fault::NotFound, "");

pub struct Trial<'a> {
    pub report: &'a mut Report,
    pub api: AddressApi<'a>,
    pub created: &'a Created<'a>,
    pub address: Address,
}

impl Trial<'_> {
    /// Stops at the first call that later ones need and that fails. The caller removes what is left.
    pub async fn run(mut self, from: Allocator, [first, second]: &[Host; 2]) -> Option<()> {
        let (api, id) = (self.api, self.address.id);
        self.check_allocation(from).await?;
        self.attach("attach", first).await?;
        self.check_attached(first, second).await?;

        let detach = self.detach("detach", first).await?;
        let attach = self.attach("attach-second", second).await?;
        let route = format!("the detach from {} and the attach to {}", first.instance.name, second.instance.name);
        self.report.add(Status::Ok, "move", Some(detach + attach), route);

        self.detach("detach-second", second).await?;
        match api.kind {
            FloatingIp => {
                let again = api.rack.detach_floating_ip(id);
                self.report.succeeds("detach-free", "it succeeds and changes nothing", again, |()| true).await?;
            }
            ExternalSubnet => {
                let again = api.rack.detach_external_subnet(id);
                self.report.is_refused("detach-free", (Fault::Invalid, "is not attached"), again).await?;
            }
        }
        self.report.succeeds("delete", "it is deleted", self.created.delete(id), |()| true).await?;
        self.report.is_refused("view-deleted", NOT_FOUND, api.read(id)).await?;
        self.report.is_refused("delete-again", NOT_FOUND, self.created.delete(id)).await?;

        let (name, ip) = (&self.address.name, self.address.ip);
        let (exact, assumed) = (self.created.create(name, Allocator::Exact(ip)), "its name and IP are free again");
        let (again, _) = self.report.succeeds("create-exact", assumed, exact, |made| made.ip == ip).await?;
        self.report.succeeds("delete-exact", "it is deleted", self.created.delete(again.id), |()| true).await.map(drop)
    }

    async fn check_allocation(&mut self, from: Allocator) -> Option<()> {
        let (api, address, report) = (self.api, &self.address, &mut *self.report);
        let is_listed =
            |all: &Vec<Address>| all.iter().any(|listed| (listed.id, listed.ip) == (address.id, address.ip));
        report.succeeds("list", "it is in the project's list at once", api.list(), is_listed).await?;
        // A pool with no room may be the first thing that Oxide objects to.
        if allocation::second(report, self.created, address, from).await? {
            report
                .is_refused("name-taken", (Fault::AlreadyExists, ""), self.created.create(&address.name, from))
                .await?;
        }
        let words = if api.kind == FloatingIp { "not available" } else { "overlaps" };
        let (name, exact) = (temporary::name(), Allocator::Exact(address.ip));
        report.is_refused("address-taken", (Fault::Invalid, words), self.created.create(&name, exact)).await
    }

    async fn check_attached(&mut self, holder: &Host, other: &Host) -> Option<()> {
        let (api, id, holder) = (self.api, self.address.id, holder.instance.id);
        let again = attach(api, id, holder);
        self.report
            .succeeds("attach-again", "it succeeds and changes nothing", again, |&shown| shown == Some(holder))
            .await?;
        self.report.is_refused("attach-elsewhere", INVALID, api.attach(id, other.instance.id)).await?;
        self.report.is_refused("delete-attached", INVALID, self.created.delete(id)).await?;

        let (name, description) = (temporary::name(), format!("{DESCRIPTION:.<LONGEST_DESCRIPTION$}"));
        let assumed = format!("it takes a new name and {LONGEST_DESCRIPTION} characters of description while attached");
        let is_stored =
            |now: &Address| (&now.name, &now.description, now.instance) == (&name, &description, Some(holder));
        let update = api.update(id, Some(&name), &description);
        self.address = self.report.succeeds("update", &assumed, update, is_stored).await?.0;
        Some(())
    }

    async fn attach(&mut self, check: &'static str, host: &Host) -> Option<Duration> {
        let (instance, assumed) = (host.instance.id, format!("it is attached to {}", host.instance.name));
        let call = attach(self.api, self.address.id, instance);
        let (_, took) = self.report.succeeds(check, &assumed, call, |&shown| shown == Some(instance)).await?;
        self.look("view-attached", host, true).await.map(|()| took)
    }

    async fn detach(&mut self, check: &'static str, host: &Host) -> Option<Duration> {
        let (call, assumed) =
            (detach(self.api, self.address.id), format!("it is detached from {}", host.instance.name));
        let (_, took) = self.report.succeeds(check, &assumed, call, Option::is_none).await?;
        self.look("view-detached", host, false).await.map(|()| took)
    }

    /// The controller takes a reply to mean that the work is done.
    async fn look(&mut self, check: &'static str, host: &Host, is_attached: bool) -> Option<()> {
        let (api, id, instance) = (self.api, self.address.id, host.instance.id);
        let both = async { tokio::try_join!(api.read(id), api.attached_ids(instance)) };
        let agree = |(address, attached): &(Address, Vec<Uuid>)| {
            address.instance == is_attached.then_some(instance) && attached.contains(&id) == is_attached
        };
        let assumed = "the address and the instance's list both have the change at once";
        self.report.succeeds(check, assumed, both, agree).await.map(drop)
    }
}

/// Returns the instance that the reply shows. A slow attach has no reply, and is followed by reading.
async fn attach(api: AddressApi<'_>, id: Uuid, instance: Uuid) -> RackResult<Option<Uuid>> {
    let reply = match api.kind {
        FloatingIp => api.rack.attach_floating_ip(id, instance).await.map(|shown| shown.instance_id),
        ExternalSubnet => api.rack.attach_external_subnet(id, instance).await.map(|shown| shown.instance_id),
    };
    or_follow(api, id, Some(instance), reply).await
}

/// As [`attach`]. A floating IP's reply still shows the old holder, so nothing goes by it.
async fn detach(api: AddressApi<'_>, id: Uuid) -> RackResult<Option<Uuid>> {
    let reply = match api.kind {
        FloatingIp => api.rack.detach_floating_ip(id).await.map(|()| None),
        ExternalSubnet => api.rack.detach_external_subnet(id).await.map(|shown| shown.instance_id),
    };
    or_follow(api, id, None, reply).await
}

/// Only the lack of a reply is excused. One that is malformed or an error is a finding.
async fn or_follow(
    api: AddressApi<'_>,
    id: Uuid,
    goal: Option<Uuid>,
    reply: RackResult<Option<Uuid>>,
) -> RackResult<Option<Uuid>> {
    match reply {
        Err(error) if error.fault == Fault::NoReply => follow(api, id, goal, error).await.map(|()| goal),
        other => other,
    }
}
