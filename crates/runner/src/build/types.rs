//! The layouts of a kernel's structures, which are kept with its image.
//!
//! A changed structure has all its users compiled anew. So only the objects that are newer than the
//! last reading are read, and what they say replaces what was known.

use std::fs;
use std::path::Path;
use std::time::SystemTime;

use addr2line::gimli::{self, AttributeValue, EndianSlice, LittleEndian, UnitOffset, UnitRef};
use goblin::elf::Elf;
use slowhound_model::costs::{Member, MemberKind, Structure, Types};

use super::dwarf::sections_of;
use super::lines::compiled_in;

/// In the output directory: the time of the newest object that was read, and the types.
const PREVIOUS: &str = "slowhound-types";

/// Of typedefs, arrays and anonymous members within each other.
const MAX_DEPTH: usize = 16;

type Bytes<'a> = EndianSlice<'a, LittleEndian>;
type Entry<'a, 'b> = gimli::DebuggingInformationEntry<'b, 'b, Bytes<'a>>;

/// The file's contents, from kbuild's output directory.
pub(super) fn extract(output: &Path) -> Vec<u8> {
    let previous = fs::read(output.join(PREVIOUS)).unwrap_or_default();
    let (read_up_to, mut types): (Option<SystemTime>, Types) =
        serde_json::from_slice(&previous).unwrap_or_default();
    let (mut newest, mut fresh, mut objects) = (read_up_to, Types::default(), compiled_in(output));
    objects.sort();
    for (object, _) in objects {
        let made_at = object.metadata().and_then(|it| it.modified()).ok();
        if made_at > read_up_to {
            newest = newest.max(made_at);
            read(&fs::read(&object).unwrap_or_default(), &mut fresh);
        }
    }
    types.structures.append(&mut fresh.structures);
    types.typedefs.append(&mut fresh.typedefs);
    // Without it, the next build reads every object.
    let _ =
        fs::write(output.join(PREVIOUS), serde_json::to_vec(&(newest, &types)).unwrap_or_default());
    serde_json::to_vec(&types).unwrap_or_default()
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
