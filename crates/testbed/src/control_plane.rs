//! etcd and the Kubernetes servers.

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::credentials::{self, CERTIFICATE, PRIVATE_KEY, PUBLIC_KEY};
use crate::install::Binaries;
use crate::port::Port;
use crate::process::{Process, Recipe};

pub(crate) const AUDIT_LOG: &str = "audit.log";
pub(crate) const SERVICE_CIDR: &str = "10.96.0.0/16";

/// Those that workloads, volumes and deletion need. The node life cycle controller is left out: it wants heartbeats.
const CONTROLLERS: &str = "clusterrole-aggregation,cronjob,daemonset,deployment,disruption,ephemeral-volume,\
    garbagecollector,job,namespace,persistentvolume-binder,podgc,pv-protection,pvc-protection,replicaset,\
    replicationcontroller,resourcequota,serviceaccount,statefulset";

/// How much of Kubernetes runs. Less starts sooner and leaves more of the machine to other tests.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Components {
    /// etcd and kube-apiserver. Nothing acts on objects.
    ApiServer,
    /// Also kube-scheduler and the simulated kubelets: bare pods are bound and run.
    Scheduler,
    /// Also kube-controller-manager: workloads, PodDisruptionBudgets, volumes and garbage collection work.
    #[default]
    Everything,
}

pub(crate) struct ControlPlane {
    pub(crate) kubeconfig: PathBuf,
    pub(crate) url: String,
    probe: kube::Client,
    api_server: Process,
    others: Vec<Process>,
    _ports: [Port; 3],
}

impl ControlPlane {
    pub(crate) async fn start(binaries: &Binaries, home: &Path, components: Components, audit: bool) -> Result<Self> {
        let ports = [Port::reserve()?, Port::reserve()?, Port::reserve()?];
        let [api_port, etcd_port, peer_port] = &ports;
        let (url, kubeconfig) = (api_port.url("https"), home.join("kubeconfig"));
        credentials::write_kubeconfig(&kubeconfig, &url, credentials::generate(home)?)?;
        let spawn = |name: &str, args: Vec<String>| {
            Process::spawn(Recipe {
                executable: binaries.path(name),
                args: args.into_iter().map(Into::into).collect(),
                // Collecting garbage less often saves much of the CPU time of a start.
                env: vec![("GOGC".into(), "300".into())],
                log: home.join(format!("{name}.log")),
            })
        };

        let mut others = vec![spawn("etcd", etcd_flags(home, etcd_port, peer_port))?];
        let audit = if audit { audit_flags(home)? } else { Vec::new() };
        let mut api_server = spawn("kube-apiserver", [api_server_flags(home, api_port, etcd_port), audit].concat())?;
        let probe = kube::Client::try_from(credentials::client_config(&kubeconfig).await?)?;
        if let Err(error) = api_server.wait_until_ready(&probe).await {
            others[0].ensure_running()?;
            return Err(error);
        }
        if components >= Components::Scheduler {
            others.push(spawn("kube-scheduler", client_flags(&kubeconfig))?);
        }
        if components >= Components::Everything {
            let mut flags = client_flags(&kubeconfig);
            flags.push(format!("--controllers={CONTROLLERS}"));
            others.push(spawn("kube-controller-manager", flags)?);
        }
        Ok(Self { kubeconfig, url, probe, api_server, others, _ports: ports })
    }

    pub(crate) async fn restart_api_server(&mut self) -> Result<()> {
        self.api_server.respawn()?;
        self.api_server.wait_until_ready(&self.probe).await
    }

    pub(crate) fn ensure_running(&mut self) -> Result<()> {
        self.others.iter_mut().chain([&mut self.api_server]).try_for_each(Process::ensure_running)
    }
}

fn etcd_flags(home: &Path, port: &Port, peer_port: &Port) -> Vec<String> {
    let (url, peer_url) = (port.url("http"), peer_port.url("http"));
    vec![
        format!("--data-dir={}", home.join("etcd").display()),
        format!("--listen-client-urls={url}"),
        format!("--advertise-client-urls={url}"),
        format!("--listen-peer-urls={peer_url}"),
        format!("--initial-advertise-peer-urls={peer_url}"),
        format!("--initial-cluster=default={peer_url}"),
        "--unsafe-no-fsync".into(),
        // A lone member waits out one election timeout before it serves.
        "--heartbeat-interval=20".into(),
        "--election-timeout=100".into(),
    ]
}

fn api_server_flags(home: &Path, port: &Port, etcd_port: &Port) -> Vec<String> {
    let file = |flag: &str, name: &str| format!("--{flag}={}", home.join(name).display());
    vec![
        format!("--etcd-servers={}", etcd_port.url("http")),
        format!("--secure-port={}", port.number),
        "--bind-address=127.0.0.1".into(),
        "--advertise-address=127.0.0.1".into(),
        // The `kubernetes` Service may not point at loopback.
        "--endpoint-reconciler-type=none".into(),
        format!("--service-cluster-ip-range={SERVICE_CIDR}"),
        "--authorization-mode=RBAC".into(),
        file("tls-cert-file", CERTIFICATE),
        file("tls-private-key-file", PRIVATE_KEY),
        file("client-ca-file", CERTIFICATE),
        file("service-account-key-file", PUBLIC_KEY),
        file("service-account-signing-key-file", PRIVATE_KEY),
        "--service-account-issuer=https://testbed.invalid".into(),
        // No container runs, so a pod need not wait for its account.
        "--disable-admission-plugins=ServiceAccount".into(),
        "--allow-privileged=true".into(),
        "--enable-priority-and-fairness=false".into(),
        "--profiling=false".into(),
    ]
}

fn audit_flags(home: &Path) -> Result<Vec<String>> {
    let policy = serde_json::json!({
        "apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["ResponseStarted", "ResponseComplete"],
        "rules": [{"level": "Metadata", "userGroups": ["system:serviceaccounts"]}],
    });
    let (file, log) = (home.join("audit-policy.json"), home.join(AUDIT_LOG));
    std::fs::write(&file, policy.to_string())?;
    Ok(vec![format!("--audit-policy-file={}", file.display()), format!("--audit-log-path={}", log.display())])
}

fn client_flags(kubeconfig: &Path) -> Vec<String> {
    vec![
        format!("--kubeconfig={}", kubeconfig.display()),
        "--leader-elect=false".into(),
        "--secure-port=0".into(),
        "--kube-api-qps=500".into(),
        "--kube-api-burst=1000".into(),
    ]
}
