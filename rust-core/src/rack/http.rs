//! [`Rack`] through the Oxide SDK.

use std::sync::Arc;

use async_trait::async_trait;
use oxide::prelude::*;
use oxide::types::{self as sdk, NameOrId};
use uuid::Uuid;

use super::api::{Rack, checked};
use super::error::RackResult;
use super::gate::Gate;
use super::gate::Priority::{Bulk, Urgent};
use super::transport::{self, Retry, Transport};
use crate::base::lease::Lease;
use crate::config::credentials::Credentials;
use crate::telemetry::metrics::Metrics;

const PAGE_SIZE: u32 = 5_000;

pub struct HttpRack {
    client: oxide::Client,
    transport: Transport,
    host: String,
    project: NameOrId,
    project_name: String,
}

impl HttpRack {
    pub fn new(credentials: &Credentials, version: &str, gate: Arc<Gate>, metrics: Arc<Metrics>) -> RackResult<Self> {
        Ok(Self {
            client: transport::connect(credentials, version)?,
            transport: Transport::new(credentials, gate, metrics),
            host: credentials.host.clone(),
            project: checked(&credentials.project)?,
            project_name: credentials.project.clone(),
        })
    }

    /// Writes are sent only while it is held.
    pub fn with_lease(mut self, lease: Arc<Lease>) -> Self {
        self.transport.lease = lease;
        self
    }
}

/// One request. The SDK's method is named for the operation, which labels the metrics.
macro_rules! send {
    ($rack:ident, $priority:expr, $retry:ident, $operation:ident $(.$parameter:ident($value:expr))*) => {
        $rack.transport.send(stringify!($operation), $priority, Retry::$retry, || {
            $rack.client.$operation()$(.$parameter($value))*.send()
        })
    };
}

/// Every page, in order of ID so that a rename in between cannot hide an item.
/// A page token stands for the query's parameters, but not for one in the path, which goes in brackets.
macro_rules! list {
    ($rack:ident, $priority:expr, $operation:ident $([$path:ident($id:expr)])? $(.$parameter:ident($value:expr))*) => {
        $rack.transport.list(
            stringify!($operation),
            $priority,
            |token| {
                let request = $rack.client.$operation()$(.$path($id))?.limit(PAGE_SIZE);
                match token {
                    Some(token) => request.page_token(token),
                    None => request$(.$parameter($value))*.sort_by(sdk::NameOrIdSortMode::IdAscending),
                }
                .send()
            },
            |page| (page.items, page.next_page),
        )
    };
}

#[async_trait]
impl Rack for HttpRack {
    fn project_name(&self) -> &str {
        &self.project_name
    }

    fn host(&self) -> &str {
        &self.host
    }

    async fn ping(&self) -> RackResult<()> {
        send!(self, Urgent, Read, ping).await.map(drop)
    }

    async fn current_user(&self) -> RackResult<sdk::CurrentUser> {
        send!(self, Urgent, Read, current_user_view).await
    }

    async fn project(&self) -> RackResult<sdk::Project> {
        send!(self, Urgent, Read, project_view.project(self.project.clone())).await
    }

    async fn pool(&self, name_or_id: &str) -> RackResult<sdk::SiloIpPool> {
        let pool: NameOrId = checked(name_or_id)?;
        send!(self, Urgent, Read, ip_pool_view.pool(pool.clone())).await
    }

    async fn pools(&self) -> RackResult<Vec<sdk::SiloIpPool>> {
        list!(self, Bulk, ip_pool_list).await
    }

    async fn instances(&self) -> RackResult<Vec<sdk::Instance>> {
        list!(self, Urgent, instance_list.project(self.project.clone())).await
    }

    async fn instance(&self, id: Uuid) -> RackResult<sdk::Instance> {
        send!(self, Urgent, Read, instance_view.instance(id)).await
    }

    // No retry: the instance may have left `failed` in the meantime.
    async fn stop_instance(&self, id: Uuid) -> RackResult<sdk::Instance> {
        send!(self, Urgent, Never, instance_stop.instance(id)).await
    }

    async fn start_instance(&self, id: Uuid) -> RackResult<sdk::Instance> {
        send!(self, Urgent, Write, instance_start.instance(id)).await
    }

