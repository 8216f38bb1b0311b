//! Reading from the API server.

mod connection;
mod crds;
mod facts;
pub(crate) mod installed;
pub(crate) mod list;
mod optional;
mod resource;
pub(crate) mod watch;

pub use connection::Connection;
pub(crate) use connection::{send, within, within_timeout};
pub use crds::Crds;
pub(crate) use optional::Unavailable;
pub(crate) use resource::Resource;
