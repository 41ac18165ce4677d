//! The data plane is told first: a status names an address's next holder before the attach.

use insta::assert_snapshot;

use super::builder::*;
use crate::cluster::{Readiness, SERVED, ServiceRecord};
use crate::rack::Fault;

fn served(change: impl FnOnce(&mut ServiceRecord)) -> Scenario {
    let mut s = Scenario::served_with(change);
    s.wait(5).shows_telling = true;
    s
}

#[test]
fn a_planned_move_leaves_the_proxy_time_for_a_new_entry() {
    assert_snapshot!(served(plain).cordon("a").plan(), @r"
    app: publish [203.0.113.1, a, b] Served by node a
    1.5 s pass
    app: detach 203.0.113.1 from a
    app: attach 203.0.113.1 to b (NodeCordoned)
    app: publish [203.0.113.1, b] Served by node b
    ");
    assert_snapshot!(served(routed).cordon("a").plan(), @r"
    app: record the claim
    app: detach 198.18.0.1 from a
    app: attach 198.18.0.1 to b (NodeCordoned)
    app: publish [198.18.0.1] Served by node b
    ");
}

#[test]
fn a_failover_tells_it_alongside_the_detach() {
    assert_snapshot!(served(plain).ready("a", Readiness::False).plan(), @r"
    app: publish [203.0.113.1, a, b] not served: Moving
    app: detach 203.0.113.1 from a
    app: attach 203.0.113.1 to b (NodeNotReady)
    app: publish [203.0.113.1, b] Served by node b
    ");
    assert_snapshot!(served(with("address-mode=routed address-count=2")).ready("a", Readiness::False).plan(), @r"
    app: publish [198.18.0.1, 198.18.0.2] Served by node b
    app: detach 198.18.0.1 from a
    app: attach 198.18.0.1 to c (NodeNotReady)
    app: publish [198.18.0.1, 198.18.0.2] Served by node c and node b
    ");
}

#[test]
fn an_address_that_left_the_status_is_put_back_ahead_of_its_attach() {
    let mut s = served(with("address-mode=routed address-count=2"));
    s.ready("c", Readiness::False).ready("a", Readiness::False).plan();
    assert_snapshot!(s.wait(5).ready("c", Readiness::True).plan(), @r"
    app: publish [198.18.0.1, 198.18.0.2] Served by node b
    1.5 s pass
    app: detach 198.18.0.1 from a
    app: attach 198.18.0.1 to c (NodeNotReady)
    app: publish [198.18.0.1, 198.18.0.2] Served by node c and node b
    ");
}

#[test]
fn the_target_keeps_its_ports_meanwhile_and_loses_them_if_it_refuses() {
    let mut s = served(plain);
    assert_snapshot!(s.fail("attach 203.0.113.1 to b", Fault::Invalid).cordon("a").plan(), @r"
    app: publish [203.0.113.1, a, b] Served by node a
    1.5 s pass
    app: detach 203.0.113.1 from a
    app: attach 203.0.113.1 to b (NodeCordoned) - fails
    app: publish [203.0.113.1, c] not served: Moving
    app: attach 203.0.113.1 to c (NodeCordoned)
    app: publish [203.0.113.1, c] Served by node c
    ");
    s.add_service("other", plain).end_troubles().plan();
    assert_eq!(s.says("other"), "Served by node b");
}

#[test]
fn a_move_that_the_controller_died_in_is_not_called_served_without_oxide() {
    let mut s = served(plain);
    s.hang("attach").cordon("a").plan();
    assert_snapshot!(s.restart().end_troubles().fail("read", Fault::Unavailable).plan(), @r"
    app: Warning OxideUnavailable: no answer
    app: publish [203.0.113.1, a, b] not served: OxideUnavailable
    ");
    assert_eq!(s.record("app").status.condition(SERVED).unwrap().status, "False");
    s.end_troubles().wait(1).plan();
    assert_eq!(s.says("app"), "Served by node b");
}

#[test]
fn a_routed_failover_that_the_controller_died_in_is_not_called_served_when_its_holder_recovers() {
    let mut s = served(routed);
    s.hang("attach").ready("a", Readiness::False).plan();
    s.restart().end_troubles().fail("read", Fault::Unavailable).ready("a", Readiness::True).plan();
    assert_eq!(s.record("app").status.condition(SERVED).unwrap().status, "False");
}
