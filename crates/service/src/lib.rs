//! Runs a lab: polls its trees, schedules and does the work, notifies people, and answers readers.

pub mod demo;
pub mod lab;
pub mod mail;
pub mod serve;
pub mod submit;
pub mod view;
pub mod watch;
pub mod work;
