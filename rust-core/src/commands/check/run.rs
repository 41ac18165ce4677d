//! `check`: everything the controller depends on, a line each, with the remedy.

use serde_json::json;

use super::lines::{Checks, Line, Status};
use crate::base::error::Result;
use crate::base::text;
use crate::cluster::access::{Permission, Purpose};
use crate::commands::output::{Answer, table};
use crate::commands::question::{Cluster, HostPort};
use crate::commands::selection::Selection;
use crate::inventory::Session;
use crate::rack::{Fault, RackError};
use crate::shared::Shared;

pub async fn run(shared: &Shared, cluster: &Cluster, host_ports: &[HostPort], selection: &Selection) -> Result<Answer> {
    let mut checks = Checks::default();
    let session =
        shared.session().inspect_err(|error| checks.add("credentials", "", Status::Fail, &error.message)).ok();
    let readable = match session {
        Some(session) if checks.connection(&session).await => Some(session),
        _ => None,
    };
    checks.kubernetes(shared, cluster);
    if matches!(cluster, Cluster::Read(_)) {
        checks.data_plane(&shared.view.lock(), &shared.config.settings);
        checks.reported(&shared.view.lock());
    }
    if let Some(session) = readable {
        checks.pools(shared, &session).await;
        if matches!(cluster, Cluster::Read(_))
            && let Err(error) = checks.cluster(shared, &session, host_ports).await
        {
            checks.add("inventory", "", Status::Fail, error.message);
        }
    }

    if matches!(cluster, Cluster::Read(_)) {
        selection.require_among(
            &shared.view.lock(),
            &shared.config.settings,
            checks.0.iter().filter_map(Line::service),
        )?;
    }
    checks.0.retain(|line| line.service().is_none_or(|key| selection.includes(key)));

    let failed = checks.0.iter().any(|line| line.status == Status::Fail);
    let json = json!({ "ok": !failed, "checks": checks.0 });
    let cells = |line: Line| {
        [
            json!(line.status).as_str().unwrap_or_default().to_uppercase(),
            line.check.to_owned(),
            line.subject,
            line.detail,
        ]
    };
    Ok(Answer { text: table(["STATUS", "CHECK", "SUBJECT", "DETAIL"], checks.0.into_iter().map(cells)), json, failed })
}

impl Checks {
    /// Each stage needs the one before it. Returns whether the project can be read.
    async fn connection(&mut self, session: &Session) -> bool {
        let rack = &session.rack;
        let project = rack.project_name();
        let stages = async {
            rack.ping().await.map_err(|error| match error.fault {
                Fault::Tls => ("tls", error),
                Fault::TooOld => ("api-version", error),
                Fault::Unauthorized => ("token", error),
                _ => ("host", error),
            })?;
            let user = rack.current_user().await.map_err(|error| ("token", error))?;
            rack.project().await.map_err(|error| ("project", error))?;
            Ok::<_, (&str, RackError)>(user)
        };
        let outcome = stages.await;
        let user = outcome
            .as_ref()
            .map_or("accepted".to_owned(), |user| format!("user {} of silo {}", user.display_name, *user.silo_name));
        let tls = match rack.host().starts_with("https://") {
            true => (Status::Ok, "the certificate is trusted".to_owned()),
            false => (Status::Warn, "the token travels unencrypted; use https://".to_owned()),
        };
        let mut has_failed = false;
        for (check, subject, (status, detail)) in [
            ("host", rack.host(), (Status::Ok, "reachable".to_owned())),
            ("tls", "", tls),
            ("api-version", "", (Status::Ok, "the rack serves the version that this controller speaks".to_owned())),
            ("token", "", (Status::Ok, user)),
            ("project", project, (Status::Ok, "readable".to_owned())),
        ] {
            match &outcome {
                Err((stage, error)) if *stage == check => {
                    let remedy = if error.fault == Fault::NotFound {
                        "; check OXIDE_PROJECT, and give the token's user a role in the project"
                    } else {
                        ""
                    };
                    let (check, subject) = if error.concerns_proxy { ("proxy", "") } else { (check, subject) };
                    self.add(check, subject, Status::Fail, format!("{error}{remedy}"));
                    has_failed = true;
                }
                _ if has_failed => self.add(check, subject, Status::Skip, "needs the checks above"),
                _ => self.add(check, subject, status, detail),
            }
        }
        !has_failed
    }

    fn kubernetes(&mut self, shared: &Shared, cluster: &Cluster) {
        let denied: &[Permission] = match cluster {
            Cluster::Absent => {
                return self.add(
                    "kubernetes",
                    "",
                    Status::Skip,
                    "no cluster was found; give --kubeconfig to check Nodes, RBAC and Services",
                );
            }
            Cluster::Read(denied) => denied,
            Cluster::Failed { error, denied } => {
                self.add("kubernetes", "", Status::Fail, format!("{error}; check the kubeconfig and its access"));
                if denied.is_empty() {
                    return;
                }
                denied
            }
        };
        let has_cluster_id = !shared.config.settings.cluster_id.is_empty();
        let before = self.0.len();
        for (purpose, status) in [
            (Purpose::Core, Status::Fail),
            (Purpose::Endpoints, Status::Warn),
            (Purpose::KubeletLeases, Status::Warn),
            (Purpose::Pods, Status::Warn),
            (Purpose::ClusterId, Status::Warn),
            (Purpose::SecurePort, Status::Warn),
        ] {
            let lacking: Vec<_> = denied.iter().filter(|permission| permission.purpose == purpose).collect();
            if !(lacking.is_empty() || (purpose == Purpose::ClusterId && has_cluster_id)) {
                self.add("rbac", "", status, format!("may not {}, so {}", text::join(lacking, ", "), purpose.loss()));
            }
        }
        if self.0.len() == before {
            self.add("rbac", "", Status::Ok, "this identity has all the access that the controller uses");
        }
    }
}
