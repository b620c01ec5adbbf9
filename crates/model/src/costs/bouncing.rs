//! The cache lines that bounce between CPUs more often in one kernel than in another.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::objects::{DebugInfo, Reader};
use super::sharing::ATOMICS_FLOOR;
use super::types::Field;
use super::{Access, CacheLine, Costs, rounded};
use crate::text;

const MAX_LINES: usize = 5;

/// As shares of a line's own count, and of the largest growth. Busy lines vary by less.
const MIN_GROWTH: f64 = 0.1;
const MIN_SHARE: f64 = 0.15;

/// As a share. A few pairs may show a large total as level although one of its lines has doubled.
const NOISE_OF_A_TOTAL: f64 = 0.02;

/// Of each of a line's lists.
const MAX_NAMES: usize = 6;

/// For each operation: the lower of the two metrics' floors.
const FLOOR: f64 = ATOMICS_FLOOR.absolute;

/// These only take or drop a lock for their callers, who say more.
const LOCKING: [&str; 12] = [
    "_raw_",
    "do_raw_",
    "queued_",
    "native_queued_",
    "down_",
    "up_",
    "rwsem_",
    "mutex_",
    "__mutex_",
    "osq_",
    "lockref_",
    "__x86_",
];

/// A shared line that moves more often on the head or has more atomics there, where its lists are from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct CacheLineChange {
    /// A global variable, a structure, or else `data of` a function that writes it.
    pub name: String,
    /// The busiest first.
    pub fields: Vec<String>,
    /// `true` or `false`: the kind that has grown more.
    pub sharing: String,
    pub writers: Vec<String>,
    pub readers: Vec<String>,
    /// Its transfers.
    pub base_per_op: f64,
    pub head_per_op: f64,
    /// The atomic instructions on it, for each operation.
    #[serde(default)]
    pub base_atomics: f64,
    #[serde(default)]
    pub head_atomics: f64,
    /// Then its variables are neighbours only by the linker's choice, and it is in no metric.
    #[serde(default)]
    pub layout_dependent: bool,
    /// Then its busiest members lay in different lines on the base, and `base_per_op` is that of the
    /// busiest of those.
    #[serde(default)]
    pub were_apart: bool,
    /// One for each of `fields`.
    #[serde(default)]
    pub offsets: Vec<FieldChange>,
    #[serde(default)]
    pub lock: Option<LockChange>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct FieldChange {
    pub field: String,
    /// In its structure or its variable, or else in its line. None if the base is not known to have it.
    pub base_offset: Option<u64>,
    pub head_offset: u64,
    pub size: u64,
    /// Where it starts in the head's busiest line. None if it lies in another.
    pub byte: Option<i64>,
    pub is_written: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct LockChange {
    pub name: String,
    /// How often an operation takes it, on the base and on the head.
    pub base_per_op: f64,
    pub head_per_op: f64,
    /// The instructions for which it is held each time. None if it is not known to be shared on the base.
    pub base_held: Option<f64>,
    pub head_held: f64,
}

/// A line of one boot, in words.
struct Named<'a> {
    line: &'a CacheLine,
    costs: &'a Costs,
    pair: usize,
    side: usize,
    name: String,
    /// None if it is not known.
    structure: Option<&'a str>,
    /// For each access: its field, where that starts in the line, and its function.
    uses: Vec<(Field, i64, String)>,
    /// What it shares with its like in other boots, where addresses and offsets differ.
    traits: BTreeSet<String>,
}

