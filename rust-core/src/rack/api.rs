//! The Oxide API, as far as we use it, for one project.

use std::time::Duration;

use async_trait::async_trait;
use oxide::types as sdk;
use uuid::Uuid;

use super::error::{Fault, RackError, RackResult};

/// How long an attach or a detach waits for its reply once it is sent. It then
/// ends in [`Fault::NoReply`], while Oxide's saga goes on.
pub const SAGA_PATIENCE: Duration = Duration::from_secs(2);

/// Lists are complete: all pages are read. A write is sent again only when
/// Oxide has said that it did not happen.
#[async_trait]
pub trait Rack: Send + Sync {
    /// The project as it was configured: a name or an ID.
    fn project_name(&self) -> &str;
    fn host(&self) -> &str;
    /// Later requests go on new connections. Those under way are not disturbed.
    fn reconnect(&self) {}
    /// What a read of one object has taken lately.
    fn round_trip(&self) -> Duration;
    async fn ping(&self) -> RackResult<()>;
    async fn current_user(&self) -> RackResult<sdk::CurrentUser>;
    /// The valid tokens of the token's user. The one in use is not marked.
    async fn access_tokens(&self) -> RackResult<Vec<sdk::DeviceAccessToken>> {
        Ok(Vec::new())
    }
    async fn project(&self) -> RackResult<sdk::Project>;
    async fn pool(&self, name_or_id: &str) -> RackResult<sdk::SiloIpPool>;
    async fn pools(&self) -> RackResult<Vec<sdk::SiloIpPool>>;

    async fn instances(&self) -> RackResult<Vec<sdk::Instance>>;
    async fn instance(&self, id: Uuid) -> RackResult<sdk::Instance>;
    async fn instance_named(&self, name: &sdk::Name) -> RackResult<sdk::Instance> {
        let named = self.instances().await?.into_iter().find(|instance| instance.name == *name);
        named.ok_or_else(|| RackError::new(Fault::NotFound, format!("there is no instance {}", **name)))
    }
    async fn stop_instance(&self, id: Uuid) -> RackResult<sdk::Instance>;
    async fn start_instance(&self, id: Uuid) -> RackResult<sdk::Instance>;
    async fn external_ips(&self, instance: Uuid) -> RackResult<Vec<sdk::ExternalIp>>;
    /// The floating IPs whose attach has finished. The same call as `external_ips`, for when traffic waits on it.
    async fn attached_floating_ips(&self, instance: Uuid) -> RackResult<Vec<sdk::FloatingIp>>;
    async fn instance_nics(&self, instance: Uuid) -> RackResult<Vec<sdk::InstanceNetworkInterface>>;

    async fn floating_ips(&self) -> RackResult<Vec<sdk::FloatingIp>>;
    async fn floating_ip(&self, id: Uuid) -> RackResult<sdk::FloatingIp>;
    async fn create_floating_ip(&self, body: sdk::FloatingIpCreate) -> RackResult<sdk::FloatingIp>;
    async fn update_floating_ip(&self, id: Uuid, body: sdk::FloatingIpUpdate) -> RackResult<sdk::FloatingIp>;
    async fn attach_floating_ip(&self, id: Uuid, instance: Uuid) -> RackResult<sdk::FloatingIp>;
    /// Oxide's reply still shows the old holder, so it is dropped.
    async fn detach_floating_ip(&self, id: Uuid) -> RackResult<()>;
    async fn delete_floating_ip(&self, id: Uuid) -> RackResult<()>;

    async fn subnet_pool(&self, name_or_id: &str) -> RackResult<sdk::SiloSubnetPool>;
    async fn subnet_pools(&self) -> RackResult<Vec<sdk::SiloSubnetPool>>;
    async fn external_subnets(&self) -> RackResult<Vec<sdk::ExternalSubnet>>;
    async fn external_subnet(&self, id: Uuid) -> RackResult<sdk::ExternalSubnet>;
    /// Those whose attach has finished.
    async fn attached_external_subnets(&self, instance: Uuid) -> RackResult<Vec<sdk::ExternalSubnet>>;
    async fn create_external_subnet(&self, body: sdk::ExternalSubnetCreate) -> RackResult<sdk::ExternalSubnet>;
    async fn update_external_subnet(
        &self,
        id: Uuid,
        body: sdk::ExternalSubnetUpdate,
    ) -> RackResult<sdk::ExternalSubnet>;
    async fn attach_external_subnet(&self, id: Uuid, instance: Uuid) -> RackResult<sdk::ExternalSubnet>;
    async fn detach_external_subnet(&self, id: Uuid) -> RackResult<sdk::ExternalSubnet>;
    async fn delete_external_subnet(&self, id: Uuid) -> RackResult<()>;

    async fn anti_affinity_groups(&self) -> RackResult<Vec<sdk::AntiAffinityGroup>>;
    async fn anti_affinity_members(&self, group: Uuid) -> RackResult<Vec<sdk::AntiAffinityGroupMember>>;

    async fn vpcs(&self) -> RackResult<Vec<sdk::Vpc>>;
    async fn subnets(&self, vpc: Uuid) -> RackResult<Vec<sdk::VpcSubnet>>;
    async fn subnet_nics(&self, subnet: Uuid) -> RackResult<Vec<sdk::InstanceNetworkInterface>>;
    async fn firewall_rules(&self, vpc: Uuid) -> RackResult<Vec<sdk::VpcFirewallRule>>;
    async fn replace_firewall_rules(&self, vpc: Uuid, rules: Vec<sdk::VpcFirewallRuleUpdate>) -> RackResult<()>;
    async fn routers(&self, vpc: Uuid) -> RackResult<Vec<sdk::VpcRouter>>;
    async fn routes(&self, router: Uuid) -> RackResult<Vec<sdk::RouterRoute>>;
    /// A route that was listed, as it is now.
    async fn route(&self, listed: &sdk::RouterRoute) -> RackResult<sdk::RouterRoute> {
        let now = self.routes(listed.vpc_router_id).await?.into_iter().find(|route| route.id == listed.id);
        now.ok_or_else(|| RackError::new(Fault::NotFound, format!("there is no route {}", *listed.name)))
    }
    async fn create_route(&self, router: Uuid, body: sdk::RouterRouteCreate) -> RackResult<sdk::RouterRoute>;
    async fn delete_route(&self, id: Uuid) -> RackResult<()>;
}

/// Turns Oxide's "no such object" into `None`. Lost access looks the same.
pub fn found<T>(result: RackResult<T>) -> RackResult<Option<T>> {
    match result {
        Err(error) if error.fault == Fault::NotFound => Ok(None),
        other => other.map(Some),
    }
}

pub fn floating_only(external: Vec<sdk::ExternalIp>) -> Vec<sdk::FloatingIp> {
    let floating = |external| match external {
        sdk::ExternalIp::Floating {
            description,
            id,
            instance_id,
            ip,
            ip_pool_id,
            name,
            project_id,
            time_created,
            time_modified,
        } => Some(sdk::FloatingIp {
            description,
            id,
            instance_id,
            ip,
            ip_pool_id,
            name,
            project_id,
            time_created,
            time_modified,
        }),
        _ => None,
    };
    external.into_iter().filter_map(floating).collect()
}

/// Converts text to one of the SDK's checked string types.
pub fn checked<T: std::str::FromStr>(text: &str) -> RackResult<T> {
    text.parse().map_err(|_| RackError::new(Fault::Invalid, format!("Oxide does not accept {text:?}")))
}
