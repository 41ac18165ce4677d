//! Turns replies into the SDK's types, so that one odd item neither fails its list nor drops out of it.

use oxide::types as sdk;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};
use uuid::Uuid;

use super::error::{RackError, RackResult};
use crate::base::mark;

type Fields = Map<String, Value>;

const UNKNOWN_TIME: &str = "1970-01-01T00:00:00Z";

#[derive(Deserialize)]
pub struct Page<T> {
    pub items: Vec<T>,
    pub next_page: Option<String>,
}

pub trait Listed: DeserializeOwned {
    /// Its description must then be readable, or one of ours would pass for a stranger's.
    const MAY_BE_MARKED: bool = false;

    /// What to assume for fields that the SDK cannot read. A field that is not named here must be readable.
    fn defaults(_item: &Fields) -> Value {
        json!({})
    }
}

impl Listed for sdk::Instance {
    fn defaults(_: &Fields) -> Value {
        json!({
            // Oxide never reports this state, and we take it as neither up, down nor gone.
            "run_state": sdk::InstanceState::Repairing,
            "hostname": "", "ncpus": 0, "memory": 0, "project_id": Uuid::nil(), "boot_disk_id": null,
            "cpu_platform": null, "enable_jumbo_frames": false, "time_run_state_updated": UNKNOWN_TIME,
            "auto_restart_enabled": false, "auto_restart_policy": null,
            "auto_restart_cooldown_expiration": null, "time_last_auto_restarted": null,
        })
    }
}

/// `known` is what is safe to assume of any address, and `of_strangers` what only of one that is not ours.
fn address_defaults(item: &Fields, known: Value, of_strangers: Value) -> Value {
    let description = item.get("description").and_then(Value::as_str);
    if description.is_none_or(|description| description.starts_with(mark::UPSTREAM)) {
        // It may be ours, and a guess about its address or holder would be acted on.
        return known;
    }
    // An unknown holder is one outside the cluster, from which nothing is taken.
    let all = [known, of_strangers, json!({"instance_id": Uuid::nil()})];
    Value::Object(all.iter().filter_map(Value::as_object).flatten().map(owned).collect())
}

impl Listed for sdk::FloatingIp {
    const MAY_BE_MARKED: bool = true;

    fn defaults(item: &Fields) -> Value {
        address_defaults(item, json!({"project_id": Uuid::nil()}), json!({"ip_pool_id": Uuid::nil(), "ip": "0.0.0.0"}))
    }
}

impl Listed for sdk::ExternalSubnet {
    const MAY_BE_MARKED: bool = true;

    fn defaults(item: &Fields) -> Value {
        let known = json!({"project_id": Uuid::nil(), "subnet_pool_member_id": Uuid::nil()});
        address_defaults(item, known, json!({"subnet_pool_id": Uuid::nil(), "subnet": "0.0.0.0/32"}))
    }
}

impl Listed for sdk::InstanceNetworkInterface {
    fn defaults(_: &Fields) -> Value {
        json!({"mac": "00:00:00:00:00:00"})
    }
}

impl Listed for sdk::RouterRoute {
    const MAY_BE_MARKED: bool = true;

    fn defaults(_: &Fields) -> Value {
        json!({"kind": "custom", "target": {"type": "drop"}, "destination": {"type": "vpc", "value": "unknown"}})
    }
}

impl Listed for sdk::SiloIpPool {
    fn defaults(_: &Fields) -> Value {
        // The kind that we never allocate from.
        json!({"pool_type": sdk::IpPoolType::Multicast})
    }
}

impl Listed for sdk::AntiAffinityGroup {}
impl Listed for sdk::AntiAffinityGroupMember {}
impl Listed for sdk::SiloSubnetPool {}
impl Listed for sdk::DeviceAccessToken {}
impl Listed for sdk::Vpc {}
impl Listed for sdk::VpcRouter {}
impl Listed for sdk::VpcSubnet {}

pub fn exact<T: DeserializeOwned>(body: &[u8]) -> RackResult<T> {
    serde_json::from_slice(body).map_err(RackError::unreadable)
}

pub fn item<T: Listed>(body: &[u8]) -> RackResult<T> {
    exact(body).or_else(|_| with_defaults(exact(body)?))
}

