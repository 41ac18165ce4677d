//! `status`: who leads, and which Service is down and why, from Kubernetes alone.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::time::Duration;

use indexmap::IndexSet;
use serde::Serialize;
use serde_json::{Value, json};
use strum::IntoStaticStr;

use super::output::{Answer, table};
use super::question::{Leadership, Scope};
use crate::base::error::Result;
use crate::base::text;
use crate::cluster::annotations::PREFIX;
use crate::cluster::events::Reason;
use crate::cluster::{HEALTHY, Holders, Publication, Readiness, SERVED, Service, View, served_by};
use crate::config::Settings;

#[derive(Serialize)]
struct Leader {
    ok: bool,
    /// Empty unless its lease is current.
    identity: String,
    detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
enum State {
    Down,
    /// Its address is in place, and no client gets an answer.
    Unreachable,
    /// It works, and nothing would move if its holder failed, for want of Oxide.
    Frozen,
    Invalid,
    /// From here on, `status` exits with 0.
    Degraded,
    Draining,
    Releasing,
    Unknown,
    Served,
}

#[derive(Serialize)]
struct Row {
    service: String,
    state: State,
    addresses: Vec<Address>,
    reason: String,
    message: String,
}

#[derive(Serialize)]
struct Address {
    address: IpAddr,
    holder: String,
    /// It is on the list for DNS.
    published: bool,
    /// It has left that list, and still forwards.
    draining: bool,
    #[serde(skip)]
    trouble: Option<String>,
}

const HEADER: [&str; 5] = ["SERVICE", "STATE", "ADDRESSES", "HOLDERS", "DETAIL"];

pub fn run(view: &View, settings: &Settings, leadership: Leadership, scope: &Scope) -> Result<Answer> {
    let (leader, holders) = (Leader::of(leadership), Holders::new(view));
    let selected = view.services().filter(|service| scope.services.includes(&service.key));
    let mut rows: Vec<_> = selected.filter_map(|service| Row::new(service, settings, &holders, &leader)).collect();
    rows.sort_by(|a, b| (a.state, &a.service).cmp(&(b.state, &b.service)));

    let (count, failing) = (rows.len(), rows.iter().filter(|row| row.state < State::Degraded).count());
    let failed = failing > 0 || !leader.ok;
    let json = json!({ "ok": !failed, "leader": leader, "services": rows });
    let heading = format!("Leader: {}\n", text::printable(&leader.detail));
    if let Some(earlier) = &scope.since {
        return Ok(Answer { text: changes(earlier, &json, heading, rows), json, failed });
    }
    scope.services.require(rows.iter().map(|row| row.service.as_str()))?;
    let services = match count {
        0 => format!("There is no LoadBalancer Service for this controller{}.\n", scope.services.place()),
        _ => format!("{}\nServices failing: {failing} of {count}\n", table(HEADER, rows.into_iter().map(Row::cells))),
    };
    Ok(Answer { text: format!("{heading}\n{services}"), json, failed })
}

/// The lines that differ between two answers, without a header, as `kubectl get --watch` prints them.
fn changes(earlier: &Value, now: &Value, heading: String, rows: Vec<Row>) -> String {
    let services = earlier["services"].as_array().into_iter().flatten();
    let mut before: BTreeMap<_, _> = services.filter_map(|row| Some((row["service"].as_str()?, row))).collect();
    let mut is_changed: Vec<_> =
        rows.iter().map(|row| before.remove(row.service.as_str()) != Some(&json!(row))).collect();
    is_changed.extend(before.keys().map(|_| true));
    let gone = before.into_keys().map(|service| [service, "gone", "", "", ""].map(str::to_owned));
    // All rows set the widths, so the columns stay where they were.
    let table = table(HEADER, rows.into_iter().map(Row::cells).chain(gone));
    let lines =
        table.split_inclusive('\n').skip(1).zip(is_changed).filter_map(|(line, is_changed)| is_changed.then_some(line));
    let is_same_leader = ["ok", "identity"].iter().all(|field| earlier["leader"][field] == now["leader"][field]);
    (!is_same_leader).then_some(heading.as_str()).into_iter().chain(lines).collect()
}

impl Leader {
    fn of(leadership: Leadership) -> Self {
        let nobody = |cause: String| Self {
            ok: false,
            identity: String::new(),
            detail: format!("nobody, so no address fails over: {cause}; look at the controller's pods"),
        };
        let lease = match leadership {
            Leadership::Lease(lease) => lease,
            Leadership::Missing(name) => return nobody(format!("there is no Lease {name}")),
            Leadership::Unreadable(error) => {
                let detail = format!("unknown, since the Lease cannot be read: {error}");
                return Self { ok: false, identity: String::new(), detail };
            }
            Leadership::Off => {
                return Self { ok: true, identity: String::new(), detail: "not looked for".to_owned() };
            }
        };
        let age = lease.now.saturating_sub(lease.renewed).max(0);
        let ago = humantime::format_duration(Duration::from_secs(age.unsigned_abs()));
        match lease.holder {
            holder if holder.is_empty() => nobody(format!("the Lease was given up {ago} ago")),
            holder if age > lease.duration_seconds => nobody(format!("{holder} last renewed the Lease {ago} ago")),
            holder => Self { ok: true, detail: format!("{holder}, renewed {ago} ago"), identity: holder },
        }
    }
}

impl Address {
    /// For an entry whose holder is another's to know.
    fn listed(address: IpAddr) -> Self {
        Self { address, holder: String::new(), published: true, draining: false, trouble: None }
    }

