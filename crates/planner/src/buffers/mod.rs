//! Room for CapacityBuffers.
//!
//! Each placeholder has a seat on a machine, and keeps it for as long as the audit finds it sound. Plans for real pods
//! know of no seats, so those pods simply take the room, and `fill` finds more. Searches for moves see placeholders
//! as pods that run, so they never give up room that would have to be bought again.

mod fill;
mod seats;
mod status;

pub(crate) use fill::{Filling, fill};
pub(crate) use seats::{Seat, Seats, held_for, seated, without_placeholders};
pub(crate) use status::Statuses;
