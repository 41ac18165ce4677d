//! The rack's address and our right to use it, from variables, files or a CLI profile.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use reqwest::{Certificate, Url};
use secrecy::{ExposeSecret, SecretString};

use crate::base::naming;
use crate::base::text;

/// The environment variables, with their help, for the generated reference.
pub const VARIABLES: &[(&str, &str)] = &[
    ("OXIDE_HOST", "The silo's address. `https://` is assumed and `http://` is accepted."),
    ("OXIDE_TOKEN", "An API token."),
    ("OXIDE_PROJECT", "The name or ID of the project that holds the cluster's instances."),
    ("OXIDE_HOST_FILE", "A file with the host, in place of `OXIDE_HOST`."),
    ("OXIDE_TOKEN_FILE", "A file with the token, in place of `OXIDE_TOKEN`."),
    ("OXIDE_PROJECT_FILE", "A file with the project, in place of `OXIDE_PROJECT`."),
    (
        "OXIDE_PROFILE",
        "A profile in `$HOME/.config/oxide/credentials.toml`. Its host and token win over the variables above.",
    ),
    ("OXIDE_CA_FILE", "PEM certificates to trust besides the system's."),
];

pub struct Credentials {
    /// With a scheme and without a trailing slash.
    pub host: String,
    pub token: SecretString,
    pub project: String,
    pub ca_bundle: Vec<u8>,
}

impl PartialEq for Credentials {
    fn eq(&self, other: &Self) -> bool {
        (&self.host, &self.project, &self.ca_bundle) == (&other.host, &other.project, &other.ca_bundle)
            && self.token.expose_secret() == other.token.expose_secret()
    }
}

/// Why there are no credentials.
#[derive(Debug, Default, PartialEq)]
pub struct Unusable {
    pub problems: Vec<String>,
    /// Files that are absent or empty, which something else may fill later.
    pub awaited: Vec<String>,
}

impl std::fmt::Display for Unusable {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&text::join(self.problems.iter().chain(&self.awaited), "; "))
    }
}

pub struct Sources(BTreeMap<String, String>);

impl Sources {
    pub fn new(environment: BTreeMap<String, String>) -> Self {
        Self(environment)
    }

    pub fn read(&self) -> Result<Credentials, Unusable> {
        // kubelet may swap a Secret's files between two of our reads, and one
        // rack's token must not be sent to another.
        let mut latest = self.read_once();
        for _ in 0..3 {
            let previous = std::mem::replace(&mut latest, self.read_once());
            if previous == latest {
                break;
            }
        }
        latest
    }

    fn read_once(&self) -> Result<Credentials, Unusable> {
        let mut unusable = Unusable::default();
        // These values are quoted in messages.
        for (name, value) in self.0.iter().filter(|(name, _)| name.ends_with("_FILE") || *name == "OXIDE_PROFILE") {
            let is_token =
                text::tidy(value).strip_prefix("oxide-token-").is_some_and(|rest| !rest.contains(['/', '.']));
            unusable.problems.extend(is_token.then(|| format!("{name} holds what looks like a token")));
        }
        if !unusable.problems.is_empty() {
            return Err(unusable);
        }
        let (host, token) = match self.variable("OXIDE_PROFILE") {
            Some(name) => unusable.note("OXIDE_PROFILE", self.profile(name)).unzip(),
            None => {
                let values = (self.value("OXIDE_HOST", &mut unusable), self.value("OXIDE_TOKEN", &mut unusable));
                if let Some((problem, hint)) =
                    unusable.problems.last_mut().and_then(|p| Some((p, self.profile_hint()?)))
                {
                    problem.push_str(&hint);
                }
                values
            }
        };
        let project = self.value("OXIDE_PROJECT", &mut unusable);
        // Values stay out of these messages: one may be a token in the wrong place.
        let host = host.and_then(|host| unusable.note("OXIDE_HOST", parse_host(&host)));
        let token = token.and_then(|token| unusable.note("OXIDE_TOKEN", parse_token(token)));
        let project = project.and_then(|project| unusable.note("OXIDE_PROJECT", parse_project(&project)));
        let ca_bundle = self.variable("OXIDE_CA_FILE").map_or(Ok(Vec::new()), read_ca_bundle);
        match (host, token, project, unusable.note("OXIDE_CA_FILE", ca_bundle)) {
            (Some(host), Some(token), Some(project), Some(ca_bundle)) => {
                Ok(Credentials { host, token, project, ca_bundle })
            }
            _ => Err(unusable),
        }
    }