    fn new(own: Publication, holders: &Holders) -> Self {
        let (address, published, draining) = (own.ip, own.is_shown, own.draining_since.is_some());
        let holder = holders.node(own.holder);
        let name = holder.map(|node| node.record.name.clone()).unwrap_or_default();
        let trouble = match holder {
            None => Some(format!("{address} is on no Node")),
            Some(node) if node.record.ready != Readiness::True => {
                Some(format!("{address} is on {name}, which is not Ready"))
            }
            Some(_) => (!published && !draining).then(|| format!("{address} does not serve on {name}")),
        };
        Self { address, holder: name, published, draining, trouble }
    }
}

impl Row {
    /// `None` for a Service that is not this controller's business.
    fn new(service: &Service, settings: &Settings, holders: &Holders, leader: &Leader) -> Option<Self> {
        let record = &service.record;
        let class = record.load_balancer_class.as_deref().unwrap_or_default();
        // The controller's settings may not be at hand, and its conditions are proof enough.
        let is_ours = service.is_ours(settings) || record.is_companion() || !record.status.conditions.is_empty();
        if !is_ours && !class.starts_with(PREFIX) {
            return None;
        }
        let mut addresses: Vec<_> = match record.is_companion() {
            true => record.status.ips().map(Address::listed).collect(),
            false => holders.publications(service).into_iter().map(|own| Address::new(own, holders)).collect(),
        };
        let troubles: Vec<_> = addresses.iter().filter_map(|address| address.trouble.as_ref()).collect();
        let (state, reason, message) = match record.status.condition(SERVED) {
            _ if !is_ours => {
                let state = if record.status.ingress.is_empty() { State::Down } else { State::Unknown };
                (state, "UnknownClass", format!("its class is {class}, and not {}", settings.class))
            }
            _ if record.deleting || !record.is_load_balancer() => (
                State::Releasing,
                "Releasing",
                "it is giving up its addresses; if this lasts, read its Events".to_owned(),
            ),
            None if record.status.ingress.is_empty() => {
                (State::Down, "Pending", "the controller has not taken it up; if this lasts, run check".to_owned())
            }
            None => {
                if addresses.is_empty() {
                    addresses.extend(record.status.ips().map(Address::listed));
                }
                (
                    State::Unknown,
                    "NoCondition",
                    "another controller published it, and this one has not taken it up".to_owned(),
                )
            }
            Some(served) if served.status != "True" => (State::Down, served.reason.as_str(), served.message.clone()),
            Some(served) if troubles.is_empty() => {
                let state =
                    if addresses.iter().any(|address| address.draining) { State::Draining } else { State::Served };
                (state, served.reason.as_str(), served.message.clone())
            }
            // With no leader, nothing corrects the condition.
            Some(_) if !leader.ok && troubles.len() == addresses.len() => {
                (State::Down, "HolderNotReady", format!("{}; no leader is seen to move it", text::first_few(troubles)))
            }
            Some(served) => {
                (State::Degraded, "AddressDown", format!("{}. {}", text::first_few(troubles), served.message))
            }
        };
        let mut row = Self { service: service.key.clone(), state, addresses, reason: reason.to_owned(), message };
        let is_served = matches!(state, State::Degraded | State::Draining | State::Served);
        if let Some(fault) = record.status.condition(HEALTHY).filter(|fault| is_served && fault.status == "False") {
            // The reason is that of the worst fault, and the message has them all.
            match Reason::TROUBLES.into_iter().find(|reason| reason.to_string() == fault.reason) {
                Some(Reason::PortClosed | Reason::NoReadyPods) => {
                    row.add(State::Unreachable, &fault.reason, &fault.message)
                }
                Some(Reason::OxideUnavailable) => row.add(State::Frozen, &fault.reason, &fault.message),
                Some(Reason::InvalidAnnotation) => {}
                _ => row.add(State::Degraded, &fault.reason, &fault.message),
            }
        }
        if is_ours && state != State::Releasing {
            let choice = service.request.choice.clone();
            if let Err(problem) = choice.and_then(|choice| choice.with_spec_address(&record.load_balancer_ip)) {
                row.add(State::Invalid, Reason::InvalidAnnotation.into(), &problem);
            }
        }
        Some(row)
    }