impl<'a> Named<'a> {
    fn of(line: &'a CacheLine, costs: &'a Costs, reader: &'a Reader, place: [usize; 2]) -> Self {
        let object = reader.object_in(line, costs).filter(|_| !line.is_of_layout);
        let (mut uses, mut traits) = (Vec::new(), BTreeSet::new());
        let written = line.accesses.iter().filter(|it| it.is_write);
        let variable = written.clone().find_map(|it| Some(&it.variable.as_ref()?.0));
        for access in &line.accesses {
            let (byte, size) = (i64::from(access.byte), u64::from(access.size));
            let known =
                object.as_ref().and_then(|it| Some((it, it.field_of(access, &reader.info.types)?)));
            let (field, start) = match (known, &access.variable) {
                (Some((object, field)), _) => {
                    let owner = variable.map_or(object.structure, |it| it);
                    traits.insert(format!("{owner} {}", field.path));
                    let start = object.start + field.offset as i64;
                    (field, start)
                }
                (None, Some((name, offset))) => {
                    let path = if *offset == 0 { name.clone() } else { format!("{name}+{offset}") };
                    traits.insert(path.clone());
                    (Field { path, offset: *offset, size }, byte)
                }
                (None, None) => {
                    (Field { path: format!("+{byte}"), offset: access.byte.into(), size }, byte)
                }
            };
            uses.push((field, start, function_of(access, costs)));
            if access.is_write && variable.is_none() {
                let statements = reader.statements_of(access, costs);
                let functions =
                    access.stack.iter().take(3).map(|it| costs.symbols[it.0].function());
                traits.insert(
                    functions
                        .chain(statements.iter().take(8).flat_map(|it| it.tokens.clone()))
                        .collect(),
                );
            }
        }
        let structure = object.map(|it| it.structure);
        let name = variable.map(String::as_str).or(structure).map_or_else(
            || {
                format!(
                    "data of {}",
                    written.map(|it| function_of(it, costs)).next().unwrap_or_default()
                )
            },
            str::to_owned,
        );
        let [pair, side] = place;
        Self { line, costs, pair, side, name, structure, uses, traits }
    }

    fn per_op(&self, count: u64) -> f64 {
        self.costs.per_op(count)
    }

    fn accesses(&self) -> impl Iterator<Item = (&Access, &(Field, i64, String))> {
        self.line.accesses.iter().zip(&self.uses)
    }
}

/// With its caller.
fn function_of(access: &Access, costs: &Costs) -> String {
    let mut stack = Vec::from_iter(access.stack.iter().map(|it| costs.symbols[it.0].function()));
    stack.dedup();
    let is_locking = |name: &&&str| LOCKING.iter().any(|it| name.starts_with(it));
    let outermost = stack.iter().take_while(is_locking).count().saturating_sub(1);
    stack[outermost..stack.len().min(outermost + 2)].join(" < ")
}

/// Those that have a trait in common, directly or through others.
fn kinds_of(lines: Vec<Named>) -> Vec<Vec<Named>> {
    let mut kinds = Vec::<(BTreeSet<String>, Vec<Named>)>::new();
    for mut line in lines {
        let (mut traits, mut all) = (std::mem::take(&mut line.traits), Vec::new());
        let is_like = |it: &(BTreeSet<String>, Vec<Named>)| {
            it.1[0].line.is_of_layout == line.line.is_of_layout && !it.0.is_disjoint(&traits)
        };
        for mut kind in Vec::from_iter(kinds.extract_if(.., |it| is_like(it))) {
            traits.append(&mut kind.0);
            all.append(&mut kind.1);
        }
        all.push(line);
        kinds.push((traits, all));
    }
    kinds.into_iter().map(|it| it.1).collect()
}

fn has_grown(pairs: &[[Costs; 2]], least: f64, count: impl Fn(&Costs) -> u64) -> bool {
    let growth = |[base, head]: &[Costs; 2]| {
        head.per_op(count(head)) - (1.0 - NOISE_OF_A_TOTAL) * base.per_op(count(base))
    };
    pairs.iter().map(growth).sum::<f64>() >= least * pairs.len() as f64
}

/// Of the lines that are in the metric, and of those that depend on the layout.
fn totals_that_grew(pairs: &[[Costs; 2]]) -> [bool; 2] {
    let of_layout = |it: &Costs| {
        it.sharing.lines.iter().filter(|it| it.is_of_layout).map(CacheLine::transfers).sum()
    };
    let totals: [fn(&Costs) -> u64; 2] = [|it| it.sharing.transfers, |it| it.sharing.atomics];
    [totals.iter().any(|it| has_grown(pairs, FLOOR / 2.0, it)), has_grown(pairs, FLOOR, of_layout)]
}

/// If not, no debug information has to be read.
pub fn may_have_gained(pairs: &[[Costs; 2]]) -> bool {
    totals_that_grew(pairs).contains(&true)
}