pub fn page<T: Listed>(body: &[u8]) -> RackResult<Page<T>> {
    exact(body).or_else(|_| {
        let Page { items, next_page } = exact(body)?;
        Ok(Page { items: items.into_iter().map(with_defaults).collect::<RackResult<_>>()?, next_page })
    })
}

/// Keeps each field that the SDK can read.
fn with_defaults<T: Listed>(item: Fields) -> RackResult<T> {
    if let Ok(whole) = T::deserialize(&item) {
        return Ok(whole);
    }
    let text = |field| item.get(field).and_then(Value::as_str).unwrap_or("?");
    let (id, name) = (text("id"), text("name"));
    let common = json!({
        "name": format!("unknown-{id}"), "description": "", "time_created": UNKNOWN_TIME, "time_modified": UNKNOWN_TIME,
    });
    let mut defaults: Fields =
        [common, T::defaults(&item)].iter().filter_map(Value::as_object).flatten().map(owned).collect();
    if T::MAY_BE_MARKED {
        defaults.remove("description");
    }
    let mut fields: Fields = item.iter().chain(&defaults).map(owned).collect();
    let mut best =
        T::deserialize(&fields).map_err(|cause| RackError::unreadable(format!("{name}, ID {id}: {cause}")))?;
    for (field, default) in defaults {
        fields[&field] = item.get(&field).cloned().unwrap_or_default();
        match T::deserialize(&fields) {
            Ok(better) => best = better,
            Err(_) => {
                tracing::debug!(field, "Ignoring a field of an Oxide object that this version cannot read");
                fields[&field] = default;
            }
        }
    }
    Ok(best)
}

fn owned((field, value): (&String, &Value)) -> (String, Value) {
    (field.clone(), value.clone())
}

#[cfg(test)]
mod tests {
    use oxide_sim::{FloatingIpSpec, InstanceSpec, Rack};

    use super::*;

    fn samples() -> (Value, Value) {
        let mut rack = Rack::new();
        rack.add_instance(InstanceSpec::named("w1")).unwrap();
        rack.add_floating_ip(FloatingIpSpec::named("app")).unwrap();
        (json!(rack.all_instances().next()), json!(rack.all_floating_ips().next()))
    }

    /// Decodes a page in which the second of two copies has an odd value in one field.
    fn with_odd<T: Listed>(sample: &Value, field: &str) -> RackResult<T> {
        let mut odd = sample.clone();
        odd[field] = json!(["odd"]);
        let mut items = page::<T>(json!({"items": [sample, odd]}).to_string().as_bytes())?.items;
        assert_eq!(items.len(), 2);
        Ok(items.remove(1))
    }

    #[test]
    fn an_item_stays_in_its_list_whichever_field_is_odd() {
        let (instance, address) = samples();
        let fields = |sample: &Value| sample.as_object().unwrap().clone().into_iter().map(|(field, _)| field);
        for field in fields(&instance).chain(["cpu_platform".into()]).filter(|field| field != "id") {
            let read = with_odd::<sdk::Instance>(&instance, &field).unwrap();
            assert_eq!(json!(read.id), instance["id"]);
            assert_eq!(read.run_state == sdk::InstanceState::Running, field != "run_state", "{field}");
        }
        for field in
            fields(&address).chain(["instance_id".into()]).filter(|field| field != "id" && field != "description")
        {
            let read = with_odd::<sdk::FloatingIp>(&address, &field).unwrap();
            assert_eq!(read.instance_id.is_some(), field == "instance_id", "{field}");
        }
    }

    #[test]
    fn an_address_without_a_readable_description_does_not_pass_for_unmarked() {
        let (_, mut address) = samples();
        assert!(with_odd::<sdk::FloatingIp>(&address, "description").unwrap_err().message.contains("app"));
        address.as_object_mut().unwrap().remove("description");
        assert!(item::<sdk::FloatingIp>(address.to_string().as_bytes()).is_err());
    }

    #[test]
    fn what_cannot_be_assumed_fails_the_list_and_is_named() {
        let (instance, mut address) = samples();
        assert!(with_odd::<sdk::Instance>(&instance, "id").unwrap_err().message.contains("w1"));
        address["description"] = mark::UPSTREAM.into();
        for field in ["ip", "instance_id"] {
            assert!(with_odd::<sdk::FloatingIp>(&address, field).unwrap_err().message.contains("app"));
        }
    }
}
