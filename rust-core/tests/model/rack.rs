//! The simulator's state machine as a [`Rack`], with latency and every way that a request can go wrong.

use std::time::Duration;

use async_trait::async_trait;
use oxide::types as sdk;
use oxide_ccm::rack::{Fault, Rack, RackError, RackResult};
use oxide_sim::{Api, ApiResult, DEFAULT_PROJECT, DEFAULT_TOKEN, Page};
use rand::Rng;
use tokio::time::sleep;
use uuid::Uuid;

use crate::invariants::{self, Write};
use crate::world::{SharedWorld, World};

pub struct FaultyRack(pub SharedWorld);

#[derive(PartialEq)]
pub enum Luck {
    Good,
    Refused,
    RequestLost,
    ReplyLost,
}

/// Waits as a network would, then draws this request's luck.
pub async fn travel(world: &SharedWorld) -> Luck {
    let latency = world.lock().rng.random_range(1..25);
    sleep(Duration::from_millis(latency)).await;
    let world = &mut *world.lock();
    match world.rng.random_bool(world.fault_rate).then(|| world.rng.random_range(0..3)) {
        None => Luck::Good,
        Some(0) => Luck::Refused,
        Some(1) => Luck::RequestLost,
        Some(_) => Luck::ReplyLost,
    }
}

impl FaultyRack {
    async fn exchange<T>(&self, effect: impl FnOnce(&mut World) -> ApiResult<T>) -> RackResult<T> {
        let no_reply = RackError::new(Fault::NoReply, "timed out");
        let luck = travel(&self.0).await;
        let result = match luck {
            Luck::Refused => return Err(RackError::new(Fault::Unavailable, "503")),
            Luck::RequestLost => return Err(no_reply),
            Luck::Good | Luck::ReplyLost => effect(&mut self.0.lock()),
        };
        // The reply takes time too, so a list can be outdated when it arrives.
        travel(&self.0).await;
        match luck {
            Luck::ReplyLost => Err(no_reply),
            _ => {
                result.map_err(|e| RackError::new(Fault::of_reply(e.status, e.code.as_deref(), &e.message), e.message))
            }
        }
    }

    async fn read<T>(&self, call: impl FnOnce(&Api) -> ApiResult<T>) -> RackResult<T> {
        self.exchange(|world| call(&world.rack.api(DEFAULT_TOKEN))).await
    }

    async fn write<T>(&self, write: Write, call: impl FnOnce(&mut Api) -> ApiResult<T>) -> RackResult<T> {
        self.exchange(|world| {
            let before: Vec<_> = world.rack.all_floating_ips().map(|address| address.id).collect();
            let subject = write.describe(world);
            invariants::before_write(world, &write);
            let result = call(&mut world.rack.api(DEFAULT_TOKEN));
            let made = world.rack.all_floating_ips().find(|address| !before.contains(&address.id)).cloned();
            world.ours.extend(made.as_ref().map(|address| address.id));
            let outcome = result.as_ref().map(|_| made.map(|address| address.ip)).map_err(|error| &error.message);
            world.log(format!("  oxide {subject}: {outcome:?}"));
            world.wrote();
            result
        })
        .await
    }
}

fn unused<T>() -> RackResult<T> {
    Err(RackError::new(Fault::Invalid, "the floating-IP loop has no use for this call"))
}

