//! Names, descriptions and selectors, by the server's rules. The SDK's `Name`
//! is looser: it lets upper case and 32 hex digits through.

use std::fmt::{self, Display};
use std::str::FromStr;

use oxide::types::Name;
use uuid::Uuid;

use crate::{ApiError, ApiResult};

const MAX_NAME: usize = 63;
const MAX_DESCRIPTION: usize = 512;

pub fn check_name(name: &str) -> ApiResult<()> {
    let allowed = |c: u8| c.is_ascii_lowercase() || c.is_ascii_digit() || c == b'-';
    let problem = if name.len() > MAX_NAME {
        "name may contain at most 63 characters"
    } else if !name.starts_with(|c: char| c.is_ascii_lowercase()) {
        "name must begin with an ASCII lowercase character"
    } else if !name.bytes().all(allowed) {
        "name contains an invalid character (allowed: lowercase ASCII, digits and \"-\")"
    } else if name.ends_with('-') {
        "name cannot end with \"-\""
    } else if Uuid::try_parse(name).is_ok() {
        "name cannot be a UUID to avoid ambiguity with IDs"
    } else {
        return Ok(());
    };
    Err(ApiError::malformed(format_args!("invalid name {name:?}: {problem}")))
}

pub fn parse_name(name: &str) -> ApiResult<Name> {
    check_name(name)?;
    parse(name)
}

pub fn parse<T: FromStr<Err: Display>>(text: &str) -> ApiResult<T> {
    text.parse().map_err(|why| ApiError::malformed(format_args!("{text:?}: {why}")))
}

/// Only a database column limits a description, so a long one is a 500.
pub fn check_description(description: &str) -> ApiResult<()> {
    if description.chars().count() > MAX_DESCRIPTION {
        return Err(ApiError::from_status(500));
    }
    Ok(())
}

/// A name or an ID. Whatever parses as a UUID is an ID.
#[derive(Clone, Copy, Debug)]
pub enum Key<'a> {
    Id(Uuid),
    Name(&'a str),
}

impl<'a> Key<'a> {
    pub fn of(text: &'a str) -> Self {
        Uuid::try_parse(text).map_or(Self::Name(text), Self::Id)
    }

    pub fn check(self) -> ApiResult<()> {
        match self {
            Self::Id(_) => Ok(()),
            Self::Name(name) => check_name(name),
        }
    }
}

impl Display for Key<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Id(id) => write!(f, "id \"{id}\""),
            Self::Name(name) => write!(f, "name \"{name}\""),
        }
    }
}

/// How a request names an object: an ID alone, or a name with its parents.
///
/// Anything that prints converts to one, such as a `Uuid`, `Name` or `&str`.
#[derive(Clone, Debug, Default)]
pub struct Selector {
    pub object: String,
    pub project: Option<String>,
    pub vpc: Option<String>,
    pub router: Option<String>,
}

impl<T: Display> From<T> for Selector {
    fn from(object: T) -> Self {
        Self { object: object.to_string(), ..Self::default() }
    }
}

impl Selector {
    pub fn in_project(self, project: impl Display) -> Self {
        Self { project: Some(project.to_string()), ..self }
    }

    pub fn in_vpc(self, vpc: impl Display) -> Self {
        Self { vpc: Some(vpc.to_string()), ..self }
    }

    pub fn in_router(self, router: impl Display) -> Self {
        Self { router: Some(router.to_string()), ..self }
    }

    pub(super) fn key(&self) -> Key<'_> {
        Key::of(&self.object)
    }

    pub(super) fn check(&self) -> ApiResult<()> {
        self.key().check()?;
        [&self.project, &self.vpc, &self.router].into_iter().flatten().try_for_each(|text| Key::of(text).check())
    }
}
