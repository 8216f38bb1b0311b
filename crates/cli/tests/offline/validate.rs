//! `dovetail validate`, as a user's CI runs it.

use std::collections::BTreeSet;
use std::io::Write;
use std::process::{Command, Stdio};

use dovetail_testbed::crd_cases;

const POOL: &str = "\
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: web
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.kwok.sh, kind: KWOKNodeClass, name: default}
      requirements:
      - {key: kubernetes.io/arch, operator: In, values: [amd64]}
";

/// The exit code and the lines printed.
fn validate(input: &str) -> (i32, Vec<String>) {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(input.as_bytes()).unwrap();
    std::io::Seek::rewind(&mut file).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_dovetail"));
    let output = command.args(["validate", "-f", "-"]).stdin(Stdio::from(file)).output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    (output.status.code().unwrap(), text.lines().map(str::to_owned).collect())
}

/// Checks the warnings that `addition`, from line 11 on, brings to a pool that has none.
#[track_caller]
fn assert_warns(addition: &str, expected: &[&str]) {
    let (code, mut lines) = validate(&format!("{POOL}{addition}\n"));
    lines.pop();
    assert_eq!((code, lines.len()), (0, expected.len()), "{lines:#?}");
    for (line, expected) in lines.iter().zip(expected) {
        assert!(line.starts_with("warning: <stdin>:") && line.contains(expected), "expected `{expected}` in `{line}`");
    }
}

