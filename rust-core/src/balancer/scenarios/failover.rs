//! When an address leaves its holder, and for where.

use insta::assert_snapshot;
use oxide::types::InstanceState;

use super::builder::*;
use crate::cluster::{Readiness, ServiceRecord};
use crate::rack::Fault;

#[test]
fn a_converged_cluster_needs_no_step_even_after_a_restart() {
    let mut s = Scenario::served();
    assert_snapshot!(s.wait(60).restart().plan(), @"nothing");
}

#[test]
fn a_holder_that_is_not_ready_loses_its_address_for_good() {
    let mut s = Scenario::served();
    assert_snapshot!(s.ready("a", Readiness::False).plan(), @r"
    app: detach 203.0.113.1 from a
    app: attach 203.0.113.1 to b (NodeNotReady)
    app: publish [203.0.113.1, b] Served by node b
    ");
    assert_snapshot!(s.ready("a", Readiness::True).plan(), @"nothing");
}

#[test]
fn an_unknown_holder_gets_the_settle_time() {
    let mut s = Scenario::served();
    assert_snapshot!(s.wait(60).ready("a", Readiness::Unknown).wait(14).plan(), @"nothing");
    assert_snapshot!(s.wait(2).plan(), @r"
    app: detach 203.0.113.1 from a
    app: attach 203.0.113.1 to b (NodeUnreachable)
    app: publish [203.0.113.1, b] Served by node b
    ");
}

#[test]
fn a_stopping_holder_loses_its_address_once_stopped() {
    let mut s = Scenario::served();
    assert_snapshot!(s.instance("a", InstanceState::Stopping).plan(), @r"
    app: Warning OxideWriteFailed: instance a is stopping; 203.0.113.1 leaves it as soon as Oxide allows
    app: publish [203.0.113.1, a, b] not served: OxideWriteFailed
    ");
    assert_snapshot!(s.instance("a", InstanceState::Stopped).plan(), @r"
    app: detach 203.0.113.1 from a
    app: attach 203.0.113.1 to b (InstanceStopped)
    app: publish [203.0.113.1, b] Served by node b
    ");
}

#[test]
fn a_rebooting_holder_that_is_ready_keeps_it() {
    let mut s = Scenario::served();
    assert_snapshot!(s.instance("a", InstanceState::Rebooting).plan(), @"nothing");
}

#[test]
fn a_deleted_node_loses_its_address() {
    let mut s = Scenario::served();
    assert_snapshot!(s.delete_node("a").plan(), @r"
    app: detach 203.0.113.1 from a
    app: attach 203.0.113.1 to b (NodeRemoved)
    app: publish [203.0.113.1, b] Served by node b
    ");
}

#[test]
fn a_cordon_moves_it_only_to_an_uncordoned_node() {
    let mut s = Scenario::served();
    assert_snapshot!(s.cordon("a").cordon("b").plan(), @r"
    app: detach 203.0.113.1 from a
    app: attach 203.0.113.1 to c (NodeCordoned)
    app: publish [203.0.113.1, c] Served by node c
    ");
    assert_snapshot!(s.cordon("c").plan(), @"app: Warning NoEligibleNode: holder c: cordoned; 0 of 3 nodes can take the address: 3 cordoned; add a node or lift one of these");
}

#[test]
fn nothing_is_detached_without_a_better_node() {
    let mut s = Scenario::served();
    assert_snapshot!(s.ready("a", Readiness::False).ready("b", Readiness::False).ready("c", Readiness::False).plan(), @r"
    app: Warning NoEligibleNode: holder a: NotReady; 0 of 3 nodes can take the address: 3 NotReady; add a node or lift one of these
    app: publish [203.0.113.1, a] not served: NoEligibleNode
    ");
}

#[test]
fn a_failover_never_takes_another_services_port() {
    let mut s = Scenario::served();
    s.add_service("shop", plain).plan();
    assert_snapshot!(s.ready("a", Readiness::False).plan(), @r"
    app: detach 203.0.113.1 from a
    app: attach 203.0.113.1 to c (NodeNotReady)
    app: publish [203.0.113.1, c] Served by node c
    ");
}

#[test]
fn a_failover_gets_the_last_free_node_before_a_newcomer() {
    let mut s = Scenario::served();
    s.ready("c", Readiness::False).add_service("shop", |service| service.created = 0);
    assert_snapshot!(s.ready("a", Readiness::False).plan(), @r"
    shop: Warning NoEligibleNode: 0 of 3 nodes can take the address: 2 NotReady; 1 port in use (TCP/443 by web/app); add a node or lift one of these
    app: detach 203.0.113.1 from a
    app: attach 203.0.113.1 to b (NodeNotReady)
    shop: publish [] not served: NoEligibleNode
    app: publish [203.0.113.1, b] Served by node b
    ");
}

#[test]
fn a_refused_attach_goes_to_the_next_node() {
    let mut s = Scenario::served();
    assert_snapshot!(s.fail("attach 203.0.113.1 to b", Fault::Invalid).ready("a", Readiness::False).plan(), @r"
    app: detach 203.0.113.1 from a
    app: attach 203.0.113.1 to b (NodeNotReady) - fails
    app: attach 203.0.113.1 to c (NodeNotReady)
    app: publish [203.0.113.1, c] Served by node c
    ");
}

#[test]
fn a_local_service_follows_its_pods() {
    let mut s = Scenario::new();
    s.add_service("app", local).endpoints("app", &["a"]).plan();
    assert_snapshot!(s.endpoints("app", &["c"]).plan(), @r"
    app: detach 203.0.113.1 from a
    app: attach 203.0.113.1 to c (NoReadyEndpoint)
    app: publish [203.0.113.1, c] Served by node c
    ");
    assert_snapshot!(s.endpoints("app", &[]).plan(), @r"
    app: Warning NoEligibleNode: holder c: no ready endpoint; 0 of 3 nodes can take the address: 3 no ready endpoint; add a node or lift one of these
    app: publish [203.0.113.1, c] not served: NoEligibleNode
    ");
}

#[test]
fn a_failed_holder_is_reported() {
    let mut s = Scenario::served();
    assert_snapshot!(s.fail("detach", Fault::Invalid).instance("a", InstanceState::Failed).plan(), @r"
    app: detach 203.0.113.1 from a - fails
    app: Warning HolderFailed: instance a has failed, and Oxide does not detach 203.0.113.1 from a failed instance; run `oxide instance stop --instance 00000000-0000-0000-0000-00ca978112ca` and start it again once the address has moved, or set loadBalancers.recoverFailedHolders
    app: publish [203.0.113.1, a] not served: HolderFailed
    ");
    assert_snapshot!(s.end_troubles().instance("a", InstanceState::Stopped).wait(1).plan(), @r"
    app: detach 203.0.113.1 from a
    app: attach 203.0.113.1 to b (InstanceStopped)
    app: publish [203.0.113.1, b] Served by node b
    ");
}

#[test]
fn recovery_stops_a_failed_holder_and_starts_it_again() {
    let mut s = Scenario::served();
    assert_snapshot!(s.settings("loadBalancers: {recoverFailedHolders: true}").fail_once("detach", Fault::Invalid).instance("a", InstanceState::Failed).plan(), @r"
    app: detach 203.0.113.1 from a - fails
    app: publish [203.0.113.1, a] not served: Moving
    app: stop a
    app: detach 203.0.113.1 from a
    app: attach 203.0.113.1 to b (InstanceStopped)
    app: start a
    app: publish [203.0.113.1, b] Served by node b
    app: record the claim
    ");
}

#[test]
fn both_families_move_together() {
    let mut s = Scenario::served_with(dual_stack("RequireDualStack"));
    assert_snapshot!(s.ready("a", Readiness::False).plan(), @r"
    app: detach 203.0.113.1 from a
    app: attach 203.0.113.1 to b (NodeNotReady)
    app: detach 2001:db8::1 from a
    app: attach 2001:db8::1 to b (NodeNotReady)
    app: publish [203.0.113.1, 2001:db8::1, b, b/v6] Served by node b
    ");
}

#[test]
fn a_move_that_a_crash_left_half_done_is_finished() {
    let mut s = Scenario::served_with(dual_stack("RequireDualStack"));
    assert_snapshot!(s.cordon("a").attach("203.0.113.1", Some("c")).restart().plan(), @r"
    app: detach 2001:db8::1 from a
    app: attach 2001:db8::1 to c (NodeCordoned)
    app: publish [203.0.113.1, 2001:db8::1, c, c/v6] Served by node c
    ");
}

#[test]
fn each_address_is_published_where_it_is_while_its_partner_is_stuck() {
    let mut s = Scenario::served_with(dual_stack("RequireDualStack"));
    assert_snapshot!(s.fail("detach 203.0.113.1", Fault::Unavailable).cordon("a").plan(), @r"
    app: detach 203.0.113.1 from a - fails
    app: detach 2001:db8::1 from a
    app: attach 2001:db8::1 to b (NodeCordoned)
    app: Warning OxideWriteFailed: refused. It will be tried again
    app: publish [203.0.113.1, 2001:db8::1, a, b/v6, b] Served by node a (IPv4) and node b (IPv6)
    ");
    assert_snapshot!(s.end_troubles().wait(1).plan(), @r"
    app: detach 203.0.113.1 from a
    app: attach 203.0.113.1 to b (NodeCordoned)
    app: publish [203.0.113.1, 2001:db8::1, b, b/v6] Served by node b
    ");
}

#[test]
fn an_address_keeps_its_working_holder_in_the_status_until_its_detach_has_finished() {
    let mut s = Scenario::served_with(dual_stack("RequireDualStack"));
    assert_snapshot!(s.hang("detach 2001:db8::1").cordon("a").plan(), @r"
    app: detach 203.0.113.1 from a
    app: attach 203.0.113.1 to b (NodeCordoned)
    app: detach 2001:db8::1 from a - hangs
    app: publish [203.0.113.1, 2001:db8::1, a, a/v6, b, b/v6] Served by node a
    ");
}

#[test]
fn the_main_address_keeps_its_working_holder_in_the_status_when_the_other_arrives_first() {
    let mut s = Scenario::served_with(dual_stack("RequireDualStack"));
    assert_snapshot!(s.hang("detach 203.0.113.1").cordon("a").plan(), @r"
    app: detach 203.0.113.1 from a - hangs
    app: detach 2001:db8::1 from a
    app: attach 2001:db8::1 to b (NodeCordoned)
    app: publish [203.0.113.1, 2001:db8::1, a, a/v6, b, b/v6] Served by node a
    ");
    // The detach may have taken effect, until a list shows otherwise.
    assert_snapshot!(s.wait(1).fail_calls().hang("read Addresses").plan(), @"nothing");
    // After a slow list the next try follows at once, so no plan has nothing under way.
    assert_snapshot!(s.end_troubles().wait(1).hang("detach 203.0.113.1").plan(), @"app: detach 203.0.113.1 from a - hangs");
}

#[test]
fn a_routed_service_is_called_served_again_while_its_other_address_is_still_moving() {
    let mut s = Scenario::served_with(with_both_families(routed));
    s.ready("a", Readiness::False).ready("b", Readiness::False).ready("c", Readiness::False).plan();
    assert_snapshot!(s.hang("detach 2001").ready("b", Readiness::True).plan(), @r"
    app: detach 198.18.0.1 from a
    app: attach 198.18.0.1 to b (NodeNotReady)
    app: detach 2001:db8:1::1 from a - hangs
    app: publish [198.18.0.1, 2001:db8:1::1] Served by node b
    ");
}

#[test]
fn services_that_share_addresses_are_all_called_served_again_between_tries_of_a_detach() {
    let sharing = || with_both_families(annotated("share-address", "web"));
    let mut s = Scenario::served_with(sharing());
    s.add_service("other", |service| {
        sharing()(service);
        port(8443)(service);
    })
    .plan();
    s.hang("detach 203.0.113.1").cordon("a").plan();
    assert_snapshot!(s.wait(1).fail_calls().wait(1).plan(), @"app: detach 203.0.113.1 from a - hangs");
}

fn with_both_families(change: impl FnOnce(&mut ServiceRecord)) -> impl FnOnce(&mut ServiceRecord) {
    |service| {
        dual_stack("RequireDualStack")(service);
        change(service);
    }
}

#[test]
fn a_hanging_call_for_one_address_does_not_delay_the_other() {
    let mut s = Scenario::served_with(dual_stack("RequireDualStack"));
    assert_snapshot!(s.hang("detach 2001:db8::1").ready("a", Readiness::False).plan(), @r"
    app: detach 203.0.113.1 from a
    app: attach 203.0.113.1 to b (NodeNotReady)
    app: detach 2001:db8::1 from a - hangs
    app: publish [203.0.113.1, 2001:db8::1, b, b/v6] Served by node b
    ");
    assert_snapshot!(s.ready("b", Readiness::False).plan(), @r"
    app: detach 203.0.113.1 from b
    app: attach 203.0.113.1 to c (NodeNotReady)
    app: publish [203.0.113.1, 2001:db8::1, c, b/v6] Served by node c
    ");
    assert_snapshot!(s.wait(6).plan(), @r"
    app: Warning OxideWriteFailed: Oxide has not yet finished moving 2001:db8::1
    app: publish [203.0.113.1, 2001:db8::1, c, b/v6] Served by node c, but
    ");
}

#[test]
fn a_working_address_is_not_bounced_by_a_partner_that_nodes_refuse() {
    let mut s = Scenario::served_with(dual_stack("RequireDualStack"));
    assert_snapshot!(s.fail("attach 2001:db8::1", Fault::Invalid).ready("a", Readiness::False).plan(), @r"
    app: detach 203.0.113.1 from a
    app: attach 203.0.113.1 to b (NodeNotReady)
    app: detach 2001:db8::1 from a
    app: attach 2001:db8::1 to b (NodeNotReady) - fails
    app: publish [203.0.113.1, 2001:db8::1, b] Served by node b
    app: attach 2001:db8::1 to b (NodeNotReady) - fails
    app: attach 2001:db8::1 to c (NodeNotReady) - fails
    app: Warning NoEligibleNode: holder b: Oxide refused to attach; 0 of 3 nodes can take the address: 1 NotReady; 2 Oxide refused to attach (refused); add a node or lift one of these
    app: publish [203.0.113.1, 2001:db8::1, b] Served by node b, but
    ");
}

#[test]
fn a_working_address_does_not_follow_a_partner_that_is_still_on_its_way() {
    let mut s = Scenario::served_with(dual_stack("RequireDualStack"));
    s.fail("attach 2001:db8::1 to b", Fault::Invalid).hang("attach 2001:db8::1 to c");
    assert_snapshot!(s.ready("a", Readiness::False).plan(), @r"
    app: detach 203.0.113.1 from a
    app: attach 203.0.113.1 to b (NodeNotReady)
    app: detach 2001:db8::1 from a
    app: attach 2001:db8::1 to b (NodeNotReady) - fails
    app: publish [203.0.113.1, 2001:db8::1, b] Served by node b
    app: attach 2001:db8::1 to b (NodeNotReady) - fails
    app: attach 2001:db8::1 to c (NodeNotReady) - hangs
    app: publish [203.0.113.1, 2001:db8::1, b, c/v6] Served by node b
    ");
}

#[test]
fn a_holder_whose_network_is_unavailable_gets_the_settle_time() {
    let mut s = Scenario::served();
    assert_snapshot!(s.node("a", |node| node.network_unavailable = true).node("b", |node| node.network_unavailable = true).plan(), @"nothing");
    assert_snapshot!(s.wait(16).plan(), @r"
    app: detach 203.0.113.1 from a
    app: attach 203.0.113.1 to c (NetworkUnavailable)
    app: publish [203.0.113.1, c] Served by node c
    ");
}

#[test]
fn karpenters_taint_counts_as_a_cordon() {
    let mut s = Scenario::served();
    assert_snapshot!(s.node("b", |node| node.taints.push("karpenter.sh/disrupted".into())).ready("a", Readiness::False).plan(), @r"
    app: detach 203.0.113.1 from a
    app: attach 203.0.113.1 to c (NodeNotReady)
    app: publish [203.0.113.1, c] Served by node c
    ");
}

#[test]
fn an_out_of_service_holder_gets_no_settle_time() {
    let mut s = Scenario::served();
    assert_snapshot!(s.ready("a", Readiness::Unknown).node("a", |node| node.taints.push("node.kubernetes.io/out-of-service".into())).plan(), @r"
    app: detach 203.0.113.1 from a
    app: attach 203.0.113.1 to b (NodeOutOfService)
    app: publish [203.0.113.1, b] Served by node b
    ");
}

#[test]
fn a_node_that_has_just_been_down_is_the_last_choice() {
    let mut s = Scenario::served();
    s.ready("a", Readiness::False).plan();
    assert_snapshot!(s.wait(1).ready("a", Readiness::True).ready("b", Readiness::False).plan(), @r"
    app: detach 203.0.113.1 from b
    app: attach 203.0.113.1 to c (NodeNotReady)
    app: publish [203.0.113.1, c] Served by node c
    ");
}

#[test]
fn a_second_family_waits_on_one_node_while_the_main_address_is_stuck() {
    let mut s = Scenario::served();
    s.settings("loadBalancers: {placement: spread}").fail("detach", Fault::Invalid);
    s.instance("a", InstanceState::Failed).plan();
    assert_snapshot!(s.service("app", dual_stack("PreferDualStack")).plan(), @r"
    app: allocate 2001:db8::1 as k8s-web-app-757fa18c78
    app: attach 2001:db8::1 to b
    app: Warning HolderFailed: instance a has failed, and Oxide does not detach 203.0.113.1 from a failed instance; run `oxide instance stop --instance 00000000-0000-0000-0000-00ca978112ca` and start it again once the address has moved, or set loadBalancers.recoverFailedHolders
    app: publish [203.0.113.1, 2001:db8::1, b/v6] not served: HolderFailed
    ");
}

#[test]
fn the_loop_is_told_to_hurry_only_while_a_published_address_is_down_or_suspect() {
    let has_outage = |s: &mut Scenario| s.plan_once().reports.has_outage;
    assert!(has_outage(Scenario::served().ready("a", Readiness::False)));
    assert!(has_outage(Scenario::served().ready("a", Readiness::Unknown)));
    assert!(!has_outage(Scenario::served().ready("b", Readiness::False)));
    assert!(!has_outage(Scenario::served().cordon("a")));
    assert!(!has_outage(Scenario::served().add_service("new", port(81))));

    let mut s = Scenario::served();
    s.ready("a", Readiness::False).plan();
    assert!(!has_outage(&mut s), "the failover is over");
    s.add_service("podless", local).plan();
    assert!(!s.published("podless").is_empty() && !has_outage(&mut s));
}
