//! Puts pods in the first free room that accepts them. No node is added.

use crate::engine::{Bin, Mode, PlacementState};

/// Places the waiting pods, largest first, in the bins that `is_target` accepts.
pub(crate) fn first_fit(state: &mut PlacementState<'_>, mode: Mode, is_target: impl Fn(&Bin<'_>) -> bool) {
    first_fit_of(state, state.waiting_groups(), mode, is_target);
}

/// The same for the pods of these groups alone.
pub(crate) fn first_fit_of(
    state: &mut PlacementState<'_>,
    mut groups: Vec<usize>,
    mode: Mode,
    is_target: impl Fn(&Bin<'_>) -> bool,
) {
    let problem = state.problem;
    let mut sizes = groups.iter().map(|group| &problem.groups[*group].size);
    let Some(mut smallest) = sizes.next().cloned() else { return };
    sizes.for_each(|size| smallest.lower_to(size));
    let has_room = |bin: &Bin| bin.takes_pods() && smallest.fits_in(&bin.free);
    let mut bins: Vec<_> =
        (0..state.bins().len()).filter(|bin| has_room(&state.bins()[*bin]) && is_target(&state.bins()[*bin])).collect();

    // One placement can allow another, by filling a spread's emptiest domain or by satisfying an affinity.
    while !groups.is_empty() {
        let before = state.checkpoint();
        for &group in &groups {
            for &bin in &bins {
                if state.place(group, bin, u32::MAX, mode) > 0 && state.waiting(group) == 0 {
                    break;
                }
            }
        }
        let progressed = state.checkpoint() != before;
        groups.retain(|group| {
            progressed && state.waiting(*group) > 0 && !problem.topology.constraints[*group].rules.is_empty()
        });
        bins.retain(|bin| has_room(&state.bins()[*bin]));
    }
}
