//! Another state for a benchmark that we did not write: what its process starts with, and what
//! the kernel holds meanwhile. All of it follows from the seed, so both sides of a pair get the same.

mod elf;
mod heap;
mod library;
mod segments;

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, io};

pub use heap::Heap;

use crate::draw::Draw;
use crate::sys::{self, BLOCK};
use crate::wire;

/// Each more than it takes to fill a node of the maple tree, the first table of descriptors, a
/// slab, and a batch of the CPU's free pages.
const MAX_MAPPINGS: usize = 24;
const MAX_DESCRIPTORS: usize = 80;
const MAX_FILES: usize = 80;

pub struct State {
    mappings: usize,
    static_programs: Vec<segments::Extended>,
    /// Inherited, so that the benchmark's own get other numbers.
    _descriptors: Vec<File>,
    /// Its files hold dentries, inodes and pages.
    directory: PathBuf,
    /// In the environment, where it moves the stack.
    padding: String,
    /// For the name of the benchmark's directory.
    pub suffix: String,
}

impl State {
    /// None if the seed asks for the usual state, in which nothing is added.
    pub fn enter(seed: u64) -> io::Result<Option<Self>> {
        let Some(state) = wire::other_state(seed as u32) else {
            return Ok(None);
        };
        let (mut draw, directory) = (Draw::of(state.into()), env::current_dir()?.join("state"));
        let mappings = 1 + draw.below(MAX_MAPPINGS);
        fs::create_dir(&directory)?;
        fs::write(directory.join(library::NAME), library::with_mappings(mappings)?)?;
        for number in 0..draw.below(MAX_FILES) {
            fs::write(directory.join(number.to_string()), "a page")?;
        }
        let descriptors = (0..draw.below(MAX_DESCRIPTORS)).map(|_| sys::new_eventfd());
        let _descriptors = descriptors.collect::<io::Result<_>>()?;
        let [padding, suffix] = [BLOCK, 40].map(|most| {
            let length = draw.below(most);
            draw.letters(length)
        });
        let static_programs = Vec::new();
        Ok(Some(Self { mappings, static_programs, _descriptors, directory, padding, suffix }))
    }

    /// For the static programs below the directory.
    pub fn add_mappings(&mut self, directory: &Path) -> io::Result<()> {
        segments::extend_all(directory, self.mappings, &mut self.static_programs)
    }

    /// The loader adds the mappings to every program that has one, also below a script.
    pub fn pass_to(&self, command: &mut Command) {
        let own = command.get_envs().find(|it| it.0 == "LD_PRELOAD").and_then(|it| it.1);
        let mut preloaded = own.unwrap_or_default().to_owned();
        preloaded.push(" ");
        preloaded.push(self.directory.join(library::NAME));
        command.env("LD_PRELOAD", preloaded).env("SLOWHOUND_PADDING", &self.padding);
    }
}

impl Drop for State {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.directory);
    }
}
