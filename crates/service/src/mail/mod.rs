//! All mail: what is written into the outbox, its sending, and the replies that come back.

mod bundle;
mod channel;
mod compose;
mod follow_up;
pub mod inbox;
pub mod maintainers;
pub mod outbox;
mod recipients;
mod report;
mod submission;
mod write;

pub use bundle::bundle_of;
pub use channel::MailChannel;
pub use compose::person_of;
pub use recipients::{concerned_by, contacts_for};
pub use report::{report_context, report_to_tree};
pub use write::{answer, file_of, lock};

/// Writing a mail takes no more of a lab than any channel is given.
pub type Mailer<'a> = crate::notify::Notifier<'a>;
