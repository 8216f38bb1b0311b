//! The takeover checks that read only the cluster's objects.

use std::collections::BTreeMap;

use dovetail_api::{crd, ec2};
use dovetail_model::{Cluster, HashKeys, LabelSource, Meta, Timestamp, counted};
use dovetail_planner::drift_of;

use crate::checks::objects::{check_readable, check_steering, check_user_data};
use crate::checks::{Findings, Topic};
use crate::input::Input;

/// Runs the checks that need only the objects. `ca_bundle` is `None` if it is not known.
pub fn check_objects(input: &Input, ca_bundle: Option<&str>, now: Timestamp, findings: &mut Findings) {
    let cluster = input.cluster();
    check_kinds_and_fields(input, findings);
    for (name, pool) in &cluster.pools {
        check_hash(&format!("NodePool {name}"), HashKeys::POOL, &pool.meta, &pool.template_hash, "", findings);
    }
    for (reference, class) in cluster.classes.iter().filter(|(class, _)| dovetail_aws::CLASS_KIND.includes(class)) {
        let written = input.definitions(&reference.kind).find(|each| each["metadata"]["name"] == *reference.name);
        let Some(spec) = written.and_then(|it| serde_json::from_value::<ec2::Spec>(it["spec"].clone()).ok()) else {
            continue;
        };
        let subject = format!("{} {}", reference.kind, reference.name);
        match ca_bundle {
            Some(bundle) => {
                let hint = " Karpenter may have another CA bundle than this kubeconfig; see CLUSTER_CA_BUNDLE.";
                let keys = ec2::hash_keys_for(class.meta.annotations.label(ec2::HASH_KEYS.shared.version));
                check_hash(&subject, keys.shared, &class.meta, &spec.class_hash(keys, bundle).value, hint, findings);
            }
            None => findings.unchecked(Topic::Hash, &subject, "its hash needs -- --cluster-ca-bundle=BASE64"),
        }
        check_user_data(&subject, &spec, findings);
        for key in dovetail_aws_userdata::dropped_by_karpenter(&spec) {
            findings.differs(
                Topic::UserData,
                &subject,
                format!("Karpenter drops {key}, and Dovetail sends it to new nodes"),
            );
        }
    }
    check_readable(cluster, findings);
    check_steering(cluster, findings);
    check_drift(cluster, now, findings);
}

fn check_kinds_and_fields(input: &Input, findings: &mut Findings) {
    for object in
        ["NodePool", dovetail_aws::CLASS_KIND.kind, "NodeOverlay"].into_iter().flat_map(|kind| input.definitions(kind))
    {
        let [version, kind, name] = [&object["apiVersion"], &object["kind"], &object["metadata"]["name"]]
            .map(|it| it.as_str().unwrap_or_default());
        let subject = format!("{kind} {name}");
        if kind == "NodePool" && !input.cluster().pools.contains_key(name) {
            let class = object["spec"]["template"]["spec"]["nodeClassRef"]["kind"].as_str().unwrap_or_default();
            findings.differs(Topic::Kind, &subject, format!("Dovetail leaves it alone, since its class is a {class}"));
            continue;
        }
        // A pool or class with such a field is invalid, and is reported as that.
        let definition = crd::find(version, kind).filter(|_| kind == "NodeOverlay");
        let unknown = definition.map(|definition| definition.unknown_fields(object)).unwrap_or_default();
        for (field, _) in unknown.iter().filter(|(field, _)| field.starts_with("spec.")) {
            findings.blocks(
                Topic::Kind,
                &subject,
                format!("Dovetail does not know {field}, and would launch without it"),
            );
        }
    }
}

fn check_hash(subject: &str, keys: HashKeys, meta: &Meta, ours: &str, hint: &str, findings: &mut Findings) {
    let Some((theirs, version)) = meta.annotations.label(keys.hash).zip(meta.annotations.label(keys.version)) else {
        return;
    };
    let cause = match version {
        _ if version == keys.private => return,
        _ if version != keys.karpenters => {
            format!("its hash has the version {version}, and Dovetail knows {}.", keys.karpenters)
        }
        _ if theirs != ours => format!("its hash is {theirs}, and Dovetail's would be {ours}.{hint}"),
        _ => return,
    };
    findings.differs(Topic::Hash, subject, format!("{cause} Its claims are restamped, and none drifts for that"));
}

/// Reports drift that Karpenter has not marked. Drift that it has marked shows among the first moves.
fn check_drift(cluster: &Cluster, now: Timestamp, findings: &mut Findings) {
    let mut unmarked = BTreeMap::<_, Vec<_>>::new();
    for (machine, claim) in cluster.machines().filter(|it| !it.is_deleting()).filter_map(|it| Some((it, it.claim?))) {
        if let Some(drift) = drift_of(cluster, &machine, now).filter(|_| !claim.status.conditions.is_true("Drifted")) {
            unmarked.entry((claim.pool(), drift.reason.clone())).or_default().push((&claim.meta.name, drift));
        }
    }
    for ((pool, _), claims) in unmarked {
        let (count, (first, drift)) = (counted(claims.len(), "claim"), &claims[0]);
        let subject = format!("NodePool {}", pool.cloned().unwrap_or_default());
        let detail = format!("{count} would drift that Karpenter has not marked, such as {first}: {drift}");
        // This command's types are built in, while a controller asks the cloud and may find the type.
        match drift.is_of_missing_type() {
            true => findings.differs(Topic::Drift, subject, format!("{detail}, by this command's list of types")),
            false => findings.blocks(Topic::Drift, subject, detail),
        }
    }
}
