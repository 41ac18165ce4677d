//! Firewall rules as stored, against those that sleds enforce.

use std::time::Duration;

use oxide::prelude::*;
use oxide_sim::SledReturn::*;
use serde_json::json;

use crate::harness::*;

/// How many rules a new VPC has.
const DEFAULTS: usize = 3;

impl Harness {
    /// How many rules are in force on `w1` and `w2`.
    fn applied(&self) -> [usize; 2] {
        let rack = self.rack();
        ["w1", "w2"].map(|name| rack.applied_rules(rack.instance(name).unwrap().id).len())
    }

    async fn stored(&self) -> usize {
        self.client.vpc_firewall_rules_view().project("demo").vpc("default").send().await.unwrap().rules.len()
    }
}

#[tokio::test]
async fn a_put_that_times_out_reads_back_and_is_not_sent_again() {
    let h = Harness::new();
    h.rack().kill_sled("w1").unwrap();
    let (reply, ()) = tokio::join!(h.put_rules(&[]), async {
        eventually(|| h.applied() == [DEFAULTS, 0]).await;
        assert_eq!((h.stored().await, h.sim().writes().len()), (0, 0));
        h.sim().set_hang_time(Duration::ZERO);
    });
    assert_eq!(refusal(reply), INTERNAL);
    h.rack().return_sled("w1", Unharmed).unwrap();
    assert_eq!((h.stored().await, h.applied()), (0, [DEFAULTS, 0]));
    h.put_rules(&[]).await.unwrap();
    assert_eq!(h.applied(), [0, 0]);
}

#[tokio::test]
async fn a_put_that_still_waits_reaches_a_sled_that_returns() {
    let h = Harness::new();
    h.rack().kill_sled("w1").unwrap();
    let (reply, ()) = tokio::join!(h.put_rules(&[]), async {
        eventually(|| h.applied() == [DEFAULTS, 0]).await;
        h.rack().return_sled("w1", Unharmed).unwrap();
    });
    reply.unwrap();
    assert_eq!(h.applied(), [0, 0]);
}

#[tokio::test]
async fn an_instance_whose_sled_refused_has_old_rules_until_it_restarts() {
    let h = Harness::new();
    h.rack().set_sled_refuses_rules("w1", true).unwrap();
    assert_eq!([h.put_rules(&[]).await, h.put_rules(&[]).await].map(refusal), [INTERNAL; 2]);
    assert_eq!((h.stored().await, h.applied()), (0, [DEFAULTS, 0]));
    h.stop("w1").await.unwrap();
    h.start("w1").await.unwrap();
    assert_eq!(h.applied(), [0, 0]);
}

#[tokio::test]
async fn a_dead_sled_outside_the_vpc_holds_nothing_up() {
    let h = Harness::new();
    h.rack().add_vpc("other").unwrap();
    h.rack().add_instance(typed(json!({"name": "far", "nics": [{"vpc": "other"}]}))).unwrap();
    h.rack().kill_sled("far").unwrap();
    h.put_rules(&[]).await.unwrap();
    assert_eq!(h.applied(), [0, 0]);
}
