//! Workloads become the pods that controllers and admission would make.

use std::sync::Arc;

use dovetail_manifest::{self as manifest, Error};
use dovetail_model::{Cluster, Effect, Taint, keys};
use dovetail_state::Files;

use crate::id;

const TEMPLATE: &str = "template: {spec: {containers: [{name: a}]}}";

/// Each document is `apiVersion kind name`, then the inside of its mapping. `name` may be followed by more metadata.
fn try_load(documents: &[(&str, &str)]) -> Result<Cluster, Error> {
    let mut files = Files::new(&[crate::KWOK, crate::EC2], Default::default());
    for (head, rest) in documents {
        let [version, kind, metadata] = head.splitn(3, ' ').collect::<Vec<_>>()[..] else { panic!("{head}") };
        let rest = rest.replace("TEMPLATE", TEMPLATE);
        let text = format!("---\n{{apiVersion: {version}, kind: {kind}, metadata: {{name: {metadata}}}, {rest}}}");
        manifest::read_str("in.yaml", &text, |document| files.add(&document))?;
    }
    Ok(files.finish()?.index.cluster().clone())
}

fn load(documents: &[(&str, &str)]) -> Cluster {
    try_load(documents).unwrap()
}

fn pending(documents: &[(&str, &str)]) -> String {
    let cluster = load(documents);
    let pending = cluster.unbound_pods().filter(|pod| pod.is_provisionable());
    pending.map(|pod| pod.id.name.as_str()).collect::<Vec<_>>().join(" ")
}

fn owned(head: &str, kind: &str, owner: &str) -> String {
    format!("{head}, ownerReferences: [{{kind: {kind}, name: {owner}, controller: true}}]")
}

#[test]
fn each_kind_makes_the_pods_that_it_wants_at_once() {
    for (head, rest, expected) in [
        ("apps/v1 Deployment w", "spec: {TEMPLATE}", "w-0"),
        ("apps/v1 Deployment w", "spec: {replicas: 0, TEMPLATE}", ""),
        ("apps/v1 ReplicaSet w", "spec: {replicas: 2, TEMPLATE}", "w-0 w-1"),
        ("v1 ReplicationController w", "spec: {replicas: 2, TEMPLATE}", "w-0 w-1"),
        ("apps/v1 StatefulSet w", "spec: {replicas: 2, ordinals: {start: 5}, TEMPLATE}", "w-5 w-6"),
        ("batch/v1 Job w", "spec: {completions: 9, TEMPLATE}", "w-0"),
        ("batch/v1 Job w", "spec: {parallelism: 5, completions: 3, TEMPLATE}, status: {succeeded: 1}", "w-0 w-1"),
        ("batch/v1 Job w", "spec: {TEMPLATE}, status: {conditions: [{type: Failed, status: 'True'}]}", ""),
        ("batch/v1 CronJob w", "spec: {jobTemplate: {spec: {parallelism: 2, TEMPLATE}}}", "w-0 w-1"),
        ("batch/v1 CronJob w", "spec: {suspend: true, jobTemplate: {spec: {TEMPLATE}}}", ""),
        ("v1 Pod w", "spec: {containers: [{name: a}]}", "w"),
        ("v1 Pod w, uid: x", "spec: {}, status: {phase: Pending}", "w"),
        ("v1 Pod w", "spec: {schedulingGates: [{name: a}], containers: [{name: a}]}", ""),
    ] {
        assert_eq!(pending(&[(head, rest)]), expected, "{head}: {rest}");
    }
}

#[test]
fn a_dump_is_not_counted_twice() {
    let deployment = ("apps/v1 Deployment w", "spec: {replicas: 3, TEMPLATE}");
    let replica_set = owned("apps/v1 ReplicaSet w-abc", "Deployment", "w");
    let replica_set = (replica_set.as_str(), "spec: {replicas: 2, TEMPLATE}");
    let pods = ["a", "b"]
        .map(|name| owned(&format!("v1 Pod {name}, labels: {{pod-template-hash: abc}}"), "ReplicaSet", "w-abc"));
    let [a, b] = [&pods[0], &pods[1]].map(|head| (head.as_str(), "spec: {nodeName: one}"));
    assert_eq!(pending(&[replica_set, a, b]), "");
    assert_eq!(pending(&[deployment, replica_set, a, b]), "w-0");
    assert_eq!(pending(&[a, b, deployment]), "w-0");
    assert_eq!(load(&[a, deployment]).pods()[&id("w-0")].labels["pod-template-hash"], "abc");

    let stateful = ("apps/v1 StatefulSet s", "spec: {replicas: 3, TEMPLATE}");
    assert_eq!(pending(&[stateful, ("v1 Pod s-1", "spec: {nodeName: one}")]), "s-0 s-2");
    let job = owned("batch/v1 Job c-29", "CronJob", "c");
    let cron = ("batch/v1 CronJob c", "spec: {jobTemplate: {spec: {TEMPLATE}}}");
    assert_eq!(pending(&[cron, (&job, "spec: {TEMPLATE}")]), "c-29-0");
}

