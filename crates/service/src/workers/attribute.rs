//! An attribution task: from the counts of some pairs to functions, source lines and commits.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::PathBuf;

use futures::future::BoxFuture;
use slowhound_model::costs::{
    Attribution, CostChange, Costs, CoveredFunction, DebugInfo, Edit, Hints, LineCost, Symbol,
    blame, line_changes, lines_that_gained, may_act_from_afar, may_have_gained,
};
use slowhound_model::error::{Context, Result};
use slowhound_model::id::RequestId;
use slowhound_model::request::{CodeChange, Kernel, Question, Request};
use slowhound_os::process::blocking;
use slowhound_runner::build::Lines;
use slowhound_stats::CommitId;
use slowhound_stats::bisect::Graph;

use crate::artifacts::Artifacts;

/// Each takes three diffs of a file.
const MAX_EDITS: usize = 10_000;

/// For each case.
const MAX_LEADS: usize = 8;

/// A changed header can change every function.
const MAX_COVERED_FUNCTIONS: usize = 5000;

/// By function.
type LineCosts = BTreeMap<String, Vec<LineCost>>;

struct Counted {
    case: String,
    pairs: Vec<[Costs; 2]>,
    change: CostChange,
    /// Of the functions that have moved or have other code, in the base and in the head.
    lines: [LineCosts; 2],
}

/// Folded stacks go into `directory`, which is relative to the request's logs.
pub fn attribute<'a>(
    artifacts: Artifacts<'a>,
    (id, request): (RequestId, &'a Request),
    kernels: &'a [Kernel; 2],
    cases: &'a [String],
    directory: Option<&'a str>,
) -> BoxFuture<'a, Result<Attribution>> {
    Box::pin(async move {
        let mut tasks = artifacts.costs_of(id, kernels.each_ref()).await?;
        let commits = kernels[0].commit().zip(kernels[1].commit()).map(<[&CommitId; 2]>::from);
        let changed = match commits {
            Some([base, head]) => match artifacts.code_change(request, base, head).await? {
                CodeChange::Loaded { functions } => Some(BTreeSet::from_iter(functions)),
                CodeChange::Same => Some(BTreeSet::new()),
                CodeChange::Image | CodeChange::Unknown => None,
            },
            None => None,
        };
        let base = artifacts.lines_of(request, &kernels[0]).await?;
        let mut sources = [base, artifacts.lines_of(request, &kernels[1]).await?];
        // The lines of one side alone would all seem new, or all gone.
        if sources.iter().any(Lines::is_empty) {
            sources = Default::default();
        }
        let count = |case: &String| {
            let own = tasks
                .iter_mut()
                .filter_map(|[base, head]| Some([base.remove(case)?, head.remove(case)?]));
            let pairs = Some(Vec::from_iter(own)).filter(|it| !it.is_empty())?;
            Some(Counted::of(case, pairs, changed.as_ref(), &mut sources))
        };
        let mut all: Vec<Counted> = blocking(|| cases.iter().filter_map(count).collect());

        add_cache_lines(artifacts, request, kernels, &mut sources, &mut all).await?;

        let uncounted = cases.iter().filter(|case| all.iter().all(|it| it.case != **case));
        let mut attribution =
            Attribution { uncounted: uncounted.cloned().collect(), ..Attribution::default() };
        if let (Some(commits), Some(changed), false) = (commits, &changed, sources[1].is_empty()) {
            add_source_lines(artifacts, commits, &mut all).await?;
            if let Question::Bisect { graph, ends, .. } = &request.question
                && [&ends.base, &ends.head] == kernels.each_ref()
            {
                let min_growth = request.min_growth();
                attribution.hints =
                    hints(artifacts, (graph, commits), (&all, changed), &sources[1], min_growth)
                        .await?;
            }
            // A watched range has no reader for so long a list.
            if request.origin.is_none() && !all.is_empty() {
                attribution.coverage = Some(coverage(changed, &all, &sources));
            }
        }
        for Counted { case, pairs, mut change, .. } in all {
            if let Some(directory) = directory.filter(|_| !change.stacks.is_empty()) {
                let name =
                    case.replace(|c: char| !c.is_ascii_alphanumeric() && !"_-".contains(c), "_");
                let name =
                    format!("{directory}/{}-{name:.150}.folded", attribution.changes.len() + 1);
                let path = artifacts.logs_directory(id).join(&name);
                fs::create_dir_all(path.with_file_name("")).or_lab_at("write", &path)?;
                blocking(|| fs::write(&path, CostChange::folded(&pairs)))
                    .or_lab_at("write", &path)?;
                change.folded = Some(name);
            }
            attribution.changes.push(change);
        }
        Ok(attribution)
    })
}

