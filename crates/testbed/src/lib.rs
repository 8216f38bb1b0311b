//! A real Kubernetes control plane on loopback, with simulated kubelets and a [mock of AWS](aws).
//!
//! ```no_run
//! use dovetail_testbed::{Options, PATIENCE, Testbed};
//!
//! # async fn example(crds: &str, manifests: &str) -> anyhow::Result<()> {
//! let testbed = Testbed::start(Options::default()).await?;
//! testbed.install_crds(crds).await?;
//! let mut dovetail = testbed.program("dovetail").args(["run", "--provider", "kwok"]).start().await?;
//! testbed.apply(manifests).await?;
//! testbed.wait_for("3 pods to run", PATIENCE, async || Ok(testbed.running_pods("app=web").await?.len() == 3)).await?;
//! dovetail.restart().await?;
//! # Ok(())
//! # }
//! ```
//!
//! Every process ends with the value that owns it, or with this process, however that ends.

pub mod aws;
mod control_plane;
mod credentials;
pub mod helm;
mod home;
mod install;
mod kubelets;
mod link;
mod port;
mod process;
mod program;
mod prometheus;
mod testbed;

use std::time::Duration;

pub use control_plane::Components;
pub use install::{Binaries, conda_forge};
pub use kubelets::{Delays, DevicePlugin, Kubelets};
pub use link::Link;
pub use program::{Program, ProgramBuilder};
pub use prometheus::Prometheus;
pub use testbed::{Options, Testbed};

/// A timeout for what should take seconds, with room for a machine that is busy with other work.
pub const PATIENCE: Duration = Duration::from_secs(180);

/// The pause between two looks at something that is awaited.
const POLL: Duration = Duration::from_millis(200);
