//! Which object lies in a cache line.
//!
//! The source of each access says which members it may touch, and so where the object would start.
//! The line's accesses then vote, and the winner's layout names all that they touch.

use std::collections::{BTreeMap, BTreeSet};

use super::statement::{Operand, Statement};
use super::types::{Field, MemberKind, Types};
use super::{Access, CacheLine, Costs, Location, Row, Symbol};

/// A list's head or a lock by itself does not say whose it is.
const MIN_OBJECT_BYTES: u64 = 24;

/// Of the accesses' weight: what must speak for an object.
const MIN_SUPPORT: f64 = 0.25;

/// An access that may be to more says nothing.
const MAX_PLACES: usize = 16;

/// Of one kernel. It is empty unless the lab has built that with kbuild.
#[derive(Default)]
pub struct DebugInfo {
    pub types: Types,
    /// By the symbols' names and sizes.
    rows: BTreeMap<(String, u64), Vec<Row>>,
    /// The sources, by path.
    pub files: BTreeMap<String, String>,
}

pub(super) struct Object<'a> {
    pub structure: &'a str,
    /// From the start of the line.
    pub start: i64,
    /// In the sources of the line's accesses.
    words: BTreeSet<&'a str>,
}

/// `DebugInfo` with its sources split into lines.
pub(super) struct Reader<'a> {
    pub info: &'a DebugInfo,
    files: BTreeMap<&'a String, Vec<&'a str>>,
}

impl DebugInfo {
    /// Looks up the code that touches the boot's lines, and adds its files, which are yet to be read.
    pub fn look_up(&mut self, costs: &Costs, mut rows_of: impl FnMut(&Symbol) -> Vec<Row>) {
        for access in costs.sharing.lines.iter().flat_map(|it| &it.accesses) {
            for symbol in access.stack.iter().map(|it| &costs.symbols[it.0]) {
                self.rows
                    .entry((symbol.name.clone(), symbol.size))
                    .or_insert_with(|| rows_of(symbol));
            }
            let files = self.locations_of(access, costs).map(|it| it.file.clone());
            // The compiler's own headers are in no commit.
            for file in Vec::from_iter(files.filter(|it| !it.starts_with('/'))) {
                self.files.entry(file).or_default();
            }
        }
    }

    /// The innermost first, through inlined functions and calls alike.
    pub(super) fn locations_of<'a>(
        &'a self,
        access: &Access,
        costs: &Costs,
    ) -> impl Iterator<Item = &'a Location> {
        let row = |&(symbol, offset): &(usize, u64)| {
            let Symbol { name, size, .. } = &costs.symbols[symbol];
            let rows = self.rows.get(&(name.clone(), *size))?;
            Some(&rows.get(rows.partition_point(|it| it.0 <= offset).checked_sub(1)?)?.1)
        };
        access.stack.iter().filter_map(row).flatten()
    }
}

impl<'a> Reader<'a> {
    pub fn of(info: &'a DebugInfo) -> Self {
        Self { info, files: info.files.iter().map(|it| (it.0, it.1.lines().collect())).collect() }
    }

    pub fn statements_of(&self, access: &Access, costs: &Costs) -> Vec<Statement<'_>> {
        let statement = |it: &Location| Statement::at(self.files.get(&it.file)?, it.line);
        self.info.locations_of(access, costs).filter_map(statement).collect()
    }

    /// None unless one object has more to speak for it than any other.
    pub fn object_in(&self, line: &CacheLine, costs: &Costs) -> Option<Object<'_>> {
        let types = &self.info.types;
        let (mut votes, mut words) = (BTreeMap::<(&str, i64), f64>::new(), BTreeSet::new());
        let weight_of = |it: &Access| (it.transfers + it.runs / 16) as f64;
        for access in &line.accesses {
            let statements = self.statements_of(access, costs);
            let mut places = places_of(access, &statements, types);
            places.retain(|it| types.size_of(it.0) >= MIN_OBJECT_BYTES);
            let objects = places.iter().map(|it| (it.0, i64::from(access.byte) - it.1 as i64));
            let objects = BTreeSet::from_iter(objects.filter(|it| it.1 % 4 == 0));
            for object in &objects {
                *votes.entry(*object).or_default() += weight_of(access) / objects.len() as f64;
            }
            words.extend(statements.into_iter().flat_map(|it| it.tokens));
        }
        // A vote for a structure is also one for that in which it lies, at just that place.
        let support = |&(structure, start): &(&str, i64)| {
            let is_part = |(inner, at): (&str, i64)| {
                types.embedding(structure, inner).is_some_and(|it| start + it as i64 == at)
            };
            votes.iter().filter(|it| is_part(*it.0)).map(|it| it.1).sum::<f64>()
        };
        let mut ranking = Vec::from_iter(votes.keys().map(|it| (support(it), *it)));
        ranking.sort_by(|a, b| b.0.total_cmp(&a.0));
        let &(most, (structure, start)) = ranking.first()?;
        let least = MIN_SUPPORT * line.accesses.iter().map(weight_of).sum::<f64>();
        let is_clear = ranking.get(1).is_none_or(|it| it.0 < most);
        (is_clear && most >= least).then_some(Object { structure, start, words })
    }
}

impl Object<'_> {
    /// None if the access is to a neighbour.
    pub fn field_of(&self, access: &Access, types: &Types) -> Option<Field> {
        let offset = u64::try_from(i64::from(access.byte) - self.start).ok()?;
        types.field_at(self.structure, offset, |name| self.words.contains(name))
    }
}

/// The structures that the access may be to, each with its offset. A helper such as `down_write`
/// sees only a part, so its callers' arguments lead outwards to the whole.
fn places_of<'t>(
    access: &Access,
    statements: &[Statement],
    types: &'t Types,
) -> Vec<(&'t str, u64)> {
    let (mut places, size) = (Vec::<(&str, u64)>::new(), u32::from(access.size));
    for (depth, statement) in statements.iter().enumerate() {
        let operands = statement.operands(types);
        if places.is_empty() {
            let fits = |it: &&Operand| {
                let is_placed = !matches!(it.member.kind, MemberKind::Bits | MemberKind::Array(_));
                is_placed && it.member.size == size && (depth == 0 || it.is_address)
            };
            places.extend(operands.iter().filter(fits).map(|it| (it.structure, it.offset)));
            if places.is_empty() && !operands.is_empty() {
                break;
            }
            continue;
        }
        let around = |(operand, &(inner, offset)): (&Operand<'t>, &(&str, u64))| {
            let MemberKind::Embedded(outer) = &operand.member.kind else { return None };
            Some((operand.structure, operand.offset + types.embedding(outer, inner)? + offset))
        };
        let arguments = operands.iter().filter(|it| it.is_address);
        let outer = arguments.flat_map(|it| places.iter().map(move |place| (it, place)));
        let outer = BTreeSet::from_iter(outer.filter_map(around));
        if outer.len() > MAX_PLACES {
            return Vec::new();
        } else if !outer.is_empty() {
            places = outer.into_iter().collect();
        }
    }
    places
}
