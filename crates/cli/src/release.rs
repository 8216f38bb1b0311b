//! `dovetail release`

use std::collections::BTreeSet;
use std::fmt;
use std::process::ExitCode;

use anyhow::Result;
use dovetail_controller::{LeaseName, Released};
use dovetail_model::{Cluster, Name, Timestamp, counted};
use dovetail_reconciler::{HandBackWarning, hand_back_warnings};
use serde::Serialize;

use crate::cluster_access::{ClusterAccess, block_on};
use crate::output::Format;
use crate::providers;

/// Errors exit with 1, so a script can tell this verdict from a failure.
const NOT_READY: u8 = 2;
const APPLY_CRDS: &str = "helm template oci://public.ecr.aws/karpenter/karpenter-crd --version 1.14.1 | \
                          kubectl apply --server-side --force-conflicts -f -";

/// Prepare the cluster for Karpenter, and say whether it can be started
///
/// Stop Dovetail first. This finishes or undoes its moves, takes its taints off, restores the owners of pods, and leaves
/// claims and pools as Karpenter expects them. It is safe to repeat, and Dovetail can be started again afterwards.
///
/// Exits with 0 if Karpenter can be started, with 2 if a step is left, and with 1 on an error.
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  kubectl --namespace kube-system scale deployment dovetail --replicas 0
  dovetail release --context prod")]
pub(crate) struct Args {
    /// The Lease that a running controller would renew, in any namespace
    #[arg(long, env = "LEADER_ELECTION_NAME", default_value = LeaseName::KARPENTERS, value_parser = crate::run::name)]
    leader_election_name: String,

    /// A table for people, or JSON for programs
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Format,

    #[command(flatten)]
    cluster: ClusterAccess,
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    ready: bool,
    changed: BTreeSet<String>,
    deleted_node_claims: BTreeSet<Name>,
    /// What is left to do.
    steps: Vec<String>,
    notes: BTreeSet<String>,
}

pub(crate) fn run(args: Args) -> Result<ExitCode> {
    let lease = LeaseName { namespace: None, name: args.leader_election_name };
    let released = block_on(async {
        Ok(dovetail_controller::release(&args.cluster.connect().await?, &lease, &providers::class_kinds()).await?)
    })?;
    let report = Report::new(released);
    args.output.print_verdict(&report)?;
    Ok(if report.ready { ExitCode::SUCCESS } else { ExitCode::from(NOT_READY) })
}

impl Report {
    fn new(Released { changed, deleted_claims, clusters, wrong_crds }: Released) -> Self {
        let mut report = Self { changed, deleted_node_claims: deleted_claims, ..Self::default() };
        if !wrong_crds.is_empty() {
            report.steps.push(format!(
                "Apply Karpenter's CRDs over these, which lack its defaults: {}. Without them every node would \
                 drift. Never delete a CRD: that deletes every node. For Karpenter 1.14.1:\n    {APPLY_CRDS}",
                wrong_crds.join(", ")
            ));
        }
        clusters.iter().for_each(|cluster| report.review(cluster));
        Self { ready: report.steps.is_empty(), ..report }
    }

    fn review(&mut self, cluster: &Cluster) {
        for ((pool, warning), claims) in hand_back_warnings(cluster, Timestamp::now()) {
            let these = format!("{} of NodePool {pool}, such as {}", counted(claims.len(), "claim"), claims[0]);
            match warning {
                HandBackWarning::HeldDrift(why) => self.steps.push(format!(
                    "Karpenter would replace {these}, which stay now because {why}. Undo the change that drifted them, \
                     or give the pool the budget {{nodes: \"0\", reasons: [Drifted]}}."
                )),
                HandBackWarning::Overdue => self.steps.push(format!(
                    "Karpenter would at once drain {these}, which are past their expireAfter. Let Dovetail replace \
                     them first, or delete them one by one."
                )),
                HandBackWarning::Drift => {
                    self.note(format!("Karpenter goes on replacing {these}, which have drifted."))
                }
                HandBackWarning::Unlaunched => self.note(format!(
                    "Karpenter launches {these}. If that makes a second instance, it terminates the first."
                )),
                HandBackWarning::Unreadable => {
                    self.note(format!("These cannot be read, and are left as they are: {these}."))
                }
            }
        }
        for policy in cluster.policies.keys() {
            self.note(format!("Karpenter ignores DisruptionPolicy {policy}: only the pools' budgets hold it back."));
        }
        for (reference, class) in cluster.classes.iter().filter(|(_, class)| !class.selected.images.is_empty()) {
            self.note(format!(
                "Karpenter looks the images of {} {} up afresh. If an alias has moved on from {}, its nodes drift; \
                 pin the version first.",
                reference.kind, reference.name, class.selected.images[0].id
            ));
        }
    }

    fn note(&mut self, text: String) {
        self.notes.insert(text);
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.changed.iter().try_for_each(|object| writeln!(f, "{object} released"))?;
        self.deleted_node_claims
            .iter()
            .try_for_each(|claim| writeln!(f, "nodeclaim/{claim} deleted, with no pods on it"))?;
        self.notes.iter().try_for_each(|note| writeln!(f, "note: {note}"))?;
        if self.ready {
            return writeln!(f, "Karpenter can be started.");
        }
        writeln!(f, "NOT READY: do not start Karpenter yet. Do this, and run `dovetail release` again:")?;
        self.steps.iter().try_for_each(|step| writeln!(f, "- {step}"))
    }
}
