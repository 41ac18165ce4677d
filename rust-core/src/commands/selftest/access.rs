//! The connection, the two instances and the token's role.

use oxide::types as sdk;
use uuid::Uuid;

use super::report::{Report, Status, timed};
use super::temporary;
use crate::base::net::Family;
use crate::base::text;
use crate::config::Settings;
use crate::inventory::{Instance, Nic, Session};
use crate::rack::{Fault, Rack, RackResult, checked};

/// An instance that will hold the temporary addresses.
pub struct Host {
    pub instance: Instance,
    pub nic: Nic,
}

pub async fn connect(report: &mut Report, rack: &dyn Rack) -> Option<()> {
    report.subject = "rack".to_owned();
    report.succeeds("ping", "it serves this controller's API version", rack.ping(), |()| true).await?;
    report.succeeds("token", "the token is accepted", rack.current_user(), |_| true).await?;
    report.succeeds("project", "the project is readable", rack.project(), |_| true).await?;
    // This is half of the proof that a Node's instance is gone.
    report.is_refused("absent-instance", (Fault::NotFound, ""), rack.instance(Uuid::new_v4())).await
}

pub async fn find_hosts(report: &mut Report, session: &Session, references: &[String; 2]) -> Option<[Host; 2]> {
    report.subject = "rack".to_owned();
    let (all, _) = report.succeeds("instances", "they can be listed", session.rack.instances(), |_| true).await?;
    let mut hosts: Vec<Host> = Vec::new();
    for reference in references {
        report.subject = format!("instance {reference}");
        match find_host(session, &all, reference).await {
            Ok(host) if hosts.iter().any(|other| other.instance.id == host.instance.id) => {
                report.add(Status::Fail, "instance", None, "it is the other one again; name two instances");
            }
            Ok(host) => {
                let families = text::join(host.nic.ips.iter().map(|&ip| Family::of(ip)), " and ");
                report.add(Status::Ok, "instance", None, format!("{}, with {families}", host.instance.state));
                hosts.push(host);
            }
            Err(problem) => report.add(Status::Fail, "instance", None, problem),
        }
    }
    hosts.try_into().ok()
}

async fn find_host(session: &Session, all: &[sdk::Instance], reference: &str) -> Result<Host, String> {
    let instance = all.iter().find(|instance| *instance.name == reference || instance.id.to_string() == reference);
    let instance =
        Instance::from(instance.ok_or("the project has none of that name or ID; correct --instances")?.clone());
    if !instance.allows_address_changes() {
        return Err(format!("it is {}; name one that is running or stopped", instance.state));
    }
    let nics = session.read_nics(instance.id).await.map_err(|error| error.to_string())?;
    let nic = nics.into_iter().find(|nic| nic.primary).ok_or("it has no NIC; name one that has")?;
    Ok(Host { instance, nic })
}

/// Oxide has no call that names a role, so each is shown by a call that needs it.
pub async fn prove_role(report: &mut Report, rack: &dyn Rack, settings: &Settings, vpc: Uuid) -> Option<()> {
    const NEEDED: &str = "which firewall.enabled and routes.enabled need";
    report.subject = "role".to_owned();
    let (result, took) = timed(add_system_route(rack, vpc)).await?;
    let (status, detail) = match result {
        // A malformed request is refused too, but before the role is looked at.
        Err(error) if error.fault == Fault::Invalid && error.message.contains("system router") => {
            (Status::Ok, format!("the token has it, {NEEDED}"))
        }
        Err(error) if error.fault == Fault::Forbidden => {
            let status = if settings.firewall || settings.routes { Status::Fail } else { Status::Warn };
            (status, format!("the token lacks it, {NEEDED}"))
        }
        Err(error) => (Status::Fail, error.to_string()),
        Ok(None) => (Status::Fail, "the first instance's VPC shows no system router".to_owned()),
        Ok(Some(route)) => {
            let fate = rack
                .delete_route(route.id)
                .await
                .map_or_else(|error| format!("is left: {error}"), |()| "is deleted".into());
            (Status::Fail, format!("the system router should refuse a route, but took {}, which {fate}", *route.name))
        }
    };
    report.add(status, "collaborator", Some(took), detail);

    let (result, took) = timed(rack.pools()).await?;
    let (status, detail) = match result {
        Ok(_) => (Status::Ok, "the token has it, and can list pools".to_owned()),
        Err(error) if error.fault == Fault::Forbidden => {
            (Status::Skip, "the token lacks it, and the controller works without it".to_owned())
        }
        Err(error) => (Status::Fail, error.to_string()),
    };
    report.add(status, "silo-viewer", Some(took), detail);
    Some(())
}

/// Oxide checks the role first, and then refuses any route on a system router. So this changes nothing.
async fn add_system_route(rack: &dyn Rack, vpc: Uuid) -> RackResult<Option<sdk::RouterRoute>> {
    let routers = rack.routers(vpc).await?;
    let Some(system) = routers.iter().find(|router| router.kind == sdk::VpcRouterKind::System) else { return Ok(None) };
    let body = sdk::RouterRouteCreate {
        name: checked(&temporary::name())?,
        description: "From the selftest of oxide-cloud-controller-manager. Delete it.".to_owned(),
        // Reserved for documentation, so nothing uses it.
        destination: sdk::RouteDestination::IpNet(checked("192.0.2.255/32")?),
        target: sdk::RouteTarget::Drop,
    };
    rack.create_route(system.id, body).await.map(Some)
}
