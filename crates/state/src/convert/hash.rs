//! Karpenter's hash of a pool's template, version `v3`.
//!
//! It follows the layout of Go structs, so the type and field names here are part of the format. A hash that differs
//! from Karpenter's would make every node of the pool look drifted.

use dovetail_api::go_hash::{duration, fnv, list, map, nanoseconds, record, text};
use dovetail_model::{Labels, Taint, Template, Timestamp};

/// `written` tells a list or map that is empty, which counts, from one that is absent, which does not.
pub(super) fn template_hash(written: &dovetail_api::Template, template: &Template) -> u64 {
    let metadata = written.metadata.as_ref();
    let labels = metadata.and_then(|metadata| metadata.labels.as_ref()).map(|_| strings(&template.labels));
    let annotations =
        metadata.and_then(|metadata| metadata.annotations.as_ref()).map(|_| strings(&template.annotations));
    let metadata =
        labels.or(annotations).map(|_| record("ObjectMeta", [("Labels", labels), ("Annotations", annotations)]));

    let class = &template.class;
    let class = [("Kind", text(&class.kind)), ("Name", text(&class.name)), ("Group", text(&class.group))];
    let grace_period = template.termination_grace_period.map(duration);
    let expire_after =
        template.expire_after.map(|age| record("NillableDuration", [("Duration", Some(nanoseconds(age)))]));
    let spec = [
        ("Taints", written.spec.taints.as_ref().map(|_| taints(&template.taints))),
        ("StartupTaints", written.spec.startup_taints.as_ref().map(|_| taints(&template.startup_taints))),
        ("NodeClassRef", Some(record("NodeClassReference", class))),
        ("TerminationGracePeriod", grace_period),
        ("ExpireAfter", expire_after),
    ];
    record("NodeClaimTemplate", [("ObjectMeta", metadata), ("Spec", Some(record("NodeClaimTemplateSpec", spec)))])
}

fn taints(taints: &[Taint]) -> u64 {
    let hashes = taints.iter().map(|Taint { key, value, effect, added }| {
        let added = added.map(|added| record("Time", [("Time", Some(time(added)))]));
        record(
            "Taint",
            [("Key", text(key)), ("Value", text(value)), ("Effect", text(effect.as_str())), ("TimeAdded", added)],
        )
    });
    list(hashes)
}

fn strings(entries: &Labels) -> u64 {
    map(entries.iter().map(|(key, value)| (key.as_str(), fnv(value.as_str()))))
}

/// Go's binary form of a time: a version, seconds since the year 1, then zero nanoseconds and a zero offset.
fn time(time: Timestamp) -> u64 {
    const SECONDS_BEFORE_1970: i64 = 62_135_596_800;
    fnv([&[1][..], &(time.as_second() + SECONDS_BEFORE_1970).to_be_bytes(), &[0; 6]].concat())
}
