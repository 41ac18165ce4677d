//! Faults, and the record of what clients did.

use std::time::Duration;

use futures::future::join_all;
use oxide::prelude::*;
use oxide_sim::Operation::*;
use oxide_sim::{DEFAULT_TOKEN, Fault, Scope};

use crate::harness::*;

#[tokio::test]
async fn a_fault_skips_fires_and_runs_out() {
    let h = Harness::new();
    h.sim().add_fault(Fault { skip: 1, times: 2, ..Fault::error(Ping, 503) }).unwrap();
    for expected in ["200", UNAVAILABLE, UNAVAILABLE, "200"] {
        assert_eq!(h.get("/v1/ping").await, expected);
        assert_eq!(h.get("/v1/me").await, "200");
    }
    assert_eq!(h.sim().counters().total.faults, 2);
}

#[tokio::test]
async fn a_fault_can_single_out_an_instance_however_it_is_named() {
    let h = Harness::new();
    let fault = Fault { operation: Scope::Writes, instance: Some("w1".into()), status: Some(500), ..Fault::default() };
    h.sim().add_fault(fault).unwrap();
    let w1 = h.rack().instance("w1").unwrap().id;
    assert_eq!(h.get(&format!("/v1/instances/{w1}")).await, "200");
    assert_eq!(refusal(h.attach("web", &w1.to_string()).await), INTERNAL);
    h.attach("web", "w2").await.unwrap();
    h.rack().force_holder("web", Some("w1")).unwrap();
    assert_eq!(refusal(h.detach("web").await), INTERNAL);

    let writes = h.sim().writes();
    let log: Vec<_> = writes.iter().map(|w| (w.operation, &*w.object, &*w.instance, w.applied, w.status)).collect();
    assert_eq!(
        log,
        [
            (FloatingIpAttach, "web", "w1", false, 500),
            (FloatingIpAttach, "web", "w2", true, 202),
            (FloatingIpDetach, "web", "w1", false, 500),
        ]
    );
    let tally = h.sim().counters().by_token[DEFAULT_TOKEN];
    assert_eq!((tally.calls, tally.writes), (4, 3));
}

#[tokio::test]
async fn a_lost_reply_leaves_the_write_in_place() {
    let h = Harness::new();
    h.sim().add_fault(Fault::lost_reply(FloatingIpAttach)).unwrap();
    let error = h.attach("web", "w1").await.unwrap_err();
    assert!(matches!(error, oxide::Error::CommunicationError(_)), "{error:?}");
    assert_eq!(h.holder("web").as_deref(), Some("w1"));
}

#[tokio::test]
async fn a_held_write_takes_effect_after_its_client_has_left() {
    let h = Harness::new();
    for fault in
        [Fault { hang: true, ..Fault::default() }, Fault { delay: Duration::from_secs(3600), ..Fault::default() }]
    {
        h.rack().force_holder("web", None).unwrap();
        h.sim().reset_counters();
        let id = h.sim().add_fault(fault).unwrap();
        give_up(h.attach("web", "w1"), || h.sim().counters().total.faults == 1).await;
        assert_eq!(h.holder("web"), None);
        h.sim().remove_fault(id);
        eventually(|| h.holder("web").is_some()).await;
    }
}

#[tokio::test]
async fn the_peak_counts_calls_in_flight_together() {
    let h = Harness::new();
    h.sim().add_fault(Fault { hang: true, ..Fault::default() }).unwrap();
    let release = async {
        eventually(|| h.sim().counters().in_flight == 5).await;
        h.sim().clear_faults();
    };
    let (replies, ()) = tokio::join!(join_all([(); 5].map(|()| h.get("/v1/ping"))), release);
    assert_eq!(replies, ["200"; 5]);
    let counters = h.sim().counters();
    assert_eq!((counters.peak_in_flight, counters.in_flight, counters.calls(Ping)), (5, 0, 5));
}

#[tokio::test]
async fn a_proxy_page_does_not_decode_and_an_echo_shows_the_token() {
    let h = Harness::new();
    h.sim().add_fault(Fault { html: true, ..Fault::on(Ping) }).unwrap();
    h.sim().add_fault(Fault { echo_authorization: true, ..Fault::default() }).unwrap();
    let error = h.client.ping().send().await.unwrap_err();
    assert!(matches!(error, oxide::Error::InvalidResponsePayload(..)), "{error:?}");
    assert!(h.get("/v1/me").await.contains(&format!("Bearer {DEFAULT_TOKEN}")));
}
