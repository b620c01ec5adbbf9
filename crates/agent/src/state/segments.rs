//! Gives a static program more mappings. It has no loader to preload anything, so its file gets
//! more segments for a while. That holds whoever starts it.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use super::elf::{self, HEADER, PT_INTERP, PT_LOAD, PT_PHDR, READABLE, SEGMENT_HEADER, Segment};
use crate::sys;

/// Places in the file's header.
const ENTRY: usize = 24;
const TABLE: usize = 32;
const TABLE_LENGTH: usize = 56;

/// A file with more segments. It is as before once this is dropped.
pub struct Extended {
    path: PathBuf,
    header: [u8; HEADER],
    length: u64,
}

/// Every static program below the directory, which need not exist.
pub fn extend_all(directory: &Path, count: usize, done: &mut Vec<Extended>) -> io::Result<()> {
    for entry in fs::read_dir(directory).into_iter().flatten() {
        let entry = entry?;
        match entry.file_type()? {
            kind if kind.is_dir() => extend_all(&entry.path(), count, done)?,
            kind if kind.is_file() => done.extend(extend(&entry.path(), count)?),
            _ => {}
        }
    }
    Ok(())
}

fn word_in(header: &[u8; HEADER], place: usize) -> u64 {
    u64::from_le_bytes(header.as_chunks().0[place / 8])
}

/// None unless it is a program without a loader.
fn static_program(file: &File) -> Option<([u8; HEADER], Vec<Segment>)> {
    let mut header = [0; HEADER];
    file.read_exact_at(&mut header, 0).ok()?;
    (header.starts_with(b"\x7fELF\x02") && word_in(&header, ENTRY) != 0).then_some(())?;
    let mut table = vec![0; usize::from(word_in(&header, TABLE_LENGTH) as u16) * SEGMENT_HEADER];
    file.read_exact_at(&mut table, word_in(&header, TABLE)).ok()?;
    let segments = elf::segments_in(&table);
    segments.iter().all(|it| it.kind != PT_INTERP).then_some((header, segments))
}

fn extend(path: &Path, count: usize) -> io::Result<Option<Extended>> {
    let Some((header, mut segments)) = static_program(&File::open(path)?) else {
        return Ok(None);
    };
    let loaded = || segments.iter().filter(|it| it.kind == PT_LOAD);
    let start = loaded().next().map(|it| it.address.saturating_sub(it.offset));
    let end = loaded().map(|it| it.address.saturating_add(it.memory_size)).max();
    let Some((start, end)) = start.zip(end) else {
        return Ok(None);
    };
    let file = File::options().write(true).open(path)?;
    let (page, length) = (sys::page() as u64, file.metadata()?.len());
    let extended = Extended { path: path.to_owned(), header, length };

    // The longer table is a new last page. Up to Linux 5.17, a program is told that it lies as far
    // into memory as into the file.
    let offset = length.max(end.saturating_sub(start)).next_multiple_of(page);
    let copy =
        |number: u64| Segment::new(PT_LOAD, READABLE, offset, start + offset + number * page, page);
    segments.extend((0..count as u64).map(copy));
    let size = (segments.len() * SEGMENT_HEADER) as u64;
    for own in segments.iter_mut().filter(|it| it.kind == PT_PHDR) {
        *own = Segment::new(PT_PHDR, READABLE, offset, start + offset, size);
    }
    file.set_len(offset + page)?;
    file.write_all_at(&elf::table_of(&segments), offset)?;
    file.write_all_at(&offset.to_le_bytes(), TABLE as u64)?;
    file.write_all_at(&(segments.len() as u16).to_le_bytes(), TABLE_LENGTH as u64)?;
    Ok(Some(extended))
}

impl Drop for Extended {
    fn drop(&mut self) {
        let _ = File::options().write(true).open(&self.path).and_then(|file| {
            file.write_all_at(&self.header, 0).and_then(|()| file.set_len(self.length))
        });
    }
}
