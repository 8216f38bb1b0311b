//! Durations in Go's notation, which Karpenter's fields, annotations and settings use.

use jiff::SignedDuration;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a duration: write numbers with the units h, m, s or ms, such as 30s or 1h30m")]
pub struct DurationError(String);

/// Go takes units in any order and repeated, as in `30m1h`, which the date libraries refuse.
pub fn parse_duration(text: &str) -> Result<SignedDuration, DurationError> {
    nanoseconds(text).map(SignedDuration::from_nanos).ok_or_else(|| DurationError(text.to_owned()))
}

/// Whole seconds, in the form that the CRDs accept.
pub fn format_duration(duration: SignedDuration) -> String {
    let seconds = duration.as_secs().max(0);
    let parts = [(seconds / 3600, 'h'), (seconds / 60 % 60, 'm'), (seconds % 60, 's')];
    let text: String =
        parts.iter().filter(|(count, _)| *count > 0).map(|(count, unit)| format!("{count}{unit}")).collect();
    if text.is_empty() { "0s".to_owned() } else { text }
}

fn nanoseconds(text: &str) -> Option<i64> {
    let mut rest = text.strip_prefix(['+', '-']).unwrap_or(text);
    if rest == "0" {
        return Some(0);
    }
    let is_numeric = |c: char| c.is_ascii_digit() || c == '.';
    let mut total = 0i64;
    loop {
        let (number, tail) = rest.split_at(rest.find(|c| !is_numeric(c))?);
        let (unit, tail) = tail.split_at(tail.find(is_numeric).unwrap_or(tail.len()));
        total = total.checked_add(component(number, unit)?)?;
        rest = tail;
        if rest.is_empty() {
            return Some(if text.starts_with('-') { -total } else { total });
        }
    }
}

fn component(number: &str, unit: &str) -> Option<i64> {
    let size: i64 = match unit {
        "ns" => 1,
        "us" | "µs" | "μs" => 1_000,
        "ms" => 1_000_000,
        "s" => 1_000_000_000,
        "m" => 60_000_000_000,
        "h" => 3_600_000_000_000,
        _ => return None,
    };
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let whole: i64 = if whole.is_empty() && !fraction.is_empty() { 0 } else { whole.parse().ok()? };
    let fraction: f64 = format!("0.{fraction}0").parse().ok()?;
    whole.checked_mul(size)?.checked_add((fraction * size as f64).round() as i64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_go_durations() {
        for (text, millis) in [
            ("0", 0),
            ("720h", 2_592_000_000),
            ("30m1h", 5_400_000),
            ("1.5s", 1500),
            ("1h0m0s", 3_600_000),
            ("-5ms", -5),
        ] {
            assert_eq!(parse_duration(text), Ok(SignedDuration::from_millis(millis)), "{text}");
        }
        for text in ["", "5", "1d", "s", "1h 5m", "Never", "9999999999h", "1..2s"] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
    }

    #[test]
    fn writes_only_the_units_in_use() {
        assert_eq!(format_duration(SignedDuration::from_hours(720)), "720h");
        assert_eq!(format_duration(SignedDuration::from_secs(3605)), "1h5s");
        assert_eq!(format_duration(SignedDuration::ZERO), "0s");
    }

    #[test]
    fn large_numbers_are_exact_or_refused() {
        assert_eq!(parse_duration("9007199254740993ns"), Ok(SignedDuration::from_nanos(9_007_199_254_740_993)));
        assert_eq!(parse_duration("9223372036854775807ns"), Ok(SignedDuration::from_nanos(i64::MAX)));
        assert!(parse_duration("9223372036854775808ns").is_err());
    }

    /// In wide integers, with each fraction cut to whole nanoseconds.
    fn reference(text: &str) -> Option<i128> {
        const SECOND: i128 = 1_000_000_000;
        let small = [("ns", 1), ("us", 1000), ("µs", 1000), ("μs", 1000), ("ms", 1_000_000)];
        let units = small.into_iter().chain([("s", SECOND), ("m", 60 * SECOND), ("h", 3600 * SECOND)]);
        let mut rest = text.strip_prefix(['+', '-']).unwrap_or(text);
        if rest == "0" || rest.is_empty() {
            return rest.parse().ok();
        }
        let mut total = 0;
        while !rest.is_empty() {
            let tail = rest.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
            let number = rest.strip_suffix(tail).filter(|number| number.parse::<f64>().is_ok())?;
            let (unit, size) = units.clone().find(|(unit, _)| tail.starts_with(*unit))?;
            let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
            total += i128::from(format!("0{whole}").parse::<u64>().ok()?) * size;
            total += fraction.bytes().rev().fold(0, |sum: i128, byte| (sum + i128::from(byte - b'0') * size) / 10);
            rest = &tail[unit.len()..];
        }
        Some(if text.starts_with('-') { -total } else { total })
    }

    #[test]
    fn fuzzed_durations_agree_with_wide_integers() {
        let samples = ["0", "720h", "30m1h", "1.5s", "-5ms", "+.25h3.m", "10us7ns", "2µs", "15ns"];
        dovetail_fuzz::mutations(&samples, 5000, |text| {
            let slack = text.matches('.').count() as i128;
            let expected = reference(text);
            let Ok(read) = parse_duration(text) else {
                assert!(expected.is_none_or(|expected| expected.abs() + slack > i128::from(i64::MAX)));
                return;
            };
            assert!(expected.is_some_and(|expected| (read.as_nanos() - expected).abs() <= slack), "{read:?}");
            assert_eq!(parse_duration(&format_duration(read)), Ok(SignedDuration::from_secs(read.as_secs().max(0))));
        });
    }
}
