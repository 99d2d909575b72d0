//! The time that this process has saved, for traces.

use std::time::Duration;

use crate::Cache;

impl Cache {
    /// By all hits that were counted since [`Cache::new`].
    pub fn time_saved(&self) -> Duration {
        Duration::from_millis(self.counted.kinds.values().map(|it| it.milliseconds_saved).sum())
    }
}
