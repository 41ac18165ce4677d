//! Reading values as people type them, and wording lists for them.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, Read};
use std::net::IpAddr;
use std::path::Path;

/// Also the most that a Secret or a ConfigMap holds.
pub const MAX_FILE_BYTES: usize = 1 << 20;

/// Drops surrounding white space and a byte order mark.
pub fn tidy(text: &str) -> &str {
    text.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}')
}

/// A DNS name up to its first dot.
pub fn first_label(name: &str) -> &str {
    name.split('.').next().unwrap_or(name)
}

/// Decodes UTF-8, or the UTF-16 that Windows tools write.
pub fn decode(bytes: &[u8]) -> io::Result<String> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    (!is_malformed).then(|| text.into_owned()).ok_or_else(|| io::Error::other("it is not text; save it as UTF-8"))
}

pub fn read_file(path: impl AsRef<Path>) -> io::Result<String> {
    decode(&read_bytes(path)?)
}

pub fn read_bytes(path: impl AsRef<Path>) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > MAX_FILE_BYTES {
        return Err(io::Error::other(format!("it is over the limit of {} MiB", MAX_FILE_BYTES >> 20)));
    }
    Ok(bytes)
}

/// Cuts the middle out of a long message, whose ends give the place and the remedy.
pub fn shorten(message: &str, max_bytes: usize) -> String {
    if message.len() <= max_bytes {
        return message.to_owned();
    }
    let head = message.floor_char_boundary(max_bytes / 2);
    let tail = message.ceil_char_boundary(message.len() - max_bytes / 2);
    format!("{}...{}", &message[..head], &message[tail..])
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

/// The first few items and a count of the rest, so that no list makes a message long.
pub fn first_few<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    const NAMED: usize = 3;
    let mut items = items.into_iter();
    let named = join(items.by_ref().take(NAMED), ", ");
    match items.count() {
        0 => named,
        more => format!("{named} and {more} more"),
    }
}

/// Escapes control characters, which users' text could use to forge a line or steer a terminal.
pub fn printable(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { c.escape_default().to_string() } else { c.to_string() }).collect()
}

/// A message fit for an Event, a condition or a log line.
pub fn message(text: String) -> String {
    const MAX_BYTES: usize = 1000;
    let is_fit = text.len() <= MAX_BYTES && !text.contains(char::is_control);
    if is_fit { text } else { shorten(&printable(&shorten(&text, MAX_BYTES)), MAX_BYTES) }
}

/// Advice for an unknown key: the one that was probably meant, or all of them.
pub fn suggest(unknown: &str, known: &[&str]) -> String {
    // The comparison takes memory in proportion to the length.
    let unknown = shorten(unknown, 200).to_lowercase();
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
        assert_eq!(decode(b"\xef\xbb\xbfa: 1").ok().as_deref(), Some("a: 1"));
        assert_eq!(decode(b"\xff\xfea\0:\0").ok().as_deref(), Some("a:"));
        assert_eq!(decode(b"\xfe\xff\0a\0:").ok().as_deref(), Some("a:"));
        assert_eq!(decode(b"\xff\xfea").ok(), None);
        assert_eq!(decode(b"caf\xe9").ok(), None);
    }

    #[test]
    fn suggests_only_near_keys() {
        let known = ["placement", "orphans"];
        assert_eq!(suggest("Placment", &known), "did you mean placement?");
        assert_eq!(suggest("loadBalancerMode", &known), "the known keys are placement, orphans");
    }
}
