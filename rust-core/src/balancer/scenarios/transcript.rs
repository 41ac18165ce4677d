//! Calls `plan()` until it orders nothing, pretending each step, and writes down what happened.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Write;
use std::time::Duration;

use oxide::types::InstanceState;
use uuid::Uuid;

use super::builder::{POOLS, Scenario, Trouble, id};
use crate::balancer::model::{Answer, Operation, Plan, PlannedStep, Read, Step};
use crate::balancer::plan::{self, Input};
use crate::base::clock::Moment;
use crate::base::net::AddressKind;
use crate::cluster::events::{Event, Reason};
use crate::cluster::{Claim, HEALTHY, SERVED, Service, Status};
use crate::firewall::{Desired, RuleIntent};
use crate::inventory::{Address, Allocator, Table};
use crate::rack::{Fault, RackError};

const MAX_ROUNDS: usize = 50;
const LEAD: Duration = Duration::from_millis(1500);

impl Scenario {
    /// Every step until the planner has converged, each Warning when it first appears, and where managed ports are open.
    pub fn plan(&mut self) -> String {
        let (mut transcript, mut warned) = (String::new(), Vec::<Event>::new());
        let mut open = HashMap::new();
        for _ in 0..MAX_ROUNDS {
            let plan = self.plan_once();
            for (service, targets) in plan.reports.firewall.iter().flat_map(|desired| self.rule_targets(desired)) {
                if open.insert(service.clone(), targets.clone()).as_ref() != Some(&targets) {
                    writeln!(transcript, "{service}: open on [{targets}]").unwrap();
                }
            }
            for warning in plan.reports.warnings {
                let is_trouble =
                    matches!(warning.reason, Reason::PortClosed | Reason::NoReadyPods | Reason::NoFailover);
                if !warned.contains(&warning) && (self.shows_troubles || !is_trouble) {
                    let Event { object, reason, message, .. } = &warning;
                    writeln!(transcript, "{}: Warning {reason:?}: {message}", object.name).unwrap();
                    warned.push(warning);
                }
            }
            for risk in
                plan.weaknesses.iter().map(|risk| format!("{}: Risk {}: {}\n", risk.service, risk.check, risk.message))
            {
                if !transcript.contains(&risk) {
                    transcript += &risk;
                }
            }
            let (watched, _) = plan.watch.due(&self.inventory.instances, Moment::now());
            let has_read = plan.reads.iter().chain(&watched).filter(|read| self.read(read)).count() > 0;
            if plan.steps.is_empty() && !has_read && self.is_leading() {
                transcript.extend(self.shows_telling.then_some("1.5 s pass\n"));
                (0..3).for_each(|_| self.advance(LEAD / 3).answer_probes());
            } else if plan.steps.is_empty() && !has_read {
                assert!(self.plan_once().steps.is_empty(), "planning again gave more steps after:\n{transcript}");
                for (name, before) in std::mem::take(&mut self.last_shown) {
                    let status = self.has_service(&name).then(|| self.record(&name).status);
                    transcript.extend(status.map(|it| format!("{name}: {}\n", self.describe_status(&before, &it))));
                }
                return if transcript.is_empty() { "nothing".to_owned() } else { transcript };
            }
            // An attach waits for the write that is sent with it.
            let (writes, calls): (Vec<_>, Vec<_>) =
                plan.steps.into_iter().partition(|it| self.shows_telling && matches!(it.step, Step::Publish { .. }));
            for planned in writes.into_iter().chain(calls) {
                for line in self.carry_out(&planned) {
                    writeln!(transcript, "{}: {line}", planned.service.name).unwrap();
                }
            }
        }
        panic!("the plan never converges:\n{transcript}");
    }

    /// The instances that each Service's rules are to name, unless the rules stay as they are.
    fn rule_targets(&self, desired: &Desired) -> BTreeMap<String, String> {
        let of = |service: &Service| {
            let targets = match desired.services.get(&service.record.uid) {
                Some(RuleIntent::Keep) if desired.names.get(&service.key) == Some(&service.record.uid) => return None,
                Some(RuleIntent::Open(rules)) => rules.targets.iter().map(|(_, name)| name.as_str()).collect(),
                _ => Vec::new(),
            };
            Some((service.record.name.clone(), targets.join(", ")))
        };
        self.view.services().filter_map(of).collect()
    }

