//! Cron schedules, limited to the dialect of robfig/cron, which Karpenter's budgets are written in.

use croner::Cron;
use croner::parser::{CronParser, Seconds};
use dovetail_model::{SignedDuration, Timestamp};
use jiff::tz::TimeZone;

use crate::timing::{after, whole_seconds};

const LARGEST_SHIFT: SignedDuration = SignedDuration::from_hours(2);
const WEEKDAYS: [&str; 7] = ["sun", "mon", "tue", "wed", "thu", "fri", "sat"];
const MONTHS: [&str; 12] = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];

pub(crate) struct Schedule {
    cron: Cron,
    zone: TimeZone,
}

impl Schedule {
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let pattern = match text.trim() {
            "@midnight" => "@daily".to_owned(),
            nickname @ ("@yearly" | "@annually" | "@monthly" | "@weekly" | "@daily" | "@hourly") => nickname.to_owned(),
            fields => {
                let fields = fields.split_whitespace().enumerate().map(|(index, field)| translate(index, field));
                fields.collect::<Option<Vec<_>>>()?.join(" ")
            }
        };
        let cron =
            CronParser::builder().seconds(Seconds::Disallowed).sloppy_ranges(true).build().parse(&pattern).ok()?;
        Some(Self { cron, zone: TimeZone::UTC })
    }

    pub(crate) fn in_zone(self, zone: TimeZone) -> Self {
        Self { zone, ..self }
    }

    /// Whether it has hit in the `span` up to `now`.
    ///
    /// One that never hits, such as 30 February, always has: so it does in Karpenter, and the budget then holds.
    pub(crate) fn hit_within(&self, span: SignedDuration, now: Timestamp) -> bool {
        self.first_open_hit(span, now).is_none_or(|hit| hit <= now)
    }

    /// The end of the oldest window that is open, or else the start of the next.
    pub(crate) fn next_edge(&self, span: SignedDuration, now: Timestamp) -> Option<Timestamp> {
        self.first_open_hit(span, now).map(|hit| if hit <= now { after(hit, span.abs()) } else { hit })
    }

    /// The first hit whose window has not ended. A local time that occurs twice hits the first time, and one that
    /// is skipped hits as much later as the clocks went forward.
    pub(crate) fn first_open_hit(&self, span: SignedDuration, now: Timestamp) -> Option<Timestamp> {
        let start = whole_seconds(after(now, -span.abs()));
        // A skipped time from before `start`, by the clock, can lie after it.
        let earlier = self.zone.to_offset(after(start, -LARGEST_SHIFT));
        let mut local = earlier.min(self.zone.to_offset(start)).to_datetime(start);
        loop {
            local = self.cron.find_next_occurrence(&local, false).ok()?;
            let hit = self.zone.to_timestamp(local).ok()?;
            if hit > start {
                return Some(hit);
            }
        }
    }
}

