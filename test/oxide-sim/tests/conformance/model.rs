//! The rack as a plain value, without HTTP.

use oxide_sim::{DEFAULT_TOKEN, Failure, FloatingIpSpec, InstanceSpec, Page, Rack, SledReturn};
use serde_json::{Value, json};

use crate::harness::typed;

fn dump(rack: &Rack) -> Value {
    json!(rack.state())
}

#[test]
fn the_same_history_gives_the_same_rack_and_a_clone_goes_its_own_way() {
    let build = || {
        let mut rack = Rack::new();
        rack.add_instance(InstanceSpec::named("w1")).unwrap();
        rack.add_floating_ip(FloatingIpSpec::named("web")).unwrap();
        rack
    };
    let rack = build();
    let mut clone = rack.clone();
    clone.attach_floating_ip("203.0.113.1", "w1").unwrap();
    assert_eq!(dump(&rack), dump(&build()));
    assert_ne!(dump(&rack), dump(&clone));
}

#[test]
fn a_refused_console_action_leaves_nothing_behind() {
    let mut rack = Rack::new();
    rack.add_instance(InstanceSpec::named("w1")).unwrap();
    let before = dump(&rack);
    let half_valid = json!([{"ipv4": "172.30.1.1"}, {"subnet": "nope"}]);
    rack.add_instance(typed(json!({"name": "w2", "nics": half_valid}))).unwrap_err();
    rack.set_nics("w1", &typed::<Vec<_>>(half_valid)).unwrap_err();
    assert_eq!(dump(&rack), before);
    rack.add_instance(typed(json!({"name": "w2", "nics": [{"ipv4": "172.30.1.1"}]}))).unwrap();
}

#[test]
fn the_default_world_has_room_for_a_large_cluster() {
    let mut rack = Rack::new();
    for n in 0..1100 {
        let name = format!("n{n}");
        rack.add_instance(InstanceSpec::named(&name)).unwrap();
        rack.add_floating_ip(FloatingIpSpec::named(&name)).unwrap();
    }
    assert_eq!(rack.floating_ip("n254").unwrap().ip.to_string(), "198.18.0.1");
    assert_eq!(rack.api(DEFAULT_TOKEN).instance_list("demo", Page::ALL).unwrap().len(), 1100);
}

#[test]
fn sagas_and_restarts_are_steps_that_the_caller_times() {
    let mut rack = Rack::new();
    let w1 = rack.add_instance(InstanceSpec::named("w1")).unwrap().id;
    let web = rack.add_floating_ip(typed(json!({"name": "web", "holder": "w1"}))).unwrap().id;
    rack.kill_sled("w1").unwrap();
    let [first, second] = [(); 2].map(|()| rack.api(DEFAULT_TOKEN).begin_floating_ip_detach(web).unwrap());
    assert!(rack.is_sled_dead(w1) && rack.is_blocked(&first) && rack.is_in_transition(web));
    assert_eq!(rack.attached_to(web), None);

    rack.return_sled("w1", SledReturn::Rebooted).unwrap();
    assert_eq!(rack.run_auto_restarts(), [w1]);
    assert_eq!(rack.failure(w1), Some(Failure::StartUnwound));
    assert_eq!(rack.roll_back(first).status, 503);
    assert_eq!(rack.attached_to(web), Some(w1), "one saga's undo ends the transition for both");
    assert_eq!(rack.finish(second).unwrap_err().status, 503, "the reboot lost its call");

    assert!(rack.run_auto_restarts().is_empty());
    rack.advance_clock(rack.next_auto_restart(w1).unwrap());
    assert_eq!((rack.run_auto_restarts(), rack.failure(w1)), (vec![w1], None));
}
