//! The few types of a lane that are worth packing into.

use fixedbitset::FixedBitSet;

use crate::MinValuesPolicy;
use crate::engine::Ledger;
use crate::problem::Problem;
use crate::shortlist::Order;
use crate::supply::Slot;
use crate::vector::Vector;

/// A fallback should cost at most this much more than the type that it stands in for.
const FALLBACK_PRICE_BAND: f64 = 1.25;
/// To have such fallbacks, a type gives up a few percent of its room, but never more than this leaves.
const LEAST_ROOM_KEPT: f64 = 0.9;

#[derive(Debug, Clone)]
pub(super) struct Offer {
    pub(super) lane: usize,
    pub(super) slot: usize,
    /// The index of its type in the catalog.
    pub(super) instance_type: usize,
    /// Dollars per hour, and never zero.
    pub(super) price: f64,
    /// The room that it shares with its fallbacks.
    pub(super) room: Vector,
}

/// Of `types` with at most `cpus`, those that no cheaper one matches in every resource. Cheapest first.
pub(super) fn menu<'p>(
    problem: &'p Problem<'p>,
    ledger: &Ledger<'p>,
    lane: usize,
    types: &FixedBitSet,
    cpus: u32,
) -> Vec<Offer> {
    let stock = &problem.supply.lanes[lane];
    let slots: Vec<_> =
        stock.on_sale(types).filter(|(_, slot)| slot.cpus <= cpus && ledger.affords(stock, slot)).collect();
    let has_min_values = problem.supply.pools[stock.pool].min_values().next().is_some();
    let is_varied = |offer: &Offer| {
        let order = Order::sized(problem, lane, types.clone(), offer.room.clone());
        order.shortfall(&order.varied(ledger, offer.slot)).is_none()
    };
    let mut offers: Vec<Offer> = Vec::new();
    let mut frontier: Vec<&Slot> = Vec::new();
    for &(index, slot) in &slots {
        // Reservations run out, so a larger one does not make a smaller one useless.
        if slot.reserved.is_none() && frontier.iter().rev().any(|cheaper| slot.room.fits_in(&cheaper.room)) {
            continue;
        }
        frontier.push(slot);
        let room = shared_room(slot, &slots, stock.fallbacks_wanted());
        offers.push(Offer {
            lane,
            slot: index,
            instance_type: slot.index,
            price: slot.price.per_hour().max(1e-9),
            room,
        });
    }
    if has_min_values && (problem.options.min_values == MinValuesPolicy::Strict || offers.iter().any(is_varied)) {
        offers.retain(is_varied);
    }
    offers
}

/// Types of one size differ by a few mebibytes. Filling one to the brim would leave only far dearer fallbacks.
fn shared_room(slot: &Slot<'_>, slots: &[(usize, &Slot<'_>)], wanted: usize) -> Vector {
    let from = slots.partition_point(|(_, other)| other.price < slot.price);
    let band = slot.price.per_hour() * FALLBACK_PRICE_BAND;
    let kept = |other: &Slot| {
        let shares = slot.room.iter().zip(other.room.iter()).filter(|(own, _)| **own > 0);
        shares.map(|(own, other)| *other as f64 / *own as f64).fold(1.0, f64::min)
    };
    let mut peers = Vec::new();
    for (_, other) in slots[from..].iter().filter(|(_, other)| other.index != slot.index) {
        if peers.len() >= wanted && other.price.per_hour() > band {
            break;
        }
        peers.extend(Some((kept(other), &other.room)).filter(|(kept, _)| *kept >= LEAST_ROOM_KEPT));
    }
    peers.sort_by(|a, b| b.0.total_cmp(&a.0));
    let mut room = slot.room.clone();
    peers.iter().take(wanted).for_each(|(_, other)| room.lower_to(other));
    room
}
