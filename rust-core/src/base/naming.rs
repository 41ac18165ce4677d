//! Names for the objects we make in Oxide.

use sha2::{Digest, Sha256};
use uuid::Uuid;

const MAX_LENGTH: usize = 63;

/// The name or ID of an Oxide object, as [`parse_reference`] gives it.
pub type Reference = arrayvec::ArrayString<MAX_LENGTH>;

pub fn reference(name_or_id: impl ToString) -> Reference {
    Reference::from(&name_or_id.to_string()).expect("names and IDs are short enough")
}

/// Oxide's rule for names. It is stricter than the pattern the SDK checks.
pub fn is_legal(name: &str) -> bool {
    name.len() <= MAX_LENGTH
        && name.starts_with(|c: char| c.is_ascii_lowercase())
        && !name.ends_with('-')
        && name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-')
        && Uuid::try_parse(name).is_err()
}

/// A user's reference to an Oxide object, by name or by ID.
pub fn parse_reference(text: &str) -> Result<String, String> {
    // Oxide has no upper-case names, so folding case cannot pick another object.
    let lower = text.to_ascii_lowercase();
    match Uuid::try_parse(&lower) {
        Ok(id) => Ok(id.to_string()),
        Err(_) if is_legal(&lower) => Ok(lower),
        Err(_) => Err(format!(
            "{text:?} is neither an ID nor an Oxide name (up to 63 letters, digits and dashes, starting with a letter)"
        )),
    }
}

/// The name upstream gives a Service's floating IP. It may be illegal or taken.
pub fn plain(cluster: &str, namespace: &str, service: &str) -> String {
    let name: String = format!("{cluster}-{namespace}-{service}").chars().take(MAX_LENGTH).collect();
    name.trim_end_matches('-').to_owned()
}

/// A legal name that resembles `stem` and is unique to `identity`.
pub fn hashed(stem: &str, identity: &str) -> String {
    let legal = |c: char| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '-' };
    let mut name: String = stem.chars().map(legal).collect();
    if !name.starts_with(|c: char| c.is_ascii_lowercase()) {
        name.insert_str(0, "k8s-");
    }
    let digest = digest(identity);
    name.truncate(MAX_LENGTH - digest.len() - 1);
    format!("{}-{digest}", name.trim_end_matches('-'))
}

/// Ten hex digits. They end up in stored names and marks, so they must not change.
pub fn digest(text: &str) -> String {
    Sha256::digest(text)[..5].iter().map(|byte| format!("{byte:02x}")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plain_names_are_cut_like_upstreams() {
        assert_eq!(plain("kubernetes", "web", "app"), "kubernetes-web-app");
        assert_eq!(plain("k", &"n".repeat(60), "app"), format!("k-{}", "n".repeat(60)));
    }

    #[test]
    fn hashed_names_are_always_legal() {
        for stem in ["", "9lives", "Prod_East.1", "---", "größe", &"x".repeat(200)] {
            let name = hashed(stem, "uid");
            assert!(is_legal(&name), "{name}");
            assert_ne!(name, hashed(stem, "other"));
        }
    }

    #[test]
    fn the_digest_is_a_sha256_prefix() {
        assert_eq!(digest("abc"), "ba7816bf8f");
    }

    #[test]
    fn ids_are_not_names() {
        assert!(!is_legal("a1b2c3d4a1b2c3d4a1b2c3d4a1b2c3d4"));
        assert_eq!(parse_reference("Public").unwrap(), "public");
        assert!(parse_reference("../projects").is_err());
    }
}
