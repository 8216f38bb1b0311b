//! Claims that a static pool's `replicas` call for.

use dovetail_model::{Claim, NewNode};

use super::{LAUNCH_WAIT, Provisioner};
use crate::context::Context;
use crate::time::after;

impl Provisioner {
    /// No pod is planned on it, but the next solve waits for its launch, so that pending pods can use its room.
    pub(crate) fn buy_replica(&mut self, cx: &mut Context<'_>, node: &NewNode) -> Option<Claim> {
        let claim = self.order(cx, node, 0, None)?.clone();
        // Only the first starts the wait, or a long scale-up would hold every pending pod back.
        if self.intents.unlaunched.is_empty() {
            self.waits_until = after(cx.now, LAUNCH_WAIT);
            self.unplaced.unshelve_all();
        }
        self.intents.unlaunched.insert(claim.meta.name.clone());
        Some(claim)
    }
}