    /// The worst finding gives the state and the reason, and the message has them all.
    fn add(&mut self, state: State, reason: &str, message: &str) {
        let is_said = self.message.contains(message);
        if state < self.state {
            if self.only_names_holders() {
                self.message = message.to_owned();
            } else if !is_said {
                self.message = format!("{message}. {}", self.message);
            }
            (self.state, self.reason) = (state, reason.to_owned());
        } else if !is_said {
            self.message = format!("{}. {reason}: {message}", self.message);
        }
    }

    fn has_holder(&self) -> bool {
        self.addresses.iter().any(|address| !address.holder.is_empty())
    }

    fn only_names_holders(&self) -> bool {
        let holders: IndexSet<_> = self.addresses.iter().map(|address| &address.holder).collect();
        self.state == State::Served && self.message == served_by(holders)
    }

    fn cells(self) -> [String; 5] {
        let address = |a: &Address| match (a.published, a.draining) {
            (true, _) => a.address.to_string(),
            (false, true) => format!("{}(draining)", a.address),
            (false, false) => format!("{}(withheld)", a.address),
        };
        let holders = self.addresses.iter().map(|a| if a.holder.is_empty() { "-" } else { &a.holder });
        let holders = if self.has_holder() { text::join(holders, ",") } else { String::new() };
        let detail = match self.state {
            state if state <= State::Degraded => format!("{}: {}", self.reason, self.message),
            _ if self.only_names_holders() => String::new(),
            _ => self.message,
        };
        let addresses = text::join(self.addresses.iter().map(address), ",");
        [self.service, <&str>::from(self.state).to_owned(), addresses, holders, detail]
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value};
    use uuid::Uuid;

    use super::*;
    use crate::cluster::CLAIM;
    use crate::commands::question::LeaseRecord;

    fn lease(holder: &str, age: i64) -> Leadership {
        Leadership::Lease(LeaseRecord { holder: holder.into(), renewed: 1000 - age, duration_seconds: 15, now: 1000 })
    }

