//! Decides each pod's zone, or other shared domain, before it has a node.

use std::cmp::Reverse;

use fixedbitset::FixedBitSet;

use crate::Interner;
use crate::engine::Board;
use crate::vector::CPU;

/// The region of pods that no shared rule concerns.
pub(super) const ANYWHERE: usize = 0;

pub(super) struct Pinning {
    /// Sets of locales.
    pub(super) regions: Interner<FixedBitSet>,
    /// A lot is the pods of one group in one region.
    pub(super) lots: Interner<(usize, usize)>,
    /// Lots, each with a number of pods. In this order the pods break no shared rule.
    pub(super) order: Vec<(usize, u32)>,
}

pub(super) fn pin(board: &mut Board<'_>) -> Pinning {
    let problem = board.problem;
    let mut pinning = Pinning { regions: Interner::default(), lots: Interner::default(), order: Vec::new() };
    pinning.regions.insert((0..problem.locales.len()).collect());
    let ties = &problem.topology.ties;
    let mut waiting = board.waiting_groups();
    waiting.retain(|group| !ties[*group].follows_on_host);
    // Those with a ceiling on a host go first: the pods that they count need not look back at them.
    waiting.sort_by_key(|group| ties[*group].host.ceilings.is_empty());
    let (free, tied): (Vec<_>, Vec<_>) = waiting.into_iter().partition(|group| ties[*group].shared_keys.is_empty());

    let mut tied: Vec<_> = tied.into_iter().map(|group| (group, board.waiting(group))).collect();
    let mut pencilled = Vec::new();
    let mut cpu_by_locale = vec![0i64; problem.locales.len()];
    let mut regions = rustc_hash::FxHashMap::default();
    loop {
        let before = pencilled.len();
        for (group, left) in &mut tied {
            while let Some(locale) = (*left > 0).then(|| best_locale(board, *group, &cpu_by_locale)).flatten() {
                board.pencil_in(*group, locale, 1);
                pencilled.push((*group, locale));
                cpu_by_locale[locale] = cpu_by_locale[locale].saturating_add(problem.groups[*group].size[CPU].max(1));
                *left -= 1;
                let keys = &ties[*group].shared_keys;
                let region = *regions.entry((keys, locale)).or_insert_with(|| {
                    let agrees = |other: &usize| {
                        keys.iter()
                            .all(|key| problem.locales.domain(*other, *key) == problem.locales.domain(locale, *key))
                    };
                    pinning.regions.insert_full((0..problem.locales.len()).filter(agrees).collect()).0
                });
                pinning.order.push((pinning.lots.insert_full((*group, region)).0, 1));
            }
        }
        tied.retain(|(_, left)| *left > 0);
        if tied.is_empty() || pencilled.len() == before {
            break;
        }
    }
    pencilled.into_iter().for_each(|(group, locale)| board.pencil_in(group, locale, -1));
    for group in free {
        pinning.order.push((pinning.lots.insert_full((group, ANYWHERE)).0, board.waiting(group)));
    }
    pinning
}

/// The least crowded that the rules allow; then where most of its waiting followers can come; then by pool weight
/// and price; then the one that has been given least.
fn best_locale(board: &Board<'_>, group: usize, cpu_by_locale: &[i64]) -> Option<usize> {
    let (prospects, followers) = (board.prospects(group), &board.problem.topology.ties[group].followers);
    let left_behind = |locale: usize| {
        followers
            .iter()
            .filter(|each| board.waiting(**each) > 0 && !board.prospects(**each).locales.contains(&locale))
            .count()
    };
    let allowed = prospects.locales.iter().zip(&prospects.terms);
    let allowed = allowed.filter(|(locale, _)| board.broken_shared_rule(group, **locale).is_none());
    let best = allowed.min_by_key(|&(&locale, &(weight, price))| {
        (board.crowding(group, locale), left_behind(locale), Reverse(weight), price, cpu_by_locale[locale])
    });
    best.map(|(locale, _)| *locale)
}
