//! Cron schedules, held to the dialect of robfig/cron, which Karpenter's budgets are written in.

use croner::Cron;
use croner::parser::{CronParser, Seconds};
use dovetail_model::{SignedDuration, Timestamp};
use jiff::tz::Offset;

use crate::time::{after, whole_seconds};

const WEEKDAYS: [&str; 7] = ["sun", "mon", "tue", "wed", "thu", "fri", "sat"];
const MONTHS: [&str; 12] = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];

pub(super) struct Schedule(Cron);

impl Schedule {
    pub(super) fn parse(text: &str) -> Option<Self> {
        let pattern = match text.trim() {
            "@midnight" => "@daily".to_owned(),
            nickname @ ("@yearly" | "@annually" | "@monthly" | "@weekly" | "@daily" | "@hourly") => nickname.to_owned(),
            fields => {
                let fields = fields.split_whitespace().enumerate().map(|(index, field)| translate(index, field));
                fields.collect::<Option<Vec<_>>>()?.join(" ")
            }
        };
        CronParser::builder().seconds(Seconds::Disallowed).sloppy_ranges(true).build().parse(&pattern).ok().map(Self)
    }

    /// Whether it has hit in the `span` up to `now`, in UTC.
    ///
    /// One that never hits, such as 30 February, always has: so it does in Karpenter, and the budget then holds.
    pub(super) fn hit_within(&self, span: SignedDuration, now: Timestamp) -> bool {
        self.first_open_hit(span, now).is_none_or(|hit| hit <= now)
    }

    /// The end of the oldest window that is open, or else the start of the next.
    pub(super) fn next_edge(&self, span: SignedDuration, now: Timestamp) -> Option<Timestamp> {
        self.first_open_hit(span, now).map(|hit| if hit <= now { after(hit, span.abs()) } else { hit })
    }

    /// The first hit whose window has not ended.
    fn first_open_hit(&self, span: SignedDuration, now: Timestamp) -> Option<Timestamp> {
        let start = Offset::UTC.to_datetime(whole_seconds(after(now, -span.abs())));
        Offset::UTC.to_timestamp(self.0.find_next_occurrence(&start, false).ok()?).ok()
    }
}

/// Refuses croner's extensions (`L`, `W`, `#`, `+`, weekday 7), and respells what the two read differently.
fn translate(index: usize, field: &str) -> Option<String> {
    const WEEKDAY: usize = 4;
    let field = field.to_lowercase().replace('?', "*");
    let names: &[&str] = match index {
        3 => &MONTHS,
        WEEKDAY => &WEEKDAYS,
        _ => &[],
    };
    let bound = |text: &str| {
        let named = names.iter().position(|name| *name == text).map(|at| at + usize::from(index != WEEKDAY));
        named.or_else(|| text.parse().ok()).filter(|value| index != WEEKDAY || *value < WEEKDAYS.len())
    };
    let mut parts = Vec::new();
    for part in field.split(',').filter(|part| !part.is_empty()) {
        let (range, step) = match part.split_once('/') {
            Some((range, step)) => (range, Some(step.parse::<u8>().ok().filter(|step| *step > 0)?)),
            None => (part, None),
        };
        let range = match range.split_once('-') {
            _ if range == "*" => range.to_owned(),
            Some((low, high)) => format!("{}-{}", bound(low)?, bound(high)?),
            // An open range would reach croner's second Sunday.
            None if index == WEEKDAY && step.is_some() => format!("{}-6", bound(range)?),
            None => bound(range)?.to_string(),
        };
        parts.push(match step {
            Some(step) if step > 1 || range != "*" => format!("{range}/{step}"),
            _ => range,
        });
    }
    // A star anywhere in a day field leaves the choice of days to the other field.
    Some(if parts.iter().any(|part| part == "*") { "*".to_owned() } else { parts.join(",") })
        .filter(|text| !text.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_active(schedule: &str, minutes: i64, now: &str) -> bool {
        Schedule::parse(schedule).unwrap().hit_within(SignedDuration::from_mins(minutes), now.parse().unwrap())
    }

    #[test]
    fn a_window_includes_its_start_and_not_its_end() {
        // 5 January 2026 is a Monday.
        for (now, active) in [("08:59:59.9", false), ("09:00:00", true), ("16:59:59.9", true), ("17:00:00", false)] {
            assert_eq!(is_active("0 9 * * MON-fri", 480, &format!("2026-01-05T{now}Z")), active, "{now}");
        }
        assert!(!is_active("0 9 * * mon-fri", 480, "2026-01-04T10:00:00Z"));
    }

    #[test]
    fn reads_days_as_robfig_does() {
        let (sunday_4th, monday_5th, tuesday_6th) =
            ("2026-01-04T00:10:00Z", "2026-01-05T00:10:00Z", "2026-01-06T00:10:00Z");
        for (schedule, now, active) in [
            ("0 0 6 * 1", monday_5th, true),
            ("0 0 6 * 1", tuesday_6th, true),
            ("0 0 */1 * 1", tuesday_6th, false),
            ("0 0 ? * 1", tuesday_6th, false),
            ("0 0 *,3 * 1", tuesday_6th, false),
            ("0 0 */2 * 2", monday_5th, true),
            ("0 0 * * 1/2", monday_5th, true),
            ("0 0 * * 1/2", sunday_4th, false),
            ("0 0 * * sun-mon", sunday_4th, true),
            ("5/30 0 * jan *", monday_5th, true),
            ("0 0 * feb *", monday_5th, false),
            ("@midnight", monday_5th, true),
            ("@weekly", sunday_4th, true),
            ("@weekly", monday_5th, false),
            ("0 0 30 2 *", monday_5th, true),
        ] {
            assert_eq!(is_active(schedule, 30, now), active, "{schedule} at {now}");
        }
    }

    #[test]
    fn refuses_what_robfig_refuses() {
        let refused = ["", "* * * *", "0 * * * * *", "60 * * * *", "0 0 L * *", "0 0 * * 7", "0 0 * * 1#2", "@Daily"];
        for text in refused.into_iter().chain(["0 0 * * fri-sun", "*/0 * * * *", "0 0 0 * *", "0 22-2 * * *"]) {
            assert!(Schedule::parse(text).is_none(), "{text}");
        }
    }
}
