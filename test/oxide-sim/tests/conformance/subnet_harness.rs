//! The harness's calls on external subnets.

use oxide::prelude::*;
use oxide::types::{ExternalSubnet, ExternalSubnetAttach, ExternalSubnetCreate};
use oxide_sim::AddressKind::ExternalSubnet as KIND;
use oxide_sim::{AddressSpec, Addresses, ApiResult, Attachment, PoolSpec};
use serde_json::{Value, json};

use crate::harness::*;

impl Harness {
    /// Also has the free subnet `net`, which is 198.18.64.0/32.
    pub fn with_subnet() -> Self {
        let h = Self::new();
        h.subnets(|subnets| subnets.add(AddressSpec::named("net")));
        h
    }

    #[track_caller]
    pub fn subnets<T>(&self, action: impl FnOnce(&mut Addresses) -> ApiResult<T>) -> T {
        action(&mut self.rack().addresses(KIND)).unwrap()
    }

    pub fn add_subnet_pool(&self, name: &str, members: &[&str]) -> uuid::Uuid {
        self.subnets(|subnets| subnets.add_pool(PoolSpec::new(name, members))).id
    }

    pub fn subnet_attachment(&self, subnet: &str) -> Attachment {
        self.subnets(|subnets| subnets.get(subnet)).attachment
    }

    pub async fn create_subnet(&self, name: &str, allocator: Value) -> Reply<ExternalSubnet> {
        let body: ExternalSubnetCreate = typed(json!({"name": name, "description": "", "allocator": allocator}));
        self.client.external_subnet_create().project("demo").body(body).send().await
    }

    pub async fn view_subnet(&self, subnet: &str) -> Reply<ExternalSubnet> {
        self.client.external_subnet_view().project("demo").external_subnet(subnet).send().await
    }

    pub async fn attach_subnet(&self, subnet: &str, instance: &str) -> Reply<ExternalSubnet> {
        let body = ExternalSubnetAttach { instance: instance.parse().unwrap() };
        self.client.external_subnet_attach().project("demo").external_subnet(subnet).body(body).send().await
    }

    pub async fn detach_subnet(&self, subnet: &str) -> Reply<ExternalSubnet> {
        self.client.external_subnet_detach().project("demo").external_subnet(subnet).send().await
    }

    pub async fn delete_subnet(&self, subnet: &str) -> Reply<()> {
        self.client.external_subnet_delete().project("demo").external_subnet(subnet).send().await
    }

    /// The names on the instance's own list.
    pub async fn subnets_of(&self, instance: &str) -> Vec<String> {
        let list = self.client.instance_external_subnet_list().project("demo").instance(instance).send().await.unwrap();
        assert_eq!(list.next_page, None);
        list.items.iter().map(|subnet| subnet.name.to_string()).collect()
    }
}
