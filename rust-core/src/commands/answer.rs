//! Hands a question to its subcommand.

use super::output::Answer;
use super::question::{Cluster, Command, Question};
use super::{addresses, check, cleanup, interrupt, plan, selftest, status};
use crate::base::error::{Error, Result};
use crate::shared::Shared;

pub async fn answer(shared: &Shared, question: Question) -> Result<Answer> {
    match (question.command, &question.cluster) {
        (Command::Check, cluster) => Ok(check::run(shared, cluster, &question.host_ports).await),
        (Command::Selftest(options), _) => selftest::run(shared, options).await,
        (Command::Cleanup(options), _) => cleanup::run(shared, options).await,
        (Command::Interrupt, _) => {
            interrupt::request();
            Ok(Answer::default())
        }
        (_, Cluster::Failed { error, .. }) => Err(Error::blocked(format!("cannot read the cluster: {error}"))),
        (Command::Plan, Cluster::Absent) => Err(Error::blocked("plan needs a cluster; give --kubeconfig")),
        (Command::Plan, Cluster::Read(_)) => plan::run(shared).await,
        (Command::Status(_), Cluster::Absent) => Err(Error::blocked("status needs a cluster; give --kubeconfig")),
        (Command::Status(leadership), Cluster::Read(_)) => {
            Ok(status::run(&shared.view.lock(), &shared.config.settings, leadership))
        }
        (Command::Addresses, Cluster::Read(_)) => addresses::of_cluster(shared).await,
        (Command::Addresses, Cluster::Absent) => addresses::of_project(shared).await,
    }
}
