//! Keeps the host quiet while it takes samples with a real clock.

use slowhound_model::error::Result;
use slowhound_os::process::Lock;

use super::Site;

impl Site {
    /// For builds, counted boots and work on git, which may run side by side. A holder must not ask
    /// for it again.
    pub async fn share_host(&self) -> Result<Lock> {
        let _turn = self.take_turn().await?;
        Lock::shared(&self.lab.lock_path("host")).await
    }

    pub(super) async fn own_host(&self) -> Result<Lock> {
        let _turn = self.take_turn().await?;
        Lock::exclusive(&self.lab.lock_path("host")).await
    }

    /// Whoever waits for the host holds this, so sharers cannot keep an owner out for ever.
    async fn take_turn(&self) -> Result<Lock> {
        Lock::exclusive(&self.lab.lock_path("host-turn")).await
    }
}
