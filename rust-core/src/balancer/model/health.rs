//! What health checks have found, and when that counts against a node.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::time::Duration;

use uuid::Uuid;

use super::node_problem::NodeProblem;
use crate::base::clock::Moment;
use crate::cluster::{Holders, Node, Readiness, View};
use crate::config::Settings;
use crate::inventory::Nic;

/// A Service in the middle of a step asks for nothing, so a probe outlasts the last plan that wanted it.
const WANTED_FOR: Duration = Duration::from_secs(5);
const REMEMBERED_FOR: Duration = Duration::from_secs(600);
/// Any holder's failure is judged by two other nodes.
const MIN_PROBED: usize = 3;

/// A `/healthz` on one node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Probe {
    pub instance: Uuid,
    pub ip: IpAddr,
    pub port: u16,
    /// Tried too when nothing comes from the other.
    pub kubelet_port: u16,
}

impl Probe {
    /// Port zero stands for the configured one.
    pub fn of(settings: &Settings, node: &Node, nic: Option<&Nic>, port: u16) -> Option<Self> {
        let check = Some(settings.health_check).filter(|check| check.enabled)?;
        let ip = *node.internal_ips.first().or_else(|| nic?.ips.first())?;
        let port = if port == 0 { check.port } else { port };
        Some(Self { instance: node.instance?, ip, port, kubelet_port: node.kubelet_port() })
    }
}

/// What tells most comes first. All but the last show that the node is alive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Answer {
    Healthy,
    /// The service proxy answers with another status than 200.
    Unhealthy,
    /// Its port takes a connection, and no answer comes in time.
    Slow,
    /// Its port is closed.
    Refused,
    /// Only the kubelet's port answers, as behind a firewall on the node.
    KubeletOnly,
    Silent,
}

#[derive(Clone, Copy)]
pub struct Results {
    pub answer: Answer,
    /// It was a 503 that the node's leaving explains, which says nothing of whether its proxy works.
    is_excused: bool,
    /// When the latest probe began.
    pub at: Moment,
    /// When the probe began that opened the latest one's connection.
    connected: Moment,
    /// When the first began of those that have passed, or failed, like the latest.
    pub since: Moment,
    /// The same for those that have found it alive, or silent.
    alive_since: Moment,
    /// Probes in a row without an answer.
    pub misses: u32,
    pub has_answered: bool,
    /// A service proxy has answered there, and has not since gone from all nodes.
    pub has_proxy: bool,
    /// When it last failed, having answered before.
    pub last_failed: Option<Moment>,
}

impl Results {
    pub fn passes(&self) -> bool {
        match self.answer {
            Answer::Healthy | Answer::Slow | Answer::KubeletOnly => true,
            Answer::Refused => !self.has_proxy,
            Answer::Unhealthy | Answer::Silent => false,
        }
    }

    pub fn is_alive(&self) -> bool {
        self.answer != Answer::Silent
    }

    pub fn shows_proxy(&self) -> bool {
        matches!(self.answer, Answer::Healthy | Answer::Slow)
    }

    /// It has answered before, and does not pass now.
    pub fn is_failing(&self) -> bool {
        self.has_answered && !self.passes()
    }

    /// Until when it counts as only just back from a failure.
    pub fn just_back_until(&self, settings: &Settings) -> Option<Moment> {
        let span = settings.health_check.period * settings.health_check.threshold;
        self.last_failed.filter(|_| self.passes()).map(|at| at.plus(span))
    }

    /// When the present kind of failure began.
    fn failing_since(&self) -> Moment {
        if self.is_alive() { self.since } else { self.alive_since }
    }

    fn is_current(&self, settings: &Settings, now: Moment) -> bool {
        is_current(self.at, settings, now)
    }
}

fn is_current(began: Moment, settings: &Settings, now: Moment) -> bool {
    began.plus(settings.health_check.period * 2 + Duration::from_secs(1)) > now
}

/// A failure that has not counted by then lacks a witness.
pub fn longest_to_count(settings: &Settings) -> Duration {
    let check = settings.health_check;
    settings.settle_time.max(check.period * check.threshold) + check.period * 2
}

#[derive(Default)]
pub struct Health {
    results: BTreeMap<Probe, Results>,
    /// When a plan last asked for each.
    wanted: BTreeMap<Probe, Moment>,
    /// The latest time at which a probe began to fail.
    newest_failure: Option<Moment>,
    /// The same for one that began to find its node alive, or to pass.
    newest_recovery: Option<Moment>,
    /// When the latest probe began that failed.
    last_failed: Option<Moment>,
    /// When a service proxy last answered anywhere: on a `Local` Service's port, and on the configured one.
    proxy_heard: [Option<Moment>; 2],
    /// The probes that may rightly get a 503 now.
    pub excused: BTreeSet<Probe>,
    /// The instance that this process runs on, once that has been probed.
    pub own_node: Option<Uuid>,
}

