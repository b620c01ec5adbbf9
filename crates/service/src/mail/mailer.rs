//! What writing and sending mail needs of a lab.

use slowhound_runner::git::Mirror;
use slowhound_store::{Leases, Store};

use crate::lab::Lab;

/// All of an open lab that writing a mail takes. It can start no work, so any work may write one.
#[derive(Clone, Copy)]
pub struct Mailer<'a> {
    pub lab: &'a Lab,
    pub store: &'a Store,
    pub mirror: &'a Mirror,
    pub leases: &'a Leases,
}