/// Refuses croner's extensions (`L`, `W`, `#`, `+`, weekday 7), and respells what the two read differently.
fn translate(index: usize, field: &str) -> Option<String> {
    const WEEKDAY: usize = 4;
    let (least, most): (usize, usize) = *[(0, 59), (0, 23), (1, 31), (1, 12), (0, 6)].get(index)?;
    let field = field.to_lowercase().replace('?', "*");
    let names: &[&str] = match index {
        3 => &MONTHS,
        WEEKDAY => &WEEKDAYS,
        _ => &[],
    };
    let bound = |text: &str| {
        let named = names.iter().position(|name| *name == text).map(|at| at + least);
        named.or_else(|| text.parse().ok()).filter(|value| (least..=most).contains(value))
    };
    let mut parts = Vec::new();
    for part in field.split(',').filter(|part| !part.is_empty()) {
        let (range, step) = match part.split_once('/') {
            Some((range, step)) => (range, Some(step.parse::<u8>().ok().filter(|step| *step > 0)?)),
            None => (part, None),
        };
        let range = match range.split_once('-') {
            _ if range == "*" => range.to_owned(),
            Some((low, high)) => {
                let (low, high) = (bound(low)?, bound(high)?);
                (low <= high).then(|| format!("{low}-{high}"))?
            }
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
    fn follows_a_zone_through_both_changes_of_its_clocks() {
        let berlin = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
        let schedule = Schedule::parse("30 2 * * *").unwrap().in_zone(berlin);
        for (now, hit) in [
            ("2026-01-05T00:00:00Z", "2026-01-05T01:30:00Z"),
            ("2026-07-05T00:00:00Z", "2026-07-05T00:30:00Z"),
            ("2026-03-29T01:35:00Z", "2026-03-29T01:30:00Z"),
            ("2026-10-25T00:35:00Z", "2026-10-25T00:30:00Z"),
            ("2026-10-25T01:25:00Z", "2026-10-26T01:30:00Z"),
        ] {
            let found = schedule.first_open_hit(SignedDuration::from_mins(10), now.parse().unwrap());
            assert_eq!(found, Some(hit.parse().unwrap()), "{now}");
        }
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

    #[test]
    fn a_star_does_not_hide_a_bad_neighbour() {
        for text in ["*,60 * * * *", "0 22-2,* * * *", "0 0 *,0 * *"] {
            assert!(Schedule::parse(text).is_none(), "{text}");
        }
    }

    /// A field's values and whether it has a star, as robfig reads them. It also takes `*-5`, a lone comma and a step
    /// above 255, which are refused here.
    fn values(field: &str, least: i16, most: i16, names: &[&str]) -> Option<(Vec<i16>, bool)> {
        let number = |text: &str| {
            let named = (least..).zip(names).find(|(_, name)| name.eq_ignore_ascii_case(text));
            named.map(|(value, _)| value).or_else(|| text.parse().ok()).filter(|_| !text.starts_with('-'))
        };
        let (mut values, mut has_star) = (Vec::new(), false);
        for part in field.split(',').filter(|part| !part.is_empty()) {
            let (range, step) = part.split_once('/').unwrap_or((part, "1"));
            let step = step.parse::<u8>().ok().filter(|step| *step > 0)?;
            let is_star = matches!(range, "*" | "?");
            let (low, high) = match range.split_once('-') {
                Some((low, high)) => (number(low)?, number(high)?),
                None if is_star => (least, most),
                None if part.contains('/') => (number(range)?, most),
                None => (number(range)?, number(range)?),
            };
            if low < least || high > most || low > high {
                return None;
            }
            values.extend((low..=high).step_by(usize::from(step)));
            has_star |= is_star && step == 1;
        }
        values.sort_unstable();
        values.dedup();
        (!values.is_empty()).then_some((values, has_star))
    }

    fn fields(text: &str) -> Option<[(Vec<i16>, bool); 5]> {
        let words: Vec<_> = text.split_whitespace().collect();
        let [minute, hour, day, month, weekday] = words[..] else { return None };
        Some([
            values(minute, 0, 59, &[])?,
            values(hour, 0, 23, &[])?,
            values(day, 1, 31, &[])?,
            values(month, 1, 12, &MONTHS)?,
            values(weekday, 0, 6, &WEEKDAYS)?,
        ])
    }

    #[test]
    fn fuzzed_schedules_hit_when_a_walk_through_the_calendar_does() {
        let samples =
            ["0 9 * * MON-fri", "*/15 0-6/2 1,15 * ?", "5/30 22 */2 jan-jun 1/2", "*,7 3 *,3 * sun", "59 23 28 2 6"];
        let eve = jiff::civil::date(2027, 12, 30);
        let now = TimeZone::UTC.to_timestamp(eve.at(23, 59, 30, 0)).unwrap();
        dovetail_fuzz::mutations(&samples, 1500, |text| {
            let (read, expected) = (Schedule::parse(text), fields(text));
            assert_eq!(read.is_some(), expected.is_some());
            let Some((schedule, [minutes, hours, days, months, weekdays])) = read.zip(expected) else { return };
            let dates = std::iter::successors(eve.tomorrow().ok(), |date| date.tomorrow().ok());
            let first = dates.take(400).find(|date| {
                let by_day = days.0.contains(&i16::from(date.day()));
                let by_weekday = weekdays.0.contains(&i16::from(date.weekday().to_sunday_zero_offset()));
                let is_day = if days.1 || weekdays.1 { by_day && by_weekday } else { by_day || by_weekday };
                is_day && months.0.contains(&i16::from(date.month()))
            });
            // The search for one that never hits takes too long to repeat here.
            let Some(first) = first else { return };
            let hit = TimeZone::UTC.to_timestamp(first.at(hours.0[0] as i8, minutes.0[0] as i8, 0, 0)).unwrap();
            assert_eq!(schedule.first_open_hit(SignedDuration::ZERO, now), Some(hit));
        });
    }
}