    async fn external_ips(&self, instance: Uuid) -> RackResult<Vec<sdk::ExternalIp>> {
        Ok(send!(self, Bulk, Read, instance_external_ip_list.instance(instance)).await?.items)
    }

    async fn instance_nics(&self, instance: Uuid) -> RackResult<Vec<sdk::InstanceNetworkInterface>> {
        list!(self, Bulk, instance_network_interface_list.instance(instance)).await
    }

    async fn floating_ips(&self) -> RackResult<Vec<sdk::FloatingIp>> {
        list!(self, Urgent, floating_ip_list.project(self.project.clone())).await
    }

    async fn floating_ip(&self, id: Uuid) -> RackResult<sdk::FloatingIp> {
        send!(self, Urgent, Read, floating_ip_view.floating_ip(id)).await
    }

    async fn create_floating_ip(&self, body: sdk::FloatingIpCreate) -> RackResult<sdk::FloatingIp> {
        send!(self, Bulk, Write, floating_ip_create.project(self.project.clone()).body(body.clone())).await
    }

    async fn update_floating_ip(&self, id: Uuid, body: sdk::FloatingIpUpdate) -> RackResult<sdk::FloatingIp> {
        send!(self, Bulk, Write, floating_ip_update.floating_ip(id).body(body.clone())).await
    }

    async fn attach_floating_ip(&self, id: Uuid, instance: Uuid) -> RackResult<sdk::FloatingIp> {
        let body = sdk::FloatingIpAttach { kind: sdk::FloatingIpParentKind::Instance, parent: instance.into() };
        send!(self, Urgent, Write, floating_ip_attach.floating_ip(id).body(body.clone())).await
    }

    // No retry: detach names no instance, so each try needs its own look at the holder.
    async fn detach_floating_ip(&self, id: Uuid) -> RackResult<()> {
        send!(self, Urgent, Never, floating_ip_detach.floating_ip(id)).await.map(drop)
    }

    async fn delete_floating_ip(&self, id: Uuid) -> RackResult<()> {
        send!(self, Bulk, Write, floating_ip_delete.floating_ip(id)).await
    }

    async fn vpcs(&self) -> RackResult<Vec<sdk::Vpc>> {
        list!(self, Urgent, vpc_list.project(self.project.clone())).await
    }

    async fn subnets(&self, vpc: Uuid) -> RackResult<Vec<sdk::VpcSubnet>> {
        list!(self, Urgent, vpc_subnet_list.vpc(vpc)).await
    }

    async fn subnet_nics(&self, subnet: Uuid) -> RackResult<Vec<sdk::InstanceNetworkInterface>> {
        list!(self, Urgent, vpc_subnet_list_network_interfaces[subnet(subnet)]).await
    }

    async fn firewall_rules(&self, vpc: Uuid) -> RackResult<Vec<sdk::VpcFirewallRule>> {
        Ok(send!(self, Urgent, Read, vpc_firewall_rules_view.vpc(vpc)).await?.rules)
    }

    // No retry: each write of the whole set needs a read of its own.
    async fn replace_firewall_rules(&self, vpc: Uuid, rules: Vec<sdk::VpcFirewallRuleUpdate>) -> RackResult<()> {
        let body = sdk::VpcFirewallRuleUpdateParams { rules };
        send!(self, Urgent, Never, vpc_firewall_rules_update.vpc(vpc).body(body.clone())).await.map(drop)
    }

    async fn routers(&self, vpc: Uuid) -> RackResult<Vec<sdk::VpcRouter>> {
        list!(self, Bulk, vpc_router_list.vpc(vpc)).await
    }

    async fn routes(&self, router: Uuid) -> RackResult<Vec<sdk::RouterRoute>> {
        list!(self, Bulk, vpc_router_route_list.router(router)).await
    }

    async fn create_route(&self, router: Uuid, body: sdk::RouterRouteCreate) -> RackResult<sdk::RouterRoute> {
        send!(self, Bulk, Write, vpc_router_route_create.router(router).body(body.clone())).await
    }

    async fn delete_route(&self, id: Uuid) -> RackResult<()> {
        send!(self, Bulk, Write, vpc_router_route_delete.route(id)).await
    }
}
