//! Kubernetes quantities as integers: millicores for CPU, whole units for every other resource.

use crate::keys;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a quantity: write a number with an optional suffix, such as 500m, 2, 1.5Gi or 100M")]
pub struct QuantityError(String);

/// Reads an amount of `resource`. Like kube-scheduler, it rounds up; like the API server, it saturates.
pub fn parse_quantity(resource: &str, text: &str) -> Result<i64, QuantityError> {
    let unit_exponent = if resource == keys::CPU { 3 } else { 0 };
    parse(text.trim(), unit_exponent).ok_or_else(|| QuantityError(text.to_owned()))
}

/// Writes an amount of `resource` exactly, with the largest suffix that divides it.
pub fn format_quantity(resource: &str, amount: i64) -> String {
    if resource == keys::CPU {
        return if amount % 1000 == 0 { (amount / 1000).to_string() } else { format!("{amount}m") };
    }
    let suffixes = [("Ti", 1 << 40), ("Gi", 1 << 30), ("Mi", 1 << 20), ("Ki", 1 << 10)];
    match suffixes.iter().find(|(_, size)| is_bytes(resource) && amount != 0 && amount % size == 0) {
        Some((suffix, size)) => format!("{}{suffix}", amount / size),
        None => amount.to_string(),
    }
}

pub(crate) fn is_bytes(resource: &str) -> bool {
    matches!(resource, keys::MEMORY | keys::EPHEMERAL_STORAGE) || resource.starts_with("hugepages-")
}

fn parse(text: &str, unit_exponent: i32) -> Option<i64> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let end = unsigned.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(unsigned.len());
    let (number, suffix) = unsigned.split_at(end);
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if whole.len() + fraction.len() == 0 || fraction.contains('.') {
        return None;
    }
    let (binary_shift, suffix_exponent) = scale(suffix)?;

    // Twenty digits are more than an i64 holds, and still fit a u128 when multiplied by 2^60.
    const DIGITS_LIMIT: u128 = 10u128.pow(19);
    let mut exponent = i64::from(suffix_exponent) + i64::from(unit_exponent) - fraction.len() as i64;
    let (mut digits, mut inexact) = (0u128, false);
    for digit in whole.bytes().chain(fraction.bytes()).map(|byte| u128::from(byte - b'0')) {
        if digits < DIGITS_LIMIT {
            digits = digits * 10 + digit;
        } else {
            exponent += 1;
            inexact |= digit != 0;
        }
    }
    let scaled = (digits + u128::from(inexact)) << binary_shift;
    let power = 10u128.saturating_pow(u32::try_from(exponent.unsigned_abs()).unwrap_or(u32::MAX));
    let amount = if exponent >= 0 { scaled.saturating_mul(power) } else { scaled.div_ceil(power) };
    let amount = i64::try_from(amount).unwrap_or(i64::MAX);
    Some(if text.starts_with('-') { -amount } else { amount })
}

/// A suffix as a power of two and a power of ten.
fn scale(suffix: &str) -> Option<(u32, i32)> {
    let rank = |units: &[&str]| units.iter().position(|unit| *unit == suffix);
    if let Some(rank) = rank(&["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]) {
        return Some((10 * (rank as u32 + 1), 0));
    }
    if let Some(rank) = rank(&["n", "u", "m", "", "k", "M", "G", "T", "P", "E"]) {
        return Some((0, 3 * (rank as i32 - 3)));
    }
    Some((0, suffix.strip_prefix(['e', 'E'])?.parse().ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_every_notation() {
        for (resource, text, amount) in [
            ("cpu", "1", 1000),
            ("cpu", "250m", 250),
            ("cpu", ".5", 500),
            ("cpu", "+1.", 1000),
            ("cpu", "0.0001", 1),
            ("cpu", "100u", 1),
            ("cpu", "-2", -2000),
            ("memory", "1.5Gi", 3 << 29),
            ("memory", "129e6", 129_000_000),
            ("memory", "1E", 1_000_000_000_000_000_000),
            ("memory", "1E3", 1000),
            ("memory", "400m", 1),
            ("memory", "1.0000000000000000000000001", 2),
            ("memory", "99999999999999999999999999Ei", i64::MAX),
            ("memory", "1e2000000000", i64::MAX),
            ("memory", "1e-2000000000", 1),
            ("memory", "0e999", 0),
        ] {
            assert_eq!(parse_quantity(resource, text), Ok(amount), "{text}");
        }
    }

    #[test]
    fn refuses_what_is_not_a_quantity() {
        for text in ["", ".", "Gi", "1GB", "1K", "1 Gi", "1.2.3", "1e", "--1", "1,5", "１"] {
            assert!(parse_quantity("memory", text).is_err(), "{text}");
        }
    }

    #[test]
    fn writes_what_it_reads() {
        for (resource, text) in
            [("cpu", "1500m"), ("cpu", "4"), ("memory", "3055Mi"), ("pods", "1024"), ("memory", "0")]
        {
            assert_eq!(format_quantity(resource, parse_quantity(resource, text).unwrap()), text);
        }
    }

    /// Long multiplication, one decimal digit at a time.
    fn reference(text: &str, mut exponent: i64) -> Option<i64> {
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let suffix = unsigned.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
        let number = unsigned.strip_suffix(suffix)?;
        // It needs a digit, and has one point at most.
        number.parse::<f64>().ok()?;
        let (doublings, power) = scale(suffix)?;
        exponent += i64::from(power) - number.split_once('.').map_or(0, |(_, fraction)| fraction.len() as i64);

        let mut digits: Vec<u8> = number.bytes().rev().filter(u8::is_ascii_digit).map(|byte| byte - b'0').collect();
        for _ in 0..doublings {
            let mut carry = 0;
            for digit in &mut digits {
                let doubled = *digit * 2 + carry;
                (*digit, carry) = (doubled % 10, doubled / 10);
            }
            digits.push(carry);
        }
        let (fraction, whole) = digits.split_at((-exponent).clamp(0, digits.len() as i64) as usize);
        let zeros = std::iter::repeat_n(0, exponent.clamp(0, 20) as usize);
        let whole = whole.iter().rev().map(|digit| i64::from(*digit)).chain(zeros);
        let whole = whole.fold(0, |sum: i64, digit| sum.saturating_mul(10).saturating_add(digit));
        let amount = whole.saturating_add(i64::from(fraction.iter().any(|digit| *digit != 0)));
        Some(if text.starts_with('-') { -amount } else { amount })
    }

    #[test]
    fn fuzzed_quantities_agree_with_long_multiplication() {
        let samples = ["250m", "1.5Gi", "129e6", "-2", "+.5Ki", "7Ei", "100n", "12.75E-3", "3055Mi", "9P"];
        dovetail_fuzz::mutations(&samples, 3000, |text| {
            for (resource, exponent) in [("cpu", 3), ("memory", 0)] {
                let (read, expected) = (parse_quantity(resource, text).ok(), reference(text.trim(), exponent));
                assert_eq!(read.is_some(), expected.is_some());
                let Some((read, expected)) = read.zip(expected) else { continue };
                // Digits past the twentieth are rounded up before a binary suffix multiplies them.
                let slack = u64::from(text.len() > 20 && text.contains('i'));
                assert!(read.abs_diff(expected) <= slack, "{read} for {expected}");
                assert_eq!(parse_quantity(resource, &format_quantity(resource, read)), Ok(read));
            }
        });
    }
}
