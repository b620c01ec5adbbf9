//! Text in a suite's file that is filled in for each case. It is Jinja, and can reach nothing.

use minijinja::{Environment, UndefinedBehavior, Value};

use super::Kind;
use crate::error::{Error, Result};
use crate::text::one_line;
use crate::yaml::{Node, Value as Yaml};

/// Some ten thousand turns of a loop.
const FUEL: u64 = 1_000_000;

#[derive(Clone, Debug)]
pub struct Template(Node);

impl Template {
    pub fn read(node: &Node) -> Result<Self> {
        node.text()?;
        let template = Self(node.clone());
        engine().template_from_str(template.source()).map_err(|cause| template.error(&cause))?;
        Ok(template)
    }

    /// Untrimmed, since a file's last line needs its end.
    fn source(&self) -> &str {
        match &self.0.value {
            Yaml::Scalar(text) => text,
            _ => "",
        }
    }

    pub fn fill(&self, values: &Value) -> Result<String, String> {
        let filled = engine().render_str(self.source(), values);
        let end = if self.source().ends_with('\n') { "\n" } else { "" };
        filled.map(|text| text + end).map_err(|cause| self.error(&cause).message)
    }

    /// None if it comes out empty.
    pub fn number(&self, values: &Value) -> Result<Option<f64>, String> {
        let text = self.fill(values)?;
        match (text.trim(), text.trim().parse::<f64>()) {
            ("", _) => Ok(None),
            (_, Ok(number)) if number >= 0.0 => Ok(Some(number)),
            (text, _) => Err(self.problem(&format!("expected a number, found `{text}`"))),
        }
    }

    /// What it has given for a set-up's key, as a job's own value would be.
    pub fn check(&self, filled: &str, key: &str, kind: Option<Kind>) -> Result<(), String> {
        let kind = kind.ok_or_else(|| self.problem(&format!("`{key}` is no key of a set-up")))?;
        kind.check(key, &self.0.with(Yaml::Scalar(filled.into()))).map_err(|it| it.message)
    }

    pub fn problem(&self, problem: &str) -> String {
        self.0.error(problem).message
    }

    fn error(&self, cause: &minijinja::Error) -> Error {
        let culprit = cause.range().and_then(|range| self.source().get(range));
        let place = culprit.map(|text| format!(" at `{}`", one_line(text))).unwrap_or_default();
        let detail = cause.detail().map(|detail| format!(": {detail}")).unwrap_or_default();
        self.0.error(format!("{}{place}{detail}", cause.kind()))
    }
}

/// A value that is not set can be asked about, but not printed.
fn engine() -> Environment<'static> {
    let mut engine = Environment::new();
    engine.set_undefined_behavior(UndefinedBehavior::SemiStrict);
    engine.set_fuel(Some(FUEL));
    engine
}
