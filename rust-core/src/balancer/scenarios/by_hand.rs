//! `preferred-node` and `paused`.

use insta::assert_snapshot;

use super::builder::*;
use crate::cluster::Readiness;

#[test]
fn the_preferred_node_gets_the_address_and_after_a_failure_gets_it_back_once_steady() {
    let mut s = Scenario::served();
    assert_snapshot!(s.service("app", with("preferred-node=c")).plan(), @r"
    app: detach 203.0.113.1 from a
    app: attach 203.0.113.1 to c (NotPreferred)
    app: publish [203.0.113.1, c] Served by node c
    ");
    assert_snapshot!(s.ready("c", Readiness::False).plan(), @r"
    app: detach 203.0.113.1 from c
    app: attach 203.0.113.1 to a (NodeNotReady)
    app: Warning RequestNotHonoured: oxide.computer/preferred-node: the address cannot go to c (NotReady), so it stays on a
    app: publish [203.0.113.1, a] Served by node a
    ");
    assert_snapshot!(s.wait(10).ready("c", Readiness::True).wait(59).plan(), @"nothing");
    assert_snapshot!(s.wait(2).plan(), @r"
    app: detach 203.0.113.1 from a
    app: attach 203.0.113.1 to c (NotPreferred)
    app: publish [203.0.113.1, c] Served by node c
    ");
}

#[test]
fn a_preferred_node_that_cannot_have_it_gets_a_warning() {
    let mut s = Scenario::served();
    s.add_service("shop", plain).plan();
    assert_snapshot!(s.service("app", with("preferred-node=b")).service("shop", with("preferred-node=z")).plan(), @r"
    app: Warning RequestNotHonoured: oxide.computer/preferred-node: the address cannot go to b (port in use), so it stays on a
    shop: Warning RequestNotHonoured: oxide.computer/preferred-node: the address cannot go to z (no Oxide node has that name), so it stays on b
    ");
}

#[test]
fn nothing_changes_in_oxide_for_a_paused_service_and_its_status_stays_true() {
    let mut s = Scenario::served();
    assert_snapshot!(s.service("app", with("paused=true address-mode=routed")).plan(), @"app: publish [203.0.113.1, a] Served by node a, and paused: nothing moves until oxide.computer/paused is removed");
    assert_snapshot!(s.ready("a", Readiness::False).plan(), @r"
    app: Warning Paused: holder a: NotReady; Service web/app is paused, so nothing is changed in Oxide; remove oxide.computer/paused
    app: publish [203.0.113.1, a] not served: Paused
    ");
    assert_snapshot!(s.attach("203.0.113.1", Some("c")).plan(), @"app: publish [203.0.113.1, c] Served by node c, and paused: nothing moves until oxide.computer/paused is removed");
    assert_snapshot!(s.service("app", with("paused=false address-mode=nat")).plan(), @"app: publish [203.0.113.1, c] Served by node c");
}

#[test]
fn deleting_a_paused_service_releases_its_address() {
    assert_snapshot!(Scenario::served().service("app", with("paused=true")).delete_service("app").plan(), @r"
    app: delete 203.0.113.1
    app: publish []
    ");
}