impl Counted {
    fn of(
        case: &str,
        pairs: Vec<[Costs; 2]>,
        changed: Option<&BTreeSet<String>>,
        sources: &mut [Lines; 2],
    ) -> Self {
        let change = CostChange::of(case, &pairs, changed);
        let is_wanted = |name: &str| {
            let mut moved = change.profile.gained.iter().chain(&change.profile.lost);
            changed.is_some_and(|it| it.contains(name)) || moved.any(|it| it.function == name)
        };
        let lines = [0, 1].map(|side| {
            LineCost::all_in(pairs.iter().map(|pair| &pair[side]), |symbol| {
                if is_wanted(symbol.function()) {
                    sources[side].rows_of(symbol)
                } else {
                    Vec::new()
                }
            })
        });
        Self { case: case.to_owned(), pairs, change, lines }
    }

    /// Those that ran on this side, with timers' work.
    fn symbols(&self, side: usize) -> impl Iterator<Item = &Symbol> {
        self.pairs.iter().flat_map(move |pair| pair[side].symbols_that_ran())
    }
}

fn files_in<'a>(costs: impl Iterator<Item = &'a Vec<LineCost>>) -> BTreeSet<String> {
    let files =
        BTreeSet::from_iter(costs.flatten().flat_map(|it| &it.locations).map(|it| &it.file));
    // The compiler's own headers are in no commit.
    files.into_iter().filter(|it| !it.starts_with('/')).cloned().collect()
}

async fn add_source_lines(
    artifacts: Artifacts<'_>,
    commits: [&CommitId; 2],
    all: &mut [Counted],
) -> Result<()> {
    let mut files = BTreeSet::new();
    for Counted { change, lines, .. } in &*all {
        let moved = change.profile.gained.iter().chain(&change.profile.lost);
        files.extend(files_in(moved.filter_map(|it| lines[0].get(&it.function))));
    }
    let wanted = files.iter().map(|file| (commits.map(CommitId::clone), file.clone()));
    let hunks = artifacts.mirror.hunks(wanted.collect()).await?;
    let diff = BTreeMap::from_iter(files.into_iter().zip(hunks));
    for Counted { change, lines, .. } in all {
        for it in change.profile.gained.iter_mut().chain(&mut change.profile.lost) {
            let own = lines.each_ref().map(|side| side.get(&it.function).map_or(&[][..], |it| it));
            it.source_lines = line_changes(own, &diff, it.growth());
        }
    }
    Ok(())
}

async fn add_cache_lines(
    artifacts: Artifacts<'_>,
    request: &Request,
    kernels: &[Kernel; 2],
    sources: &mut [Lines; 2],
    all: &mut [Counted],
) -> Result<()> {
    let mut grown = Vec::from_iter(all.iter_mut().filter(|it| may_have_gained(&it.pairs)));
    let mut infos: [DebugInfo; 2] = Default::default();
    for (side, (info, lines)) in infos.iter_mut().zip(sources).enumerate() {
        let Some((workspace, commit)) = artifacts.workspace(request, 0).zip(kernels[side].commit())
        else {
            continue;
        };
        if grown.is_empty() || lines.is_empty() {
            continue;
        }
        blocking(|| {
            info.types = workspace.types_of(commit);
            for pair in grown.iter().flat_map(|it| &it.pairs) {
                info.look_up(&pair[side], |symbol| lines.rows_of(symbol));
            }
        });
        for (path, text) in &mut info.files {
            *text = artifacts.mirror.text_at(commit, path).await?;
        }
    }
    for it in &mut grown {
        it.change.profile.lines = blocking(|| lines_that_gained(&it.pairs, &infos));
    }
    Ok(())
}

