//! A file that cannot be used gets a message with the place and the cause.

use dovetail_manifest::{self as manifest, Error};
use k8s_openapi::api::core::v1::Pod;

use crate::{assert_refused, read};

const POOL: &str = "apiVersion: karpenter.sh/v1\nkind: NodePool\nmetadata:\n  name: a\nspec:\n";

#[test]
fn a_wrong_type_names_its_field_and_line() {
    let yaml =
        "apiVersion: v1\nkind: Pod\nmetadata: {name: a, namespace: b}\nspec:\n  nodeSelector:\n    a.io/gpu: true\n";
    let json = "\n{\"apiVersion\": \"v1\", \"kind\": \"Pod\",\n\"metadata\": {\"name\": \"a\", \"namespace\": \"b\"},\n\
                \"spec\": {\n\t\"nodeSelector\": {\n\t\t\"a.io/gpu\": true}}}";
    for text in [yaml, json] {
        let error = manifest::read_str("in", text, |document| document.parse::<Pod>().map(drop)).unwrap_err();
        assert_eq!(
            error.to_string(),
            "in:6: Pod b/a: spec.nodeSelector.a.io/gpu: invalid type: boolean `true`, expected a string; put it in quotes"
        );
    }
}

#[test]
fn a_misspelt_or_misplaced_field_of_a_pool_is_refused() {
    assert_refused(
        format!("{POOL}  limts: {{}}"),
        "in.yaml:6: NodePool a: spec.limts: unknown field; did you mean `limits`?",
    );
    assert_refused(
        format!("{POOL}  disruption:\n    expireAfter: 1h"),
        "in.yaml:7: NodePool a: spec.disruption.expireAfter: unknown field; it belongs at `spec.template.spec.expireAfter`",
    );
    assert_eq!(read(format!("{POOL}  weight: 1\nstatus:\n  novel: 1")).unwrap().len(), 1);
}

#[test]
fn an_unrendered_template_is_named() {
    assert_refused(format!("{{{{- if .Values.on }}}}\n{POOL}"), "in.yaml:1: `{{- if .Values.on }}` is an unrendered");
    assert_refused(format!("{POOL}  weight: {{{{ .Values.w }}}}\n"), "in.yaml:6: `{{ .Values.w }}` is an unrendered");
    assert_refused(
        format!("{POOL}  {{{{- with .x }}}}\n  weight: 1\n"),
        "in.yaml:6: `{{- with .x }}` is an unrendered",
    );
    assert_refused(format!("{POOL}{{% if x %}}\n  weight: 1\n"), "in.yaml:6: `{% if x %}` is an unrendered");
    assert_refused(format!("{POOL}  weight: ${{W}}\n"), "in.yaml:6: NodePool a: spec.weight: `${W}` is an unrendered");
    let script = "apiVersion: v1\nkind: ConfigMap\ndata:\n  run: echo ${HOME} {{ x }}\n";
    assert_eq!(read(script).unwrap()[0]["data"]["run"], "echo ${HOME} {{ x }}");
}

#[test]
fn a_kind_that_no_cluster_serves_is_not_skipped() {
    let object = |api_version, kind| format!("apiVersion: {api_version}\nkind: {kind}\n");
    for (api_version, kind, message) in [
        ("karpenter.sh/v1beta1", "NodePool", "1: NodePool: apiVersion: karpenter.sh/v1beta1 is from before v1"),
        ("karpenter.sh/v1alpha5", "Provisioner", "1: Provisioner: apiVersion: karpenter.sh/v1alpha5 is from before v1"),
        ("extensions/v1beta1", "Deployment", "1: Deployment: apiVersion: extensions/v1beta1 is from before v1"),
        (
            "karpenter.sh/v1",
            "Nodepool",
            "2: Nodepool: kind: karpenter.sh/v1 has no kind Nodepool; did you mean NodePool?",
        ),
        (
            "karpenter.sh/v1",
            "EC2NodeClass",
            "1: EC2NodeClass: apiVersion: EC2NodeClass belongs to karpenter.k8s.aws/v1",
        ),
        ("v1", "Deployment", "1: Deployment: apiVersion: Deployment belongs to apps/v1"),
    ] {
        assert_refused(object(api_version, kind), &format!("in.yaml:{message}"));
    }
    for (api_version, kind) in [
        ("hypershift.openshift.io/v1beta1", "NodePool"),
        ("batch.volcano.sh/v1alpha1", "Job"),
        ("apps/v1", "ControllerRevision"),
    ] {
        assert_eq!(read(object(api_version, kind)).unwrap().len(), 1);
    }
}

#[test]
fn broken_files_name_the_line() {
    assert_refused("a: 1\nb: 2\nc: d: e\n", "in.yaml:3: not valid YAML");
    assert_refused(
        "kind:\u{a0}Pod\n",
        r#"in.yaml:1: not valid YAML or JSON: expected `key: value`, but found the text "kind:\u{a0}Pod""#,
    );
    assert_refused("replicas: 2\n", "in.yaml:1: not a Kubernetes object");
    assert_refused("- apiVersion: v1\n", "in.yaml:1: expected a Kubernetes object, but found a bare list");
    assert_refused("a: &a [*a]\n", "in.yaml:1: this alias is inside its own anchor");
    assert_refused("{\"items\": [\n{\"kind\": ", "in.yaml:2: not valid JSON: the file ends in the middle");
    assert_refused(b"k\0i\0n\0d\0", "in.yaml:1: this is not text");
}

#[test]
fn a_missing_file_or_an_empty_folder_is_an_error() {
    let folder = tempfile::tempdir().unwrap();
    for (path, cause) in [(folder.path().join("gone.yaml"), "No such file"), (folder.path().into(), "holds no .yaml")] {
        let error = manifest::read(&[&path], |_| Ok::<_, Error>(())).unwrap_err();
        assert_eq!(*error.source.file, path.display().to_string());
        assert!(error.cause.contains(cause), "{error}");
    }
}
