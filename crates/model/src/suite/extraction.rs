//! The `metrics`, `skip` and `fail` of a suite's file: from its output to a reading.

use std::collections::BTreeMap;

use minijinja::Value;
use minijinja::value::Serde;
use regex::{Captures, Regex, RegexBuilder};
use slowhound_stats::{Better, median};

use super::reading::{Metric, Reading};
use super::template::Template;
use super::transcript::Execution;
use crate::error::{Error, Result};
use crate::yaml::{Fields, Node};

pub const METRIC_KEYS: [&str; 8] =
    ["name", "pattern", "json", "value", "unit", "better", "combine", "headline"];

type Combine = fn(Vec<f64>) -> f64;

pub struct Extraction {
    skip: Option<Node>,
    fail: Option<Node>,
    rules: Vec<Rule>,
}

/// Patterns stay text until they are used, since most commands use none.
struct Rule {
    name: Template,
    /// With `*` for what the output fills in.
    shape: String,
    pattern: Option<Node>,
    json: Option<String>,
    value: Option<Template>,
    unit: Template,
    better: Template,
    /// Both, unless the output decides either.
    kind: Option<(String, Better)>,
    combine: Combine,
    is_headline: bool,
}

impl Extraction {
    pub fn of(fields: &Fields) -> Result<Self> {
        let rules = fields.required("metrics")?;
        if rules.items().is_empty() {
            return Err(rules.error("a suite needs at least one metric"));
        }
        let (skip, fail) = (fields.optional("skip", checked)?, fields.optional("fail", checked)?);
        let mut rules = rules.items().iter().map(Rule::read).collect::<Result<Vec<_>>>()?;
        if !rules.iter().any(|rule| rule.is_headline) {
            rules.iter_mut().for_each(|rule| rule.is_headline = true);
        }
        Ok(Self { skip, fail, rules })
    }

    /// Those marked so, or else all.
    pub fn headlines(&self, suite: &str) -> Vec<String> {
        let rules = self.rules.iter().filter(|rule| rule.is_headline);
        rules.map(|rule| format!("{suite}.{}", rule.shape)).collect()
    }

    pub fn kinds(&self, suite: &str) -> Vec<(String, String, Better)> {
        let kind = |rule: &Rule| {
            rule.kind.clone().map(|it| (format!("{suite}.{}", rule.shape), it.0, it.1))
        };
        self.rules.iter().filter_map(kind).collect()
    }

    /// The error says why the run has failed.
    pub fn read(&self, suite: &str, executions: &[Execution]) -> Result<Reading, String> {
        let compile =
            |node: &Option<Node>| node.as_ref().map(compiled).transpose().map_err(|it| it.message);
        let line_with = |sign: Regex| {
            executions.iter().flat_map(|it| it.output.lines()).find(|line| sign.is_match(line))
        };
        if let Some(line) = compile(&self.skip)?.and_then(line_with) {
            return Ok(Reading::skipped(line));
        } else if let Some(line) = compile(&self.fail)?.and_then(line_with) {
            return Err(line.to_owned());
        }
        let mut is_answered = vec![false; executions.len()];
        let mut metrics = Vec::new();
        for rule in &self.rules {
            let (pattern, mut found) = (compile(&rule.pattern)?, Vec::<(Metric, Vec<f64>)>::new());
            for (execution, is_answered) in executions.iter().zip(&mut is_answered) {
                for metric in rule.apply(suite, pattern.as_ref(), execution)? {
                    *is_answered |= rule.is_headline;
                    match found.iter_mut().find(|known| known.0.name == metric.name) {
                        Some(known) => known.1.push(metric.value),
                        None => found.push((metric.clone(), vec![metric.value])),
                    }
                }
            }
            for (metric, values) in found {
                // One dead copy must not pass for a slow one.
                if let Some(value) = values.iter().find(|&&it| it <= 0.0 && rule.is_headline) {
                    return Err(format!("{} is {value}", metric.name));
                }
                metrics.push(Metric { value: (rule.combine)(values), ..metric });
            }
        }
        if executions.is_empty() || is_answered.contains(&false) {
            return Err(format!("no whole result in {suite}'s output"));
        }
        Ok(Reading::of(metrics))
    }
}

fn checked(node: &Node) -> Result<Node> {
    groups_in(node).map(|_| node.clone())
}

fn groups_in(pattern: &Node) -> Result<usize> {
    let parsed = regex_syntax::Parser::new().parse(pattern.text()?);
    let parsed = parsed.map_err(|cause| bad_pattern(pattern, &cause.to_string()))?;
    Ok(parsed.properties().explicit_captures_len())
}

fn compiled(node: &Node) -> Result<Regex> {
    let built = RegexBuilder::new(node.text()?).multi_line(true).build();
    built.map_err(|cause| bad_pattern(node, &cause.to_string()))
}

fn bad_pattern(node: &Node, cause: &str) -> Error {
    let why = cause.lines().last().unwrap_or_default().trim_start_matches("error: ");
    node.error(format!("this is no regular expression: {why}"))
}

