//! The `failed` that a start leaves when it unwinds.

use std::time::Duration;

use oxide::types::InstanceState::*;
use oxide_sim::Failure;

use crate::harness::*;

#[tokio::test]
async fn a_start_unwinds_while_an_address_is_in_transition() {
    let h = Harness::new();
    h.stop("w1").await.unwrap();
    h.rack().set_restart_delay(FOREVER);
    h.rack().leave_attaching("web", "w1").unwrap();
    assert_eq!(refusal(h.start("w1").await), UNAVAILABLE);
    assert_eq!((h.view("w1").await.run_state, h.failure("w1")), (Failed, Some(Failure::StartUnwound)));
    h.attach("web", "w1").await.unwrap();
    h.start("w1").await.unwrap();
    assert_eq!((h.view("w1").await.run_state, h.failure("w1")), (Running, None));
}

#[tokio::test]
async fn it_allows_detach() {
    let h = Harness::new();
    h.attach("web", "w1").await.unwrap();
    h.rack().set_start_unwound("w1").unwrap();
    h.detach("web").await.unwrap();
    assert_eq!((h.holder("web"), h.view("w1").await.run_state), (None, Failed));
}

#[tokio::test]
async fn a_refused_stop_ends_auto_restart_unseen_until_a_start() {
    let h = Harness::new();
    h.rack().set_start_unwound("w1").unwrap();
    assert_eq!(refusal(h.stop("w1").await), invalid("instance state cannot be changed from state \"failed\""));
    h.rack().set_restart_cooldown(Duration::ZERO);
    let view = h.view("w1").await;
    assert_eq!((view.run_state, view.auto_restart_enabled), (Failed, true));
    assert!(h.rack().instance("w1").unwrap().stop_intended);

    h.start("w1").await.unwrap();
    assert_eq!(h.view("w1").await.run_state, Running);
    assert!(!h.rack().instance("w1").unwrap().stop_intended);
}
