//! Static pools: as many nodes as `spec.replicas` says.

use dovetail_model::Name;

use crate::context::Context;
use crate::memory::Memory;

pub(crate) fn reconcile(_cx: &mut Context<'_>, _memory: &mut Memory, _pool: &Name) {}
