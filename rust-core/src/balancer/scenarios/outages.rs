//! The rack in trouble: unfinished attaches, dead sleds, failed instances and failing reads.

use insta::assert_snapshot;
use oxide::types::InstanceState;

use super::builder::*;
use crate::cluster::Readiness;
use crate::rack::Fault;

#[test]
fn an_attach_that_someone_left_unfinished_is_finished_before_it_is_called_served() {
    let mut s = Scenario::served();
    assert_snapshot!(s.begin_attach("203.0.113.1", "b").restart().plan(), @r"
    app: attach 203.0.113.1 to b
    app: publish [203.0.113.1, b] Served by node b
    ");
}

#[test]
fn a_status_is_taken_back_if_its_attach_turns_out_unfinished() {
    let mut s = Scenario::served();
    assert_snapshot!(s.begin_attach("203.0.113.1", "a").hang("attach").restart().plan(), @"app: attach 203.0.113.1 to a - hangs");
    assert_snapshot!(s.wait(6).plan(), @r"
    app: Warning OxideWriteFailed: Oxide has not yet finished moving 203.0.113.1
    app: publish [203.0.113.1, a] not served: OxideWriteFailed
    ");
}

#[test]
fn after_a_rolled_back_attach_the_silent_node_is_passed_over() {
    let mut s = Scenario::served();
    s.hang("attach 203.0.113.1 to b").ready("a", Readiness::False).plan();
    assert_snapshot!(s.begin_attach("203.0.113.1", "b").silence("b").plan(), @r"
    app: Warning SledNotAnswering: Oxide does not finish attaching or detaching 203.0.113.1 on node b, so that node's sled may be down; it goes on when the sled returns or Oxide gives up on it, so if this lasts, ask the rack's operator to bring the sled back or expunge it
    app: publish [203.0.113.1] not served: SledNotAnswering
    ");
    assert_snapshot!(s.attach("203.0.113.1", None).give_up_calls().plan(), @r"
    app: attach 203.0.113.1 to c (NodeNotReady)
    app: publish [203.0.113.1, c] Served by node c
    ");
}

#[test]
fn a_silent_holder_rests_and_is_then_tried_with_one_address() {
    let mut s = Scenario::served();
    s.add_service("mail", port(25)).plan();
    assert_snapshot!(s.ready("a", Readiness::False).silence("a").hang("detach").plan(), @r"
    app: Warning SledNotAnswering: holder a: NotReady; Oxide does not finish attaching or detaching 203.0.113.1 on node a, so that node's sled may be down; it goes on when the sled returns or Oxide gives up on it, so if this lasts, ask the rack's operator to bring the sled back or expunge it
    mail: Warning SledNotAnswering: holder a: NotReady; Oxide does not finish attaching or detaching 203.0.113.2 on node a, so that node's sled may be down; it goes on when the sled returns or Oxide gives up on it, so if this lasts, ask the rack's operator to bring the sled back or expunge it
    app: publish [203.0.113.1, a] not served: SledNotAnswering
    mail: publish [203.0.113.2, a] not served: SledNotAnswering
    ");
    assert_snapshot!(s.wait(64).plan(), @r"
    app: Warning SledNotAnswering: holder a: NotReady; Oxide does not finish attaching or detaching 203.0.113.1 on node a, so that node's sled may be down; it goes on when the sled returns or Oxide gives up on it, so if this lasts, ask the rack's operator to bring the sled back or expunge it
    mail: Warning SledNotAnswering: holder a: NotReady; Oxide does not finish attaching or detaching 203.0.113.2 on node a, so that node's sled may be down; it goes on when the sled returns or Oxide gives up on it, so if this lasts, ask the rack's operator to bring the sled back or expunge it
    ");
    assert_snapshot!(s.wait(2).plan(), @r"
    mail: Warning SledNotAnswering: holder a: NotReady; Oxide does not finish attaching or detaching 203.0.113.2 on node a, so that node's sled may be down; it goes on when the sled returns or Oxide gives up on it, so if this lasts, ask the rack's operator to bring the sled back or expunge it
    app: detach 203.0.113.1 from a - hangs
    ");
}

#[test]
fn a_silent_holder_that_changes_state_is_tried_at_once() {
    let mut s = Scenario::served();
    s.ready("a", Readiness::False).silence("a").plan();
    assert_snapshot!(s.instance("a", InstanceState::Failed).plan(), @r"
    app: detach 203.0.113.1 from a
    app: attach 203.0.113.1 to b (InstanceFailed)
    app: publish [203.0.113.1, b] Served by node b
    ");
}

#[test]
fn an_unfinished_attach_that_blocks_a_detach_is_finished_first() {
    let mut s = Scenario::served();
    s.begin_attach("203.0.113.1", "a").fail("detach", Fault::Unavailable).ready("a", Readiness::False).plan();
    s.wait(2).plan();
    s.wait(2).plan();
    assert_snapshot!(s.wait(2).plan(), @r"
    app: detach 203.0.113.1 from a - fails
    app: attach 203.0.113.1 to a
    app: Warning OxideWriteFailed: holder a: NotReady; refused. It will be tried again
    ");
}

#[test]
fn a_failed_holder_that_allows_the_detach_is_not_stopped() {
    let mut s = Scenario::served();
    assert_snapshot!(s.settings("loadBalancers: {recoverFailedHolders: true}").instance("a", InstanceState::Failed).plan(), @r"
    app: detach 203.0.113.1 from a
    app: attach 203.0.113.1 to b (InstanceFailed)
    app: publish [203.0.113.1, b] Served by node b
    ");
}

#[test]
fn an_instance_that_refuses_the_stop_is_started() {
    let mut s = Scenario::served();
    s.settings("loadBalancers: {recoverFailedHolders: true}")
        .fail_once("detach", Fault::Invalid)
        .fail("stop", Fault::Invalid);
    assert_snapshot!(s.instance("a", InstanceState::Failed).plan(), @r"
    app: detach 203.0.113.1 from a - fails
    app: publish [203.0.113.1, a] not served: Moving
    app: stop a - fails
    app: detach 203.0.113.1 from a
    app: attach 203.0.113.1 to b (InstanceFailed)
    app: publish [203.0.113.1, b] Served by node b
    ");
    assert_snapshot!(s.end_troubles().wait(20).plan(), @r"
    app: start a
    app: record the claim
    ");
}

#[test]
fn holders_are_read_by_id_while_the_list_fails() {
    let mut s = Scenario::served();
    s.add_service("shop", plain).add_service("blog", plain).plan();
    assert_snapshot!(s.fail("read Instances", Fault::Internal).wait(3).plan(), @"kube-system: Warning OxideUnavailable: no answer; until this list works, holders are read one by one, and new Nodes get no address");
    assert!(s.inventory.instances.known_as_of(id("c")) > s.inventory.instances.listed);
}

#[test]
fn a_holder_that_fails_while_oxide_cannot_be_read_is_not_called_served() {
    let mut s = Scenario::served();
    assert_snapshot!(s.restart().fail("read", Fault::Unreachable).plan(), @"app: Warning OxideUnavailable: no answer; check OXIDE_HOST, DNS and the route to the rack");
    assert_snapshot!(s.ready("a", Readiness::False).plan(), @r"
    app: Warning OxideUnavailable: holder a: NotReady; no answer; check OXIDE_HOST, DNS and the route to the rack
    app: publish [203.0.113.1, a] not served: OxideUnavailable
    ");
    assert_snapshot!(s.end_troubles().wait(1).plan(), @r"
    app: Warning OxideUnavailable: holder a: NotReady; no answer; check OXIDE_HOST, DNS and the route to the rack
    app: detach 203.0.113.1 from a
    app: attach 203.0.113.1 to b (NodeNotReady)
    app: publish [203.0.113.1, b] Served by node b
    ");
}

#[test]
fn a_dead_token_is_not_blamed_on_the_pool() {
    let mut s = Scenario::new();
    assert_snapshot!(s.fail("read Pool", Fault::Unauthorized).add_service("app", annotated("floating-ip-pool", "internal")).plan(), @r"
    app: Warning OxideUnavailable: no answer; the token is wrong, expired or revoked: replace it
    app: publish [] not served: OxideUnavailable
    ");
}

#[test]
fn a_status_that_is_overwritten_again_and_again_is_put_right_ever_more_seldom() {
    let mut s = Scenario::served();
    let overwrite = |s: &mut Scenario| {
        s.service("app", |service| (service.status.ingress, service.status_manager) = (vec![], "metallb".into())).plan()
    };
    overwrite(&mut s);
    overwrite(&mut s);
    assert_snapshot!(overwrite(&mut s), @"app: Warning StatusOverwritten: field manager metallb keeps overwriting this Service's status, so it is put right less and less often; stop that controller, or give the Service its loadBalancerClass");
    assert_snapshot!(s.wait(1).plan(), @"app: publish [203.0.113.1, a] Served by node a");
}

#[test]
fn a_local_service_that_loses_its_pod_is_unserved_though_oxide_was_never_read() {
    let mut s = Scenario::served();
    s.service("app", local).endpoints("app", &["a"]).plan();
    s.fail("read", Fault::Unavailable).restart().plan();
    assert_snapshot!(s.endpoints("app", &["b"]).plan(), @r"
    app: Warning OxideUnavailable: holder a: no ready endpoint; no answer
    app: publish [203.0.113.1, a] not served: OxideUnavailable
    ");
}
