use std::sync::Arc;
use std::time::Duration;

use oxide_ccm::base::clock::Moment;
use oxide_ccm::base::net::AddressKind::FloatingIp;
use oxide_ccm::inventory::{Pace, Session};
use oxide_ccm::rack::Rack;
use oxide_sim::{FloatingIpSpec, Operation};

use crate::scene;

const ROUND_TRIP: Duration = Duration::from_secs(1);

#[tokio::test]
async fn a_list_replaces_the_read_before_a_move_only_while_it_is_as_fresh() {
    let (server, rack) = scene::start(1, 8);
    server.sim().rack().add_floating_ip(FloatingIpSpec::named("app")).unwrap();
    server.sim().set_latency(ROUND_TRIP);
    tokio::try_join!(rack.project(), rack.project()).unwrap();
    let session = Session::new(Arc::new(rack));
    let listed = tokio::join!(
        session.list_instances(Moment::now(), Pace::Now),
        session.list_addresses(FloatingIp, Moment::now())
    );
    assert_eq!(listed, (Ok(()), Ok(())));
    let address = session.inventory.lock().addresses.values().next().unwrap().clone();
    let instance = session.inventory.lock().instances.values().next().unwrap().clone();

    let is_read = async |list_began, instance_read, is_written_since: bool| {
        {
            let mut inventory = session.inventory.lock();
            inventory.addresses = Default::default();
            inventory.addresses.replace(FloatingIp, vec![address.clone()], list_began);
            inventory.instances.replace([(instance.id, instance.clone())].into(), instance_read);
            if is_written_since {
                inventory.addresses.finish_attachment(&address, None);
            }
        }
        let before = server.sim().counters().calls(Operation::FloatingIpView);
        let (fresh, is_running) = session.look_before_move(&address, instance.id).await.unwrap();
        assert!(fresh.is_some() && is_running);
        server.sim().counters().calls(Operation::FloatingIpView) > before
    };
    let just_now = || Moment::ago(ROUND_TRIP);
    assert!(is_read(just_now(), Moment::ago(ROUND_TRIP * 60), false).await, "the node has to be read anyway");
    assert!(is_read(Moment::ago(ROUND_TRIP * 5), Moment::now(), false).await, "the list was slow");
    assert!(is_read(just_now(), Moment::now(), true).await, "a write has come since");
    tokio::time::pause();
    assert!(!is_read(just_now(), Moment::now(), false).await);
}
