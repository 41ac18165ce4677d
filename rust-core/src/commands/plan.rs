//! `plan`: what starting now would do.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::join_all;
use oxide::types as sdk;
use serde_json::json;

use super::dry_run::DryRun;
use super::forecast::{Forecast, Row};
use super::output::{Answer, table};
use super::selection::Selection;
use crate::balancer::{Plan, Verdict};
use crate::base::error::{Error, Result};
use crate::base::mark::Mark;
use crate::base::text;
use crate::cluster::Readiness;
use crate::cluster::events::Event;
use crate::firewall;
use crate::nodes;
use crate::routes::RouteSnapshot;
use crate::shared::Shared;

pub async fn run(shared: &Shared, selection: &Selection) -> Result<Answer> {
    let mut run = Forecast::new(DryRun::begin(shared).await?);
    let plan = run.dry_run.plan().await;
    if let Some(cause) = &plan.reports.blindness {
        return Err(Error::blocked(cause));
    }
    run.add_dead_nodes().await;
    run.add_drains_under_way();
    let lists = run.companions_lists();
    let plan = run.play(plan).await;
    run.add_changed_lists(&lists);
    run.rows.sort_by(|a, b| a.object.cmp(&b.object));
    let initialised = run.dry_run.initialised.iter().map(|(node, instance)| Row {
        action: "initialise",
        object: node.clone(),
        detail: format!("as instance {instance}"),
    });
    run.rows.splice(..0, initialised);
    run.add_orphans(&plan);
    let name = |event: &Event| {
        text::join([&event.object.namespace, &event.object.name].into_iter().filter(|part| !part.is_empty()), "/")
    };
    let warning = |event: &Event| Row {
        action: "warn",
        object: name(event),
        detail: format!("{}: {}", event.reason, event.message),
    };
    let mut warnings: Vec<_> = plan.reports.warnings.iter().map(warning).collect();
    run.add_undecided(&plan, &mut warnings);
    run.add_firewall(&plan, &mut warnings).await?;
    if shared.config.settings.routes {
        run.add_routes(&mut warnings).await?;
    }

    let objects = run.rows.iter().chain(&warnings).map(|row| row.object.as_str());
    selection.require_among(&shared.view.lock(), &shared.config.settings, objects)?;
    for rows in [&mut run.rows, &mut warnings] {
        rows.retain(|row| selection.includes(&row.object));
    }

    let json = json!({ "changes": run.rows, "warnings": warnings });
    let summary = match (run.rows.is_empty(), selection.is_all()) {
        (true, true) => "Starting now would change nothing in Oxide.\n",
        (true, false) => "Starting now would change nothing in Oxide for these Services.\n",
        (false, _) => "",
    };
    let rows: Vec<_> =
        run.rows.into_iter().chain(warnings).map(|row| [row.action.to_owned(), row.object, row.detail]).collect();
    let text = if rows.is_empty() { String::new() } else { table(["ACTION", "OBJECT", "DETAIL"], rows) };
    Ok(Answer { text: text + summary, json, failed: false })
}

