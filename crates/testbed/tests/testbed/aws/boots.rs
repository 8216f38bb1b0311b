use anyhow::Result;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use dovetail_testbed::aws::{AwsMock, CLUSTER_DNS_ANNOTATION, Family, Instance};
use serde_json::json;

const AL2023: &str = "\
apiVersion: node.eks.aws/v1alpha1
kind: NodeConfig
spec:
  cluster: {name: testbed, apiServerEndpoint: 'https://cluster.invalid', certificateAuthority: CA, cidr: 10.96.0.0/16}
  kubelet:
    config: {clusterDNS: ['10.0.0.10'], maxPods: 12, registerWithTaints: [{key: a.b/c, value: d, effect: NoSchedule}]}
    flags: ['--node-labels=\"example.com/team=red\"']
";
const AL2: &str = "\
#!/bin/bash
/etc/eks/bootstrap.sh testbed --apiserver-endpoint https://cluster.invalid --b64-cluster-ca CA \\
  --dns-cluster-ip '10.0.0.10' \\
  --kubelet-extra-args '--node-labels=example.com/team=red --register-with-taints=a.b/c=d:NoSchedule --max-pods=12'
";
const BOTTLEROCKET: &str = "\
[settings.kubernetes]
cluster-name = 'testbed'
api-server = 'https://cluster.invalid'
cluster-certificate = 'CA'
cluster-dns-ip = '10.0.0.10'
max-pods = 12
node-labels = {'example.com/team' = 'red'}
node-taints = {'a.b/c' = ['d:NoSchedule']}
";
const WINDOWS: &str = "\
<powershell>
& \"$env:ProgramFiles\\Amazon\\EKS\\Start-EKSBootstrap.ps1\" -EKSClusterName 'testbed' \
-APIServerEndpoint 'https://cluster.invalid' -Base64ClusterCA 'CA' -DNSClusterIP '10.0.0.10' \
-KubeletExtraArgs '--node-labels=example.com/team=red --register-with-taints=a.b/c=d:NoSchedule --max-pods=12'
</powershell>
";

pub(super) fn wrong_user_data_keeps_a_node_out(aws: &AwsMock) -> Result<()> {
    let certificate = BASE64_STANDARD.encode("no certificate");
    let any = aws.instances()?.remove(0);
    let families = [
        (Family::Al2023, AL2023),
        (Family::Al2, AL2),
        (Family::Bottlerocket, BOTTLEROCKET),
        (Family::Windows, WINDOWS),
    ];
    for (family, sample) in families {
        let boot = |user_data: &str| {
            let template_data = json!({"UserData": BASE64_STANDARD.encode(user_data)});
            aws.registration(&Instance { family, template_data, ..any.clone() })
        };
        let right = sample.replace(" CA", &format!(" {certificate}")).replace("'CA'", &format!("'{certificate}'"));
        let node = boot(&right)?;
        assert_eq!(node["metadata"]["labels"]["example.com/team"], "red", "{family:?}");
        assert_eq!(node["metadata"]["annotations"][CLUSTER_DNS_ANNOTATION], "10.0.0.10", "{family:?}");
        assert_eq!(node["spec"]["taints"][0], json!({"key": "a.b/c", "value": "d", "effect": "NoSchedule"}));
        assert_eq!(node["status"]["allocatable"]["pods"], "12", "{family:?}");

        let mistakes = [
            ("testbed", "other", "name"),
            ("cluster.invalid", "other.invalid", "endpoint"),
            (&certificate, "eA==", "certificate"),
            ("10.0.0.10", "[10.0.0.10]", "DNS"),
            ("example.com/team", "node-role.kubernetes.io/worker", "refuses to start"),
        ];
        for (before, after, with_log_tail) in mistakes {
            let outcome = boot(&right.replace(before, after));
            assert!(
                outcome.as_ref().is_err_and(|error| error.to_string().contains(with_log_tail)),
                "{family:?}: {outcome:?}"
            );
        }
    }
    Ok(())
}
