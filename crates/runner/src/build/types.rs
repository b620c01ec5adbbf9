//! The layouts of a kernel's structures, which are kept with its image.
//!
//! A changed structure has all its users compiled anew. So only the objects that are newer than the
//! last reading are read, and what they say replaces what was known.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;
use std::time::SystemTime;

use addr2line::gimli::{self, AttributeValue, EndianSlice, LittleEndian, UnitOffset, UnitRef};
use goblin::elf::Elf;
use serde::{Deserialize, Serialize};
use slowhound_model::costs::{Member, MemberKind, Structure, Types};

use super::dwarf::sections_of;
use super::lines::compiled_in;

/// In the output directory.
const PREVIOUS: &str = "slowhound-types";

/// Of typedefs, arrays and anonymous members within each other.
const MAX_DEPTH: usize = 16;

type Bytes<'a> = EndianSlice<'a, LittleEndian>;
type Entry<'a, 'b> = gimli::DebuggingInformationEntry<'b, 'b, Bytes<'a>>;

#[derive(Default, Serialize, Deserialize)]
struct Reading {
    /// The time of the newest object.
    up_to: Option<SystemTime>,
    types: Types,
    /// By structure: the one that it was read from.
    sources: BTreeMap<String, String>,
}

/// The file's contents, from kbuild's output directory.
pub(super) fn extract(output: &Path) -> Vec<u8> {
    let previous = fs::read(output.join(PREVIOUS)).unwrap_or_default();
    let previous: Reading = serde_json::from_slice(&previous).unwrap_or_default();
    let reading =
        previous.renewed(output).or_else(|| Reading::default().renewed(output)).unwrap_or_default();
    // Without it, the next build reads every object.
    let _ = fs::write(output.join(PREVIOUS), serde_json::to_vec(&reading).unwrap_or_default());
    serde_json::to_vec(&reading.types).unwrap_or_default()
}

impl Reading {
    /// None if a source has lost a structure, since only the other objects can tell whether that is gone.
    fn renewed(mut self, output: &Path) -> Option<Self> {
        let (mut fresh, mut objects, mut unchanged) =
            (Self::default(), compiled_in(output), BTreeSet::new());
        objects.sort();
        for (object, source) in objects {
            let made_at = object.metadata().and_then(|it| it.modified()).ok();
            fresh.up_to = fresh.up_to.max(made_at);
            if made_at <= self.up_to {
                unchanged.insert(source);
                continue;
            }
            read(&fs::read(&object).unwrap_or_default(), &mut fresh.types);
            for name in fresh.types.structures.keys() {
                if !fresh.sources.contains_key(name) {
                    fresh.sources.insert(name.clone(), source.clone());
                }
            }
        }
        let lasts = |(name, source): (&String, &String)| {
            fresh.sources.contains_key(name) || unchanged.contains(source)
        };
        self.sources.iter().all(lasts).then_some(())?;
        self.sources.append(&mut fresh.sources);
        self.types.structures.append(&mut fresh.types.structures);
        self.types.typedefs.append(&mut fresh.types.typedefs);
        Some(Self { up_to: fresh.up_to, ..self })
    }
}

/// Adds those of an object that are not there yet.
fn read(bytes: &[u8], types: &mut Types) -> Option<()> {
    let sections = sections_of(&Elf::parse(bytes).ok()?, bytes)?;
    let dwarf = sections.borrow(|it| EndianSlice::new(it, LittleEndian));
    let unit = dwarf.unit(dwarf.units().next().ok()??).ok()?;
    let mut reader = Reader { unit: unit.unit_ref(&dwarf), types };
    let mut tree = unit.entries_tree(None).ok()?;
    let mut children = tree.root().ok()?.children();
    while let Some(child) = children.next().ok()? {
        let entry = child.entry();
        if entry.tag() == gimli::DW_TAG_typedef {
            let name = reader.name_of(entry).filter(|it| !reader.types.typedefs.contains_key(it));
            if let Some(name) = name
                && let Some((MemberKind::Embedded(own), _)) = reader.kind_of(entry.offset(), "", 0)
            {
                reader.types.typedefs.insert(name, own);
            }
        } else if let Some(name) = reader.tagged_name_of(entry) {
            reader.add(entry.offset(), &name, 0);
        }
    }
    Some(())
}

struct Reader<'a, 'b> {
    unit: UnitRef<'b, Bytes<'a>>,
    types: &'b mut Types,
}

fn number_in(entry: &Entry, attribute: gimli::DwAt) -> Option<u32> {
    entry.attr_value(attribute).ok()??.udata_value()?.try_into().ok()
}