    /// Lets time pass, with health checks answered and a plan after each round of them.
    pub fn run_for(&mut self, seconds: u64) -> String {
        let (mut lines, period) = (Vec::<String>::new(), self.config.settings.health_check.period);
        for round in 0..seconds * 1000 / period.as_millis() as u64 {
            self.answer_probes();
            let time = (period * (round as u32 + 1)).as_secs_f32();
            for line in self.advance(period).plan().lines().filter(|&line| line != "nothing") {
                if !(line.contains("Warning") && lines.iter().any(|known| known.ends_with(line))) {
                    lines.push(format!("{time} s: {line}"));
                }
            }
        }
        if lines.is_empty() { "nothing".to_owned() } else { lines.join("\n") }
    }

    pub fn answer_probes(&mut self) {
        for probe in self.memory.health.wanted().collect::<Vec<_>>() {
            let answer = {
                let name = self.name(probe.instance);
                let of_node = self.answers.get(&name).filter(|&&answer| answer != Answer::Healthy);
                of_node.or(self.answers.get(&format!("{name}:{}", probe.port))).copied().unwrap_or(Answer::Healthy)
            };
            let now = Moment::now();
            self.memory.health.record(probe, answer, now, now, &self.config.settings);
        }
    }

    /// Whether a move waits only for the service proxy to program its status.
    fn is_leading(&self) -> bool {
        let is_waiting = |service: &Service| {
            let is_idle = self.memory.history.running.is_empty() && self.memory.history.failures.is_empty();
            !service.claim.moving.is_empty() && service.programmed.elapsed() < LEAD && (is_idle || service.is_served())
        };
        self.view.services().any(is_waiting)
    }

    pub fn plan_once(&mut self) -> Plan {
        self.inventory.review(&mut self.view, &self.config.settings);
        let now = Moment::now();
        let mut plan = plan::plan(&Input {
            config: &self.config,
            view: &self.view,
            inventory: &self.inventory,
            no_credentials: None,
            memory: &self.memory,
            firewall: &Default::default(),
            now,
            is_dry_run: self.is_dry_run,
        });
        self.probes = plan.probes.iter().copied().collect();
        self.memory.reserve(&mut plan, &self.view, now);
        for service in self.view.services().cloned().collect::<Vec<_>>() {
            let is_free = service.record.finalizers.is_empty() || self.memory.released.contains(&service.record.uid);
            if service.record.deleting && is_free {
                self.lose_service(&service.record.name);
            }
        }
        plan
    }

    /// The inventory is the truth here, so a read only makes it newer. Returns whether there is news.
    pub fn read(&mut self, read: &Read) -> bool {
        match (self.trouble(&format!("read {read:?}")), read) {
            (None, _) => {}
            (Some(Trouble::Fails(fault)), Read::Instances) => return fail(&mut self.inventory.instances, fault),
            (Some(Trouble::Fails(fault)), Read::Addresses(kind)) => {
                return fail(&mut self.inventory.addresses[*kind], fault);
            }
            (Some(Trouble::Fails(fault)), Read::Pool(kind, name)) => {
                let failed = (Moment::now(), Err(RackError::new(fault, "no answer")));
                return self.inventory.pools.insert((*kind, name.clone()), failed).is_none();
            }
            _ => return false,
        }
        let (inventory, now) = (&mut self.inventory, Moment::now());
        match read {
            Read::Instance(id) => inventory.update_instance(*id, inventory.instances.get(*id).cloned(), now),
            Read::Instances | Read::NewInstances => {
                inventory.instances.replace(inventory.instances.values().map(|i| (i.id, i.clone())).collect(), now)
            }
            Read::Addresses(kind) => {
                inventory.addresses.replace(*kind, inventory.addresses[*kind].values().cloned().collect(), now)
            }
            Read::Attachments(kind, instance) => {
                let finished =
                    inventory.addresses.values().filter(|address| !self.unfinished.contains(&address.ip.to_string()));
                let finished: Vec<_> = finished.map(|address| address.id).collect();
                inventory.addresses.set_attachments(*kind, *instance, Some(&finished), now)
            }
            Read::Nics => {
                for instance in inventory.instances.values().map(|instance| instance.id).collect::<Vec<_>>() {
                    inventory.set_nics(instance, inventory.nics(instance).unwrap().to_vec(), now);
                }
            }
            Read::Pool(kind, name) => {
                let pool = Self::pool(*kind, name).ok_or(RackError::new(Fault::NotFound, "no such pool"));
                inventory.pools.insert((*kind, name.clone()), (now, pool));
            }
            Read::DefaultPools(kind) => drop(inventory.default_pools.insert(*kind, (now, None))),
            Read::FirewallRules(vpc) => inventory.firewall_rules.entry(*vpc).or_insert((now, Ok(Vec::new()))).0 = now,
            Read::AntiAffinity => inventory.anti_affinity.get_or_insert((now, Vec::new())).0 = now,
        }
        true
    }