/// The largest first, and those of the layout last. There are none unless a total may have grown.
pub fn lines_that_gained(pairs: &[[Costs; 2]], infos: &[DebugInfo; 2]) -> Vec<CacheLineChange> {
    let (grown, readers) = (totals_that_grew(pairs), infos.each_ref().map(Reader::of));
    let mut named = Vec::new();
    for (pair, side) in (0..pairs.len()).flat_map(|it| [(it, 0), (it, 1)]) {
        let costs = &pairs[pair][side];
        let lines = costs.sharing.lines.iter().filter(|it| grown[usize::from(it.is_of_layout)]);
        named.extend(lines.map(|it| Named::of(it, costs, &readers[side], [pair, side])));
    }
    let kinds = kinds_of(named);
    let mut lines =
        Vec::from_iter(kinds.iter().filter_map(|it| change_of(it, pairs.len(), &infos[0])));
    let growth =
        |it: &CacheLineChange| it.head_per_op - it.base_per_op + it.head_atomics - it.base_atomics;
    lines.sort_by(|a, b| growth(b).total_cmp(&growth(a)));
    let (own, of_layout): (Vec<_>, Vec<_>) = lines.into_iter().partition(|it| !it.layout_dependent);
    let largest = |lines: Vec<CacheLineChange>| {
        let least = MIN_SHARE * lines.first().map_or(0.0, growth);
        lines.into_iter().filter(move |it| growth(it) >= least).take(MAX_LINES)
    };
    largest(own).chain(largest(of_layout)).collect()
}

/// The heaviest first.
fn ranked<T: Ord>(weights: impl Iterator<Item = (T, f64)>) -> Vec<T> {
    let mut sums = BTreeMap::<T, f64>::new();
    weights.for_each(|(name, weight)| *sums.entry(name).or_default() += weight);
    let mut sums = Vec::from_iter(sums);
    sums.sort_by(|a, b| b.1.total_cmp(&a.1));
    sums.into_iter().map(|it| it.0).collect()
}

/// Whether a new layout has brought the members together that are used most in this line of the head.
fn has_joined(line: &Named, kind: &[Named], base_info: &DebugInfo) -> bool {
    let least = MIN_GROWTH * line.line.transfers() as f64;
    let mut sums = BTreeMap::<(&str, u64), u64>::new();
    for (access, (field, ..)) in line.accesses() {
        *sums.entry((&field.path, field.offset)).or_default() += access.transfers;
    }
    let members = Vec::from_iter(sums.into_iter().filter(|it| it.1 as f64 >= least).map(|it| it.0));
    let has = |it: &Named, path: &str| it.uses.iter().any(|own| own.0.path == path);
    let on_base = || kind.iter().filter(|it| it.side == 0);
    let has_moved = |&(path, offset): &(&str, u64)| {
        line.structure
            .and_then(|it| base_info.types.offset_of(it, path))
            .is_some_and(|it| it != offset)
    };
    members.iter().any(has_moved)
        && members.iter().all(|member| on_base().any(|it| has(it, member.0)))
        && !on_base().any(|it| members.iter().all(|member| has(it, member.0)))
}

