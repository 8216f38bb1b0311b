//! Puts pods in the first free room that will have them, buying nothing.

use crate::engine::{Bin, Board, View};

/// First fit, largest first, over the bins that `is_target` picks.
pub(crate) fn settle(board: &mut Board<'_>, view: View, is_target: impl Fn(&Bin<'_>) -> bool) {
    let problem = board.problem;
    let mut groups = board.waiting_groups();
    let mut sizes = groups.iter().map(|group| &problem.groups[*group].size);
    let Some(mut smallest) = sizes.next().cloned() else { return };
    sizes.for_each(|size| smallest.lower_to(size));
    let has_room = |bin: &Bin| bin.takes_pods() && smallest.fits_in(&bin.free);
    let mut bins: Vec<_> =
        (0..board.bins().len()).filter(|bin| has_room(&board.bins()[*bin]) && is_target(&board.bins()[*bin])).collect();

    // One placement can permit another: a spread's emptiest domain fills, or an awaited neighbour arrives.
    while !groups.is_empty() {
        let before = board.mark();
        for &group in &groups {
            for &bin in &bins {
                if board.place(group, bin, u32::MAX, view) > 0 && board.waiting(group) == 0 {
                    break;
                }
            }
        }
        let progressed = board.mark() != before;
        groups
            .retain(|group| progressed && board.waiting(*group) > 0 && !problem.topology.ties[*group].rules.is_empty());
        bins.retain(|bin| has_room(&board.bins()[*bin]));
    }
}
