//! A release against its base in results that came from files. They count as coverage, and blame nobody.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use slowhound_model::error::{Error, Result};
use slowhound_model::results::{Benchmark, Release, Results, System};
use slowhound_model::text::{self, format, prose};

use super::Written;
use super::cycle::Tag;
use crate::analysis::{Analysis, Options};
use crate::document::Document;

#[derive(Default)]
pub struct Imported {
    /// For each machine, the two systems' names and their comparison.
    pairs: Vec<([String; 2], Analysis)>,
    /// By suite, the benchmarks that have a number on both sides.
    pub(super) suites: BTreeMap<String, BTreeSet<String>>,
    /// Why a system of the release is compared with none.
    pub(super) gaps: Vec<String>,
}

fn is_at(system: &System, tag: &Tag) -> bool {
    let is_commit = text::is_hash(system.revision()) && tag.commit.starts_with(system.revision());
    is_commit
        || Release::of(&tag.name).zip(system.release()).is_some_and(|(tag, own)| tag.includes(&own))
}

impl Imported {
    /// For the newest of the tags that any import has.
    pub fn of_tags(results: &Results, base: &Tag, tags: &[Tag], min_effect_pct: f64) -> Self {
        let newest = tags.iter().rfind(|tag| results.systems.iter().any(|it| is_at(it, tag)));
        let of = |tag: &Tag| Vec::from_iter(results.systems.iter().filter(|it| is_at(it, tag)));
        newest
            .map(|tag| Self::of(results, (&base.name, &of(base)), &of(tag), min_effect_pct))
            .unwrap_or_default()
    }

    fn of(
        results: &Results,
        (base_name, bases): (&str, &[&System]),
        heads: &[&System],
        min_effect_pct: f64,
    ) -> Self {
        // Such as the governor in `6.12 powersave`.
        let variant = |it: &System| {
            String::from_iter(it.name.split(' ').filter(|word| Release::of(word).is_none()))
        };
        let mut imported = Self::default();
        for head in heads {
            let mut fitting =
                Vec::from_iter(bases.iter().filter(|it| it.hardware() == head.hardware()));
            if fitting.len() > 1
                || heads.iter().filter(|it| it.hardware() == head.hardware()).count() > 1
            {
                fitting.retain(|it| variant(it) == variant(head));
            }
            let outcome = match fitting[..] {
                [base] => imported.add(results, [base, head], min_effect_pct),
                [] => Err(Error::input(format!("no import has {base_name} on the same system"))),
                _ => Err(Error::input(format!("several systems could be its {base_name}"))),
            };
            imported.gaps.extend(
                outcome
                    .err()
                    .map(|why| format!("The imported {} is not compared: {why}.", head.name)),
            );
        }
        imported
    }

    fn add(&mut self, results: &Results, systems: [&System; 2], min_effect_pct: f64) -> Result<()> {
        let names = systems.map(|it| it.name.clone());
        let narrowed = |benchmark: &Benchmark| {
            let entries = names
                .iter()
                .filter_map(|name| Some((name.clone(), benchmark.entries.get(name)?.clone())));
            Some(BTreeMap::from_iter(entries))
                .filter(|it| !it.is_empty())
                .map(|entries| Benchmark { entries, ..benchmark.clone() })
        };
        let benchmarks = Vec::from_iter(results.benchmarks.iter().filter_map(narrowed));
        for it in benchmarks.iter().filter(|it| !it.derived) {
            if it.entries.values().filter_map(|entry| entry.outcome.estimate(false)).count() == 2 {
                self.suites.entry(it.suite.clone()).or_default().insert(it.name.clone());
            }
        }
        let results = Results {
            systems: systems.map(System::clone).into(),
            benchmarks,
            ..Results::default()
        };
        let options = Options { min_effect_pct, is_across_machines: true, ..Options::default() };
        self.pairs.push((names, Analysis::of(results, options)?));
        Ok(())
    }

