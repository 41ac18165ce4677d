//! The subcommands. They read Oxide and the view, and write to neither.

mod addresses;
mod check;
mod dry_run;
mod rehearsal;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::cluster::access::Permission;
use crate::controller::Controller;
use crate::error::{Error, Result};

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Command {
    Check,
    Plan,
    Addresses,
}

/// How far the shim got with Kubernetes.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Cluster {
    /// The view is complete. These permissions were refused.
    Read(Vec<Permission>),
    /// It was not asked for, and there is none to be found.
    Absent,
    Failed {
        error: String,
        denied: Vec<Permission>,
    },
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Question {
    command: Command,
    cluster: Cluster,
}

#[derive(Debug, Serialize)]
pub struct Answer {
    text: String,
    json: Value,
    failed: bool,
}

pub async fn answer(controller: &Controller, question: Question) -> Result<Answer> {
    match (question.command, &question.cluster) {
        (Command::Check, cluster) => Ok(check::run(controller, cluster).await),
        (_, Cluster::Failed { error, .. }) => Err(Error::blocked(format!("cannot read the cluster: {error}"))),
        (Command::Plan, Cluster::Absent) => Err(Error::blocked("plan needs a cluster; give --kubeconfig")),
        (Command::Plan, Cluster::Read(_)) => dry_run::run(controller).await,
        (Command::Addresses, Cluster::Read(_)) => addresses::of_cluster(controller).await,
        (Command::Addresses, Cluster::Absent) => addresses::of_project(controller).await,
    }
}

/// Aligns columns as kubectl does. Cells may hold users' text, so control characters are escaped.
fn table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let printable = |cell: String| match cell.is_empty() {
        true => "-".to_owned(),
        false => {
            cell.chars().map(|c| if c.is_control() { c.escape_default().to_string() } else { c.to_string() }).collect()
        }
    };
    let rows: Vec<_> =
        std::iter::once(header.map(str::to_owned)).chain(rows.into_iter().map(|row| row.map(printable))).collect();
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    let line = |row: &[String; N]| {
        let padded: String = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}   ")).collect();
        format!("{}\n", padded.trim_end())
    };
    rows.iter().map(line).collect()
}