impl Health {
    pub fn want(&mut self, probes: BTreeSet<Probe>, now: Moment) {
        self.wanted.extend(probes.into_iter().map(|probe| (probe, now)));
        self.wanted.retain(|_, at| at.plus(WANTED_FOR) > now);
        self.results.retain(|_, results| results.at.plus(REMEMBERED_FOR) > now);
    }

    pub fn wanted(&self) -> impl Iterator<Item = Probe> {
        self.wanted.keys().copied()
    }

    pub fn is_wanted(&self, probe: Probe) -> bool {
        self.wanted.contains_key(&probe)
    }

    /// The first few of `candidates` to probe beside `wanted`, so that enough nodes answer. None until one of `wanted` has.
    pub fn witnesses(&self, wanted: &BTreeSet<Probe>, candidates: impl Iterator<Item = Probe>) -> Vec<Probe> {
        if !wanted.iter().any(|&probe| self.latest(probe).is_some_and(|results| results.has_answered)) {
            return Vec::new();
        }
        let may_answer = |probe: &Probe| self.latest(*probe).is_none_or(|results| results.is_alive());
        let mut probed: BTreeSet<_> = wanted.iter().copied().filter(may_answer).map(|probe| probe.instance).collect();
        let lacking = MIN_PROBED.saturating_sub(probed.len());
        candidates.filter(may_answer).filter(|probe| probed.insert(probe.instance)).take(lacking).collect()
    }

    /// The holders that the statuses show, and enough other nodes to judge their failure. It needs nothing from Oxide.
    pub fn for_published_holders(&self, view: &View, settings: &Settings) -> BTreeSet<Probe> {
        let holders = Holders::new(view);
        let mut probes = BTreeSet::new();
        for service in view.services().filter(|service| service.is_ours(settings)) {
            let nodes = holders.publications(service).into_iter().filter_map(|own| holders.node(own.holder));
            probes.extend(
                nodes.filter_map(|node| Probe::of(settings, node, None, service.record.health_check_node_port)),
            );
        }
        let ready = view.nodes().filter(|node| node.record.ready == Readiness::True);
        probes.extend(self.witnesses(&probes, ready.filter_map(|node| Probe::of(settings, node, None, 0))));
        probes
    }

    /// Whether an answer on a connection of this age is too old to count against a failing node.
    pub fn needs_new_connection(&self, connected: Moment, settings: &Settings) -> bool {
        self.newest_failure.is_some_and(|since| connected < since.plus(settings.health_check.period / 2))
    }

    /// Whether another probe is its node's first, and gets good answers.
    pub fn is_seconded(&self, probe: Probe) -> bool {
        let first = self.wanted.range(Probe { port: 0, ..probe }..probe).next();
        first.and_then(|(&other, _)| self.latest(other)).is_some_and(|results| results.answer == Answer::Healthy)
    }

    /// Lets a good answer stand for this round too. Returns whether there is one, from the round before.
    pub fn prolong_pass(&mut self, probe: Probe, began: Moment, settings: &Settings) -> bool {
        let is_good =
            |it: &&mut Results| it.answer == Answer::Healthy && !it.is_excused && it.is_current(settings, began);
        self.results.get_mut(&probe).filter(is_good).map(|results| results.at = began).is_some()
    }

    /// Returns whether a plan may come out differently for it.
    pub fn record(
        &mut self,
        probe: Probe,
        answer: Answer,
        began: Moment,
        connected: Moment,
        settings: &Settings,
    ) -> bool {
        let is_excused = answer == Answer::Unhealthy && self.excused.contains(&probe);
        let answer = if is_excused { Answer::Healthy } else { answer };
        let known = self.latest(probe);
        let previous = known.filter(|known| known.is_current(settings, began));
        let is_proxy = matches!(answer, Answer::Healthy | Answer::Unhealthy | Answer::Slow);
        let heard = &mut self.proxy_heard[usize::from(probe.port == settings.health_check.port)];
        *heard = is_proxy.then_some(began).max(*heard);
        let is_any_left = heard.is_some_and(|at| at.plus(settings.settle_time.max(WANTED_FOR)) > began);
        let has_proxy = is_proxy || (is_any_left && known.is_some_and(|known| known.has_proxy));
        let alike = previous.filter(|previous| previous.is_alive() == (answer != Answer::Silent));
        let mut results = Results {
            answer,
            is_excused,
            at: began,
            connected,
            since: began,
            alive_since: alike.map_or(began, |previous| previous.alive_since),
            misses: if answer == Answer::Silent { previous.map_or(0, |previous| previous.misses) + 1 } else { 0 },
            has_answered: answer != Answer::Silent || known.is_some_and(|known| known.has_answered),
            has_proxy,
            last_failed: known.and_then(|known| known.last_failed),
        };
        if let Some(previous) = previous.filter(|previous| previous.passes() == results.passes()) {
            results.since = previous.since;
        }
        let is_failing = results.is_failing();
        if is_failing {
            results.last_failed = Some(began);
            self.last_failed = self.last_failed.max(Some(began));
            self.newest_failure = self.newest_failure.max(Some(results.failing_since()));
        }
        if results.is_alive() {
            self.newest_recovery = self.newest_recovery.max(Some(results.since.max(results.alive_since)));
        }
        self.results.insert(probe, results);
        let is_old = |connected| self.needs_new_connection(connected, settings);
        let is_news = |previous: Results| {
            (previous.answer, previous.has_proxy) != (answer, has_proxy)
                || (is_old(previous.connected) && !is_old(connected))
        };
        // A failure is news until it has had time to count. A witness that comes later brings its own.
        let may_come_to_count = is_failing && self.may_come_to_count(&results, settings);
        may_come_to_count || previous.is_none_or(is_news)
    }