#[test]
fn the_pods_of_a_deployment_have_a_replica_set_that_names_it() {
    let deployment = ("apps/v1 Deployment w", "spec: {replicas: 3, strategy: {type: Recreate}, TEMPLATE}");
    let replica_set_of = |documents: &[_], pod| {
        let cluster = load(documents);
        let pod = cluster.pods().get(&id(pod)).unwrap();
        let (name, read) = cluster.deployment_of(pod).unwrap();
        assert_eq!((name, read.replicas, read.rolling_update), (id("w"), 3, None));
        let set = pod.owner_of_kind("ReplicaSet").unwrap();
        (set.name.to_string(), cluster.workloads.replica_sets[&set].replicas)
    };
    assert_eq!(replica_set_of(&[deployment], "w-0"), ("w".into(), 3));

    let running = owned("v1 Pod a, labels: {pod-template-hash: abc}", "ReplicaSet", "w-abc");
    for pod in ["a", "w-0"] {
        assert_eq!(replica_set_of(&[deployment, (&running, "spec: {nodeName: one}")], pod), ("w-abc".into(), 3));
    }

    let with_namesake = [deployment, ("apps/v1 ReplicaSet w", "spec: {replicas: 5, TEMPLATE}")];
    let (name, replicas) = replica_set_of(&with_namesake, "w-0");
    assert_eq!((name.starts_with("w-"), replicas), (true, 3));
}

#[test]
fn the_pods_of_jobs_and_stateful_sets_have_their_controllers() {
    let ephemeral =
        "template: {spec: {containers: [{name: a}], volumes: [{name: tmp, ephemeral: {volumeClaimTemplate: {}}}]}}";
    let stateful = format!("spec: {{replicas: 2, volumeClaimTemplates: [{{metadata: {{name: data}}}}], {ephemeral}}}");
    let cluster = load(&[
        ("batch/v1 Job j", "spec: {backoffLimit: 1, TEMPLATE}"),
        ("batch/v1 CronJob c", "spec: {jobTemplate: {spec: {backoffLimit: 2, TEMPLATE}}}"),
        ("apps/v1 StatefulSet s", &stateful),
    ]);
    let owner = |pod, kind| cluster.pods().get(&id(pod)).unwrap().owner_of_kind(kind).unwrap();
    assert_eq!(["j-0", "c-0"].map(|pod| cluster.workloads.jobs[&owner(pod, "Job")].retries_left), [Some(1), Some(2)]);
    assert_eq!(cluster.workloads.stateful_sets[&owner("s-1", "StatefulSet")].replicas, 2);
    assert_eq!(["data-s-0", "s-0-tmp"].map(|claim| cluster.storage.claims[&id(claim)].is_exclusive), [true, false]);
}

#[test]
fn a_later_document_replaces_an_earlier_one_of_its_kind() {
    let three = ("apps/v1 Deployment w, resourceVersion: '9'", "spec: {replicas: 3, TEMPLATE}");
    assert_eq!(pending(&[three, ("apps/v1 Deployment w, namespace: default", "spec: {TEMPLATE}")]), "w-0");
    assert_eq!(pending(&[three, ("apps/v1 StatefulSet w", "spec: {TEMPLATE}")]), "w-0 w-1 w-2 w-3");
    let (bound, new) = (("v1 Pod p", "spec: {nodeName: one}"), ("v1 Pod p", "spec: {containers: [{name: a}]}"));
    assert_eq!((pending(&[bound, new]).as_str(), pending(&[new, bound]).as_str()), ("p", ""));
}

