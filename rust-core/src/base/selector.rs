//! Kubernetes label selectors, in the syntax of `kubectl get -l`.

use std::str::FromStr;

use super::labels::Labels;

/// The default selector matches everything.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Selector(Vec<Requirement>);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Requirement {
    key: String,
    test: Test,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Test {
    Present,
    Absent,
    In(Vec<String>),
    NotIn(Vec<String>),
    Above(i64),
    Below(i64),
}

impl Selector {
    pub fn matches(&self, labels: &Labels) -> bool {
        self.0.iter().all(|requirement| {
            let value = labels.get(&requirement.key);
            let number = || value.and_then(|value| value.parse::<i64>().ok());
            let is_in = |values: &[String]| values.iter().any(|listed| Some(listed.as_str()) == value);
            match &requirement.test {
                Test::Present => value.is_some(),
                Test::Absent => value.is_none(),
                Test::In(values) => is_in(values),
                Test::NotIn(values) => !is_in(values),
                Test::Above(bound) => number().is_some_and(|number| number > *bound),
                Test::Below(bound) => number().is_some_and(|number| number < *bound),
            }
        })
    }
}

impl FromStr for Selector {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.trim().is_empty() {
            return Ok(Self::default());
        }
        let mut in_parentheses = false;
        let terms = text.split(|c| {
            in_parentheses = c == '(' || (in_parentheses && c != ')');
            c == ',' && !in_parentheses
        });
        terms
            .map(|term| requirement(term.trim()))
            .collect::<Option<_>>()
            .map(Self)
            .ok_or_else(|| format!("{text:?} is not a label selector, such as \"role=edge,zone in (a,b),!spot\""))
    }
}

fn requirement(term: &str) -> Option<Requirement> {
    let (key, test) = match term.strip_prefix('!') {
        Some(key) => (key.trim(), Test::Absent),
        None => {
            let end = term.find(|c: char| c.is_whitespace() || "=!<>".contains(c));
            let (key, rest) = term.split_at(end.unwrap_or(term.len()));
            (key, test(rest.trim())?)
        }
    };
    is_label_key(key).then(|| Requirement { key: key.to_owned(), test })
}

pub fn is_label_key(key: &str) -> bool {
    let (prefix, name) = key.split_once('/').unwrap_or(("x", key));
    let is_domain = prefix.split('.').all(|label| !label.is_empty() && is_label_value(label));
    is_domain && !name.is_empty() && is_label_value(name)
}

fn test(text: &str) -> Option<Test> {
    let value = |text: &str| is_label_value(text.trim()).then(|| text.trim().to_owned());
    let set = |text: &str| {
        let inner = text.trim().strip_prefix('(')?.strip_suffix(')')?;
        inner.split(',').map(value).collect::<Option<Vec<_>>>()
    };
    Some(if text.is_empty() {
        Test::Present
    } else if let Some(rest) = text.strip_prefix("!=") {
        Test::NotIn(vec![value(rest)?])
    } else if let Some(rest) = text.strip_prefix("==").or(text.strip_prefix('=')) {
        Test::In(vec![value(rest)?])
    } else if let Some(rest) = text.strip_prefix('>') {
        Test::Above(rest.trim().parse().ok()?)
    } else if let Some(rest) = text.strip_prefix('<') {
        Test::Below(rest.trim().parse().ok()?)
    } else if let Some(rest) = text.strip_prefix("notin") {
        Test::NotIn(set(rest)?)
    } else {
        Test::In(set(text.strip_prefix("in")?)?)
    })
}

pub fn is_label_value(text: &str) -> bool {
    const PUNCTUATION: [char; 3] = ['-', '_', '.'];
    text.len() <= 63
        && text.chars().all(|c| c.is_ascii_alphanumeric() || PUNCTUATION.contains(&c))
        && text.trim_matches(PUNCTUATION) == text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn matches_as_kubernetes_does() {
        let labels = Labels::from_iter([("role", "edge"), ("example.com/rank", "3"), ("blank", "")]);
        for (selector, expected) in [
            ("", true),
            ("role", true),
            ("!role", false),
            (" role = edge , !spot ", true),
            ("role==core", false),
            ("zone!=a", true),
            ("role in (core, edge),example.com/rank>2", true),
            ("role notin (core,edge)", false),
            ("example.com/rank<3", false),
            ("blank=", true),
        ] {
            let matched = selector.parse::<Selector>().unwrap().matches(&labels);
            assert_eq!(matched, expected, "{selector}");
        }
    }

    #[test]
    fn refuses_what_is_not_a_selector() {
        for text in ["role: edge", "a=b,", "a in (b", "a in b", "=b", "a=b c", "a/b/c", "{a=b}"] {
            assert!(text.parse::<Selector>().is_err(), "{text}");
        }
    }
}