    /// A routed Service with an address on each of `holders`, of which the first `up` are in the ingress.
    fn service(name: &str, holders: &[u128], up: usize, [status, reason, message]: [&str; 3]) -> Value {
        let published = holders.iter().map(|&n| format!("{n}/routed/198.18.0.{n}/{}", Uuid::from_u128(n)));
        let ingress: Vec<_> =
            holders[..up].iter().map(|n| json!({"ip": format!("198.18.0.{n}"), "ipMode": "VIP"})).collect();
        let conditions = json!([
            {"type": CLAIM, "message": format!("v=1 published={}", text::join(published, ","))},
            {"type": SERVED, "status": status, "reason": reason, "message": message},
        ]);
        with(bare(name), "status", json!({"ingress": ingress, "conditions": conditions}))
    }

    fn bare(name: &str) -> Value {
        json!({"namespace": "web", "name": name, "uid": name, "type": "LoadBalancer"})
    }

    fn with(mut service: Value, field: &str, value: Value) -> Value {
        service[field] = value;
        service
    }

    const ON_W1: [&str; 3] = ["True", "Attached", "Served by node w1"];

    /// Node w1 is Ready, and w2 is not.
    fn status(leadership: Leadership, services: impl IntoIterator<Item = Value>) -> Answer {
        status_since(None, leadership, services)
    }

    fn status_since(since: Option<Value>, leadership: Leadership, services: impl IntoIterator<Item = Value>) -> Answer {
        let mut view = View::default();
        for (n, ready) in [(1, "True"), (2, "Unknown")] {
            let node = json!({"name": format!("w{n}"), "providerID": format!("oxide://{}", Uuid::from_u128(n)), "ready": ready});
            view.apply(from_value(json!({ "node": node })).unwrap());
        }
        for service in services {
            view.apply(from_value(json!({ "service": service })).unwrap());
        }
        run(&view, &Settings::default(), leadership, &Scope { since, ..Scope::default() }).unwrap()
    }