#[test]
fn each_rule_gives_an_api_servers_verdict() {
    let cases = crd_cases::all();
    let (_, lines) = validate(&cases.iter().map(|case| format!("{}\n", case.object)).collect::<String>());
    let refused = lines.iter().filter_map(|line| line.strip_prefix("error: <stdin>:")?.split(':').next()?.parse().ok());
    let refused: BTreeSet<usize> = refused.collect();
    let wrong = cases.iter().zip(1..).filter(|(case, line)| case.is_accepted == refused.contains(line));
    assert_eq!(wrong.map(|(case, _)| case.label.as_str()).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn every_fault_is_reported_with_its_line_and_field() {
    let old = "apiVersion: karpenter.sh/v1beta1\nkind: NodePool\n";
    let input = format!("{POOL}  weight: 0\n  limts: {{}}\n---\n{old}---\n{POOL}---\napiVersion: v1\nkind: Secret\n");
    let expected = [
        "error: <stdin>:11: NodePool web: spec.weight: must be at least 1, not 0",
        "error: <stdin>:12: NodePool web: spec.limts: unknown field; did you mean `limits`?",
        "error: <stdin>:14: NodePool: apiVersion: karpenter.sh/v1beta1 is from before v1 and is no longer served; \
         convert this to a karpenter.sh/v1 NodePool. `dovetail convert` does that from v1alpha5 on",
        "1 accepted, 2 refused, 0 warnings; 1 of other kinds not checked",
    ];
    assert_eq!(validate(&input), (1, expected.map(str::to_owned).into()));
}

#[test]
fn input_with_no_objects_fails() {
    let (code, lines) = validate("# a generator failed\n");
    assert!(code == 1 && lines[0].contains("no objects"), "{lines:?}");
}

#[test]
fn empty_and_repeated_fields_and_templates_are_warnings() {
    assert_warns("", &[]);
    assert_warns("  limits:", &["11: NodePool web: spec.limits: left empty"]);
    assert_warns("  weight: 0\n  weight: 1", &["12: NodePool web: spec.weight: written more than once"]);
    assert_warns("      - {key: a, operator: In, values: ['${A}']}", &["values[0]: `${A}` is an unrendered template"]);
}

#[test]
fn requirements_that_nothing_can_meet_are_warnings() {
    let unmet = ["no node can meet"];
    assert_warns("      - {key: beta.kubernetes.io/arch, operator: In, values: [arm64]}", &unmet);
    assert_warns("      - {key: kubernetes.io/os, operator: DoesNotExist}", &unmet);
    assert_warns("    metadata: {labels: {kubernetes.io/arch: arm64}}", &unmet);
    assert_warns(
        "      - {key: a, operator: Gt, values: ['4']}\n      - {key: a, operator: Lt, values: ['5']}",
        &unmet,
    );
    assert_warns("      - {key: a, operator: Gt, values: ['4']}\n      - {key: a, operator: Lte, values: ['5']}", &[]);
    assert_warns("      - {key: a, operator: DoesNotExist}\n      - {key: a, operator: NotIn, values: [b]}", &[]);
    assert_warns(
        "      - {key: kubernetes.io/arch, operator: Exists, minValues: 2}",
        &["but the requirements leave 1"],
    );
}

#[test]
fn near_misses_are_warnings() {
    assert_warns(
        "      - {key: kubernetes.io/instance-type, operator: Exists}",
        &["`node.kubernetes.io/instance-type`?"],
    );
    assert_warns("      - {key: topology.kubernetes.io/zones, operator: Exists}", &["`topology.kubernetes.io/zone`?"]);
    assert_warns("      - {key: example.com/zone, operator: Exists}", &[]);
    assert_warns(
        "      - {key: karpenter.sh/capacity-type, operator: In, values: [spot, ondemand]}",
        &["`on-demand`?"],
    );
    assert_warns("  limits: {cpus: 1, memory: 64}", &["did you mean `cpu`?", "is a unit such as Gi missing?"]);
    assert_warns(
        "      taints: [{key: a, effect: NoSchedule}, {key: a, effect: NoSchedule}]",
        &["already has the taint"],
    );
}

#[test]
fn a_budget_that_blocks_for_ever_is_a_warning() {
    let budget = |budget| format!("  disruption: {{consolidateAfter: 1m, budgets: [{budget}]}}");
    assert_warns(&budget("{nodes: 0%}"), &["blocks all voluntary disruption for ever"]);
    assert_warns(&budget("{nodes: '0', reasons: [Drifted]}"), &["blocks the disruption of Drifted nodes for ever"]);
    assert_warns(&budget("{nodes: '0', reasons: [Unhealthy]}"), &["the disruption of Unhealthy nodes for ever"]);
    assert_warns(&budget("{nodes: '0', schedule: '@daily', duration: 23h}"), &[]);
    assert_warns(&budget("{nodes: '0', schedule: '@daily', duration: 24h}"), &["for ever"]);
    assert_warns(&budget("{nodes: '0', schedule: '0 0 * * mon-fri', duration: 24h}"), &[]);
    assert_warns(
        &budget(
            "{nodes: '0', schedule: '0 0 * * *', duration: 12h}, {nodes: '0', schedule: '0 12 * * *', duration: 12h}",
        ),
        &["for ever"],
    );
    assert_warns(&budget("{nodes: '1', schedule: '0 25 * * *', duration: 1h}"), &["budgets[0].schedule: "]);
}

#[test]
fn a_pool_that_would_launch_nothing_is_a_warning() {
    assert_warns("  limits: {cpu: -5}", &["11: NodePool web: spec.limits.cpu: -5 is negative"]);
    assert_warns("  limits: {cpu: 0}", &[]);
    assert_warns("  replicas: 2", &[]);
}

#[test]
fn a_quoted_number_is_told_to_lose_its_quotes() {
    let (code, lines) = validate(&format!("{POOL}  weight: '10'\n"));
    assert!(code == 1 && lines[0].ends_with("not the string \"10\"; remove the quotes"), "{lines:?}");
}

#[test]
fn faults_in_user_data_are_warnings_at_their_lines_in_the_file() {
    const CLASS: &str = "\
apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata: {name: default}
spec:
  role: node
  amiSelectorTerms: [{alias: bottlerocket@latest}]
  subnetSelectorTerms: [{id: subnet-1}]
  securityGroupSelectorTerms: [{id: sg-1}]
";
    let toml = "\n[settings.kubernetes]\nkube-api-qps = '${QPS}'\nnovelty = 1\n";
    let block = format!("{CLASS}  userData: |\n    {}", toml.replace('\n', "\n    "));
    let quoted = format!("{CLASS}  userData: {toml:?}\n");
    for (input, [first, second]) in [(block.replace('\n', "\r\n"), [12, 13]), (block, [12, 13]), (quoted, [9, 9])] {
        let (code, lines) = validate(&input);
        let expected = [
            format!(
                ":{first}: EC2NodeClass default: spec.userData: the class will not become ready: \
                 `settings.kubernetes.kube-api-qps` must be of type integer, not string; remove the quotes \
                 (line 3, column 1 of the user data)"
            ),
            format!(
                ":{second}: EC2NodeClass default: spec.userData: `settings.kubernetes.novelty` is not a Bottlerocket \
                 setting that Dovetail knows, so it is not sent (line 4, column 1 of the user data)"
            ),
            "1 accepted, 0 refused, 2 warnings".to_owned(),
        ];
        assert_eq!((code, lines.len()), (0, 3), "{lines:#?}");
        assert!(lines.iter().zip(&expected).all(|(line, expected)| line.ends_with(expected)), "{lines:#?}");
    }
}

#[test]
fn a_daemon_set_that_limits_steering_is_named() {
    let daemon = |tolerations: &str| {
        format!(
            "{{apiVersion: apps/v1, kind: DaemonSet, metadata: {{name: logs}}, spec: {{template: {{spec: {{
            tolerations: [{tolerations}], containers: [{{name: main}}]}}}}}}}}"
        )
    };
    let on_gpu = "{apiVersion: v1, kind: Pod, metadata: {name: train}, spec: {
        containers: [{name: main, resources: {limits: {nvidia.com/gpu: 1}}}]}}";
    let (pool, web) = (crate::support::pool("main", ""), crate::support::deployment("web", 1, "1", ""));
    let tolerant = "{key: dovetail.dev/reserved, operator: Exists}";
    for (tolerations, workload, is_named) in [("", on_gpu, true), (tolerant, on_gpu, false), ("", &web, false)] {
        let files = crate::support::Workspace::new(&[crate::support::CLASS, &pool, &daemon(tolerations), workload]);
        let said = [files.text("validate"), files.json("plan")["warnings"].to_string()];
        let names_it =
            |text: &String| text.contains("logs") && text.contains("does not tolerate dovetail.dev/reserved");
        assert_eq!(said.each_ref().map(names_it), [is_named; 2], "{said:?}");
    }
}
