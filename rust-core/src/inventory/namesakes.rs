//! Instances by name, so that looking one up does not cost more in a large project.

use std::collections::HashMap;

use itertools::Itertools;
use uuid::Uuid;

use super::objects::Instance;
use super::table::Table;
use crate::base::text::first_label;

/// It is built on first use, since a Node's system UUID usually makes it needless.
#[derive(Clone, Debug, Default)]
pub struct Namesakes {
    /// That of the table which it was built from.
    revision: u64,
    by_label: HashMap<String, Vec<Uuid>>,
}

impl Namesakes {
    pub fn of<'a>(&mut self, name: &str, instances: &'a Table<Instance>) -> Vec<&'a Instance> {
        let key = |name: &str| first_label(name).to_ascii_lowercase();
        if self.revision != instances.revision {
            let labels = |it: &Instance| [key(&it.name), key(&it.hostname)].into_iter().dedup();
            let labelled = instances.values().flat_map(|it| labels(it).map(|label| (label, it.id)));
            *self = Self { revision: instances.revision, by_label: labelled.into_group_map() };
        }
        self.by_label.get(&key(name)).into_iter().flatten().filter_map(|&id| instances.get(id)).collect()
    }
}

#[cfg(test)]
mod tests {
    use oxide_sim::{DEFAULT_TOKEN, InstanceSpec, Rack};

    use super::*;
    use crate::base::clock::Moment;

    fn add(rack: &mut Rack, instances: &mut Table<Instance>, name: &str, hostname: &str) -> Uuid {
        let id = rack.add_instance(InstanceSpec { hostname: hostname.into(), ..InstanceSpec::named(name) }).unwrap().id;
        instances.update(id, Some(rack.api(DEFAULT_TOKEN).instance_view(id).unwrap().into()), Moment::now());
        id
    }

    #[test]
    fn each_namesake_is_found_once_as_instances_come_and_go() {
        let (mut rack, mut instances, mut namesakes) = (Rack::new(), Table::default(), Namesakes::default());
        let mut names = |name, instances: &Table<Instance>| -> Vec<String> {
            namesakes.of(name, instances).into_iter().map(|instance| instance.name.clone()).sorted().collect()
        };
        assert!(names("w1", &instances).is_empty());

        let first = add(&mut rack, &mut instances, "w1", "w1.example.com");
        add(&mut rack, &mut instances, "w10", "w10");
        assert_eq!(names("w1", &instances), ["w1"]);

        add(&mut rack, &mut instances, "successor", "W1");
        assert_eq!(names("w1.internal", &instances), ["successor", "w1"]);

        instances.update(first, None, Moment::now());
        assert_eq!(names("W1", &instances), ["successor"]);
    }
}
