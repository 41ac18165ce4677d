//! Reads the flags, goes through each kind of object, and sums up.

use parking_lot::Mutex;
use serde_json::json;

use super::scope::{Item, Outcome, Scope};
use super::{addresses, routes, rules};
use crate::base::error::{Error, Result};
use crate::base::text;
use crate::commands::interrupt;
use crate::commands::output::{Answer, table};
use crate::commands::question::{Cleanup, refuse_token};
use crate::shared::Shared;

const PARTS: [&str; 3] = ["addresses", "rules", "routes"];

pub async fn run(shared: &Shared, options: Cleanup) -> Result<Answer> {
    let cluster = text::tidy(&options.cluster_id);
    refuse_token("--cluster-id", cluster)?;
    if cluster.is_empty() {
        return Err(Error::blocked(
            "--cluster-id is empty; give the cluster's clusterID or the UID of its kube-system namespace, which `addresses --no-cluster` shows",
        ));
    }
    let [with_addresses, with_rules, with_routes] = parts(&options.only)?;
    let session = shared.session()?;
    session.rack.project().await?;
    let Cleanup { include_retained, include_running, yes, .. } = options;
    let scope = Scope {
        session: &session,
        cluster,
        previous_clusters: &shared.config.settings.previous_cluster_ids,
        include_retained,
        include_running,
        yes,
        others: Mutex::default(),
        without_cluster: Mutex::default(),
    };

    let mut items = Vec::new();
    if with_addresses {
        items.extend(addresses::clean(&scope).await.into_iter().flat_map(sorted));
    }
    let vpcs = if with_rules || with_routes { session.rack.vpcs().await } else { Ok(Vec::new()) };
    items.extend(vpcs.as_ref().err().map(|error| Item::unlisted("VPC", "", error)));
    for vpc in vpcs.unwrap_or_default() {
        if with_rules {
            items.extend(sorted(rules::clean(&scope, &vpc).await));
        }
        if with_routes {
            items.extend(sorted(routes::clean(&scope, &vpc).await));
        }
    }
    Ok(answer(&scope, items))
}

fn parts(only: &str) -> Result<[bool; 3]> {
    refuse_token("--only", only)?;
    let lower = only.to_ascii_lowercase();
    let named: Vec<_> = text::items(&lower).collect();
    // An empty value, as from an unset variable, must not mean everything.
    match !named.is_empty() && named.iter().all(|part| PARTS.contains(part)) {
        true => Ok(PARTS.map(|part| named.contains(&part))),
        false => Err(Error::blocked(format!("--only is {only:?}; it takes one or more of {}", PARTS.join(", ")))),
    }
}

fn sorted(mut items: Vec<Item>) -> Vec<Item> {
    items.sort_by(|a, b| a.name.cmp(&b.name));
    items
}

fn answer(scope: &Scope, items: Vec<Item>) -> Answer {
    let count = |outcome| items.iter().filter(|item| item.outcome == outcome).count();
    let [due, removed, kept, failures] =
        [Outcome::WouldRemove, Outcome::Removed, Outcome::Kept, Outcome::Failed].map(count);
    let was_cut_short = scope.yes && due > 0;
    let failed = failures > 0 || was_cut_short;
    let (others, mut without_cluster) = (scope.others.lock(), scope.without_cluster.lock());
    without_cluster.sort_unstable();
    let json = json!({
        "ok": !failed,
        "dryRun": !scope.yes,
        "items": items,
        "otherClusters": *others,
        "withoutClusterID": *without_cluster,
    });
    let note = match without_cluster.len() {
        0 => String::new(),
        count => format!(
            "Marked with no cluster ID, as under upstream's RBAC, and so left: {count} ({}).\n\
             -o json names them all, and `addresses --no-cluster` shows the addresses' Services.\n",
            text::printable(&text::first_few(without_cluster.iter()))
        ),
    };
    if items.is_empty() {
        let hint = match others.is_empty() {
            true => String::new(),
            false => format!(" Other clusters here: {}.", text::first_few(others.iter())),
        };
        let summary = format!("Found nothing with the mark of cluster {}.{hint}", scope.cluster);
        return Answer { text: text::printable(&summary) + "\n" + &note, json, failed };
    }
    let summary = match scope.yes {
        false if due == 0 => "Nothing was changed, and --yes alone would remove nothing.".to_owned(),
        false => format!("Nothing was changed. With --yes: {due} to remove, {kept} to keep."),
        true if was_cut_short => {
            let cause = if interrupt::is_requested() { "Interrupted" } else { "Stopped early" };
            format!("{cause}: {removed} removed, {kept} kept, {failures} failed, {due} not tried.")
        }
        true => format!("{removed} removed, {kept} kept, {failures} failed."),
    };
    let cells =
        |item: Item| [<&str>::from(item.outcome).to_owned(), item.kind, item.name, item.place, item.owner, item.detail];
    let text = table(["OUTCOME", "KIND", "NAME", "PLACE", "OWNER", "DETAIL"], items.into_iter().map(cells));
    Answer { text: format!("{text}\n{summary}\n{note}"), json, failed }
}