    fn carry_out(&mut self, planned: &PlannedStep) -> Vec<String> {
        let (mut lines, step) = (Vec::new(), &planned.step);
        if let Step::Publish { status, finalizer, drop_finalizers, .. } = step {
            if let Some(finalizer) = *finalizer {
                self.service(&planned.service.name, |service| service.finalizers.push(finalizer.into()));
                lines.push(format!("add the finalizer {finalizer}"));
            }
            for finalizer in drop_finalizers {
                self.service(&planned.service.name, |service| service.finalizers.retain(|other| other != finalizer));
                lines.push(format!("remove the finalizer {finalizer}"));
            }
            self.memory.note_written(&planned.service.uid, status);
            let before = self.record(&planned.service.name).status;
            self.service(&planned.service.name, |service| service.status = status.clone());
            let (was_moving, moving) = (Claim::of(&before).moving, Claim::of(status).moving);
            if !self.shows_telling && moving.iter().any(|(ip, to)| was_moving.get(ip) != Some(to)) {
                self.last_shown.entry(planned.service.name.clone()).or_insert(before);
                return lines;
            }
            let before = self.last_shown.remove(&planned.service.name).unwrap_or(before);
            let differs = |kind| before.condition(kind) != status.condition(kind);
            let trouble = status.condition(HEALTHY).map_or("none", |it| &it.reason);
            lines.extend((self.shows_troubles && differs(HEALTHY)).then(|| format!("trouble: {trouble}")));
            let without_troubles = |status| Claim { also: Default::default(), ..Claim::of(status) };
            lines.extend(
                (before.ingress != status.ingress
                    || differs(SERVED)
                    || without_troubles(&before) != without_troubles(status))
                .then(|| self.describe_status(&before, status)),
            );
            return lines;
        }
        for (operation, line) in self.calls(step) {
            let trouble = self.trouble(&line);
            let history = &mut self.memory.history;
            if let (Step::Move { departure, .. }, Operation::Attach { address, instance }) = (step, operation) {
                departure.iter().for_each(|departure| history.note_departure(address, departure, Moment::now()));
                history.journey(address, Moment::now()).placed = Some((instance, planned.service.uid.clone()));
            }
            match trouble {
                Some(Trouble::Hangs) => return [lines, vec![format!("{line} - hangs")]].concat(),
                Some(Trouble::Fails(fault) | Trouble::FailsOnce(fault)) => {
                    history.fail(planned, operation, RackError::new(fault, "refused"));
                    lines.push(format!("{line} - fails"));
                    break;
                }
                None => {
                    history.failures.remove(&operation);
                    self.take_effect(step, operation);
                    lines.push(line);
                }
            }
        }
        self.memory.history.running.remove(&step.subject());
        lines
    }

    fn trouble(&mut self, line: &str) -> Option<Trouble> {
        let index = self.troubles.iter().position(|(call, _)| line.starts_with(call))?;
        match self.troubles[index].1 {
            Trouble::FailsOnce(_) => Some(self.troubles.remove(index).1),
            lasting => Some(lasting),
        }
    }

