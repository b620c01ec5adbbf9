//! From a job's file to its documents, with other files pasted in and templates refused.

use crate::error::Result;
use crate::text;
use crate::yaml::{self, Entry, Node, Source, Value};

/// Each use counts, so that files which include each other twice over cannot keep us busy.
const MAX_INCLUDES: usize = 64;
const MAX_DOCUMENTS: usize = 1000;
/// In one map. Each may copy what the ones before it made.
const MAX_KEYS: usize = 256;

/// Gives the file that a name stands for in the file of the first name.
pub type Finder<'a> = &'a dyn Fn(&str, &str) -> Result<Option<Source>>;

pub struct Document {
    /// For an error about the whole of it.
    pub start: Node,
    pub entries: Vec<Entry>,
}

pub fn documents(source: Source, finder: Finder) -> Result<Vec<Document>> {
    Reader { finder, open: Vec::new(), includes: 0 }.read(source)
}

struct Reader<'a> {
    finder: Finder<'a>,
    /// The files that are being read, outermost first.
    open: Vec<String>,
    includes: usize,
}

impl Reader<'_> {
    fn read(&mut self, source: Source) -> Result<Vec<Document>> {
        self.open.push(source.name.clone());
        let mut documents: Vec<Document> = Vec::new();
        for node in yaml::documents(without_templates(source)?)? {
            let mut current = Document { start: node.with(Value::Null), entries: Vec::new() };
            for entry in node.entries()? {
                if entry.name != "<<" {
                    current.entries.push(entry.with(self.resolved(&entry.value)?));
                    continue;
                }
                // As if its text stood here: what follows lands in its last document.
                let mut included = self.include(&entry.value)?.into_iter();
                current.entries.extend(included.next().into_iter().flat_map(|first| first.entries));
                within_limit(&current.entries)?;
                documents.extend(included.map(|next| std::mem::replace(&mut current, next)));
            }
            within_limit(&current.entries)?;
            documents.push(current);
            if documents.len() > MAX_DOCUMENTS {
                return Err(node.error(format!("the job has over {MAX_DOCUMENTS} documents")));
            }
        }
        self.open.pop();
        Ok(documents)
    }

    /// With the includes below it pasted in.
    fn resolved(&mut self, node: &Node) -> Result<Node> {
        Ok(node.with(match &node.value {
            Value::List(items) => {
                Value::List(items.iter().map(|it| self.resolved(it)).collect::<Result<_>>()?)
            }
            Value::Map(entries) => {
                let mut own = Vec::new();
                for entry in entries {
                    if entry.name != "<<" {
                        own.push(entry.with(self.resolved(&entry.value)?));
                    } else if let [only] = &mut self.include(&entry.value)?[..] {
                        own.append(&mut only.entries);
                    } else {
                        let problem = "a file of several documents cannot be included under a key";
                        return Err(entry.value.error(problem));
                    }
                }
                within_limit(&own)?;
                Value::Map(own)
            }
            other => other.clone(),
        }))
    }

    /// `FILE`, or `{file: FILE, ignore: [KEY], KEY: VALUE}`.
    fn include(&mut self, node: &Node) -> Result<Vec<Document>> {
        let changes = node.entries().unwrap_or_default();
        let value_of =
            |name: &str| changes.iter().find(|entry| entry.name == name).map(|it| &it.value);
        let named = value_of("file").unwrap_or(node);
        let name = named.text()?;
        let source = (self.finder)(node.file(), name)?;
        let source = source.ok_or_else(|| {
            named.error(format!("there is no `{}` to include", text::one_line(name)))
        })?;
        if let Some(start) = self.open.iter().position(|open| *open == source.name) {
            let circle = format!("{} -> {}", self.open[start..].join(" -> "), source.name);
            return Err(named.error(format!("the includes form a loop: {circle}")));
        }
        self.includes += 1;
        if self.includes > MAX_INCLUDES {
            return Err(named.error(format!("the job has over {MAX_INCLUDES} includes")));
        }
        let ignored = value_of("ignore").map_or(&[][..], Node::items);
        let ignored = ignored.iter().map(Node::text).collect::<Result<Vec<&str>>>()?;
        let mut documents = self.read(source)?;
        let added = changes.iter().filter(|it| it.name != "file" && it.name != "ignore");
        for Document { entries, .. } in &mut documents {
            entries.retain(|entry| !ignored.contains(&&*entry.name));
            entries.extend(added.clone().cloned());
        }
        Ok(documents)
    }
}

fn within_limit(entries: &[Entry]) -> Result<()> {
    let refusal = |entry: &Entry| Err(entry.key.error(format!("a map has over {MAX_KEYS} keys")));
    entries.get(MAX_KEYS).map_or(Ok(()), refusal)
}

/// Before the parser sees them, since most are not YAML.
fn without_templates(source: Source) -> Result<Source> {
    let text = text::unix_lines(&source.text);
    for (line, number) in text.lines().zip(1..) {
        let is_comment = |&(at, _): &(usize, &str)| at == 0 || line[..at].ends_with([' ', '\t']);
        let code = &line[..line.match_indices('#').find(is_comment).map_or(line.len(), |it| it.0)];
        let is_ruby_line =
            code.starts_with('%') && !code.starts_with("%YAML") && !code.starts_with("%TAG");
        if let Some(at) = code.find("{{").or(code.find("<%")).or(is_ruby_line.then_some(0)) {
            let problem = "this is a Ruby template, and nothing in a job is ever evaluated";
            let source = Source { text: text.clone(), ..source };
            let error = source.error_at(number, code[..at].chars().count(), problem);
            return Err(error.hint("write the values out; further documents can give each its own"));
        }
    }
    Ok(source)
}
