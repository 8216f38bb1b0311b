//! The hash that Karpenter takes of its Go structs. Their type and field names are part of the format.

use std::ops::BitXor;

use dovetail_model::SignedDuration;

/// Hashes a struct. Fields that are `None` hold Go's zero value, and are skipped.
pub fn record<'a>(type_name: &str, fields: impl IntoIterator<Item = (&'a str, Option<u64>)>) -> u64 {
    let present = fields.into_iter().filter_map(|(name, value)| Some(pair(fnv(name), value?)));
    present.fold(fnv(type_name), |hash, field| fnv((hash ^ field).to_le_bytes()))
}

pub fn list(items: impl IntoIterator<Item = u64>) -> u64 {
    items.into_iter().fold(0, u64::bitxor)
}

/// Hashes a map, given its string keys and the hashes of its values.
pub fn map<'a>(entries: impl IntoIterator<Item = (&'a str, u64)>) -> u64 {
    fnv(list(entries.into_iter().map(|(key, value)| pair(fnv(key), value))).to_le_bytes())
}

/// Hashes a string field that is not a pointer. An empty one is Go's zero value, so it is skipped.
pub fn text(text: &str) -> Option<u64> {
    (!text.is_empty()).then(|| fnv(text))
}

pub fn nanoseconds(duration: SignedDuration) -> u64 {
    fnv((duration.as_nanos() as i64).to_le_bytes())
}

/// Hashes a `metav1.Duration`, which is a struct around a duration.
pub fn duration(duration: SignedDuration) -> u64 {
    record("Duration", [("Duration", (!duration.is_zero()).then(|| nanoseconds(duration)))])
}

fn pair(first: u64, second: u64) -> u64 {
    fnv([first.to_le_bytes(), second.to_le_bytes()].concat())
}

/// FNV-1, not the FNV-1a that the `fnv` crate has. Numbers go in little-endian, at their width in Go.
pub fn fnv(bytes: impl AsRef<[u8]>) -> u64 {
    bytes
        .as_ref()
        .iter()
        .fold(0xcbf2_9ce4_8422_2325, |hash, byte| hash.wrapping_mul(0x100_0000_01b3) ^ u64::from(*byte))
}
