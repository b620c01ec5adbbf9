//! Drives git, kernel builds and test machines.

pub mod build;
pub mod git;
pub mod machine;
