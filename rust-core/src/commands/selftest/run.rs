//! Reads the flags, tries each kind of address, and sums up.

use serde_json::json;

use super::access::{self, Host};
use super::allocation;
use super::report::{Line, Report, Status};
use super::temporary::{self, Created};
use super::trial::Trial;
use crate::base::error::{Error, Result};
use crate::base::naming::{self, Reference};
use crate::base::net::{AddressKind, Family};
use crate::base::text;
use crate::commands::interrupt;
use crate::commands::output::{Answer, table};
use crate::commands::question::{Selftest, refuse_token};
use crate::inventory::{Allocator, Session};
use crate::shared::Shared;

const EFFECTS: &str = "\
While a floating IP is attached, it is that instance's outbound address: new connections
leave from it, and break when it is detached. Ports that the VPC firewall opens, such as SSH,
can be reached on each temporary address. Name instances that can bear this, or stopped ones.";

struct Run<'a> {
    shared: &'a Shared,
    session: &'a Session,
    report: Report,
    yes: bool,
}

pub async fn run(shared: &Shared, options: Selftest) -> Result<Answer> {
    let instances: [String; 2] = references("--instances", &options.instances)?.try_into().map_err(|_| {
        Error::blocked("--instances takes two instances of the project, by name or ID, as in --instances=w1,w2")
    })?;
    let settings = &shared.config.settings;
    let pools = [
        pools("--pool", &options.pool, &settings.default_pools)?,
        pools("--subnet-pool", &options.subnet_pool, &settings.default_subnet_pools)?,
    ];
    let session = shared.session()?;
    let mut run = Run { shared, session: &session, report: Report::default(), yes: options.yes };
    run.all(&instances, &pools).await;
    Ok(run.answer())
}

fn references(flag: &str, value: &str) -> Result<Vec<String>> {
    refuse_token(flag, value)?;
    let parse = |item| naming::parse_reference(item).map_err(|problem| Error::blocked(format!("{flag}: {problem}")));
    text::items(value).map(parse).collect()
}

fn pools(flag: &str, value: &str, configured: &[String]) -> Result<Vec<Reference>> {
    let named = references(flag, value)?;
    let pools = if named.is_empty() { configured } else { &named };
    Ok(pools.iter().filter_map(|pool| Reference::from(pool).ok()).collect())
}

impl Run<'_> {
    async fn all(&mut self, instances: &[String; 2], pools: &[Vec<Reference>; 2]) -> Option<()> {
        let (session, rack) = (self.session, &*self.session.rack);
        access::connect(&mut self.report, rack).await?;
        // First, so that it happens even if the instances of that run are gone.
        let mut listable = Vec::new();
        for (kind, pools) in AddressKind::ALL.into_iter().zip(pools) {
            if temporary::remove_earlier(&mut self.report, session, kind, self.yes).await {
                listable.push((kind, pools));
            }
        }
        let hosts = access::find_hosts(&mut self.report, session, instances).await?;
        let is_shared = |family: &Family| hosts.iter().all(|host| host.nic.ip(*family).is_some());
        let families: Vec<_> = [Family::V4, Family::V6].into_iter().filter(is_shared).collect();
        if families.is_empty() {
            self.report.add(
                Status::Fail,
                "instance",
                None,
                "it has no IP version in common with the other; name two that do",
            );
            return None;
        }

        let mut was_tried = false;
        for (kind, pools) in listable {
            for choices in allocation::sources(&mut self.report, session.api(kind), pools, &families).await {
                was_tried |= self.try_address(kind, &choices, &hosts, &families).await;
            }
        }
        self.report.subject = "role".to_owned();
        if !self.yes {
            let detail =
                "would ask for a route on the VPC's system router, which Oxide refuses in a way that shows the role";
            self.report.add(Status::Plan, "collaborator", None, detail);
            return Some(());
        }
        if was_tried {
            self.report.add(Status::Ok, "limited-collaborator", None, "the token has it, which addresses need");
        } else if !interrupt::is_requested() {
            self.report.add(Status::Fail, "limited-collaborator", None, "not shown, since no address could be made");
        }
        access::prove_role(&mut self.report, rack, &self.shared.config.settings, hosts[0].nic.vpc).await
    }

    /// Returns whether an address was made.
    async fn try_address(
        &mut self,
        kind: AddressKind,
        choices: &[Allocator],
        hosts: &[Host; 2],
        families: &[Family],
    ) -> bool {
        let (api, report, from) = (self.session.api(kind), &mut self.report, choices[0]);
        report.subject = if choices.len() == 1 { format!("{} {kind}", from.family()) } else { kind.to_string() };
        if !families.contains(&from.family()) {
            let detail = format!("{} needs {} on both instances", from.describe(kind), from.family());
            report.add(Status::Skip, "create", None, detail);
            return false;
        }
        if !self.yes {
            let [first, second] = hosts.each_ref().map(|host| &host.instance.name);
            let detail = format!(
                "would take {} and briefly a second, attach it to {first}, move it to {second} and release it",
                from.describe(kind)
            );
            report.add(Status::Plan, "create", None, detail);
            return false;
        }
        let created = Created::new(api);
        let made = allocation::first(report, &created, choices).await;
        let was_made = made.is_some();
        if let Some((address, from)) = made {
            Trial { report, api, created: &created, address }.run(from, hosts).await;
        }
        created.clean_up(report, self.session).await;
        was_made
    }

    fn answer(self) -> Answer {
        let (lines, is_interrupted) = (self.report.lines, interrupt::is_requested());
        let count = |status| lines.iter().filter(|line| line.status == status).count();
        let [passed, warnings, failures] = [Status::Ok, Status::Warn, Status::Fail].map(count);
        let failed = failures > 0 || is_interrupted;
        let json = json!({
            "ok": !failed,
            "dryRun": !self.yes,
            "interrupted": is_interrupted,
            "version": self.shared.config.version,
            "effects": EFFECTS.replace('\n', " "),
            "checks": lines,
        });
        let summary = match (self.yes, is_interrupted) {
            (false, _) if failed => "Nothing was changed.".to_owned(),
            (false, _) => format!("{EFFECTS}\nNothing was changed. Add --yes to run it."),
            (true, true) => format!("Interrupted after {passed} passed, {warnings} warned, {failures} failed."),
            (true, false) => format!("{passed} passed, {warnings} warned, {failures} failed."),
        };
        let cells = |line: Line| {
            let time = line.milliseconds.map(|milliseconds| format!("{milliseconds} ms")).unwrap_or_default();
            [<&str>::from(line.status).to_owned(), line.subject, line.check.to_owned(), time, line.detail]
        };
        let text = table(["STATUS", "SUBJECT", "CHECK", "TIME", "DETAIL"], lines.into_iter().map(cells));
        Answer { text: format!("{text}\n{summary}\n"), json, failed }
    }
}
