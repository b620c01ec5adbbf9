//! What a `micro` task holds beside its workload. A path's cost has steps in each of these: one
//! more mapping can split a node of the maple tree at every call. So it grows from round to round.

use std::ffi::c_void;
use std::fs::File;
use std::io;

use crate::draw::Draw;
use crate::sys::{self, checked, page};

/// How often it grows in a run. Costs repeat with every 15 to 22 mappings, and this is several cycles.
pub const STATES: usize = 64;

/// The seed draws how many of them have a gap behind them, which takes a slot in the tree too.
const FIRST_MAPPINGS: usize = 4;

/// In all states together, mappings of so many pages cross a page table.
const MAPPING_PAGES: usize = 16;

const DESCRIPTORS_PER_STATE: usize = 2;
const PAGES_PER_STATE: usize = 2;

pub struct Ballast {
    state: usize,
    states_per_mapping: usize,
    descriptors: Vec<File>,
    /// Each that is touched leaves the CPU's list of free pages.
    pages: *mut c_void,
}

impl Ballast {
    /// A workload that `is_copying` the address space pays for each mapping and each gap. It gets
    /// few, and the same with every seed.
    pub fn new(draw: &mut Draw, is_copying: bool) -> io::Result<Self> {
        let length = STATES * PAGES_PER_STATE * page();
        let pages = sys::map(length, sys::PROT_READ_WRITE)?;
        // SAFETY: no child uses the region.
        checked(unsafe { sys::madvise(pages, length, sys::MADV_DONTFORK) })?;
        let (gaps, states_per_mapping) =
            if is_copying { (0, 4) } else { (draw.below(FIRST_MAPPINGS), 1) };
        (0..FIRST_MAPPINGS).try_for_each(|number| add_mapping(number, number < gaps))?;
        Ok(Self { state: 0, states_per_mapping, descriptors: Vec::new(), pages })
    }

    pub fn grow_to(&mut self, state: usize) -> io::Result<()> {
        while self.state < state.min(STATES) {
            if self.state.is_multiple_of(self.states_per_mapping) {
                add_mapping(FIRST_MAPPINGS + self.state / self.states_per_mapping, false)?;
            }
            for _ in 0..DESCRIPTORS_PER_STATE {
                self.descriptors.push(sys::new_eventfd()?);
            }
            for page in (0..PAGES_PER_STATE).map(|it| self.state * PAGES_PER_STATE + it) {
                // SAFETY: the region has this many pages for each state.
                unsafe { self.pages.cast::<u8>().add(page * sys::page()).write_volatile(1) };
            }
            self.state += 1;
        }
        Ok(())
    }
}

/// Growing starts an RCU grace period on some kernels only, and those then take 4% of a round.
/// A pipe's inode is freed through RCU on all, so that such a difference is not the workload's.
pub fn start_grace_period() -> io::Result<()> {
    io::pipe().map(drop)
}

/// Neighbours differ in their protection, or the kernel would merge them.
fn add_mapping(number: usize, has_gap: bool) -> io::Result<()> {
    let protection = [sys::PROT_READ, sys::PROT_NONE][number % 2];
    let start = sys::map((MAPPING_PAGES + usize::from(has_gap)) * page(), protection)?;
    if has_gap {
        // SAFETY: the page is the new mapping's last, and nothing refers to it.
        checked(unsafe { sys::munmap(start.byte_add(MAPPING_PAGES * page()), page()) })?;
    }
    Ok(())
}