    pub(super) fn write(&self, document: &mut Document, json: &mut Value) {
        if !self.pairs.is_empty() {
            document.heading("Imported results");
            document.paragraph(
                "These runs were not paired, so whatever else changed between them counts as a difference, \
                 and they blame no commit. A mean has the base at 100, and higher is better.",
            );
        }
        let mut entries = Vec::new();
        for ([base, head], analysis) in &self.pairs {
            document.subheading(format!("{head} against {base}"));
            analysis.add_in_short(document);
            let entry = entries.push_mut(analysis.json());
            (entry["base"], entry["head"]) = (json!(base), json!(head));
        }
        json["imported"] = entries.into();
    }

    /// For the list of what is covered, and for its JSON.
    pub(super) fn coverage(&self) -> (Vec<String>, Vec<Value>) {
        let entry = |(suite, names): (&String, &BTreeSet<String>)| {
            let line = format!("{suite}, {}: imported.", format::count(names.len(), "result"));
            (line, json!({ "suite": suite, "cases": names.len(), "about": "", "imported": true }))
        };
        self.suites.iter().map(entry).unzip()
    }

    /// For a release that no watched tree has. None if no import has it either.
    pub fn summary(
        results: &Results,
        release: &str,
        base: Option<&str>,
        min_effect_pct: f64,
        now: i64,
    ) -> Result<Option<Written>> {
        let known =
            Vec::from_iter(results.systems.iter().filter_map(|it| Some((it.release()?, it))));
        let systems_of =
            |wanted: &Release| Vec::from_iter(known.iter().filter(|it| wanted.includes(&it.0)));
        let heads = Release::of(release.trim()).map(|it| systems_of(&it)).unwrap_or_default();
        let Some(oldest) = heads.iter().map(|it| &it.0).min() else { return Ok(None) };
        let before = known.iter().filter(|it| it.0 < *oldest && !it.0.version.is_candidate());
        let is_alike = |own: &System| heads.iter().any(|it| it.1.hardware() == own.hardware());
        let newest = before.max_by_key(|it| (is_alike(it.1), &it.0)).map(|it| it.0.clone());
        let named = base.map(|it| format!("{} as ", text::one_line(it))).unwrap_or_default();
        let base = base.map_or(newest, |it| Release::of(it.trim()));
        let base = base.filter(|it| {
            !systems_of(it).is_empty() && heads.iter().all(|head| !it.includes(&head.0))
        });
        let base = base.ok_or_else(|| {
            Error::input(format!("no import has {named}a base for {}", text::one_line(release)))
                .hint(Self::advice(results).unwrap_or_default())
        })?;
        let [bases, heads] =
            [systems_of(&base), heads].map(|all| Vec::from_iter(all.iter().map(|it| it.1)));
        let imported = Self::of(results, (&base.name, &bases), &heads, min_effect_pct);

        let mut document = Document::new(&format!("Performance of {release}"));
        document.paragraph(format!(
            "This holds {release} against {}, as known on {} UTC. No watched tree has that release, so it rests \
             on imported results alone, and no finding is known.",
            base.name,
            format::time(now)
        ));
        let mut json = json!({ "release": release, "tree": null, "base": base.name, "commit": null, "tagged": false, "at": now });
        for list in [
            "tags",
            "open",
            "without_culprit",
            "owed",
            "merged",
            "fixed",
            "shift_left",
            "comparison",
            "scores",
            "trend",
            "parameters",
            "machines",
        ] {
            json[list] = json!([]);
        }
        imported.write(&mut document, &mut json);
        let (lines, suites) = imported.coverage();
        document.heading("Coverage");
        document.list_or(&[lines, imported.gaps.clone()].concat(), "Nothing.");
        let gaps = Vec::from_iter(
            imported.gaps.iter().map(|it| json!({ "machine": null, "case": null, "reason": it })),
        );
        json["coverage"] =
            json!({ "suites": suites, "heads": {}, "gaps": gaps, "unused_suites": [] });
        Ok(Some(Written { document, json, headline: "imported results".to_owned() }))
    }

    /// Which releases the imports have. None if they have none.
    pub fn advice(results: &Results) -> Option<String> {
        let releases = BTreeSet::from_iter(results.systems.iter().filter_map(System::release));
        let names = Vec::from_iter(releases.iter().rev().map(|it| &it.name));
        (!names.is_empty())
            .then(|| format!("the imports have {}", prose::some_of(&names, 6, "release")))
    }
}
