//! YAML as a plain tree, read within a budget.

use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_saphyr::{NonFiniteFloatPolicy, alias_limits, budget, options};

use crate::base::text::{self, MAX_FILE_BYTES};

const MAX_DEPTH: usize = 16;
const MAX_VALUES: usize = 10_000;

pub enum Value {
    /// Also a whole number or a boolean.
    Text(String),
    Null,
    /// Kept apart because its spelling is lost: `1.10` is `1.1`.
    Float(f64),
    Sequence(Vec<Value>),
    Mapping(Vec<(Value, Value)>),
}

impl Value {
    pub fn scalar(&self) -> Result<String, String> {
        match self {
            Self::Null => Ok(String::new()),
            Self::Text(text) => Ok(text::tidy(text).to_owned()),
            Self::Float(number) => Err(format!("YAML reads this as the number {number:?}; add a unit or quotes")),
            _ => Err("takes a single value on the same line, not a list or a mapping".to_owned()),
        }
    }

    /// The non-blank items of a YAML list, or of a string with commas.
    pub fn items(&self) -> Vec<Result<String, String>> {
        let mut items = match self {
            Self::Sequence(items) => items.iter().map(Self::scalar).collect(),
            Self::Text(list) => text::items(list).map(|item| Ok(item.to_owned())).collect(),
            Self::Mapping(_) => vec![Err("takes a list, not a mapping".to_owned())],
            _ => vec![self.scalar()],
        };
        items.retain(|item| item.as_deref() != Ok(""));
        items
    }
}

pub fn parse(yaml: &str) -> Result<Value, String> {
    let options = options! {
        budget: budget! {
            max_depth: MAX_DEPTH,
            flow_nesting_limit: MAX_DEPTH,
            max_nodes: MAX_VALUES,
            max_total_scalar_bytes: MAX_FILE_BYTES,
        },
        alias_limits: alias_limits! { max_total_replayed_events: MAX_VALUES },
        // A zone named `no`, `007`, `1_000` or `0XA` keeps its spelling.
        strict_booleans: true,
        leading_zero_numbers_as_strings: true,
        allow_numeric_underscores: false,
        lowercase_radix_prefixes_only: true,
        non_finite_float_policy: NonFiniteFloatPolicy::PassThrough,
        bom_inside_document_as_content: true,
        ignore_binary_tag_for_string: true,
        // Otherwise the selector `!role` would be an empty value, which matches every node.
        reject_unsupported_tags: true,
        with_snippet: false,
    };
    // Text copied from a web page brings no-break spaces, and no setting has a use for one.
    serde_saphyr::from_str_with_options(&yaml.replace('\u{a0}', " "), options).map_err(|error| {
        let message = error.render_with_formatter(&serde_saphyr::UserMessageFormatter);
        if ["budget", "limit", "too large"].iter().any(|sign| message.contains(sign)) {
            return format!(
                "too complex: the limits are {MAX_DEPTH} levels and {MAX_VALUES} values, with aliases written out"
            );
        }
        let has_tabs = yaml.lines().any(|line| line.trim_start_matches(' ').starts_with('\t'));
        let hint = match (has_tabs, message.contains("tag")) {
            (true, _) => "; indent with spaces, not tabs",
            (_, true) => "; put quotes around a value that starts with !",
            _ => "",
        };
        format!("not valid YAML: {message}{hint}")
    })
}

impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ValueVisitor)
    }
}

struct ValueVisitor;

impl<'de> Visitor<'de> for ValueVisitor {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value, a list or a mapping")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, flag: bool) -> Result<Value, E> {
        Ok(Value::Text(flag.to_string()))
    }

    fn visit_i64<E>(self, number: i64) -> Result<Value, E> {
        Ok(Value::Text(number.to_string()))
    }

    fn visit_u64<E>(self, number: u64) -> Result<Value, E> {
        Ok(Value::Text(number.to_string()))
    }

    fn visit_f64<E>(self, number: f64) -> Result<Value, E> {
        Ok(Value::Float(number))
    }

    fn visit_str<E>(self, text: &str) -> Result<Value, E> {
        Ok(Value::Text(text.to_owned()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose()).collect::<Result<_, _>>().map(Value::Sequence)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| entries.next_entry().transpose()).collect::<Result<_, _>>().map(Value::Mapping)
    }
}