async fn hints(
    artifacts: Artifacts<'_>,
    (graph, [good, bad]): (&Graph, [&CommitId; 2]),
    (all, changed): (&[Counted], &BTreeSet<String>),
    sources: &Lines,
    min_growth: f64,
) -> Result<Vec<Hints>> {
    let touched = artifacts.mirror.paths_by_commit(good, bad).await?;
    let touched: Vec<(usize, Vec<PathBuf>)> =
        touched.into_iter().filter_map(|(hash, paths)| Some((graph.find(&hash)?, paths))).collect();
    let functions = all.iter().flat_map(|it| &it.lines).flatten();
    let files = files_in(functions.filter(|it| changed.contains(it.0)).map(|it| it.1));
    let (mut owners, mut wanted) = (Vec::new(), Vec::new());
    for (commit, paths) in &touched {
        let &[parent] = graph.parents_of(*commit) else { continue };
        let [parent, own] = [parent, *commit].map(|it| graph.hash(it));
        for file in paths.iter().filter_map(|it| files.get(it.to_str()?)) {
            owners.push((*commit, file.clone()));
            let ranges = [[parent, own], [parent, good], [own, bad]];
            wanted.extend(ranges.map(|it| (it.map(CommitId::clone), file.clone())));
        }
    }
    wanted.truncate(3 * MAX_EDITS);
    let hunks = artifacts.mirror.hunks(wanted).await?;
    let edit = |((commit, file), [own, earlier, later]): (_, &[Vec<_>; 3])| {
        Edit::of(commit, file, own, [earlier, later])
    };
    let edits = Vec::from_iter(owners.into_iter().zip(hunks.as_chunks().0).map(edit));

    let mut hints = Vec::new();
    for it in all {
        let mut own = blocking(|| {
            blame(&it.case, &it.pairs, it.lines.each_ref(), changed, &edits, min_growth)
        });
        let ran = BTreeSet::from_iter(it.symbols(1).filter_map(|symbol| sources.file_of(symbol)));
        let is_near = |path: &PathBuf| {
            may_act_from_afar(path) || path.to_str().is_some_and(|it| ran.contains(it))
        };
        own.near_path =
            touched.iter().filter(|it| it.1.iter().any(is_near)).map(|it| it.0).collect();
        own.leads.truncate(MAX_LEADS);
        hints.push(own);
    }
    Ok(hints)
}

/// Those that ran come first. One that the head has lost goes by the base.
fn coverage(
    changed: &BTreeSet<String>,
    all: &[Counted],
    sources: &[Lines; 2],
) -> Vec<CoveredFunction> {
    let mut functions = BTreeMap::<(String, &str), BTreeSet<&String>>::new();
    for (side, lines) in sources.iter().enumerate().rev() {
        let in_head = BTreeSet::from_iter(functions.keys().map(|it| it.0.clone()));
        let is_wanted = |name: &str| changed.contains(name) && !in_head.contains(name);
        for (symbol, file) in lines.symbols().filter(|it| is_wanted(it.0.function())) {
            functions.entry((symbol.function().to_owned(), file)).or_default();
        }
        for it in all {
            let ran = it.symbols(side).filter(|symbol| is_wanted(symbol.function()));
            for (symbol, file) in ran.filter_map(|symbol| Some((symbol, lines.file_of(symbol)?))) {
                functions.entry((symbol.function().to_owned(), file)).or_default().insert(&it.case);
            }
        }
    }
    let entry = |((function, file), cases): ((String, &str), BTreeSet<&String>)| CoveredFunction {
        function,
        file: file.to_owned(),
        cases: cases.into_iter().cloned().collect(),
    };
    let mut functions = Vec::from_iter(functions.into_iter().map(entry));
    functions.sort_by_key(|it| it.cases.is_empty());
    functions.truncate(MAX_COVERED_FUNCTIONS);
    functions
}