impl Forecast<'_> {
    async fn add_dead_nodes(&mut self) {
        let shared = self.dry_run.shared;
        let unready: Vec<_> = shared
            .view
            .lock()
            .nodes()
            .map(|node| node.record.clone())
            .filter(|node| node.ready != Readiness::True)
            .collect();
        let verdicts = join_all(unready.iter().map(|node| nodes::exists(shared, node.clone()))).await;
        let gone = unready.into_iter().zip(verdicts).filter(|(_, exists)| *exists == Ok(false));
        self.rows.extend(gone.map(|(node, _)| Row {
            action: "delete-node",
            object: node.name,
            detail: "its instance is gone".to_owned(),
        }));
    }

    fn add_drains_under_way(&mut self) {
        let view = self.dry_run.shared.view.lock();
        for service in view.services() {
            self.rows.extend(service.claim.draining.keys().map(|ip| Row {
                action: "drain",
                object: service.key.clone(),
                detail: format!("{ip} has left the list for DNS, and still forwards"),
            }));
        }
    }

    fn companions_lists(&self) -> BTreeMap<String, String> {
        let view = self.dry_run.shared.view.lock();
        let companions = view.services().filter(|service| service.record.is_companion());
        companions.map(|service| (service.key.clone(), text::join(service.record.status.ips(), ", "))).collect()
    }

    fn add_changed_lists(&mut self, before: &BTreeMap<String, String>) {
        for (object, list) in self.companions_lists().into_iter().filter(|(key, list)| before.get(key) != Some(list)) {
            let detail = if list.is_empty() { "no address".to_owned() } else { self.uninvent(list) };
            self.rows.push(Row { action: "list", object, detail: format!("for DNS: {detail}") });
        }
    }

    /// No Service may be missing only because it was waiting for something.
    fn add_undecided(&self, plan: &Plan, warnings: &mut Vec<Row>) {
        let view = self.dry_run.shared.view.lock();
        let is_undecided = |uid: &str| matches!(plan.reports.verdicts.get(uid), Some((_, Verdict::Working)));
        for service in view.services().filter(|service| {
            service.is_ours(&self.dry_run.shared.config.settings)
                && !service.record.deleting
                && is_undecided(&service.record.uid)
        }) {
            let detail =
                "it waits for a Node or for a read from Oxide, so more may happen than is shown; run plan again"
                    .to_owned();
            warnings.push(Row { action: "warn", object: service.key.clone(), detail });
        }
    }

    fn add_orphans(&mut self, plan: &Plan) {
        let inventory = self.dry_run.session.inventory.lock();
        let released = plan.reports.addresses.orphans().filter(|orphan| orphan.is_releasable);
        self.rows.extend(released.filter_map(|orphan| inventory.addresses.get(orphan.address)).map(|address| Row {
            action: "release",
            object: address.mark.as_ref().map(|mark| mark.service.clone()).unwrap_or_default(),
            detail: format!("the orphan {} ({}), after its grace period", address.ip, address.name),
        }));
    }

    async fn add_firewall(&mut self, plan: &Plan, warnings: &mut Vec<Row>) -> Result<()> {
        let Some(desired) = &plan.reports.firewall else { return Ok(()) };
        for &vpc in &desired.vpcs {
            let merged = firewall::merge(self.dry_run.session.rack.firewall_rules(vpc).await?, desired, vpc)?;
            for uid in &merged.overflow {
                let object =
                    self.dry_run.shared.view.lock().service(uid).map(|service| service.key.clone()).unwrap_or_default();
                warnings.push(Row { action: "warn", object, detail: firewall::overflow_message() });
            }
            for (before, after) in merged.changes.into_values() {
                let namesake = |rules: &[sdk::VpcFirewallRuleUpdate], rule: &sdk::VpcFirewallRuleUpdate| {
                    rules.iter().find(|other| other.name == rule.name).map(|other| json!(other))
                };
                let removed =
                    before.iter().filter(|rule| namesake(&after, rule).is_none()).map(|rule| ("remove-rule", rule));
                let written = after.iter().filter_map(|rule| match namesake(&before, rule) {
                    None => Some(("add-rule", rule)),
                    Some(earlier) => (earlier != json!(rule)).then_some(("change-rule", rule)),
                });
                self.rows.extend(removed.chain(written).map(|(action, rule)| rule_row(action, rule)));
            }
        }
        Ok(())
    }

    async fn add_routes(&mut self, warnings: &mut Vec<Row>) -> Result<()> {
        let (shared, session) = (self.dry_run.shared, &self.dry_run.session);
        let snapshot = RouteSnapshot::read(shared, session).await?;
        let (stale, good): (Vec<_>, Vec<_>) =
            snapshot.routes(shared, session).into_iter().partition(|route| route.blackhole);
        let good: BTreeSet<_> = good.into_iter().map(|route| (route.node, route.destination)).collect();
        self.rows.extend(stale.into_iter().map(|route| Row {
            action: "remove-route",
            object: route.name,
            detail: route.destination,
        }));
        for (node, cidr, obstacle) in snapshot.prospects(shared, session) {
            match obstacle {
                _ if good.contains(&(node.clone(), cidr.to_string())) => {}
                None => self.rows.push(Row { action: "add-route", object: node, detail: cidr.to_string() }),
                Some(obstacle) => warnings.push(Row {
                    action: "warn",
                    object: node,
                    detail: format!("no route for {cidr}: {obstacle}"),
                }),
            }
        }
        Ok(())
    }
}

fn rule_row(action: &'static str, rule: &sdk::VpcFirewallRuleUpdate) -> Row {
    let json = json!(rule);
    let list = |entries: &serde_json::Value, field: &str| {
        let entries = entries.as_array().into_iter().flatten();
        text::join(entries.filter_map(|entry| entry.as_str().or(entry[field].as_str())), ",")
    };
    let filters = &json["filters"];
    let sources =
        Some(list(&filters["hosts"], "value")).filter(|sources| !sources.is_empty()).unwrap_or("anywhere".to_owned());
    let (protocols, ports, targets) =
        (list(&filters["protocols"], "type"), list(&filters["ports"], ""), list(&json["targets"], "value"));
    Row {
        action,
        object: Mark::parse(&rule.description).unwrap_or_default().service,
        detail: format!("{}: allow {protocols} {ports} on {targets} from {sources}", *rule.name),
    }
}