#[test]
fn admission_applies_whatever_the_order_of_the_input() {
    let cluster = load(&[
        (
            "apps/v1 Deployment w",
            "spec: {replicas: 2, template: {spec: {priorityClassName: high, runtimeClassName: kata,
                containers: [{name: a}, {name: b, resources: {limits: {cpu: 4}}}],
                affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution:
                    [{topologyKey: z, labelSelector: {}, matchLabelKeys: [pod-template-hash]}]}}}}}",
        ),
        ("apps/v1 DaemonSet d", "spec: {TEMPLATE}"),
        (
            "v1 LimitRange l",
            "spec: {limits: [{type: Container, default: {cpu: 2, memory: 1Gi}, defaultRequest: {cpu: 1}}]}",
        ),
        ("scheduling.k8s.io/v1 PriorityClass high", "value: 7"),
        ("node.k8s.io/v1 RuntimeClass kata", "overhead: {podFixed: {cpu: 100m}}"),
    ]);
    let [first, second] = ["w-0", "w-1"].map(|name| &cluster.pods()[&id(name)]);
    assert!(Arc::ptr_eq(&first.needs, &second.needs) && Arc::ptr_eq(&first.labels, &second.labels));
    assert_eq!((first.needs.requests.to_string().as_str(), first.priority), ("cpu=5100m, memory=2Gi, pods=1", 7));
    assert!(Taint::new(keys::NOT_READY_TAINT, "", Effect::NoExecute).is_tolerated_by(&first.needs.tolerations));
    let selector = first.needs.anti_affinity[0].selector.to_string();
    assert_eq!(selector, format!("pod-template-hash={}", first.labels["pod-template-hash"]));
    assert_eq!(cluster.daemon_sets[&id("d")].needs.requests.cpu, 1000);
}

#[test]
fn each_pod_of_a_stateful_set_has_its_own_claims_and_labels() {
    let cluster = load(&[
        (
            "apps/v1 StatefulSet db",
            "spec: {replicas: 2, volumeClaimTemplates: [{metadata: {name: data}}], template: {spec: {containers: [{name: a}],
                volumes: [{name: tmp, ephemeral: {volumeClaimTemplate: {spec: {storageClassName: ''}}}}]}}}",
        ),
        ("v1 PersistentVolumeClaim data-db-0", "spec: {volumeName: kept}"),
        ("v1 PersistentVolumeClaim loose", "spec: {}"),
        ("storage.k8s.io/v1 StorageClass gp3, annotations: {storageclass.kubernetes.io/is-default-class: 'true'}", "provisioner: a"),
    ]);
    let pod = &cluster.pods()[&id("db-1")];
    assert_eq!(pod.volume_claims, ["data-db-1", "db-1-tmp"]);
    assert_eq!(pod.labels["statefulset.kubernetes.io/pod-name"], "db-1");
    let class = |name| cluster.storage.claims[&id(name)].class.as_deref();
    assert_eq!(["data-db-0", "data-db-1", "db-1-tmp", "loose"].map(class), [None, Some("gp3"), None, Some("gp3")]);
}

#[test]
fn too_many_replicas_are_refused() {
    let error = |documents: &[_]| try_load(documents).unwrap_err().to_string();
    assert_eq!(
        error(&[("apps/v1 Deployment w", "spec: {replicas: 2000000000, TEMPLATE}")]),
        "in.yaml:2: Deployment w: spec.replicas: 2000000000 pods is past the limit of 500000"
    );
    let many = "spec: {replicas: 300000, TEMPLATE}";
    assert!(
        error(&[("apps/v1 Deployment a", many), ("apps/v1 Deployment b", many)]).contains("together pass the limit")
    );
}

#[test]
fn a_bad_object_is_an_error_unless_a_cluster_holds_it() {
    let rest = "spec: {nodeName: one, overhead: {cpu: lots}}";
    assert_eq!(try_load(&[("v1 Pod p", rest)]).unwrap_err().field, "spec.overhead.cpu");
    assert_eq!(load(&[("v1 Pod p, uid: x", rest)]).problems.len(), 1);
}

#[test]
fn a_stored_class_keeps_its_own_kind_even_if_it_is_unreadable_or_unknown() {
    let mut files = Files::new(&[crate::KWOK, crate::EC2], Default::default());
    for class in [
        "apiVersion: karpenter.k8s.aws/v1, kind: EC2NodeClass, metadata: {name: unreadable}, spec: {role: []}",
        "apiVersion: example.com/v1, kind: EC2NodeClass, metadata: {name: unknown}",
    ] {
        let added = manifest::read_str("in.yaml", &format!("---\n{{{class}}}"), |document| {
            files.add_as_stored(&document);
            Ok::<_, Error>(())
        });
        added.unwrap();
    }
    let classes = files.finish().unwrap().index.cluster().classes.clone();
    assert_eq!(classes.keys().collect::<Vec<_>>(), [&crate::EC2.named("unreadable")]);
    let problem = classes.values().next().unwrap().problem.as_deref().unwrap();
    assert!(problem.starts_with("spec.role: invalid type"), "{problem}");
}
