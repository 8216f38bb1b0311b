//! Each test starts from a valid plan and adds one fault.

mod fit;
mod fixture;
mod purchase;
mod topology;