    fn may_come_to_count(&self, results: &Results, settings: &Settings) -> bool {
        let newest = self.newest_recovery.map_or(results.failing_since(), |at| at.max(results.failing_since()));
        let check = settings.health_check;
        let silence = check.period * (check.threshold + 2);
        newest.plus(if results.misses > check.threshold { silence } else { longest_to_count(settings) }) > results.at
    }

    /// However old.
    pub fn latest(&self, probe: Probe) -> Option<Results> {
        self.results.get(&probe).copied()
    }

    pub fn current(&self, probe: Probe, settings: &Settings, now: Moment) -> Option<Results> {
        self.latest(probe).filter(|results| results.is_current(settings, now))
    }

    pub fn all_current(&self, settings: &Settings, now: Moment) -> impl Iterator<Item = (Probe, Results)> {
        self.results.iter().filter(move |(_, results)| results.is_current(settings, now)).map(|(&p, &r)| (p, r))
    }

    pub fn has_one_just_failed(&self, settings: &Settings, now: Moment) -> bool {
        self.last_failed.is_some_and(|at| is_current(at, settings, now))
    }

    /// The probes whose failure counts, each with what it shows.
    ///
    /// Failures count only against a node that has answered before, and only while another node answers.
    /// So nothing counts when it is the controller that is cut off, nor in the moments after that ends.
    pub fn troubles(&self, settings: &Settings, now: Moment) -> BTreeMap<Probe, NodeProblem> {
        let current: Vec<_> = self.all_current(settings, now).collect();
        let failing = current.iter().filter(|(_, results)| results.is_failing());
        failing.filter_map(|&(probe, own)| Some((probe, self.trouble(probe, own, &current, settings)?))).collect()
    }

    fn trouble(
        &self,
        probe: Probe,
        own: Results,
        current: &[(Probe, Results)],
        settings: &Settings,
    ) -> Option<NodeProblem> {
        let (check, began) = (settings.health_check, own.failing_since());
        let span = check.period * check.threshold;
        let others = || current.iter().filter(|(other, _)| other.instance != probe.instance);
        // Our own node answers without the network.
        let fell_silent_too = |(_, results): &(Probe, Results)| {
            let (first, last) = (began.min(results.alive_since), began.max(results.alive_since));
            let is_silent = results.has_answered && results.misses > 0;
            let is_just_back = results.just_back_until(settings) > Some(own.at);
            (is_silent && last <= first.plus(span)) || is_just_back
        };
        let doubted = self.own_node.filter(|_| others().any(fell_silent_too));
        // An older connection may still work for a controller that can open no new one.
        let is_witness = |(other, results): &&(Probe, Results)| {
            Some(other.instance) != doubted && results.is_alive() && results.connected >= began.plus(check.period / 2)
        };
        if own.misses >= check.threshold {
            let is_heard = |(_, it): &(Probe, Results)| it.alive_since.plus(span - check.period) <= own.at;
            return others().filter(is_witness).any(is_heard).then_some(NodeProblem::NodeNotAnswering);
        }
        // Where every proxy fails, the rules that they left behind are better than a move.
        let has_lasted = |(other, it): &(Probe, Results)| {
            let is_alike = probe.port != check.port || other.port == check.port;
            let works = it.shows_proxy() && !it.is_excused;
            is_alike && works && own.since.max(it.since).plus(settings.settle_time) <= own.at
        };
        let is_proven = match own.is_alive() {
            true => others().filter(is_witness).any(has_lasted),
            false => own.since.plus(span) <= own.at && others().any(has_lasted),
        };
        is_proven.then_some(NodeProblem::ProxyUnhealthy)
    }
}
