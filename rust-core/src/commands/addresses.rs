//! `addresses`: each address of ours, with its Service, holder and state.

use std::collections::HashSet;

use serde::Serialize;
use serde_json::json;
use uuid::Uuid;

use super::dry_run::DryRun;
use super::output::{Answer, table};
use super::selection::Selection;
use crate::balancer::{AddressRow, Reports};
use crate::base::error::{Error, Result};
use crate::cluster::Readiness;
use crate::inventory::{Address, Inventory};
use crate::nodes;
use crate::shared::Shared;

#[derive(Serialize)]
struct Row {
    address: String,
    mode: &'static str,
    name: String,
    id: Uuid,
    service: String,
    holder: String,
    state: &'static str,
    borrowed: bool,
    cluster: String,
}

impl Row {
    fn new(inventory: &Inventory, address: &Address, state: &'static str) -> Self {
        let mark = address.mark.clone().unwrap_or_default();
        let holder = |id: Uuid| inventory.instances.get(id).map_or(id.to_string(), |instance| instance.name.clone());
        Self {
            address: address.ip.to_string(),
            mode: address.kind.mode(),
            name: address.name.clone(),
            id: address.id,
            service: mark.service,
            holder: address.instance.map(holder).unwrap_or_default(),
            state,
            borrowed: false,
            cluster: mark.cluster,
        }
    }
}

pub async fn of_cluster(shared: &Shared, selection: &Selection) -> Result<Answer> {
    let mut dry_run = DryRun::begin(shared).await?;
    let Reports { addresses: census, blindness, .. } = dry_run.plan().await.reports;
    let (view, inventory) = (shared.view.lock(), dry_run.session.inventory.lock());
    blindness.map(Error::blocked).map_or(Ok(()), Err)?;
    selection.require_among(&view, &shared.config.settings, census.0.iter().map(|counted| counted.service.as_str()))?;
    // A shared address has one row, under any of its Services.
    let shared_ips: HashSet<_> = view
        .services()
        .filter(|service| selection.includes(&service.key))
        .flat_map(|service| &service.listed)
        .collect();
    let row = |counted: AddressRow| {
        let address = inventory.addresses.get(counted.address);
        let address =
            address.filter(|address| selection.includes(&counted.service) || shared_ips.contains(&address.ip))?;
        let node = view.nodes().find(|node| node.instance.is_some() && node.instance == address.instance);
        let instance = address.instance.and_then(|id| inventory.instances.get(id));
        let is_down = node.is_some_and(|node| node.record.ready == Readiness::False)
            || instance.is_some_and(|instance| nodes::is_down(instance.state));
        // The count goes by the Served condition, which is stale if no controller runs.
        let state = match counted.state.into() {
            "serving" if is_down => "stranded",
            state => state,
        };
        let row = Row::new(&inventory, address, state);
        let holder = node.map_or(row.holder.clone(), |node| node.record.name.clone());
        Some(Row { service: counted.service, borrowed: counted.is_borrowed, holder, ..row })
    };
    Ok(answer(&dry_run, census.0.into_iter().filter_map(row).collect(), ""))
}

/// Without a cluster the marks are all there is, so this shows every cluster's unless `clusterID` is set.
pub async fn of_project(shared: &Shared, selection: &Selection) -> Result<Answer> {
    let dry_run = DryRun::begin(shared).await?;
    let (cluster, inventory) = (&shared.config.settings.cluster_id, dry_run.session.inventory.lock());
    let row = |address: &Address| {
        let state = match (&address.mark, address.instance) {
            (None, _) => (address.is_bare() && cluster.is_empty()).then_some("upstream")?,
            (Some(mark), _) if !cluster.is_empty() && !mark.is_from(cluster) => return None,
            (Some(_), Some(_)) => "attached",
            (Some(mark), None) if mark.retain => "retained",
            (Some(_), None) => "unattached",
        };
        Some(Row::new(&inventory, address, state))
    };
    let note = "No cluster was read, so orphans cannot be told from addresses in use.\n";
    let rows: Vec<_> =
        inventory.addresses.values().filter_map(row).filter(|row| selection.includes(&row.service)).collect();
    selection.require(rows.iter().map(|row| row.service.as_str()))?;
    Ok(answer(&dry_run, rows, note))
}

fn answer(dry_run: &DryRun, mut rows: Vec<Row>, note: &str) -> Answer {
    rows.sort_by(|a, b| (&a.cluster, &a.service, &a.name).cmp(&(&b.cluster, &b.service, &b.name)));
    let json = json!({ "addresses": rows });
    let cells = |row: Row| {
        let state = if row.borrowed { format!("{}, borrowed", row.state) } else { row.state.to_owned() };
        [row.address, row.name, row.service, row.holder, state, row.cluster, row.mode.to_owned()]
    };
    let text = table(["ADDRESS", "NAME", "SERVICE", "HOLDER", "STATE", "CLUSTER", "MODE"], rows.into_iter().map(cells));
    let gap = dry_run.subnets_error.as_ref().map(|error| format!("External subnets are left out: {error}\n"));
    Answer { failed: gap.is_some(), text: text + note + &gap.unwrap_or_default(), json }
}
