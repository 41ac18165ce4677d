use std::collections::BTreeSet;

use rand::Rng;
use serde_json::Value;

use crate::changes::change;
use crate::cluster::Cluster;
use crate::vpc::{Objects, Vpc, mark};
use crate::{cases, typed};

const TURNS: usize = 30;

/// They share the cluster name, and their Services, Nodes and pod CIDRs are alike. They take turns, since Oxide
/// has nothing that would keep two writes at the same moment apart.
#[tokio::test]
async fn two_clusters_leave_each_others_rules_and_routes_alone() {
    for mut rng in cases(4) {
        let vpc = Vpc::new();
        // One ID starts with the other.
        let mut clusters = [Cluster::start(&vpc, "east", "prod"), Cluster::start(&vpc, "west", "prod 2")];
        for turn in 0..TURNS {
            let cluster = &mut clusters[rng.random_range(0..2)];
            let id = cluster.id;
            let routes =
                || -> (Objects, Objects) { vpc.routes().into_iter().partition(|(_, r)| mark(r).cluster == id) };
            let (other_rules, (_, other_routes)) = (cluster.others(vpc.rules()), routes());

            change(cluster, &mut rng).await;
            let wanted = cluster.reconcile_routes().await;

            for rules in vpc.take_rule_history() {
                assert_eq!(cluster.others(rules), other_rules, "turn {turn}");
            }
            // A route has its ID here, so one that was deleted and made again would differ.
            let (own, others) = routes();
            assert_eq!(others, other_routes, "turn {turn}");
            let ends =
                |route: &Value| (typed(route["destination"]["value"].clone()), typed(route["target"]["value"].clone()));
            assert_eq!(own.values().map(ends).collect::<BTreeSet<_>>(), wanted, "turn {turn}");
        }
        for cluster in &mut clusters {
            cluster.settle().await;
        }
    }
}
