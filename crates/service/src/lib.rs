//! Runs a lab: polls its trees, schedules and does the work, notifies people, and answers readers.

pub mod admin;
pub mod app;
mod artifacts;
pub mod demo;
pub mod integrations;
mod inventory;
pub mod lab;
pub mod mail;
pub mod notify;
mod pause;
pub mod queries;
pub mod queue;
pub mod scheduling;
pub mod serve;
pub mod submit;
pub mod view;
pub mod watch;
pub mod workers;
