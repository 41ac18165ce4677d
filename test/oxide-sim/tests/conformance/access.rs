//! Tokens, roles and silos.

use chrono::{TimeDelta, Utc};
use futures::TryStreamExt;
use http::Method;
use oxide::prelude::*;
use oxide_sim::{DEFAULT_TOKEN, Role, TokenSpec};
use serde_json::json;

use crate::harness::*;

#[tokio::test]
async fn bad_tokens_all_look_alike() {
    let mut h = Harness::new();
    h.rack().set_token_revoked(DEFAULT_TOKEN, true).unwrap();
    for token in [DEFAULT_TOKEN, "oxide-token-unknown", "no-prefix", ""] {
        h.use_token(token);
        assert_eq!(
            refusal(h.client.current_user_view().send().await),
            "401 Unauthorized: credentials missing or invalid"
        );
        h.client.ping().send().await.unwrap();
    }
}

#[tokio::test]
async fn a_token_lists_its_users_valid_tokens_until_it_expires() {
    let mut h = Harness::new();
    let expiry = Utc::now() + TimeDelta::days(1);
    h.rack().add_token(TokenSpec::with_role(Role::Admin)).unwrap();
    let second = h.rack().add_token_of_same_user(DEFAULT_TOKEN).unwrap();
    h.rack().set_token_expiry(DEFAULT_TOKEN, Some(expiry)).unwrap();
    h.sim().set_page_limit(1);
    let expiries = async |h: &Harness| {
        let mut tokens: Vec<_> = h.client.current_user_access_token_list().stream().try_collect().await.unwrap();
        assert!(tokens.is_sorted_by_key(|token| token.id));
        tokens.sort_by_key(|token| token.time_created);
        tokens.iter().map(|token| token.time_expires).collect::<Vec<_>>()
    };
    assert_eq!(expiries(&h).await, [Some(expiry), None]);

    h.rack().advance_clock(expiry);
    assert_eq!(h.get("/v1/me/access-tokens").await, "401 Unauthorized: credentials missing or invalid");
    h.use_token(&second);
    assert_eq!(expiries(&h).await, [None]);
    assert_eq!(h.get("/v1/projects/demo").await, "200");
}

#[tokio::test]
async fn no_access_looks_like_absence() {
    let h = Harness::new();
    let id = h.rack().instance("w1").unwrap().id;
    h.rack().set_role(DEFAULT_TOKEN, "demo", None).unwrap();
    for (path, what) in [
        (format!("instances/{id}"), format!("instance with id \"{id}\"")),
        ("instances/w1?project=demo".into(), "instance with name \"w1\"".into()),
        ("instances/w1?project=typo".into(), "project with name \"typo\"".into()),
        ("floating-ips/web?project=demo".into(), "floating-ip with name \"web\"".into()),
        ("instances?project=demo".into(), "project with name \"demo\"".into()),
        ("projects/demo".into(), "project with name \"demo\"".into()),
    ] {
        assert_eq!(h.get(&format!("/v1/{path}")).await, not_found(&what));
    }
    assert_eq!(*h.client.current_user_view().send().await.unwrap().silo_name, "default");
}

#[tokio::test]
async fn each_role_allows_more() {
    let h = Harness::new();
    for (role, attach, firewall) in [
        (Role::Viewer, FORBIDDEN, FORBIDDEN),
        (Role::LimitedCollaborator, "202", FORBIDDEN),
        (Role::Collaborator, "202", "200"),
    ] {
        h.rack().set_role(DEFAULT_TOKEN, "demo", Some(role)).unwrap();
        let rules = "/v1/vpc-firewall-rules?project=demo&vpc=default";
        assert_eq!(h.get(rules).await, "200");
        assert_eq!(summary(h.raw(Method::PUT, rules).json(&json!({}))).await, firewall);
        let request = h.raw(Method::POST, "/v1/floating-ips/web/attach?project=demo");
        assert_eq!(summary(request.json(&json!({"kind": "instance", "parent": "w1"}))).await, attach);
    }
}

#[tokio::test]
async fn listing_pools_takes_a_silo_role_which_reaches_every_project() {
    let h = Harness::new();
    h.rack().add_project("other").unwrap();
    assert_eq!(refusal(h.client.ip_pool_list().send().await), FORBIDDEN);
    assert!(h.client.ip_pool_view().pool("default").send().await.unwrap().is_default);
    assert_starts(h.get("/v1/projects/other").await, "404");

    h.rack().set_silo_role(DEFAULT_TOKEN, Some(Role::Viewer)).unwrap();
    assert_eq!(h.client.ip_pool_list().send().await.unwrap().items.len(), 1);
    assert_eq!(h.get("/v1/projects/other").await, "200");
}

#[tokio::test]
async fn silos_see_nothing_of_each_other() {
    let mut h = Harness::new();
    let ours = h.rack().state();
    h.rack().add_silo("other").unwrap();
    let namesake = h.rack().add_project("other/demo").unwrap();
    let admin = TokenSpec { silo: "other".into(), silo_role: Some(Role::Admin), ..TokenSpec::default() };
    let token = h.rack().add_token(admin).unwrap();
    h.use_token(&token);

    assert_eq!(h.client.project_view().project("demo").send().await.unwrap().id, namesake.id);
    assert!(h.client.instance_list().project("demo").send().await.unwrap().items.is_empty());
    for (path, kind, id) in [
        ("projects", "project", ours.projects[0].id),
        ("instances", "instance", ours.instances[0].id),
        ("ip-pools", "ip-pool", ours.pools[0].id),
    ] {
        assert_eq!(h.get(&format!("/v1/{path}/{id}")).await, not_found(&format!("{kind} with id \"{id}\"")));
    }
}
