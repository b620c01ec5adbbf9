//! The real program, run as its users run it. One binary, since each costs a link.

mod bisect;
mod compare;
mod guests;
mod input;
mod interruption;
mod kbuild;
mod serve;
mod support;
mod trials;