impl Rule {
    fn read(node: &Node) -> Result<Self> {
        let fields = Fields::of(node, &METRIC_KEYS)?;
        let (name, better) = (fields.required("name")?, fields.required("better")?);
        let directions = [("higher", Better::Higher), ("lower", Better::Lower)];
        let fixed =
            (!better.text()?.contains('{')).then(|| better.choice("direction", &directions));
        let unit = Some(fields.required("unit")?.string()?).filter(|unit| !unit.contains('{'));
        let combine = fields.optional("combine", |node| {
            let ways: [(&str, Combine); 5] = [
                ("mean", mean),
                ("median", median),
                ("sum", |values| values.iter().sum()),
                ("min", |values| values.into_iter().fold(f64::INFINITY, f64::min)),
                ("max", |values| values.into_iter().fold(0.0, f64::max)),
            ];
            node.choice("way to combine", &ways)
        })?;
        let text = name.text()?;
        let rule = Self {
            name: Template::read(name)?,
            shape: match text.find('{').zip(text.rfind('}')).filter(|(start, end)| start < end) {
                Some((start, end)) => format!("{}*{}", &text[..start], &text[end + 1..]),
                None => text.to_owned(),
            },
            pattern: fields.optional("pattern", checked)?,
            json: fields.optional("json", Node::string)?,
            value: fields.optional("value", Template::read)?,
            unit: Template::read(fields.required("unit")?)?,
            better: Template::read(better)?,
            kind: unit.zip(fixed.transpose()?),
            combine: combine.unwrap_or(mean),
            is_headline: fields.flag("headline")?.unwrap_or(false),
        };
        match (&rule.pattern, &rule.json, &rule.value) {
            (None, None, None) => {
                Err(node.error("a metric needs a `pattern`, a `json` path or a `value`"))
            }
            (Some(pattern), Some(_), _) => {
                Err(pattern.error("a metric has a `pattern` or a `json` path, not both"))
            }
            (Some(pattern), _, None) if groups_in(pattern)? == 0 => {
                Err(pattern
                    .error("the pattern needs a group, such as ([0-9.]+), around the number"))
            }
            _ => Ok(rule),
        }
    }

    /// One metric for each place where it is found.
    fn apply(
        &self,
        suite: &str,
        pattern: Option<&Regex>,
        execution: &Execution,
    ) -> Result<Vec<Metric>, String> {
        let Execution { command_line, output, elapsed, .. } = execution;
        let finds: Vec<BTreeMap<&str, Value>> = match (pattern, &self.json) {
            (Some(pattern), _) => {
                pattern.captures_iter(output).map(|found| groups_of(pattern, &found)).collect()
            }
            (_, Some(path)) => {
                let pointer = format!("/{}", path.replace('.', "/"));
                let with_number = |report: &serde_json::Value| {
                    let number = Value::from(report.pointer(&pointer)?.as_f64()?);
                    Some([("value", number), ("json", Value::from(Serde(report)))].into())
                };
                json_in(output).iter().filter_map(with_number).collect()
            }
            _ => elapsed.iter().map(|_| BTreeMap::new()).collect(),
        };
        let metric = |mut found: BTreeMap<&str, Value>| {
            found.insert("command", Value::from(shlex::split(command_line).unwrap_or_default()));
            found.extend(elapsed.map(|time| ("seconds", Value::from(time.as_secs_f64()))));
            let own = found.get("value").cloned().unwrap_or_default();
            let found = Value::from(found);
            let value = match &self.value {
                Some(template) => template.number(&found)?,
                None => own.to_string().parse().ok().filter(|number: &f64| number.is_finite()),
            };
            let name = format!("{suite}.{}", self.name.fill(&found)?);
            let better = match self.better.fill(&found)?.trim() {
                "higher" => Better::Higher,
                "lower" => Better::Lower,
                other => return Err(self.better.problem(&format!("`{other}` is no direction"))),
            };
            let value = value.ok_or_else(|| format!("{name} is `{own}`, which is no number"))?;
            Ok(Metric::new(name, value, &self.unit.fill(&found)?, better))
        };
        finds.into_iter().map(metric).collect()
    }
}

/// The first group without a name is `value`. A group that holds a number is one.
fn groups_of<'a>(pattern: &'a Regex, found: &Captures) -> BTreeMap<&'a str, Value> {
    let mut groups = BTreeMap::new();
    for (name, group) in pattern.capture_names().zip(found.iter()).skip(1) {
        if let Some(text) = group.map(|group| group.as_str()) {
            let number =
                text.parse::<u64>().map(Value::from).or(text.parse::<f64>().map(Value::from));
            groups.entry(name.unwrap_or("value")).or_insert(number.unwrap_or_else(|_| text.into()));
        }
    }
    groups
}

fn mean(values: Vec<f64>) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

/// The whole JSON objects that start a line, among other text. If the last is cut off, none.
pub fn json_in(output: &str) -> Vec<serde_json::Value> {
    let (mut objects, mut rest) = (Vec::new(), output);
    while !rest.is_empty() {
        let mut length = rest.find('\n').map_or(rest.len(), |end| end + 1);
        if rest.starts_with('{') {
            let mut values = serde_json::Deserializer::from_str(rest).into_iter();
            match values.next() {
                Some(Ok(object)) => {
                    objects.push(object);
                    length = values.byte_offset();
                }
                // A note may start with a brace too, but goes wrong in its first line.
                Some(Err(cause)) if cause.is_eof() || cause.line() > 1 => return Vec::new(),
                _ => {}
            }
        }
        rest = &rest[length..];
    }
    objects
}
