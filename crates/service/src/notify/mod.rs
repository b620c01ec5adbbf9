//! The one way from the lab to the outside.

mod notification;

use slowhound_model::error::Result;

pub use notification::{Channel, Notification, Notifier};

use crate::mail::MailChannel;

const CHANNELS: [&dyn Channel; 1] = [&MailChannel];

impl Notifier<'_> {
    /// A channel that fails does not keep the others from it.
    pub async fn notify(self, notification: Notification<'_>) -> Result<()> {
        let mut outcome = Ok(());
        for channel in CHANNELS {
            outcome = outcome.and(channel.deliver(self, &notification).await);
        }
        outcome
    }
}