/// None unless it has grown in every pair.
fn change_of(kind: &[Named], pairs: usize, base_info: &DebugInfo) -> Option<CacheLineChange> {
    let on = |side: usize| kind.iter().filter(move |it| it.side == side);
    let transfers = |it: &Named| it.per_op(it.line.transfers());
    let sign = |it: &Named| if it.side == 0 { -1.0 } else { 1.0 };
    // The means of both sides, and whether it has grown.
    let change_by = |count: fn(&CacheLine) -> u64, with: fn(f64, f64) -> f64| {
        let mut sums = vec![[0.0; 2]; pairs];
        kind.iter().for_each(|it| {
            sums[it.pair][it.side] = with(sums[it.pair][it.side], it.per_op(count(it.line)))
        });
        let [base, head] =
            [0, 1].map(|side| sums.iter().map(|it| it[side]).sum::<f64>() / pairs as f64);
        (
            base,
            head,
            head - base >= (FLOOR / 2.0).max(MIN_GROWTH * base)
                && sums.iter().all(|it| it[1] > it[0]),
        )
    };
    let change = |count: fn(&CacheLine) -> u64| change_by(count, |sum, it| sum + it);
    // One line that does the work of two need not move more than both, but all its users queue for it.
    let (in_all, of_busiest) =
        (change(CacheLine::transfers), change_by(CacheLine::transfers, f64::max));
    let hottest = on(1).max_by(|a, b| transfers(a).total_cmp(&transfers(b)))?;
    let were_apart = !in_all.2 && of_busiest.2 && has_joined(hottest, kind, base_info);
    let (base, head, moves_more) = if were_apart { of_busiest } else { in_all };
    let (base_atomics, head_atomics, has_more_atomics) = change(|it| it.atomics);
    (moves_more || has_more_atomics).then_some(())?;
    let (base_false, head_false, _) = change(|it| it.false_transfers);
    let is_false = match moves_more {
        true => were_apart || head_false - base_false >= (head - base) / 2.0,
        false => head_false >= head / 2.0,
    };

    // Any name is better than a writer's.
    let is_named = |it: &&Named| it.structure.is_some();
    let has_names = on(1).any(|it| is_named(&it));
    let candidates = on(1).filter(|it| is_named(it) || !has_names);
    let name = *ranked(candidates.map(|it| (&it.name, transfers(it)))).first()?;
    let own = || on(1).filter(|it| it.name == *name);
    let busiest = own().max_by(|a, b| transfers(a).total_cmp(&transfers(b)))?;

    // Those that have gained most come first.
    let functions = |is_write: bool| {
        let all = kind.iter().flat_map(|line| {
            let own = line.accesses().filter(|it| it.0.is_write == is_write);
            own.map(move |(it, (.., function))| (line, function, line.per_op(it.transfers)))
        });
        let all = Vec::from_iter(all);
        let mut names = ranked(all.iter().map(|it| (it.1, sign(it.0) * it.2)));
        names.retain(|name| all.iter().any(|it| it.0.side == 1 && it.1 == *name));
        names.into_iter().take(MAX_NAMES).cloned().collect()
    };
    let fields = own()
        .flat_map(|line| line.accesses().map(|it| (&it.1.0.path, line.per_op(it.0.transfers))));
    let field = |path: &String| {
        let uses = || own().flat_map(Named::accesses).filter(|it| it.1.0.path == *path);
        let in_busiest = busiest.uses.iter().find(|it| it.0.path == *path);
        let Field { offset, size, .. } = in_busiest.or(uses().next().map(|it| it.1))?.0;
        let in_structure = busiest.structure.and_then(|it| base_info.types.offset_of(it, path));
        let in_variable = || {
            let uses = on(0).flat_map(Named::accesses).filter(|it| it.0.variable.is_some());
            uses.map(|it| &it.1.0).find(|it| it.path == *path).map(|it| it.offset)
        };
        Some(FieldChange {
            field: text::one_line(path),
            base_offset: in_structure.or_else(in_variable),
            head_offset: offset,
            size,
            byte: in_busiest.map(|it| it.1),
            is_written: uses().any(|it| it.0.is_write),
        })
    };
    let offsets = Vec::from_iter(ranked(fields).into_iter().filter_map(field).take(MAX_NAMES));
    Some(CacheLineChange {
        name: text::one_line(name),
        fields: offsets.iter().map(|it| it.field.clone()).collect(),
        sharing: (!is_false).to_string(),
        writers: functions(true),
        readers: functions(false),
        base_per_op: rounded(base),
        head_per_op: rounded(head),
        base_atomics: rounded(base_atomics),
        head_atomics: rounded(head_atomics),
        layout_dependent: busiest.line.is_of_layout,
        were_apart,
        offsets,
        lock: lock_in(kind, pairs),
    })
}

/// The one that the head takes most often.
fn lock_in(kind: &[Named], pairs: usize) -> Option<LockChange> {
    let mut sums = BTreeMap::<(String, Option<&str>), [[f64; 2]; 2]>::new();
    for (line, lock) in
        kind.iter().flat_map(|line| line.line.locks.iter().map(move |it| (line, it)))
    {
        let Some((access, (field, ..))) = line.accesses().find(|it| it.0.byte == lock.byte) else {
            continue;
        };
        // A semaphore or a mutex is taken by one member, though it may write both.
        let member = [".count", ".owner"].into_iter().find(|it| field.path.ends_with(it));
        let path = member.and_then(|it| field.path.strip_suffix(it));
        let name = match (path.unwrap_or(&field.path), line.structure) {
            (path, None) if access.variable.is_some() => path.to_owned(),
            (path, Some(_)) if !path.starts_with('+') => {
                format!("{}.{path}", line.name.trim_start_matches("struct "))
            }
            _ => "a lock".to_owned(),
        };
        let [times, instructions] = &mut sums.entry((name, member)).or_default()[line.side];
        *times += line.per_op(lock.times) / pairs as f64;
        *instructions += line.per_op(lock.instructions) / pairs as f64;
    }
    let ((name, _), [base, head]) =
        sums.into_iter().max_by(|a, b| a.1[1][0].total_cmp(&b.1[1][0]))?;
    let held =
        |[times, instructions]: [f64; 2]| (times > 0.0).then(|| (instructions / times).round());
    Some(LockChange {
        name: text::one_line(&name),
        base_per_op: rounded(base[0]),
        head_per_op: rounded(head[0]),
        base_held: held(base),
        head_held: held(head)?,
    })
}
