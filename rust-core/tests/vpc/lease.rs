use std::time::Duration;

use crate::cluster::Cluster;
use crate::vpc::Vpc;

#[tokio::test]
async fn no_rule_is_written_without_the_lease() {
    let vpc = Vpc::new();
    let mut cluster = Cluster::start(&vpc, "east", "east");
    cluster.edit_service("app", |_| {});
    cluster.settle().await;
    let before = vpc.rules();

    cluster.hold_lease_for(Duration::ZERO);
    cluster.edit_service("app", |service| service.source_ranges = vec!["192.0.2.0/24".into()]);
    let is_refused = |cluster: &Cluster| cluster.events.iter().any(|event| event.contains("lease has run out"));
    cluster.run_until(|cluster| is_refused(cluster).then_some(()).ok_or("the refusal".into())).await;
    assert_eq!(vpc.rules(), before);

    cluster.hold_lease_for(Duration::from_secs(3600));
    cluster.settle().await;
}
