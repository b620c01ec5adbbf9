//! The real program, run as its users run it. One binary, since each costs a link.

mod bisect;
mod command;
mod compare;
mod crashes;
mod gate;
mod guests;
mod health;
mod history;
mod input;
mod interruption;
mod jobs;
mod kbuild;
mod lives;
mod month;
mod operating;
mod real_kernels;
mod serve;
mod setup;
mod suites;
mod support;
mod trials;
mod watching;
