//! Reading values as people type them, and wording lists for them.

use std::fmt::Display;
use std::net::IpAddr;

/// Drops surrounding white space and a byte order mark.
pub fn tidy(text: &str) -> &str {
    text.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}')
}

/// Decodes UTF-8, or the UTF-16 that Windows tools write.
pub fn decode(bytes: &[u8]) -> Option<String> {
    let (body, unit): (_, fn([u8; 2]) -> u16) = match bytes {
        [0xff, 0xfe, body @ ..] => (body, u16::from_le_bytes),
        [0xfe, 0xff, body @ ..] => (body, u16::from_be_bytes),
        _ => return Some(str::from_utf8(bytes).ok()?.trim_start_matches('\u{feff}').to_owned()),
    };
    let (pairs, []) = body.as_chunks::<2>() else { return None };
    char::decode_utf16(pairs.iter().copied().map(unit)).collect::<Result<_, _>>().ok()
}

pub fn parse_bool(text: &str) -> Result<bool, String> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Ok(true),
        "false" | "no" | "off" | "0" => Ok(false),
        _ => Err(format!("{text:?} is neither true nor false")),
    }
}

pub fn parse_ip(text: &str) -> Result<IpAddr, String> {
    text.parse().map_err(|_| format!("{text:?} is not an IPv4 or IPv6 address"))
}

/// The non-blank items of a comma-separated list.
pub fn items(text: &str) -> impl Iterator<Item = &str> {
    text.split(',').map(tidy).filter(|item| !item.is_empty())
}

pub fn join<T: Display>(items: impl IntoIterator<Item = T>, separator: &str) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(separator)
}

/// Advice for an unknown key: the one that was probably meant, or all of them.
pub fn suggest(unknown: &str, known: &[&str]) -> String {
    let unknown = unknown.to_lowercase();
    let distance = |key: &str| strsim::damerau_levenshtein(&unknown, &key.to_lowercase());
    match known.iter().min_by_key(|key| distance(key)) {
        Some(key) if distance(key) <= 4 => format!("did you mean {key}?"),
        _ => format!("the known keys are {}", known.join(", ")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn decodes_the_encodings_editors_write() {
        assert_eq!(decode(b"\xef\xbb\xbfa: 1").as_deref(), Some("a: 1"));
        assert_eq!(decode(b"\xff\xfea\0:\0").as_deref(), Some("a:"));
        assert_eq!(decode(b"\xfe\xff\0a\0:").as_deref(), Some("a:"));
        assert_eq!(decode(b"\xff\xfea"), None);
        assert_eq!(decode(b"caf\xe9"), None);
    }

    #[test]
    fn suggests_only_near_keys() {
        let known = ["placement", "orphans"];
        assert_eq!(suggest("Placment", &known), "did you mean placement?");
        assert_eq!(suggest("loadBalancerMode", &known), "the known keys are placement, orphans");
    }
}
