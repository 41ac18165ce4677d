//! Several addresses, after a restart in an outage of Oxide. Only the status says where they are.

use oxide::types::InstanceState;

use super::builder::*;
use crate::cluster::{Claim, Readiness, SERVED};
use crate::inventory::Inventory;
use crate::rack::Fault;

const FIRST: usize = 0;
const SECOND: usize = 1;

/// Runs a test in each address mode, with the first address on node a and the second on b.
fn in_both_modes(test: impl Fn(&mut Scenario)) {
    test(&mut Scenario::served_with(with("address-count=2")));
    test(&mut Scenario::served_with(with("address-count=2 address-mode=routed")));
}

fn lose_oxide(s: &mut Scenario) -> &mut Scenario {
    s.fail("read", Fault::Unavailable).restart().plan();
    s
}

fn message(s: &Scenario, service: &str) -> String {
    s.record(service).status.condition(SERVED).unwrap().message.clone()
}

/// Plans, and checks that this took one write at most, which addresses the ingress has, and the condition.
#[track_caller]
fn assert_shows(s: &mut Scenario, indexes: &[usize], is_served: bool) {
    let transcript = s.plan();
    assert!(transcript.matches("app: publish").count() <= 1, "{transcript}");
    let status = s.record("app").status;
    let published = Claim::of(&status).published;
    let shown = status.ips().filter_map(|ip| published.iter().find(|own| own.ip == ip));
    assert_eq!(shown.map(|own| usize::from(own.index)).collect::<Vec<_>>(), indexes, "{transcript}");
    assert_eq!(status.condition(SERVED).unwrap().status == "True", is_served, "{transcript}");
}

#[test]
fn a_down_address_leaves_the_status_until_oxide_answers() {
    in_both_modes(|s| {
        assert_shows(lose_oxide(s), &[FIRST, SECOND], true);
        assert_shows(s.ready("a", Readiness::False), &[SECOND], true);
        assert!(message(s, "app").starts_with("Served by node b, but the status leaves out "));
        assert_shows(s.ready("a", Readiness::True).wait(20), &[SECOND], true);
        assert_shows(s.end_troubles().wait(60), &[FIRST, SECOND], true);
        assert_eq!(message(s, "app"), "Served by node a and node b");
    });
}

#[test]
fn an_unknown_holder_has_its_settle_time() {
    in_both_modes(|s| {
        assert_shows(lose_oxide(s).ready("b", Readiness::Unknown).wait(14), &[FIRST, SECOND], true);
        assert_shows(s.wait(2), &[FIRST], true);
    });
}

#[test]
fn the_status_follows_nodes_that_reboot_in_turn() {
    in_both_modes(|s| {
        assert_shows(lose_oxide(s).ready("a", Readiness::False), &[SECOND], true);
        assert_shows(s.ready("a", Readiness::True).ready("b", Readiness::False), &[FIRST], false);
        assert_eq!(message(s, "app"), "holder b: NotReady; no answer");
        assert_shows(s.ready("a", Readiness::False), &[FIRST, SECOND], false);
        assert_shows(s.ready("b", Readiness::True), &[SECOND], false);
        assert_shows(s.ready("a", Readiness::True), &[FIRST, SECOND], false);
        assert_shows(s.ready("a", Readiness::Unknown).wait(14), &[FIRST, SECOND], false);
        assert_shows(s.wait(2), &[SECOND], false);
        assert_shows(s.ready("a", Readiness::True), &[FIRST, SECOND], false);
        assert_shows(s.end_troubles().wait(60), &[FIRST, SECOND], true);
    });
}

#[test]
fn a_floating_ip_without_its_node_entry_stands_in_for_none() {
    let mut s = Scenario::with_nodes(&["a", "b"]);
    s.add_service("app", with("address-count=2")).plan();
    s.ready("a", Readiness::False).plan();
    s.inventory = Inventory::new("demo");
    assert_shows(lose_oxide(&mut s).ready("a", Readiness::True).ready("b", Readiness::False), &[FIRST, SECOND], false);
    assert_shows(s.ready("b", Readiness::True), &[SECOND], false);
}

/// As with `--node-ip`, and with no NICs read. The first address is withheld already.
fn with_unlisted_node_ips() -> Scenario {
    let mut s = Scenario::with_nodes(&["a", "b"]);
    s.add_service("app", with("address-count=2")).plan();
    s.node("a", |node| node.addresses.clear()).node("b", |node| node.addresses.clear());
    s.ready("a", Readiness::False).plan();
    s.inventory = Inventory::new("demo");
    s
}

#[test]
fn entries_count_though_no_node_lists_their_ips() {
    let mut s = with_unlisted_node_ips();
    assert_shows(lose_oxide(&mut s).ready("b", Readiness::False), &[FIRST, SECOND], false);
    assert_shows(s.ready("b", Readiness::True), &[SECOND], false);
}

#[test]
fn an_entry_that_may_be_anothers_hides_no_working_address() {
    let mut s = with_unlisted_node_ips();
    lose_oxide(&mut s).ready("a", Readiness::True).ready("b", Readiness::False).plan();
    assert_shows(s.ready("b", Readiness::True), &[FIRST, SECOND], false);
}

