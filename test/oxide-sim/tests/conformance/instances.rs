//! Instances, their NICs and their external addresses.

use futures::TryStreamExt;
use oxide::prelude::*;
use oxide::types::InstanceState::*;
use oxide::types::{ExternalIp, NameOrIdSortMode};
use serde_json::json;

use crate::harness::*;

#[tokio::test]
async fn stopping_a_failed_instance_frees_its_floating_ips() {
    let h = Harness::new();
    h.attach("web", "w1").await.unwrap();
    let view = || h.client.instance_view().project("demo").instance("w1").send();
    let before = view().await.unwrap();
    assert_eq!((before.ncpus.0, before.memory.0, before.run_state), (4, 16 << 30, Running));
    h.rack().set_state("w1", Failed).unwrap();
    assert!(view().await.unwrap().time_run_state_updated > before.time_run_state_updated);

    let stopped = h.client.instance_stop().instance(before.id).send().await.unwrap();
    assert_eq!(stopped.run_state, Stopped);
    assert_eq!(h.holder("web").as_deref(), Some("w1"));
    h.detach("web").await.unwrap();
    h.client.instance_start().instance(before.id).send().await.unwrap();
    assert_eq!(view().await.unwrap().run_state, Running);
}

#[tokio::test]
async fn deleting_an_instance_detaches_and_keeps_its_floating_ips() {
    let h = Harness::new();
    let id = h.attach("web", "w1").await.unwrap().instance_id.unwrap();
    h.rack().delete_instance("w1").unwrap();
    assert_eq!(h.holder("web"), None);
    assert_ne!(h.add_instance("w1"), id);
    assert_eq!(
        refusal(h.client.instance_view().instance(id).send().await),
        not_found(&format!("instance with id \"{id}\""))
    );
}

#[tokio::test]
async fn external_ips_come_in_three_kinds_on_one_page() {
    let h = Harness::new();
    h.rack().add_instance(typed(json!({"name": "w3", "ephemeral_ips": ["v4"]}))).unwrap();
    h.attach("web", "w3").await.unwrap();
    let page = h.client.instance_external_ip_list().project("demo").instance("w3").send().await.unwrap();
    assert_eq!(page.next_page, None);
    let items = page.items.iter().map(|item| match item {
        ExternalIp::Snat { first_port, last_port, .. } => format!("snat {first_port}-{last_port}"),
        ExternalIp::Floating { ip, name, .. } => format!("{} {ip}", **name),
        ExternalIp::Ephemeral { ip, .. } => format!("ephemeral {ip}"),
    });
    assert_eq!(items.collect::<Vec<_>>(), ["snat 32768-49151", "web 203.0.113.1", "ephemeral 203.0.113.2"]);
}

#[tokio::test]
async fn nics_are_listed_by_name_and_the_primary_need_not_be_first() {
    let h = Harness::new();
    let nics: Vec<_> = typed(json!([
        {"name": "main", "ipv4": "172.30.1.1", "ipv6": "auto", "transit_ips": ["10.244.0.0/16"]},
        {"name": "extra", "ipv6": "auto"},
    ]));
    h.rack().set_nics("w1", &nics).unwrap();
    let page = h.client.instance_network_interface_list().project("demo").instance("w1").send().await.unwrap();
    let items: Vec<_> = page.items.iter().map(|nic| json!([nic.primary, nic.ip_stack])).collect();
    let main = json!({
        "v4": {"ip": "172.30.1.1", "transit_ips": ["10.244.0.0/16"]},
        "v6": {"ip": "fd00:1122:3344::5", "transit_ips": []},
    });
    assert_eq!(
        items,
        [
            json!([false, {"type": "v6", "value": {"ip": "fd00:1122:3344::6", "transit_ips": []}}]),
            json!([true, {"type": "dual_stack", "value": main}]),
        ]
    );
}

#[tokio::test]
async fn only_paging_by_id_finds_all_of_a_subnets_nics() {
    let h = Harness::new();
    h.sim().set_page_limit(1);
    for (sort, found) in [(NameOrIdSortMode::IdAscending, 2), (NameOrIdSortMode::NameAscending, 1)] {
        let request = h.client.vpc_subnet_list_network_interfaces().project("demo").vpc("default");
        let nics: Vec<_> = request.subnet("default").sort_by(sort).stream().try_collect().await.unwrap();
        assert_eq!(nics.len(), found, "{sort}");
    }
}