    #[test]
    fn what_is_down_comes_first() {
        let other_class = json!("example.com/other");
        let answer = status(
            lease("cp1", 1),
            [
                service("app", &[1], 1, ON_W1),
                service("full", &[], 0, ["False", "PoolExhausted", "no room\nweb/forged"]),
                service("pair", &[1, 2], 1, ON_W1),
                bare("new"),
                with(bare("typo"), "loadBalancerClass", json!("oxide.computer/lb")),
                service("paused", &[1], 1, ["True", "Attached", "Served by node w1, and paused"]),
                with(bare("theirs"), "loadBalancerClass", other_class.clone()),
                with(service("classed", &[1], 1, ON_W1), "loadBalancerClass", other_class),
                with(service("going", &[1], 1, ON_W1), "deleting", json!(true)),
                with(bare("metal"), "status", json!({"ingress": [{"ip": "192.0.2.1"}]})),
            ],
        );
        assert!(answer.failed);
        insta::assert_snapshot!(answer.text, @r"
    Leader: cp1, renewed 1s ago

    SERVICE       STATE       ADDRESSES                         HOLDERS   DETAIL
    web/full      down        -                                 -         PoolExhausted: no room\nweb/forged
    web/new       down        -                                 -         Pending: the controller has not taken it up; if this lasts, run check
    web/typo      down        -                                 -         UnknownClass: its class is oxide.computer/lb, and not oxide.computer/load-balancer
    web/pair      degraded    198.18.0.1,198.18.0.2(withheld)   w1,w2     AddressDown: 198.18.0.2 is on w2, which is not Ready. Served by node w1
    web/going     releasing   198.18.0.1                        w1        it is giving up its addresses; if this lasts, read its Events
    web/metal     unknown     192.0.2.1                         -         another controller published it, and this one has not taken it up
    web/app       served      198.18.0.1                        w1        -
    web/classed   served      198.18.0.1                        w1        -
    web/paused    served      198.18.0.1                        w1        Served by node w1, and paused

    Services failing: 3 of 9
    ");
    }

    #[test]
    fn a_mistyped_annotation_fails_although_the_address_serves() {
        let typo = json!({"oxide.computer/address-count": "two"});
        let answer = status(lease("cp1", 1), [with(service("app", &[1], 1, ON_W1), "annotations", typo)]);
        assert!(answer.failed);
        let line = r#"invalid   198.18.0.1   w1        InvalidAnnotation: oxide.computer/address-count: "two" is not"#;
        assert!(answer.text.contains(line), "{}", answer.text);
    }

    #[test]
    fn a_fault_fails_unless_it_only_lacks_a_spare_node() {
        for (reason, state, failed) in [
            ("PortClosed", "unreachable", true),
            ("NoReadyPods", "unreachable", true),
            ("OxideUnavailable", "frozen", true),
            ("NoFailover", "degraded", false),
            ("OfALaterRelease", "degraded", false),
        ] {
            let mut app = service("app", &[1], 1, ON_W1);
            let fault = json!({"type": HEALTHY, "status": "False", "reason": reason, "message": "why"});
            app["status"]["conditions"].as_array_mut().unwrap().push(fault);
            let answer = status(lease("cp1", 1), [app]);
            assert_eq!((&answer.json["services"][0]["state"], answer.failed), (&json!(state), failed));
            assert!(answer.text.contains(&format!("   {reason}: why\n")), "{}", answer.text);
        }
    }

    #[test]
    fn a_watch_prints_only_what_has_changed() {
        let [steady, moving, going] = ["steady", "moving", "going"].map(|name| service(name, &[1], 1, ON_W1));
        let first = status(lease("cp1", 1), [steady.clone(), moving.clone(), going.clone()]).json;
        assert_eq!(status_since(Some(first.clone()), lease("cp1", 2), [steady.clone(), moving, going]).text, "");
        let later = status_since(Some(first), lease("cp2", 0), [steady, service("moving", &[2], 1, ON_W1)]);
        insta::assert_snapshot!(later.text, @r"
        Leader: cp2, renewed 0s ago
        web/moving   degraded   198.18.0.2   w2        AddressDown: 198.18.0.2 is on w2, which is not Ready. Served by node w1
        web/going    gone       -            -         -
        ");
    }

    #[test]
    fn only_a_current_lease_is_a_leader() {
        for (leadership, is_ok, words) in [
            (lease("cp1", 15), true, "cp1, renewed 15s ago"),
            (lease("cp1", -3), true, "cp1, renewed 0s ago"),
            (lease("cp1", 90), false, "cp1 last renewed the Lease 1m 30s ago"),
            (lease("", 1), false, "given up"),
            (Leadership::Missing("a/b".into()), false, "no Lease a/b"),
            (Leadership::Unreadable("forbidden".into()), false, "forbidden"),
            (Leadership::Off, true, "not looked for"),
        ] {
            let answer = status(leadership, [service("pair", &[1, 2], 1, ON_W1)]);
            assert_eq!((!answer.failed, answer.text.contains(words)), (is_ok, true), "{}", answer.text);
        }
    }

    #[test]
    fn the_nodes_overrule_a_condition_that_is_out_of_date() {
        let state = |age, holders: &[u128]| {
            let answer = status(lease("cp1", age), [service("app", holders, holders.len(), ON_W1)]);
            answer.json["services"][0]["state"].clone()
        };
        assert_eq!([state(1, &[1]), state(1, &[1, 2]), state(1, &[2])], ["served", "degraded", "degraded"]);
        assert_eq!(
            [state(60, &[1]), state(60, &[1, 2]), state(60, &[2]), state(60, &[3])],
            ["served", "degraded", "down", "down"]
        );
    }
}
