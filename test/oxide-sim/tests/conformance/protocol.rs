//! Versions, names, selectors, paging and the shape of errors.

use futures::TryStreamExt;
use http::Method;
use oxide::prelude::*;
use oxide::types::NameOrIdSortMode::*;
use serde_json::{Value, json};

use crate::harness::*;

#[tokio::test]
async fn an_old_rack_refuses_the_version_before_routing_and_auth() {
    let mut h = Harness::new();
    h.sim().set_api_version("2026032500.0.0".parse().unwrap());
    h.use_token("wrong");
    let refused = format!("{MALFORMED}: server does not support this API version: 2026060800.0.0");
    assert_eq!(refusal(h.client.current_user_view().send().await), refused);
    let with_version = |path, version| summary(h.raw(Method::GET, path).header("api-version", version));
    assert_eq!(with_version("/nowhere", "2026060800.0.0").await, refused);
    assert_eq!(with_version("/v1/ping", "2026021301.0.0").await, "200");
    assert_starts(with_version("/v1/ping", "latest").await, MALFORMED);
    assert_eq!(h.get("/v1/ping").await, "200");
}

#[tokio::test]
async fn errors_carry_the_request_id_and_omit_an_absent_code() {
    let h = Harness::new();
    let response = h.raw(Method::GET, "/v1/nowhere").send().await.unwrap();
    assert_eq!(response.status(), 404);
    let id = response.headers()["x-request-id"].to_str().unwrap().to_owned();
    assert_eq!(response.json::<Value>().await.unwrap(), json!({"request_id": id, "message": "Not Found"}));
    assert!(h.client.ping().send().await.unwrap().headers().contains_key("x-request-id"));
}

#[tokio::test]
async fn bad_syntax_is_refused_before_auth() {
    let mut h = Harness::new();
    h.use_token("wrong");
    for name in ["webApp", "a0123456789abcdef0123456789abcde"] {
        assert_starts(refusal(h.create(name, json!({"type": "auto"})).await), MALFORMED);
    }
    assert_starts(h.get("/v1/instances/wOne?project=demo").await, MALFORMED);
    assert_starts(h.get("/v1/instances").await, MALFORMED);
    let huge = json!({"name": "big", "description": "x".repeat(1 << 20)}).to_string();
    for body in ["{".into(), huge] {
        let request = h.raw(Method::POST, "/v1/floating-ips?project=demo").body(body);
        assert_starts(summary(request).await, MALFORMED);
    }
}

#[tokio::test]
async fn a_name_may_be_long_or_contain_a_uuid() {
    let h = Harness::new();
    for name in ["a".repeat(63), format!("lb-{}", uuid::Uuid::nil())] {
        assert_eq!(*h.create(&name, json!({"type": "auto"})).await.unwrap().name, name);
    }
}

#[tokio::test]
async fn an_id_stands_alone_and_a_name_needs_its_parents() {
    let h = Harness::new();
    let w1 = h.rack().instance("w1").unwrap();
    let vpc = h.rack().vpc("").unwrap();
    assert_eq!(
        refusal(h.client.instance_view().instance(w1.id).project("demo").send().await),
        invalid("when providing instance as an ID project should not be specified")
    );
    for path in [
        format!("instances/{}", w1.id.simple()),
        format!("instances/w1?project={}", w1.project_id),
        format!("vpc-subnets/default?vpc={}", vpc.id),
        "vpc-subnets/default?vpc=default&project=demo".into(),
    ] {
        assert_eq!(h.get(&format!("/v1/{path}")).await, "200", "{path}");
    }
    for path in [
        "instances/w1".into(),
        "floating-ips/web".into(),
        "vpc-subnets/default?vpc=default".into(),
        format!("vpc-subnets/default?vpc={}&project=demo", vpc.id),
        format!("vpc-subnets/{}?vpc=default", vpc.subnets[0].id),
        format!("vpc-router-routes?router={}&project=demo", vpc.routers[0].id),
    ] {
        assert_starts(h.get(&format!("/v1/{path}")).await, INVALID);
    }
}

#[tokio::test]
async fn every_page_but_an_empty_one_has_a_token() {
    let h = Harness::new();
    for n in 0..99 {
        h.add_instance(&format!("n{n}"));
    }
    let first = h.client.instance_list().project("demo").send().await.unwrap().into_inner();
    assert_eq!(first.items.len(), 100);
    let next = |token: Option<String>| h.client.instance_list().project("ignored").page_token(token.unwrap()).send();
    let second = next(first.next_page).await.unwrap().into_inner();
    assert_eq!(second.items.iter().map(|item| item.name.as_str()).collect::<Vec<_>>(), ["w2"]);
    let third = next(second.next_page).await.unwrap();
    assert!(third.items.is_empty() && third.next_page.is_none());

    assert_eq!(h.get("/v1/instances?project=demo&limit=20000").await, "200");
    assert_starts(h.get("/v1/instances?project=demo&limit=0").await, MALFORMED);
    assert_starts(h.get("/v1/instances?page_token=corrupt").await, MALFORMED);
}

#[tokio::test]
async fn the_sort_order_holds_across_capped_pages() {
    let h = Harness::new();
    for name in ["b", "a", "d", "c"] {
        h.add_floating_ip(name);
    }
    h.sim().set_page_limit(2);
    let mut expected = h.rack().floating_ips();
    for sort in [NameAscending, NameDescending, IdAscending] {
        match sort {
            NameAscending => expected.sort_by_key(|item| item.name.clone()),
            NameDescending => expected.reverse(),
            IdAscending => expected.sort_by_key(|item| item.id),
        }
        h.sim().reset_counters();
        let stream = h.client.floating_ip_list().project("demo").sort_by(sort).stream();
        let listed: Vec<_> = stream.map_ok(|item| item.id).try_collect().await.unwrap();
        assert_eq!(listed, expected.iter().map(|item| item.id).collect::<Vec<_>>());
        let total = h.sim().counters().total;
        assert_eq!((total.calls, total.items_listed), (4, 5));
    }
}
