//! The timers that a user can notice, from their constants and the first sentence of each one's comment.

use regex::Regex;

use super::{all, assert_generated, one_line, read, root};

const SOURCES: [&str; 2] = ["crates/planner/src/timing.rs", "crates/reconciler/src/timing.rs"];

const SECTIONS: [(&str, &str); 6] = [
    (
        "Pending pods",
        "SHORTEST_BINDING_WAIT LONGEST_BINDING_WAIT NOT_BOUND_BACKOFF NO_VOLUME_BACKOFF PREEMPTION_WAIT GROWTH_HORIZON
         GANG_ZONE_WAIT BOOKING",
    ),
    (
        "Offerings",
        "STOCK_OUT_BACKOFF FALLBACK_STOCK_OUT_BACKOFF OFFERING_BACKOFF RECLAIMED_OFFERING_PAUSE
         RECLAIMED_OFFERING_AVOIDED",
    ),
    (
        "New nodes",
        "LAUNCH_STALL LAUNCH_TIMEOUT REGISTRATION_OVERDUE REGISTRATION_TIMEOUT INITIALIZATION_TIMEOUT
         LONGEST_DAEMON_CORDON LONGEST_STORAGE_WAIT SCALE_UP_BACKOFF",
    ),
    (
        "Consolidation",
        "SEARCH_PERIOD NOMINATION_HOLD LONGEST_CHURN LASTING_WASTE RECENTLY_MOVED FLOOR_WAIT OVERFLOW_WAIT
         MAKING_ROOM_BACKOFF",
    ),
    (
        "Moves and drains",
        "DRAIN_STALL QUEUE_STALL SOURCE_BACKOFF OWNER_BACKOFF FIRST_RETRY_OF_START REFUSED_PATCH_BACKOFF
         EVICTION_BACKOFF STUCK_POD_AGE REPLACEMENT_INTERVAL FIRM_DEADLINE_LEAD REPAIR_DRAIN REBOOT_DRAIN REBOOT_TIMEOUT",
    ),
    ("The controller", "RENEW_PERIOD RENEW_DEADLINE LEASE_DURATION ERROR_BACKOFF LISTING_PERIOD"),
];

/// Puts an expression such as `doubling(minutes(1), minutes(24 * 60))` in words.
fn value(expression: &str) -> String {
    let duration = Regex::new(r"\b(seconds|minutes)\(([\d *]+)\)(?:, ([\d.]+))?").unwrap();
    let in_words = |found: regex::Captures<'_>| {
        let count: u32 = found[2].split('*').map(|factor| factor.trim().parse::<u32>().unwrap()).product();
        let time = match &found[1] {
            "seconds" => format!("{count}s"),
            _ if count.is_multiple_of(60) => format!("{}h", count / 60),
            _ => format!("{count}m"),
        };
        let share = found.get(3).map(|share| share.as_str().parse::<f64>().unwrap());
        share.map_or_else(|| time.clone(), |share| format!("{time} ({:.0}%)", share * 100.0))
    };
    let times: Vec<_> = duration.captures_iter(expression).map(in_words).collect();
    let doubles = expression.contains("doubling(");
    let is_whole = if doubles { times.len() == 2 } else { !times.is_empty() && !expression.contains(['{', '+']) };
    assert!(is_whole, "cannot read {expression}");
    times.join(if doubles { ", doubling to " } else { ", " })
}

#[test]
fn the_page_of_timers_is_current() {
    let source = SOURCES.map(|path| read(&root().join(path))).concat();
    let mut page = String::new();
    for (heading, names) in SECTIONS {
        page += &format!("\n## {heading}\n\n");
        for name in names.split_whitespace() {
            let constant = Regex::new(&format!(r"((?:///.*\n)+)pub\S* const {name}: [^=]+=([^;]+);")).unwrap();
            let found = constant.captures(&source).unwrap_or_else(|| panic!("no constant {name} has a comment"));
            let comment = one_line(&found[1].replace("///", ""));
            page += &format!("- **{}**: {}\n", value(&found[2]), all(r"^(.+?\.)(?: |$)", &comment)[0]);
        }
    }
    assert_generated("timers.md", &page);
}