    fn variable(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(|value| text::tidy(value)).filter(|value| !value.is_empty())
    }

    fn value(&self, name: &str, unusable: &mut Unusable) -> Option<String> {
        let file_name = format!("{name}_FILE");
        let problem = match (self.variable(name), self.variable(&file_name)) {
            (Some(value), None) => return Some(value.to_owned()),
            (None, None) => format!("{name} is not set; set it or {file_name}"),
            (Some(_), Some(_)) => format!("{name} and {file_name} are both set; keep one"),
            (None, Some(path)) => match read_value(path) {
                Ok(value) if value.is_empty() => {
                    unusable.awaited.push(format!("{file_name} ({path}) is absent or empty"));
                    return None;
                }
                Ok(value) => return Some(value),
                Err(error) => format!("{file_name} ({path}) cannot be read: {error}"),
            },
        };
        unusable.problems.push(problem);
        None
    }

    /// For someone who has logged in with the Oxide CLI and set no token.
    fn profile_hint(&self) -> Option<String> {
        if self.variable("OXIDE_TOKEN").or(self.variable("OXIDE_TOKEN_FILE")).is_some() {
            return None;
        }
        let (path, table) = self.profiles().ok()?;
        let names = text::shorten(&text::join(table.get("profile")?.as_table()?.keys(), ", "), 200);
        (!names.is_empty()).then(|| format!(", or set OXIDE_PROFILE to a profile in {} ({names})", path.display()))
    }

    fn profiles(&self) -> Result<(PathBuf, toml::Table), String> {
        let home = self.variable("HOME").ok_or("needs HOME to be set")?;
        let path = Path::new(home).join(".config/oxide/credentials.toml");
        let shown = path.display();
        let file = text::read_file(&path).map_err(|error| format!("cannot read {shown}: {error}"))?;
        // The parser's own message would quote the line, and with it a token.
        let table = text::tidy(&file).parse().map_err(|_| format!("{shown} is not valid TOML"))?;
        Ok((path, table))
    }

    fn profile(&self, name: &str) -> Result<(String, String), String> {
        let (path, table) = self.profiles()?;
        let shown = path.display();
        let field = |key: &str| Some(text::tidy(table.get("profile")?.get(name)?.get(key)?.as_str()?).to_owned());
        field("host")
            .zip(field("token"))
            .ok_or_else(|| format!("{shown} has no profile {name:?} with a host and a token"))
    }
}

impl Unusable {
    fn note<T>(&mut self, name: &str, result: Result<T, impl std::fmt::Display>) -> Option<T> {
        result.map_err(|problem| self.problems.push(format!("{name}: {problem}"))).ok()
    }
}

fn read_value(path: &str) -> Result<String, String> {
    match text::read_file(path) {
        Ok(value) => Ok(text::tidy(&value).to_owned()),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(String::new()),
        Err(error) => Err(error.to_string()),
    }
}

fn looks_like_token(value: &str) -> Result<(), &'static str> {
    if value.contains("oxide-token-") { Err("holds what looks like a token") } else { Ok(()) }
}

fn parse_host(host: &str) -> Result<String, &'static str> {
    const EXPECTED: &str = "not an address such as https://silo.sys.example.com (no user, query or fragment)";
    looks_like_token(host)?;
    let with_scheme = if host.contains("://") { host.to_owned() } else { format!("https://{host}") };
    let url = Url::parse(&with_scheme).map_err(|_| EXPECTED)?;
    let is_plain = matches!(url.scheme(), "http" | "https")
        && !host.contains(char::is_whitespace)
        && (url.username(), url.password(), url.query(), url.fragment()) == ("", None, None, None);
    is_plain.then(|| url.as_str().trim_end_matches('/').to_owned()).ok_or(EXPECTED)
}

fn parse_token(token: String) -> Result<SecretString, &'static str> {
    let is_one_word = token.chars().all(|c| c.is_ascii_graphic());
    is_one_word.then(|| token.into()).ok_or("must be one word of printable ASCII, with no spaces or line breaks inside")
}

