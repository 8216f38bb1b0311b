use std::error::Error as StdError;
use std::path::PathBuf;

/// Why the controller, or a command that reads a cluster, cannot go on.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot use the kubeconfig {}: {cause}", .path.display())]
    KubeconfigFile { path: PathBuf, cause: String },
    #[error("cannot tell which cluster to use: {0}. Set KUBECONFIG, or pass --kubeconfig and --context")]
    NoCluster(String),
    #[error("cannot reach the API server at {url}: {cause}")]
    Unreachable { url: String, cause: String },
    #[error(
        "the cluster lacks the CustomResourceDefinitions {}. Install them with \
         `dovetail crds | kubectl apply --server-side -f -`",
        .0.join(", ")
    )]
    MissingCrds(Vec<String>),
    #[error("cannot list {resource}: {cause}")]
    List { resource: String, cause: String },
    #[error(
        "the API server has gone back from resourceVersion {latest} to {current} for {resource}, as it does when \
         etcd is restored from a backup. Exiting, so that a restart reads the cluster afresh"
    )]
    EtcdRestored { resource: String, latest: u64, current: u64 },
    #[error("cannot read {what}: {cause}")]
    Read { what: &'static str, cause: String },
    #[error("{setting}: cannot listen on port {port}: {cause}")]
    Listen { setting: &'static str, port: u16, cause: std::io::Error },
    #[error(
        "cannot use the Lease {lease}: {cause}. Check LEADER_ELECTION_NAMESPACE and LEADER_ELECTION_NAME, or set \
         DISABLE_LEADER_ELECTION=true if this is the only controller"
    )]
    LeaseRefused { lease: String, cause: String },
    #[error("lost the Lease {lease}: {cause}. Exiting, so that a restart stands by")]
    LeaseLost { lease: String, cause: String },
    #[error("{holder} has begun to renew the Lease {lease}. Exiting, so that a restart stands by")]
    ForeignLease { lease: String, holder: String },
    #[error("{holder} still renews the Lease {lease}. Scale that controller's Deployment to 0 first")]
    StillRunning { lease: String, holder: String },
    #[error("cannot release the cluster: {0}")]
    Release(String),
    #[error("cannot sweep the {resource}: {cause}")]
    Sweep { resource: &'static str, cause: String },
    #[error("the controller stopped: {0}")]
    Stopped(String),
}

/// The API server's message or, if there is none, the innermost cause. The errors that wrap it add nothing useful.
pub(crate) fn explain(error: &kube::Error) -> String {
    match error {
        kube::Error::Api(status) => status.message.clone(),
        kube::Error::Service(_) | kube::Error::HyperError(_) | kube::Error::ReadEvents(_) => {
            let causes = std::iter::successors(Some(error as &dyn StdError), |error| (*error).source());
            causes.last().unwrap_or(error).to_string()
        }
        other => other.to_string(),
    }
}
