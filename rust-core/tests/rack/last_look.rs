use std::sync::Arc;
use std::time::Duration;

use futures::future::try_join_all;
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

    let is_read = async |list_began, instance_read, is_written_since: bool, pause| {
        {
            let mut inventory = session.inventory.lock();
            inventory.addresses = Default::default();
            inventory.addresses.replace(FloatingIp, vec![address.clone()], list_began);
            inventory.instances.replace([(instance.id, instance.clone())].into(), instance_read);
            if is_written_since {
                inventory.addresses.finish_attachment(&address, None);
            }
        }
        tokio::time::sleep(pause).await;
        let before = server.sim().counters().calls(Operation::FloatingIpView);
        let (fresh, is_running) = session.look_before_move(&address, instance.id).await.unwrap();
        assert!(fresh.is_some() && is_running);
        server.sim().counters().calls(Operation::FloatingIpView) > before
    };
    let just_now = || Moment::ago(ROUND_TRIP);
    assert!(
        is_read(just_now(), Moment::ago(ROUND_TRIP * 60), false, Duration::ZERO).await,
        "the node has to be read anyway"
    );
    assert!(is_read(Moment::ago(ROUND_TRIP * 5), Moment::now(), false, Duration::ZERO).await, "the list was slow");
    assert!(is_read(just_now(), Moment::now(), true, Duration::ZERO).await, "a write has come since");
    assert!(
        is_read(Moment::ago(ROUND_TRIP / 10), Moment::now(), false, ROUND_TRIP / 2).await,
        "the rack has become quick"
    );
    tokio::time::pause();
    assert!(!is_read(just_now(), Moment::now(), false, Duration::ZERO).await);
}

#[tokio::test]
async fn addresses_that_leave_one_holder_share_a_read() {
    let (server, rack) = scene::start(2, 8);
    let session = Session::new(Arc::new(rack));
    session.list_instances(Moment::now(), Pace::Now).await.unwrap();
    let instances: Vec<_> = session.inventory.lock().instances.values().map(|instance| instance.id).collect();
    let (api, holder, other) = (session.api(FloatingIp), instances[0], instances[1]);
    for name in ["kept", "edited", "taken"] {
        server.sim().rack().add_floating_ip(FloatingIpSpec::named(name)).unwrap();
    }
    for address in api.list().await.unwrap() {
        api.attach(address.id, holder).await.unwrap();
    }
    session.list_addresses(FloatingIp, Moment::ago(ROUND_TRIP * 60)).await.unwrap();
    session.read_attachments(FloatingIp, holder, Moment::now()).await.unwrap();
    let known = ["kept", "edited", "taken"]
        .map(|name| session.inventory.lock().addresses.values().find(|address| address.name == name).unwrap().clone());
    api.update(known[1].id, None, "somebody's").await.unwrap();
    api.detach(known[2].id).await.unwrap();
    api.attach(known[2].id, other).await.unwrap();

    let calls =
        || [Operation::InstanceExternalIpList, Operation::FloatingIpView].map(|o| server.sim().counters().calls(o));
    let before = calls();
    let look = async || {
        let looks = try_join_all(known.iter().map(|address| session.look_before_move(address, other))).await.unwrap();
        looks
            .into_iter()
            .map(|(fresh, _)| fresh.map(|fresh| (fresh.instance, fresh.description == "somebody's")).unwrap())
            .collect::<Vec<_>>()
    };
    assert_eq!(look().await, [(Some(holder), false), (Some(holder), true), (Some(other), false)]);
    assert_eq!(calls(), [before[0] + 1, before[1] + 1], "only the address that the holder lacks is read by itself");
    assert_eq!(session.inventory.lock().addresses.get(known[1].id).unwrap().description, "somebody's");

    api.detach(known[0].id).await.unwrap();
    assert_eq!(look().await[0], (None, false), "a read that has ended serves no later move");
}

#[tokio::test]
async fn a_change_counts_whether_the_read_or_a_later_list_shows_it() {
    let (server, rack) = scene::start(1, 8);
    server.sim().rack().add_floating_ip(FloatingIpSpec::named("app")).unwrap();
    let session = Session::new(Arc::new(rack));
    let api = session.api(FloatingIp);
    let known = api.list().await.unwrap().remove(0);
    let looks_as_planned = async |listed| {
        session.inventory.lock().addresses.put(listed, Moment::now().plus(Duration::from_secs(60)));
        session.look_before_move(&known, uuid::Uuid::nil()).await.unwrap().0.unwrap().is_as_planned(&known)
    };
    assert!(looks_as_planned(known.clone()).await);
    let mut edited = known.clone();
    edited.description = "somebody's".into();
    assert!(!looks_as_planned(edited).await);

    api.update(known.id, None, "somebody's").await.unwrap();
    assert!(!looks_as_planned(known.clone()).await);
}