fn parse_project(project: &str) -> Result<String, &'static str> {
    looks_like_token(project)?;
    naming::parse_reference(project).map_err(|_| "neither a project ID nor a name of letters, digits and dashes")
}

fn read_ca_bundle(path: &str) -> Result<Vec<u8>, String> {
    let pem = text::read_file(path).map_err(|error| format!("cannot read {path}: {error}"))?.into_bytes();
    match Certificate::from_pem_bundle(&pem) {
        Ok(certificates) if !certificates.is_empty() => Ok(pem),
        _ => Err(format!("{path} holds no PEM certificate")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(variables: &[(&str, &str)]) -> Result<Credentials, Unusable> {
        Sources::new(variables.iter().map(|(k, v)| (k.to_string(), v.to_string())).collect()).read()
    }

    #[test]
    fn untidy_values_equal_clean_ones() {
        let with = |host, token, project| {
            read(&[("OXIDE_HOST", host), ("OXIDE_TOKEN", token), ("OXIDE_PROJECT", project)]).unwrap()
        };
        let clean = with("https://rack.example", "t", "demo");
        assert_eq!(clean.host, "https://rack.example");
        assert!(clean == with(" Rack.example/\r\n", "t\n", " demo\r\n"));
    }

    #[test]
    fn a_missing_file_is_awaited_and_a_missing_variable_is_a_problem() {
        let unusable = read(&[("OXIDE_TOKEN_FILE", "/nonexistent/token"), ("OXIDE_PROJECT", "demo")]).err().unwrap();
        assert_eq!(unusable.problems, ["OXIDE_HOST is not set; set it or OXIDE_HOST_FILE"]);
        assert_eq!(unusable.awaited, ["OXIDE_TOKEN_FILE (/nonexistent/token) is absent or empty"]);
    }

    #[test]
    fn a_misplaced_token_is_not_echoed() {
        let token = "oxide-token-abc";
        let variables = [("OXIDE_HOST", token), ("OXIDE_TOKEN", "oxide-token-abc def"), ("OXIDE_PROJECT", token)];
        let unusable = read(&variables).err().unwrap();
        assert_eq!(unusable.problems.len(), 3);
        assert!(!unusable.to_string().contains("abc"));
        let as_path = read(&[("OXIDE_TOKEN_FILE", token)]).err().unwrap();
        assert_eq!(as_path.to_string(), "OXIDE_TOKEN_FILE holds what looks like a token");
    }

    fn home_with(credentials: impl AsRef<[u8]>) -> tempfile::TempDir {
        let home = tempfile::tempdir().unwrap();
        let folder = home.path().join(".config/oxide");
        std::fs::create_dir_all(&folder).unwrap();
        std::fs::write(folder.join("credentials.toml"), credentials).unwrap();
        home
    }

    const LAB: &str = "[profile.lab]\nhost = 'lab.example'\ntoken = 't'\n";

    #[test]
    fn a_profile_may_be_utf_16() {
        let home = home_with(format!("\u{feff}{LAB}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
        let variables = [("HOME", home.path().to_str().unwrap()), ("OXIDE_PROFILE", "lab"), ("OXIDE_PROJECT", "demo")];
        assert_eq!(read(&variables).unwrap().host, "https://lab.example");
    }

    #[test]
    fn every_file_has_a_size_limit() {
        let home = home_with(vec![b'#'; text::MAX_FILE_BYTES + 1]);
        let file = home.path().join(".config/oxide/credentials.toml");
        let (home, file) = (home.path().to_str().unwrap(), file.to_str().unwrap());
        for variable in [("OXIDE_PROFILE", "lab"), ("OXIDE_TOKEN_FILE", file), ("OXIDE_CA_FILE", file)] {
            let message = read(&[("HOME", home), variable]).err().unwrap().to_string();
            assert!(message.contains("over the limit of 1 MiB"), "{message}");
        }
    }

    #[test]
    fn a_profile_wins_over_the_host() {
        let home = home_with(LAB);
        let home = home.path().to_str().unwrap();
        let with = |profile| {
            read(&[("HOME", home), ("OXIDE_PROFILE", profile), ("OXIDE_HOST", "other"), ("OXIDE_PROJECT", "demo")])
        };
        assert_eq!(with("lab").unwrap().host, "https://lab.example");
        assert!(with("prod").err().unwrap().to_string().contains("no profile \"prod\""));
    }
}
