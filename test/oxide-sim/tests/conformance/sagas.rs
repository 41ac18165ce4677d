//! What can be seen and done while an attach or a detach is under way.

use std::time::{Duration, Instant};

use oxide::prelude::*;
use oxide::types::ExternalIp;
use oxide_sim::Attachment::*;
use oxide_sim::Operation::FloatingIpAttach;
use oxide_sim::{Fault, Outstanding};

use crate::harness::*;

impl Harness {
    /// Whether the view of `web` names an instance, and whether `w1` lists it.
    async fn web_is_shown(&self) -> (bool, bool) {
        let view = self.client.floating_ip_view().project("demo").floating_ip("web").send().await.unwrap();
        let list = self.client.instance_external_ip_list().project("demo").instance("w1").send().await.unwrap();
        (view.instance_id.is_some(), list.items.iter().any(|item| matches!(item, ExternalIp::Floating { .. })))
    }
}

#[tokio::test]
async fn a_saga_takes_its_time_and_a_refusal_does_not() {
    let h = Harness::new();
    let (time, began) = (Duration::from_millis(100), Instant::now());
    h.sim().set_saga_time(time);
    h.attach("web", "w1").await.unwrap();
    assert!(began.elapsed() >= time);
    h.sim().set_saga_time(FOREVER);
    assert_starts(refusal(h.attach("web", "w2").await), INVALID);
}

#[tokio::test]
async fn an_attach_shows_its_instance_at_once_and_outlives_its_client() {
    let h = Harness::new();
    h.sim().set_saga_time(FOREVER);
    give_up(h.attach("web", "w1"), || h.attachment("web") == Attaching).await;
    assert_eq!(h.web_is_shown().await, (true, false));
    assert_eq!([h.detach("web").await, h.attach("web", "w2").await].map(refusal), [UNAVAILABLE; 2]);
    assert_starts(refusal(h.delete("web").await), INVALID);

    h.sim().set_saga_time(Duration::ZERO);
    eventually(|| h.attachment("web") == Attached).await;
    assert_eq!(h.web_is_shown().await, (true, true));
}

#[tokio::test]
async fn a_repeated_attach_replies_only_when_the_work_is_done() {
    let h = Harness::new();
    h.sim().set_saga_time(FOREVER);
    let attach = async || h.attach("web", "w1").await.map(|_| h.attachment("web")).unwrap();
    let release = async {
        eventually(|| h.sim().counters().in_flight == 2).await;
        h.sim().set_saga_time(Duration::ZERO);
    };
    assert_eq!(tokio::join!(attach(), attach(), release), (Attached, Attached, ()));
}

#[tokio::test]
async fn detaches_overlap_and_show_the_instance_until_one_ends() {
    let h = Harness::new();
    h.attach("web", "w1").await.unwrap();
    h.sim().set_saga_time(FOREVER);
    let outstanding = || h.sim().counters().detaches.get("w1").copied().unwrap_or_default();
    for n in 1..=3 {
        give_up(h.detach("web"), || outstanding().now == n && h.attachment("web") == Detaching).await;
    }
    assert_eq!(h.web_is_shown().await, (true, false));
    assert_eq!([h.attach("web", "w1").await, h.attach("web", "w2").await].map(refusal), [UNAVAILABLE; 2]);

    h.sim().reset_counters();
    h.sim().set_saga_time(Duration::ZERO);
    eventually(|| outstanding() == Outstanding { now: 0, peak: 3 }).await;
    assert_eq!(h.web_is_shown().await, (false, false));
}

#[tokio::test]
async fn a_saga_whose_nexus_died_is_stuck_until_it_is_repeated() {
    let h = Harness::new();
    h.sim().add_fault(Fault { nexus_dies: true, times: 1, ..Fault::on(FloatingIpAttach) }).unwrap();
    let error = h.attach("web", "w1").await.unwrap_err();
    assert!(matches!(error, oxide::Error::CommunicationError(_)), "{error:?}");
    assert_eq!(h.web_is_shown().await, (true, false));
    assert_eq!(refusal(h.detach("web").await), UNAVAILABLE);
    h.attach("web", "w1").await.unwrap();
    assert_eq!(h.attachment("web"), Attached);

    h.rack().leave_detaching("web").unwrap();
    assert_eq!(refusal(h.attach("web", "w1").await), UNAVAILABLE);
    h.detach("web").await.unwrap();
    assert_eq!(h.attachment("web"), Detached);
}

#[tokio::test]
async fn addresses_in_transition_count_against_the_limit() {
    let h = Harness::new();
    for name in (0..32).map(|n| format!("ip-{n}")) {
        h.add_floating_ip(&name);
        h.rack().leave_attaching(&name, "w1").unwrap();
    }
    assert_starts(refusal(h.attach("web", "w1").await), &invalid("an instance may not have more than 32"));
}

#[tokio::test]
async fn an_attach_fails_if_its_instance_is_deleted_meanwhile() {
    let h = Harness::new();
    h.sim().set_saga_time(FOREVER);
    let (reply, ()) = tokio::join!(h.attach("web", "w1"), async {
        eventually(|| h.attachment("web") == Attaching).await;
        h.rack().delete_instance("w1").unwrap();
        h.sim().set_saga_time(Duration::ZERO);
    });
    assert_eq!((refusal(reply).as_str(), h.attachment("web")), (INTERNAL, Detached));
}
