//! One call to the Oxide API, described so that it can be sent more than once.

use std::fmt::Display;
use std::time::Duration;

use reqwest::{Method, StatusCode};
use serde::Serialize;
use serde_json::{Value, json};

use super::gate::Priority;

const TIMEOUT: Duration = Duration::from_secs(15);

#[derive(Clone)]
pub struct Request {
    /// Oxide's name for it, which labels the metrics.
    pub operation: &'static str,
    pub method: Method,
    /// What follows `/v1/`.
    pub path: String,
    pub query: Vec<(&'static str, String)>,
    pub body: Option<Value>,
    pub success: StatusCode,
    pub priority: Priority,
    pub may_retry: bool,
    /// Counted from when it has left the gate and has a connection.
    pub timeout: Duration,
}

impl Request {
    fn new(method: Method, success: StatusCode, operation: &'static str, path: impl Into<String>) -> Self {
        Self {
            operation,
            method,
            path: path.into(),
            query: Vec::new(),
            body: None,
            success,
            priority: Priority::Urgent,
            may_retry: true,
            timeout: TIMEOUT,
        }
    }

    pub fn read(operation: &'static str, path: impl Into<String>) -> Self {
        Self::new(Method::GET, StatusCode::OK, operation, path)
    }

    pub fn create(operation: &'static str, path: impl Into<String>) -> Self {
        Self::new(Method::POST, StatusCode::CREATED, operation, path)
    }

    pub fn update(operation: &'static str, path: impl Into<String>) -> Self {
        Self::new(Method::PUT, StatusCode::OK, operation, path)
    }

    pub fn action(operation: &'static str, path: impl Into<String>) -> Self {
        Self::new(Method::POST, StatusCode::ACCEPTED, operation, path)
    }

    pub fn delete(operation: &'static str, path: impl Into<String>) -> Self {
        Self::new(Method::DELETE, StatusCode::NO_CONTENT, operation, path)
    }

    pub fn query(mut self, name: &'static str, value: impl Display) -> Self {
        self.query.push((name, value.to_string()));
        self
    }

    pub fn body(self, body: impl Serialize) -> Self {
        Self { body: Some(json!(body)), ..self }
    }

    pub fn bulk(self) -> Self {
        Self { priority: Priority::Bulk, ..self }
    }

    pub fn without_retry(self) -> Self {
        Self { may_retry: false, ..self }
    }

    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    pub fn is_read(&self) -> bool {
        self.method == Method::GET
    }
}
