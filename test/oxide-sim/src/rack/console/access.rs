//! Silos, projects and tokens.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use oxide::types::{DeviceAccessToken, Project};
use serde::Deserialize;
use uuid::Uuid;

use super::{ProjectInfo, child, or, split};
use crate::rack::names::{check_name, parse_name};
use crate::rack::{FLEET, Token, User};
use crate::{ApiError, ApiResult, DEFAULT_NAME, DEFAULT_PROJECT, Rack, Role};

const TOKEN_PREFIX: &str = "oxide-token-";

/// A token, and the user behind it.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TokenSpec {
    /// Made up when absent.
    pub token: Option<String>,
    pub silo: String,
    /// Carries over to each of the silo's projects.
    pub silo_role: Option<Role>,
    /// By the names of projects in `silo`.
    pub projects: BTreeMap<String, Role>,
}

impl TokenSpec {
    /// A role on the default project, and no other.
    pub fn with_role(role: Role) -> Self {
        Self { projects: [(DEFAULT_PROJECT.into(), role)].into(), ..Self::default() }
    }
}

impl Rack {
    pub fn add_silo(&mut self, name: &str) -> ApiResult<()> {
        check_name(name)?;
        let id = self.new_id();
        self.silos.insert(FLEET, id, name, ())
    }

    /// The project comes with a default VPC. No token gets a role on it.
    pub fn add_project(&mut self, path: &str) -> ApiResult<ProjectInfo> {
        let (silo, name) = split(path);
        let (silo, id, now) = (self.silo_at(silo)?, self.new_id(), self.now());
        let project =
            Project { id, name: parse_name(name)?, description: String::new(), time_created: now, time_modified: now };
        self.projects.insert(silo, id, name, project)?;
        self.create_vpc(id, DEFAULT_NAME)?;
        Ok(self.project_info(id))
    }

    /// Creates or replaces a token, and returns its value.
    pub fn add_token(&mut self, spec: TokenSpec) -> ApiResult<String> {
        let (silo, id) = (self.silo_at(&spec.silo)?, self.new_id());
        let token = spec.token.unwrap_or_else(|| self.new_token());
        if !token.starts_with(TOKEN_PREFIX) {
            return Err(ApiError::invalid(format_args!("a token starts with {TOKEN_PREFIX}")));
        }
        let project_roles = spec
            .projects
            .iter()
            .map(|(project, role)| Ok((child(&self.projects, silo, project)?, *role)))
            .collect::<ApiResult<_>>()?;
        let user = User { id, created: self.now(), silo, silo_role: spec.silo_role, project_roles };
        self.users.insert(id, user);
        self.issue_token(&token, id);
        Ok(token)
    }

    /// Gives the token's user one more token, and returns its value. They share their roles.
    pub fn add_token_of_same_user(&mut self, token: &str) -> ApiResult<String> {
        let (user, token) = (self.token_mut(token)?.user, self.new_token());
        self.issue_token(&token, user);
        Ok(token)
    }

    /// From that time on the rack's clock, the token gives 401. At first it never expires.
    pub fn set_token_expiry(&mut self, token: &str, expiry: Option<DateTime<Utc>>) -> ApiResult<()> {
        self.token_mut(token)?.view.time_expires = expiry;
        Ok(())
    }

    pub fn set_token_revoked(&mut self, token: &str, revoked: bool) -> ApiResult<()> {
        self.token_mut(token)?.revoked = revoked;
        Ok(())
    }

    /// The project is named within the token's own silo.
    pub fn set_role(&mut self, token: &str, project: &str, role: Option<Role>) -> ApiResult<()> {
        let silo = self.user_mut(token)?.silo;
        let project = child(&self.projects, silo, or(project, DEFAULT_PROJECT))?;
        let roles = &mut self.user_mut(token)?.project_roles;
        roles.remove(&project);
        roles.extend(role.map(|role| (project, role)));
        Ok(())
    }

    pub fn set_silo_role(&mut self, token: &str, role: Option<Role>) -> ApiResult<()> {
        self.user_mut(token)?.silo_role = role;
        Ok(())
    }

    fn new_token(&mut self) -> String {
        format!("{TOKEN_PREFIX}{}", self.new_id().simple())
    }

    fn issue_token(&mut self, token: &str, user: Uuid) {
        let view = DeviceAccessToken { id: self.new_id(), time_created: self.now(), time_expires: None };
        self.tokens.insert(token.into(), Token { view, user, revoked: false });
    }

    fn token_mut(&mut self, token: &str) -> ApiResult<&mut Token> {
        self.tokens.get_mut(token).ok_or_else(|| ApiError::not_found("token"))
    }

    fn user_mut(&mut self, token: &str) -> ApiResult<&mut User> {
        let user = self.token_mut(token)?.user;
        Ok(self.users.get_mut(&user).expect("users are never removed"))
    }
}
