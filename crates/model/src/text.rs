//! Counts and percentages, as people write them.

/// Such as `1 pod` or `2 pods`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Reads `20%` as 0.2. The sign is required, since a bare 0.2 could mean either 0.2% or 20%.
pub fn parse_percentage(text: &str) -> Result<f64, &'static str> {
    let percent = text.strip_suffix('%').and_then(|number| number.trim().parse::<f64>().ok());
    let share = percent.filter(|percent| percent.is_finite() && *percent >= 0.0).map(|percent| percent / 100.0);
    share.ok_or("write a percentage, such as 20%")
}
