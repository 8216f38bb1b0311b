//! Karpenter's hash of a pool's template, version `v3`.
//!
//! It follows the layout of Go structs, so the type and field names here are part of the format. A hash that differs
//! from Karpenter's would make every node of the pool look drifted.

use std::ops::BitXor;

use dovetail_model::{Labels, SignedDuration, Taint, Template, Timestamp};

/// `written` tells a list or map that is empty, which counts, from one that is absent, which does not.
pub(super) fn template_hash(written: &dovetail_api::Template, template: &Template) -> u64 {
    let metadata = written.metadata.as_ref();
    let labels = metadata.and_then(|metadata| metadata.labels.as_ref()).map(|_| map(&template.labels));
    let annotations = metadata.and_then(|metadata| metadata.annotations.as_ref()).map(|_| map(&template.annotations));
    let metadata =
        labels.or(annotations).map(|_| record("ObjectMeta", [("Labels", labels), ("Annotations", annotations)]));

    let class = &template.class;
    let class = [("Kind", text(&class.kind)), ("Name", text(&class.name)), ("Group", text(&class.group))];
    let grace_period = template
        .termination_grace_period
        .map(|period| record("Duration", [("Duration", (!period.is_zero()).then(|| duration(period)))]));
    let expire_after = template.expire_after.map(|age| record("NillableDuration", [("Duration", Some(duration(age)))]));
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
    hashes.fold(0, u64::bitxor)
}

/// A struct. Fields that are `None` hold Go's zero value, and are skipped.
fn record<const N: usize>(type_name: &str, fields: [(&str, Option<u64>); N]) -> u64 {
    let present = fields.into_iter().filter_map(|(name, value)| Some(pair(fnv(name), value?)));
    present.fold(fnv(type_name), |hash, field| fnv((hash ^ field).to_le_bytes()))
}

fn map(entries: &Labels) -> u64 {
    let entries = entries.iter().map(|(key, value)| pair(fnv(key.as_str()), fnv(value.as_str())));
    fnv(entries.fold(0, u64::bitxor).to_le_bytes())
}

fn text(text: &str) -> Option<u64> {
    (!text.is_empty()).then(|| fnv(text))
}

fn duration(duration: SignedDuration) -> u64 {
    fnv((duration.as_nanos() as i64).to_le_bytes())
}

/// Go's binary form of a time: a version, seconds since the year 1, then zero nanoseconds and a zero offset.
fn time(time: Timestamp) -> u64 {
    const SECONDS_BEFORE_1970: i64 = 62_135_596_800;
    fnv([&[1][..], &(time.as_second() + SECONDS_BEFORE_1970).to_be_bytes(), &[0; 6]].concat())
}

fn pair(first: u64, second: u64) -> u64 {
    fnv([first.to_le_bytes(), second.to_le_bytes()].concat())
}

/// FNV-1, not the FNV-1a that the `fnv` crate has.
fn fnv(bytes: impl AsRef<[u8]>) -> u64 {
    bytes
        .as_ref()
        .iter()
        .fold(0xcbf2_9ce4_8422_2325, |hash, byte| hash.wrapping_mul(0x100_0000_01b3) ^ u64::from(*byte))
}
