//! A Node's labels or annotations, packed because a cluster has tens of thousands of them.

use std::collections::BTreeMap;

use serde::Deserialize;

/// Two allocations, where a map would take two for each entry and scatter them over the heap.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(from = "BTreeMap<String, String>")]
pub struct Labels {
    text: Box<str>,
    /// Where in `text` each key begins, its value begins, and that ends. In order of key.
    entries: Box<[[usize; 3]]>,
}

impl Labels {
    pub fn get(&self, key: &str) -> Option<&str> {
        let index = self.entries.binary_search_by_key(&key, |&[key, value, _]| &self.text[key..value]).ok()?;
        let [_, value, end] = self.entries[index];
        Some(&self.text[value..end])
    }

    pub fn contains_key(&self, key: &str) -> bool {
        self.get(key).is_some()
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.entries.iter().map(|&[key, value, _]| &self.text[key..value])
    }

    #[cfg(test)]
    pub fn insert(&mut self, key: &str, value: &str) {
        *self = self.keys().map(|key| (key, self.get(key).unwrap())).chain([(key, value)]).collect();
    }
}

impl From<BTreeMap<String, String>> for Labels {
    fn from(map: BTreeMap<String, String>) -> Self {
        let mut text = String::with_capacity(map.iter().map(|(key, value)| key.len() + value.len()).sum());
        let append = |(key, value): (&String, &String)| {
            let start = text.len();
            text.extend([key.as_str(), value]);
            [start, start + key.len(), text.len()]
        };
        Self { entries: map.iter().map(append).collect(), text: text.into() }
    }
}

impl<'a> FromIterator<(&'a str, &'a str)> for Labels {
    fn from_iter<I: IntoIterator<Item = (&'a str, &'a str)>>(pairs: I) -> Self {
        pairs.into_iter().map(|(key, value)| (key.to_owned(), value.to_owned())).collect::<BTreeMap<_, _>>().into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_key_gives_its_own_value_whatever_stands_beside_it() {
        let labels: Labels = serde_json::from_str(r#"{"zoné": "é", "a": "b", "ab": "", "": "a"}"#).unwrap();
        assert_eq!(labels.keys().collect::<Vec<_>>(), ["", "a", "ab", "zoné"]);
        let values = ["", "a", "ab", "zoné", "b", "zon"].map(|key| labels.get(key));
        assert_eq!(values, [Some("a"), Some("b"), Some(""), Some("é"), None, None]);
        assert_ne!(Labels::from_iter([("a", "b")]), Labels::from_iter([("ab", "")]));
        assert!(!Labels::default().contains_key(""));
    }
}
