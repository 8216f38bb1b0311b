use sha2::{Digest, Sha256};

/// A number to name a thing after its content. It is the same in every process and release.
pub(crate) fn digest(content: &[u8]) -> u64 {
    Sha256::digest(content).iter().take(8).fold(0, |number, byte| number << 8 | u64::from(*byte))
}
