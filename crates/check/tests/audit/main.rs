//! Each test starts from a plan that passes, or sits beside one, and plants one fault.

mod fit;
mod neighbours;
mod purchase;
mod scene;