    fn calls(&self, step: &Step) -> Vec<(Operation, String)> {
        let detach = |address: &Address| Some(format!("detach {} from {}", address.ip, self.name(address.instance?)));
        let line = match step {
            Step::Move { address, to, node, departure, .. } => {
                let cause = departure.as_ref().map(|departure| format!(" ({})", departure.cause)).unwrap_or_default();
                let attach = Operation::Attach { address: address.id, instance: *to };
                let detach = detach(address)
                    .filter(|_| address.instance != Some(*to))
                    .map(|line| (Operation::Detach(address.id), line));
                return detach
                    .into_iter()
                    .chain([(attach, format!("attach {} to {node}{cause}", address.ip))])
                    .collect();
            }
            Step::Allocate { name, kind, allocator, .. } => {
                format!("allocate {} as {name}", self.free_ip(*kind, *allocator))
            }
            Step::UpdateMark { address, name, description } => {
                let renaming = name.as_ref().map(|name| format!(", rename to {name}")).unwrap_or_default();
                format!("mark {} {}{renaming}", address.ip, description.split_once("v=1 ").unwrap().1)
            }
            Step::Release { address, delete: false } => detach(address).unwrap(),
            Step::Release { address, .. } | Step::ReleaseOrphan { address } => format!("delete {}", address.ip),
            Step::Stop { instance, .. } => format!("stop {}", self.name(*instance)),
            Step::Start { instance } => format!("start {}", self.name(*instance)),
            Step::Publish { .. } => unreachable!(),
        };
        vec![(step.first_operation().unwrap(), line)]
    }

    fn take_effect(&mut self, step: &Step, operation: Operation) {
        let ip = |address: &Address| address.ip.to_string();
        match step {
            Step::Allocate { name, description, kind, allocator, .. } => {
                self.add_address(name, &self.free_ip(*kind, *allocator), description, None)
            }
            Step::UpdateMark { address, name, description } => self.address(&ip(address), |address| {
                Some(Address {
                    name: name.clone().unwrap_or(address.name),
                    description: description.clone(),
                    ..address
                })
            }),
            Step::Move { address, to, .. } if matches!(operation, Operation::Attach { .. }) => {
                self.unfinished.retain(|unfinished| *unfinished != ip(address));
                self.attach(&ip(address), Some(&self.name(*to)))
            }
            Step::Move { address, .. } | Step::Release { address, delete: false } => self.attach(&ip(address), None),
            Step::Release { address, .. } | Step::ReleaseOrphan { address } => self.address(&ip(address), |_| None),
            Step::Stop { instance, .. } => self.instance(&self.name(*instance), InstanceState::Stopped),
            Step::Start { instance } => self.instance(&self.name(*instance), InstanceState::Running),
            Step::Publish { .. } => self,
        };
    }

    fn free_ip(&self, kind: AddressKind, allocator: Allocator) -> String {
        let pool = match allocator {
            Allocator::Exact(ip) => return ip.to_string(),
            Allocator::Pool(pool, _) => Self::pool(kind, &pool).unwrap().id,
            Allocator::Default(family) => {
                let mut pools = POOLS.iter().filter_map(|(name, _)| Self::pool(kind, name));
                pools.find(|pool| pool.is_default && pool.family == family).unwrap().id
            }
        };
        let (_, start) = POOLS.iter().find(|(name, _)| id(name) == pool).unwrap();
        let is_free = |ip: &String| self.inventory.addresses.values().all(|address| address.ip.to_string() != *ip);
        (1..).map(|n| format!("{start}{n}")).find(is_free).unwrap()
    }

    fn name(&self, instance: Uuid) -> String {
        self.inventory.instances.get(instance).unwrap().name.clone()
    }

    fn describe_status(&self, before: &Status, status: &Status) -> String {
        let served = status.condition(SERVED);
        if (&before.ingress, before.condition(SERVED)) == (&status.ingress, served) {
            return "record the claim".to_owned();
        }
        let entries = status.ips().map(|ip| {
            let has_it =
                |instance: &Uuid| self.inventory.primary_nic(*instance).is_some_and(|nic| nic.ips.contains(&ip));
            match self.inventory.instances.values().map(|instance| instance.id).find(has_it) {
                Some(instance) => format!("{}{}", self.name(instance), if ip.is_ipv6() { "/v6" } else { "" }),
                None => ip.to_string(),
            }
        });
        let condition = served.map(|served| match served.status == "True" {
            // The rest is in a Warning.
            true => format!(" {}", served.message.split_inclusive(", but").next().unwrap()),
            false if served.reason == Reason::PortConflict.to_string() => format!(" not served: {}", served.message),
            false => format!(" not served: {}", served.reason),
        });
        format!("publish [{}]{}", entries.collect::<Vec<_>>().join(", "), condition.unwrap_or_default())
    }
}

/// Returns whether the failure is news.
fn fail<T: Clone + PartialEq>(table: &mut Table<T>, fault: Fault) -> bool {
    let is_news = table.error.is_none();
    table.fail(RackError::new(fault, "no answer"));
    is_news
}
