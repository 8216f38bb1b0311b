//! How a pod may leave its node without taking its workload down, or losing its work.
//!
//! All of this is read from the pods and their owners, so a restart forgets none of it.

mod crowded;
mod floors;
mod health;
mod overlap;
mod pacer;
mod unfinished;

pub use crowded::may_be_tied;
pub(crate) use crowded::{crowded_nodes, crowding_by_daemons, refused_daemons};
pub(crate) use floors::pods_to_leave_spot;
pub(crate) use health::time_to_start;
pub(crate) use overlap::{assume_overlap, has_place_beside, may_pass_budget, retry_time};
pub use overlap::{blocks_own_successor, needs_its_siblings};
pub use pacer::{Pacer, PacingInputs, PodStep, Progress};
pub(crate) use unfinished::{assume_awaited_stay, displaced_pods, is_deleted_by_choice, lost_work};
pub use unfinished::{is_awaited, is_unfinished_work, pods_to_move};