#[test]
fn a_routed_address_is_no_entry_for_a_floating_ip() {
    let mut s = Scenario::with_nodes(&["a", "b"]);
    s.add_service("app", with("address-count=2")).plan();
    s.ready("b", Readiness::False).service("app", with("address-count=2 address-mode=routed")).plan();
    let kinds: Vec<_> = Claim::of(&s.record("app").status).published.iter().map(|own| own.kind.mode()).collect();
    assert_eq!(kinds, ["routed", "nat"]);
    s.inventory = Inventory::new("demo");
    assert_shows(lose_oxide(&mut s).ready("b", Readiness::True).ready("a", Readiness::False), &[FIRST, SECOND], false);
}

#[test]
fn a_holder_that_was_down_already_gets_no_settle_time() {
    in_both_modes(|s| {
        assert_shows(lose_oxide(s).ready("a", Readiness::False), &[SECOND], true);
        assert_shows(s.wait(1).ready("a", Readiness::Unknown).ready("b", Readiness::False), &[FIRST, SECOND], false);
    });
}

#[test]
fn a_holder_that_loses_its_pod_is_down() {
    in_both_modes(|s| {
        s.service("app", local).endpoints("app", &["a", "b"]).plan();
        assert_shows(lose_oxide(s).endpoints("app", &["b"]), &[SECOND], true);
        assert_shows(s.ready("b", Readiness::False), &[FIRST, SECOND], false);
        assert_shows(s.ready("b", Readiness::True), &[SECOND], false);
        assert_shows(s.ready("a", Readiness::Unknown), &[SECOND], false);
    });
}

#[test]
fn a_local_services_address_needs_a_pod_to_stand_in() {
    let mut s = Scenario::with_nodes(&["a", "b"]);
    s.add_service("app", with("address-count=2 address-mode=routed")).service("app", local);
    s.endpoints("app", &["a", "b"]).plan();
    s.wait(60).endpoints("app", &["b"]).plan();
    assert_shows(lose_oxide(&mut s).ready("b", Readiness::False), &[FIRST, SECOND], false);
    assert_shows(s.ready("b", Readiness::True), &[SECOND], false);
}

#[test]
fn a_port_conflict_stays_the_reason() {
    let mut s = Scenario::served_with(with("address-count=2"));
    lose_oxide(&mut s).service("app", port(10250)).plan();
    assert_eq!(s.record("app").status.condition(SERVED).unwrap().reason, "PortConflict");
}

#[test]
fn a_deleted_node_is_down() {
    in_both_modes(|s| {
        assert_shows(lose_oxide(s).delete_node("a"), &[SECOND], true);
        assert_shows(s.delete_node("b"), &[FIRST, SECOND], false);
        assert_eq!(message(s, "app"), "a holder's Node is gone; no answer");
    });
}

#[test]
fn so_is_a_stopped_instance_if_only_the_addresses_cannot_be_listed() {
    let cases = [("nat", "read Addresses(FloatingIp)"), ("routed", "read Addresses(ExternalSubnet)")];
    for (mode, list) in cases {
        let mut s = Scenario::served_with(with(&format!("address-count=2 address-mode={mode}")));
        s.fail(list, Fault::Unavailable).restart().plan();
        assert_shows(s.instance("a", InstanceState::Stopped).wait(5), &[SECOND], true);
        assert_shows(s.ready("b", Readiness::False), &[FIRST, SECOND], false);
    }
}

#[test]
fn each_family_keeps_an_address() {
    let mut s = Scenario::new();
    s.add_service("app", dual_stack("RequireDualStack")).service("app", with("address-count=2")).plan();
    assert_shows(lose_oxide(&mut s).ready("a", Readiness::False), &[SECOND, SECOND], true);
    assert_shows(s.ready("b", Readiness::False), &[FIRST, SECOND, FIRST, SECOND], false);
}

#[test]
fn a_member_of_a_paused_group_still_says_so() {
    let member = "address-count=2 share-address=web";
    let mut s = Scenario::served_with(with(member));
    s.add_service("mail", port(25)).service("mail", with(member)).plan();
    s.service("app", with("paused=true")).plan();
    assert_shows(lose_oxide(&mut s).ready("a", Readiness::False), &[SECOND], true);
    assert_eq!(
        message(&s, "mail"),
        "Served by node b, and paused: nothing moves until oxide.computer/paused is removed, \
         but the status leaves out 203.0.113.1 until Oxide can be read"
    );
}

#[test]
fn what_only_oxide_could_show_outlasts_an_edit_but_a_pause_is_told() {
    let mut s = Scenario::with_nodes(&["a"]);
    s.add_service("app", with("address-count=2")).plan();
    let said = s.says("app");
    assert!(said.contains("Served by node a, but 0 of 1 nodes"), "{said}");
    s.fail("read", Fault::Unavailable).restart().service("app", port(80)).plan();
    assert_eq!(s.says("app"), said);
    s.service("app", with("paused=false")).plan();
    assert_eq!(s.says("app"), said);

    let mut s = Scenario::served_with(with("share-address=web"));
    s.add_service("mail", port(25)).service("mail", with("share-address=web")).plan();
    lose_oxide(&mut s).plan();
    for (value, is_paused) in [("true", true), ("", false)] {
        s.service("app", annotated("paused", value)).plan();
        assert_eq!(["app", "mail"].map(|name| s.says(name).contains("paused")), [is_paused; 2]);
    }
}
