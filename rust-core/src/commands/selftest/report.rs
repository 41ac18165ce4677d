//! The lines that `selftest` prints, and the timed calls behind them.

use std::time::Duration;

use serde::Serialize;
use strum::IntoStaticStr;
use tokio::time::Instant;

use crate::commands::interrupt;
use crate::rack::{Fault, RackResult};

#[derive(Clone, Copy, PartialEq, Eq, Serialize, IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "UPPERCASE")]
pub enum Status {
    Ok,
    Warn,
    Fail,
    Skip,
    /// What `--yes` would do.
    Plan,
}

#[derive(Serialize)]
pub struct Line {
    pub status: Status,
    pub subject: String,
    pub check: &'static str,
    pub milliseconds: Option<u128>,
    pub detail: String,
}

#[derive(Default)]
pub struct Report {
    pub lines: Vec<Line>,
    /// Of the lines to come.
    pub subject: String,
}

/// Makes a call and times it, unless the run was interrupted.
pub async fn timed<T>(call: impl Future<Output = T>) -> Option<(T, Duration)> {
    let began = Instant::now();
    if interrupt::is_requested() { None } else { Some((call.await, began.elapsed())) }
}

impl Report {
    pub fn add(&mut self, status: Status, check: &'static str, took: Option<Duration>, detail: impl ToString) {
        let (subject, milliseconds) = (self.subject.clone(), took.map(|took| took.as_millis()));
        self.lines.push(Line { status, subject, check, milliseconds, detail: detail.to_string() });
    }

    /// A call that must succeed for the run to go on. A reply that is not as `assumed` only fails its line.
    pub async fn succeeds<T>(
        &mut self,
        check: &'static str,
        assumed: &str,
        call: impl Future<Output = RackResult<T>>,
        is_as_assumed: impl FnOnce(&T) -> bool,
    ) -> Option<(T, Duration)> {
        let (result, took) = timed(call).await?;
        match &result {
            Ok(value) if is_as_assumed(value) => self.add(Status::Ok, check, Some(took), assumed),
            Ok(_) => self.add(Status::Fail, check, Some(took), format!("the reply does not show that {assumed}")),
            Err(error) => self.add(Status::Fail, check, Some(took), error),
        }
        result.ok().map(|value| (value, took))
    }

    /// A call that Oxide must refuse with this fault, and with these words if the controller goes by them.
    pub async fn is_refused<T>(
        &mut self,
        check: &'static str,
        (fault, words): (Fault, &str),
        call: impl Future<Output = RackResult<T>>,
    ) -> Option<()> {
        let (result, took) = timed(call).await?;
        let wording = if words.is_empty() { String::new() } else { format!(" and {words:?}") };
        let assumed = format!("refused with {}{wording}", fault.label());
        let (status, detail) = match result {
            Err(error) if error.fault == fault && error.message.contains(words) => (Status::Ok, assumed),
            Err(error) => (Status::Fail, format!("should be {assumed}, but: {error}")),
            Ok(_) => (Status::Fail, format!("should be {assumed}, but it succeeded")),
        };
        self.add(status, check, Some(took), detail);
        Some(())
    }
}
