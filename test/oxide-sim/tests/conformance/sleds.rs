//! Calls that need a dead sled, and the sled's return.

use std::time::{Duration, Instant};

use oxide::types::InstanceState::*;
use oxide_sim::Attachment::*;
use oxide_sim::SledReturn::*;
use oxide_sim::{Failure, InstanceSpec};

use crate::harness::*;

#[tokio::test]
async fn calls_to_a_dead_sled_hang_fail_and_are_rolled_back() {
    let h = Harness::new();
    h.add_floating_ip("held");
    h.attach("held", "w1").await.unwrap();
    h.rack().kill_sled("w1").unwrap();
    let (time, began) = (Duration::from_millis(100), Instant::now());
    h.sim().set_hang_time(time);

    assert_eq!([h.attach("web", "w1").await, h.detach("held").await].map(refusal), [UNAVAILABLE; 2]);
    assert_eq!(refusal(h.stop("w1").await), INTERNAL);
    assert!(began.elapsed() >= 3 * time);
    assert_eq!((h.attachment("web"), h.attachment("held")), (Detached, Attached));
    assert_eq!(h.view("w1").await.run_state, Running);
    h.attach("web", "w2").await.unwrap();
}

#[tokio::test]
async fn a_sled_that_only_hung_answers_the_saga_that_waits() {
    let h = Harness::new();
    h.rack().kill_sled("w1").unwrap();
    give_up(h.attach("web", "w1"), || h.attachment("web") == Attaching).await;
    h.rack().return_sled("w1", Unharmed).unwrap();
    eventually(|| h.attachment("web") == Attached).await;
    let view = h.view("w1").await;
    assert_eq!((view.run_state, view.time_last_auto_restarted), (Running, None));
}

#[tokio::test]
async fn a_reboot_fails_the_sleds_instances_and_oxide_restarts_those_that_it_may() {
    let h = Harness::new();
    let beside = |name| InstanceSpec { sled: "w1".into(), ..InstanceSpec::named(name) };
    h.rack().add_instance(InstanceSpec { no_auto_restart: true, ..beside("manual") }).unwrap();
    h.rack().add_instance(InstanceSpec { state: Stopped, ..beside("off") }).unwrap();
    h.rack().add_instance(beside("told-to-stop")).unwrap();
    h.rack().set_restart_delay(FOREVER);
    h.rack().kill_sled("w1").unwrap();
    h.sim().set_hang_time(Duration::ZERO);
    h.stop("told-to-stop").await.unwrap_err();
    h.rack().return_sled("w1", Rebooted).unwrap();
    assert_eq!((h.view("w1").await.run_state, h.failure("w1")), (Failed, Some(Failure::VmLost)));

    h.rack().set_restart_delay(Duration::ZERO);
    for (name, state) in [("w1", Running), ("manual", Failed), ("off", Stopped), ("told-to-stop", Failed)] {
        let view = h.view(name).await;
        assert_eq!((view.run_state, view.time_last_auto_restarted.is_some()), (state, name == "w1"), "{name}");
    }
}

#[tokio::test]
async fn a_hanging_detach_spoils_the_restart_until_the_cooldown_ends() {
    let h = Harness::new();
    h.attach("web", "w1").await.unwrap();
    h.rack().kill_sled("w1").unwrap();
    give_up(h.detach("web"), || h.attachment("web") == Detaching).await;
    h.rack().return_sled("w1", Rebooted).unwrap();
    assert_eq!(h.failure("w1"), Some(Failure::StartUnwound));

    h.sim().set_hang_time(Duration::ZERO);
    eventually(|| h.attachment("web") == Attached).await;
    let view = h.view("w1").await;
    let cooldown = view.auto_restart_cooldown_expiration.unwrap() - view.time_last_auto_restarted.unwrap();
    assert_eq!((view.run_state, cooldown.num_minutes()), (Failed, 5));
    h.rack().set_restart_cooldown(Duration::ZERO);
    assert_eq!(h.view("w1").await.run_state, Running);
}

#[tokio::test]
async fn a_stopped_instance_needs_no_sled_and_starts_on_a_live_one() {
    let h = Harness::new();
    h.stop("w1").await.unwrap();
    h.rack().kill_sled("w1").unwrap();
    h.attach("web", "w1").await.unwrap();
    h.start("w1").await.unwrap();
    assert_eq!(h.rack().instance("w1").unwrap().sled, "w1.2");
    h.detach("web").await.unwrap();
}