#[async_trait]
impl Rack for FaultyRack {
    fn project_name(&self) -> &str {
        DEFAULT_PROJECT
    }
    fn host(&self) -> &str {
        "model"
    }
    async fn pool(&self, name: &str) -> RackResult<sdk::SiloIpPool> {
        self.read(|api| api.ip_pool_view(name)).await
    }
    async fn pools(&self) -> RackResult<Vec<sdk::SiloIpPool>> {
        self.read(|api| api.ip_pool_list(Page::ALL)).await
    }
    async fn instances(&self) -> RackResult<Vec<sdk::Instance>> {
        self.read(|api| api.instance_list(DEFAULT_PROJECT, Page::ALL)).await
    }
    async fn instance(&self, id: Uuid) -> RackResult<sdk::Instance> {
        self.read(|api| api.instance_view(id)).await
    }
    async fn stop_instance(&self, id: Uuid) -> RackResult<sdk::Instance> {
        self.write(Write::Stop(id), |api| api.instance_stop(id)).await
    }
    async fn start_instance(&self, id: Uuid) -> RackResult<sdk::Instance> {
        self.write(Write::Start(id), |api| api.instance_start(id)).await
    }
    async fn instance_nics(&self, id: Uuid) -> RackResult<Vec<sdk::InstanceNetworkInterface>> {
        self.read(|api| api.instance_network_interface_list(id, Page::ALL)).await
    }
    async fn floating_ips(&self) -> RackResult<Vec<sdk::FloatingIp>> {
        self.read(|api| api.floating_ip_list(DEFAULT_PROJECT, Page::ALL)).await
    }
    async fn floating_ip(&self, id: Uuid) -> RackResult<sdk::FloatingIp> {
        self.read(|api| api.floating_ip_view(id)).await
    }
    async fn create_floating_ip(&self, body: sdk::FloatingIpCreate) -> RackResult<sdk::FloatingIp> {
        self.write(Write::Create(body.name.to_string()), |api| api.floating_ip_create(DEFAULT_PROJECT, body)).await
    }
    async fn update_floating_ip(&self, id: Uuid, body: sdk::FloatingIpUpdate) -> RackResult<sdk::FloatingIp> {
        self.write(Write::Update(id), |api| api.floating_ip_update(id, body)).await
    }
    async fn attach_floating_ip(&self, id: Uuid, instance: Uuid) -> RackResult<sdk::FloatingIp> {
        let body = sdk::FloatingIpAttach { kind: sdk::FloatingIpParentKind::Instance, parent: instance.into() };
        self.write(Write::Attach(id, instance), |api| api.floating_ip_attach(id, body)).await
    }
    async fn detach_floating_ip(&self, id: Uuid) -> RackResult<()> {
        self.write(Write::Detach(id), |api| api.floating_ip_detach(id).map(drop)).await
    }
    async fn delete_floating_ip(&self, id: Uuid) -> RackResult<()> {
        self.write(Write::Delete(id), |api| api.floating_ip_delete(id)).await
    }
    async fn vpcs(&self) -> RackResult<Vec<sdk::Vpc>> {
        self.read(|api| api.vpc_list(DEFAULT_PROJECT, Page::ALL)).await
    }
    async fn subnets(&self, vpc: Uuid) -> RackResult<Vec<sdk::VpcSubnet>> {
        self.read(|api| api.vpc_subnet_list(vpc, Page::ALL)).await
    }
    async fn subnet_nics(&self, subnet: Uuid) -> RackResult<Vec<sdk::InstanceNetworkInterface>> {
        self.read(|api| api.vpc_subnet_list_network_interfaces(subnet, Page::ALL)).await
    }
    async fn firewall_rules(&self, vpc: Uuid) -> RackResult<Vec<sdk::VpcFirewallRule>> {
        self.read(|api| Ok(api.vpc_firewall_rules_view(vpc)?.rules)).await
    }
    async fn replace_firewall_rules(&self, vpc: Uuid, rules: Vec<sdk::VpcFirewallRuleUpdate>) -> RackResult<()> {
        let body = sdk::VpcFirewallRuleUpdateParams { rules };
        self.write(Write::Firewall, |api| api.vpc_firewall_rules_update(vpc, body).map(drop)).await
    }

    async fn ping(&self) -> RackResult<()> {
        unused()
    }
    async fn current_user(&self) -> RackResult<sdk::CurrentUser> {
        unused()
    }
    async fn project(&self) -> RackResult<sdk::Project> {
        unused()
    }
    async fn external_ips(&self, _: Uuid) -> RackResult<Vec<sdk::ExternalIp>> {
        unused()
    }
    async fn routers(&self, _: Uuid) -> RackResult<Vec<sdk::VpcRouter>> {
        unused()
    }
    async fn routes(&self, _: Uuid) -> RackResult<Vec<sdk::RouterRoute>> {
        unused()
    }
    async fn create_route(&self, _: Uuid, _: sdk::RouterRouteCreate) -> RackResult<sdk::RouterRoute> {
        unused()
    }
    async fn delete_route(&self, _: Uuid) -> RackResult<()> {
        unused()
    }
}
