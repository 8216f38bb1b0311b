//! Reading from the API server.

mod connection;
mod facts;
mod resource;
pub(crate) mod watch;

pub use connection::Connection;
pub(crate) use connection::{send, within};
pub(crate) use resource::Resource;