fn type_of(entry: &Entry) -> Option<UnitOffset> {
    match entry.attr_value(gimli::DW_AT_type).ok()?? {
        AttributeValue::UnitRef(offset) => Some(offset),
        _ => None,
    }
}

impl<'a> Reader<'a, '_> {
    fn name_of(&self, entry: &Entry<'a, '_>) -> Option<String> {
        let name = self.unit.attr_string(entry.attr_value(gimli::DW_AT_name).ok()??).ok()?;
        Some(name.to_string_lossy().into_owned())
    }

    /// None unless it is a structure or a union that has a name.
    fn tagged_name_of(&self, entry: &Entry<'a, '_>) -> Option<String> {
        let keyword = match entry.tag() {
            gimli::DW_TAG_structure_type => "struct",
            gimli::DW_TAG_union_type => "union",
            _ => return None,
        };
        Some(format!("{keyword} {}", self.name_of(entry)?))
    }

    /// A mere declaration has no size, and is passed over.
    fn add(&mut self, at: UnitOffset, name: &str, depth: usize) -> Option<()> {
        if !self.types.structures.contains_key(name) {
            let size = number_in(&self.unit.entry(at).ok()?, gimli::DW_AT_byte_size)?;
            let members = self.members_of(at, name, depth)?;
            self.types.structures.insert(name.to_owned(), Structure { size, members });
        }
        Some(())
    }

    fn members_of(&mut self, at: UnitOffset, owner: &str, depth: usize) -> Option<Vec<Member>> {
        let (unit, mut members) = (self.unit.unit, Vec::new());
        let mut tree = unit.entries_tree(Some(at)).ok().filter(|_| depth < MAX_DEPTH)?;
        let mut children = tree.root().ok()?.children();
        while let Some(child) = children.next().ok()? {
            let entry = child.entry();
            let Some(own) = type_of(entry).filter(|_| entry.tag() == gimli::DW_TAG_member) else {
                continue;
            };
            let bit = number_in(entry, gimli::DW_AT_data_bit_offset);
            let offset = number_in(entry, gimli::DW_AT_data_member_location);
            let offset = offset.or(bit.map(|it| it / 8)).unwrap_or(0);
            let Some(name) = self.name_of(entry) else {
                let inner = self.members_of(own, owner, depth + 1).into_iter().flatten();
                members.extend(
                    inner.map(|it| Member { offset: it.offset.saturating_add(offset), ..it }),
                );
                continue;
            };
            let (kind, size) = match number_in(entry, gimli::DW_AT_bit_size) {
                Some(bits) => (MemberKind::Bits, bits.div_ceil(8)),
                None => self
                    .kind_of(own, &format!("{owner}.{name}"), depth + 1)
                    .unwrap_or((MemberKind::Scalar, 0)),
            };
            members.push(Member { name, offset, size, kind });
        }
        Some(members)
    }

    /// With its size. A structure without a name is added under its typedef's, or else under `name`.
    fn kind_of(&mut self, at: UnitOffset, name: &str, depth: usize) -> Option<(MemberKind, u32)> {
        let unit = self.unit.unit;
        let entry = unit.entry(at).ok().filter(|_| depth < MAX_DEPTH)?;
        let size = number_in(&entry, gimli::DW_AT_byte_size).unwrap_or(0);
        let mut inner = |name: &str| self.kind_of(type_of(&entry)?, name, depth + 1);
        Some(match entry.tag() {
            gimli::DW_TAG_const_type | gimli::DW_TAG_volatile_type => inner(name)?,
            gimli::DW_TAG_typedef => {
                let name = self.name_of(&entry)?;
                self.kind_of(type_of(&entry)?, &name, depth + 1)?
            }
            gimli::DW_TAG_pointer_type => match inner(name) {
                Some((MemberKind::Embedded(to), _)) => {
                    (MemberKind::Pointer(to), unit.header.address_size().into())
                }
                _ => (MemberKind::Scalar, unit.header.address_size().into()),
            },
            gimli::DW_TAG_array_type => {
                let ((element, mut size), mut tree) =
                    (inner(name)?, unit.entries_tree(Some(at)).ok()?);
                let mut dimensions = tree.root().ok()?.children();
                while let Some(own) = dimensions.next().ok()? {
                    let last = number_in(own.entry(), gimli::DW_AT_upper_bound);
                    let count = number_in(own.entry(), gimli::DW_AT_count);
                    size = size
                        .saturating_mul(count.or(last.map(|it| it.saturating_add(1))).unwrap_or(0));
                }
                (MemberKind::Array(element.into()), size)
            }
            gimli::DW_TAG_structure_type | gimli::DW_TAG_union_type => {
                let name = self.tagged_name_of(&entry).unwrap_or_else(|| {
                    self.add(at, name, depth + 1);
                    name.to_owned()
                });
                (MemberKind::Embedded(name), size)
            }
            _ => (MemberKind::Scalar, size),
        })
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use slowhound_model::costs::{
        Access, CacheLine, CacheLineChange, Costs, DebugInfo, Lock, Sharing, Symbol,
        lines_that_gained,
    };

    use super::super::lines::{self, CHECKOUT, Lines};
    use super::*;

    const SOURCE: &str = "\
typedef struct { int counter; } atomic_t;
struct rw_semaphore { atomic_t count; long owner; };
struct decoy { long lock, mode, users, more; };
struct space {
\tMEMBERS
\tstruct { unsigned is_dead : 1; union { int flags; int mode; }; };
\tstruct { long hits; } stats[2];
\tlong more[9];
};
struct task { long state[3]; struct space *space; };
struct task *get_current(void);
static inline void atomic_inc(atomic_t *v)
{
\t__asm__ volatile(\"lock incl %0\"
\t\t: \"+m\" (v->counter));
}
__attribute__((noinline)) void down_write(struct rw_semaphore *sem)
{
\tatomic_inc(&sem->count);
}
int map(struct decoy *decoy)
{
\tdown_write(&get_current()->space->lock); /* not decoy->lock */
\treturn 1;
}
int look(int unused,
\t const struct space *space)
{
\treturn space->mode;
}
void own(struct space *space)
{
\tspace->lock.owner = 1;
}
void scribble(int *at)
{
\t*at = 1;
}
";

    const APART: &str = "struct rw_semaphore lock; long padding[6];";
    const TOGETHER: &str = "long padding[8]; struct rw_semaphore lock;";

    /// With each function at the line that has this text.
    type Stack = &'static [(&'static str, &'static str)];

    const LOCKING: Stack = &[("down_write", "lock incl"), ("map", "down_write(&")];
    const LOOKING: Stack = &[("look", "space->mode")];
    const OWNING: Stack = &[("own", "lock.owner =")];
    const SCRIBBLING: Stack = &[("scribble", "*at = 1")];

    /// Of one operation. Each access has its byte in the line, and is a write unless it is `LOOKING`.
    fn boot(
        checkout: &Path,
        members: &str,
        accesses: &[(Stack, u8)],
        transfers: [u64; 2],
    ) -> (Costs, DebugInfo) {
        let (output, source) = (checkout.join("out"), SOURCE.replace("MEMBERS", members));
        fs::create_dir_all(&output).unwrap();
        fs::write(output.join(".a.o.cmd"), "").unwrap();
        fs::write(checkout.join("a.c"), &source).unwrap();
        let map = format!("-fdebug-prefix-map={}={CHECKOUT}", checkout.display());
        let flags = ["-g", "-O2", "-c", "../a.c", &map];
        assert!(Command::new("cc").args(flags).current_dir(&output).status().unwrap().success());

        let (mut lines, mut symbols) = (Lines::of(&lines::extract(&output)), Vec::new());
        let mut place = |&(name, text): &(&str, &str)| {
            let line = 1 + source.lines().position(|it| it.contains(text)).unwrap() as u32;
            symbols.push(Symbol { name: name.into(), size: 64, blocks: Vec::new() });
            let rows = lines.rows_of(symbols.last().unwrap());
            (symbols.len() - 1, rows.iter().find(|it| it.1[0].line == line).unwrap().0)
        };
        let access = |&(stack, byte): &(Stack, u8)| Access {
            stack: stack.iter().map(&mut place).collect(),
            is_write: stack != LOOKING,
            byte,
            size: if stack == OWNING { 8 } else { 4 },
            transfers: 1,
            ..Access::default()
        };
        let ([true_transfers, false_transfers], total) = (transfers, transfers.iter().sum());
        let line = CacheLine {
            true_transfers,
            false_transfers,
            locks: vec![Lock { byte: accesses[0].1, times: 2, instructions: 100 * total }],
            accesses: accesses.iter().map(access).collect(),
            ..CacheLine::default()
        };
        let sharing = Sharing { atomics: 0, transfers: total, lines: vec![line] };
        let (costs, mut info) =
            (Costs { operations: 1.0, symbols, sharing, frames: Vec::new() }, DebugInfo::default());
        info.types = serde_json::from_slice(&extract(&output)).unwrap();
        info.look_up(&costs, |it| lines.rows_of(it));
        *info.files.get_mut("a.c").unwrap() = source;
        (costs, info)
    }

    fn gained(
        (base, before): (Costs, DebugInfo),
        (head, after): (Costs, DebugInfo),
    ) -> Vec<CacheLineChange> {
        lines_that_gained(&[[base, head]], &[before, after])
    }

    #[test]
    fn a_lock_that_has_moved_beside_a_member_is_named_through_its_callers_with_both_offsets() {
        let checkout = tempfile::tempdir().unwrap();
        let base = boot(checkout.path(), APART, &[(LOCKING, 0)], [2, 0]);
        let head = boot(checkout.path(), TOGETHER, &[(LOCKING, 0), (LOOKING, 20)], [2, 3]);
        let [line] = &gained(base, head)[..] else { panic!() };
        assert_eq!((&*line.name, &*line.sharing), ("struct space", "false"));
        assert_eq!((line.base_per_op, line.head_per_op), (2.0, 5.0));
        let offsets = line
            .offsets
            .iter()
            .map(|it| (&*it.field, it.base_offset, it.head_offset, it.is_written));
        assert_eq!(
            Vec::from_iter(offsets),
            [("lock.count", Some(0), 64, true), ("mode", Some(68), 84, false)]
        );
        assert_eq!([&line.writers[..], &line.readers[..]].concat(), ["down_write < map", "look"]);
        let lock = line.lock.as_ref().unwrap();
        assert_eq!(
            (&*lock.name, lock.base_held, lock.head_held),
            ("space.lock", Some(100.0), 250.0)
        );
    }

    #[test]
    fn a_lock_whose_words_have_come_into_one_line_is_named_although_two_moved_more() {
        let checkout = tempfile::tempdir().unwrap();
        let split = "long padding[7]; struct rw_semaphore lock;";
        let lines = |members: &str, [count, owner]: [u8; 2]| {
            let (mut base, info) =
                boot(checkout.path(), split, &[(LOCKING, 56), (OWNING, 0)], [6, 0]);
            let mut other = base.sharing.lines[0].clone();
            other.accesses.remove(0);
            base.sharing.lines[0].accesses.pop();
            base.sharing.lines.push(other);
            gained(
                (base, info),
                boot(checkout.path(), members, &[(LOCKING, count), (OWNING, owner)], [9, 0]),
            )
        };
        let joined = lines(TOGETHER, [0, 8]);
        let [line] = &joined[..] else { panic!("{joined:?}") };
        assert_eq!((&*line.name, &*line.sharing, line.were_apart), ("struct space", "false", true));
        assert_eq!((line.base_per_op, line.head_per_op), (6.0, 9.0));
        // Only where the object lies has changed.
        assert_eq!(lines(split, [0, 8]), []);
    }

    #[test]
    fn a_line_that_has_doubled_is_named_although_noise_hides_it_in_a_large_total() {
        let checkout = tempfile::tempdir().unwrap();
        let [base, head] = [(2, 230), (4, 229)].map(|(own, total)| {
            let (mut costs, info) = boot(checkout.path(), APART, &[(LOCKING, 0)], [own, 0]);
            costs.sharing.transfers = total;
            (costs, info)
        });
        assert_eq!(gained(base, head).len(), 1);
    }

    #[test]
    fn a_structure_that_an_earlier_build_had_is_forgotten() {
        let checkout = tempfile::tempdir().unwrap();
        let has_it = |members: &str| {
            boot(checkout.path(), members, &[(LOCKING, 0)], [1, 0])
                .1
                .types
                .find("struct extra")
                .is_some()
        };
        assert_eq!(
            [&format!("{APART} struct extra {{ int a; }} extra;"), APART].map(has_it),
            [true, false]
        );
    }

    #[test]
    fn a_bare_pointer_names_no_structure_unless_its_neighbour_does() {
        let checkout = tempfile::tempdir().unwrap();
        let names = |accesses: &[(Stack, u8)]| {
            let [base, head] = [1, 2].map(|it| boot(checkout.path(), APART, accesses, [it, 0]));
            let line = gained(base, head).remove(0);
            format!("{}: {}", line.name, line.fields.join(" "))
        };
        assert_eq!(names(&[(SCRIBBLING, 8)]), "data of scribble: +8");
        assert_eq!(names(&[(SCRIBBLING, 8), (LOCKING, 0)]), "struct space: lock.count lock.owner");
    }
}
