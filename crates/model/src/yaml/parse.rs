//! From the parser's events to nodes, with aliases and merge keys resolved.

use std::collections::HashMap;
use std::sync::Arc;

use granit_parser::{Event, Marker, Parser, ScalarStyle};

use super::node::{Entry, Node, Source, Value};
use crate::error::Result;
use crate::text;

/// Counts what aliases expand to, which stops an alias bomb.
const MAX_NODES: usize = 200_000;
/// A long text counts as several values, since its readers copy it for each alias.
const BYTES_IN_A_VALUE: usize = 64;
const MAX_DEPTH: usize = 32;

pub fn documents(mut source: Source) -> Result<Vec<Node>> {
    // Text that was pasted from a page has no-break spaces, which YAML takes for letters.
    source.text = text::unix_lines(&source.text).replace(['\u{a0}', '\u{2007}', '\u{202f}'], " ");
    let source = Arc::new(source);
    let mut tree = TreeBuilder { source: Arc::clone(&source), ..TreeBuilder::default() };
    // It would hold comments back, and refuse a long run of them.
    let options = granit_parser::options! { emit_comments: false };
    for item in Parser::new_from_str_with_options(&source.text, options) {
        match item {
            Ok((event, span)) => tree.take(event, &span.start)?,
            Err(error) => return Err(tree.node(Value::Null, error.marker()).error(error.info())),
        }
    }
    if tree.documents.is_empty() {
        tree.documents.push(tree.node(Value::Null, &Marker::new(0, 1, 0)));
    }
    Ok(tree.documents)
}

pub fn single_document(source: Source) -> Result<Node> {
    let mut documents = documents(source)?;
    let first = documents.iter().position(|d| !d.is_null()).unwrap_or(0);
    match documents[first + 1..].iter().find(|d| !d.is_null()) {
        Some(second) => Err(second.error("this file takes one document, and here is a second")),
        None => Ok(documents.swap_remove(first)),
    }
}

/// A list or a map whose end has not been seen.
struct Open {
    node: Node,
    children: Vec<Node>,
    anchor: usize,
    nodes_before: usize,
}

#[derive(Default)]
struct TreeBuilder {
    source: Arc<Source>,
    open: Vec<Open>,
    /// Each anchored node, with the number of nodes in it.
    anchors: HashMap<usize, (Node, usize)>,
    nodes: usize,
    documents: Vec<Node>,
}

impl TreeBuilder {
    fn node(&self, value: Value, at: &Marker) -> Node {
        let source = Arc::clone(&self.source);
        Node { value, source, line: at.line(), column: at.col(), key: None }
    }

    fn take(&mut self, event: Event<'_>, at: &Marker) -> Result<()> {
        let here = self.node(Value::Null, at);
        match event {
            Event::Scalar { value, style, anchor_id, .. } => {
                let is_null = matches!(style, ScalarStyle::Plain { .. })
                    && matches!(&*value, "" | "~" | "null" | "Null" | "NULL");
                if value.chars().any(|c| c == '\0') {
                    return Err(here.error("a value cannot hold a NUL character"));
                }
                let size = 1 + value.len() / BYTES_IN_A_VALUE;
                let node = if is_null { here } else { self.node(Value::Scalar(value.into()), at) };
                self.nodes += size;
                self.finish(node, anchor_id, size);
            }
            Event::Alias { anchor_id, .. } => {
                let (node, size) = self.anchors.get(&anchor_id).ok_or_else(|| {
                    here.error("this alias stands inside the value that it names")
                })?;
                self.nodes += size;
                if self.nodes > MAX_NODES {
                    return Err(here.error(format!("aliases expand to over {MAX_NODES} values")));
                }
                if self.open.len() + depth(node) > MAX_DEPTH {
                    return Err(here.error(format!("nested over {MAX_DEPTH} deep")));
                }
                self.finish(node.clone(), 0, 0);
            }
            Event::SequenceStart { anchor_id, .. } | Event::MappingStart { anchor_id, .. } => {
                if self.open.len() == MAX_DEPTH {
                    return Err(here.error(format!("nested over {MAX_DEPTH} deep")));
                }
                self.open.push(Open {
                    node: here,
                    children: Vec::new(),
                    anchor: anchor_id,
                    nodes_before: self.nodes,
                });
                self.nodes += 1;
            }
            Event::SequenceEnd { .. } => self.close(|children| Ok(Value::List(children)))?,
            Event::MappingEnd { .. } => self.close(map_of)?,
            _ => {}
        }
        Ok(())
    }

    fn close(&mut self, value_of: fn(Vec<Node>) -> Result<Value>) -> Result<()> {
        if let Some(mut open) = self.open.pop() {
            open.node.value = value_of(open.children)?;
            self.finish(open.node, open.anchor, self.nodes - open.nodes_before);
        }
        Ok(())
    }

    fn finish(&mut self, node: Node, anchor: usize, size: usize) {
        if anchor != 0 {
            self.anchors.insert(anchor, (node.clone(), size));
        }
        match self.open.last_mut() {
            Some(parent) => parent.children.push(node),
            None => self.documents.push(node),
        }
    }
}

fn depth(node: &Node) -> usize {
    let below = match &node.value {
        Value::List(items) => items.iter().map(depth).max(),
        Value::Map(entries) => entries.iter().map(|entry| depth(&entry.value)).max(),
        _ => None,
    };
    below.map_or(0, |deepest| deepest + 1)
}

/// LKP's include, which looks like a merge key. It is left to the reader of jobs.
fn names_a_file(node: &Node) -> bool {
    match &node.value {
        Value::Scalar(_) => true,
        Value::Map(entries) => entries.iter().any(|entry| entry.name == "file"),
        _ => false,
    }
}

/// `children` alternate between keys and values.
fn map_of(children: Vec<Node>) -> Result<Value> {
    let (mut own, mut merged) = (Vec::new(), Vec::new());
    let mut children = children.into_iter();
    while let (Some(key), Some(value)) = (children.next(), children.next()) {
        let name = key.string()?;
        if name != "<<" || names_a_file(&value) {
            own.push(Entry { name, key, value });
            continue;
        }
        for item in value.items() {
            let Value::Map(entries) = &item.value else {
                return Err(item.error("`<<` takes an alias, or one file"));
            };
            merged.extend(entries.iter().cloned());
        }
    }
    let mut seen: std::collections::HashSet<String> =
        own.iter().map(|entry| entry.name.clone()).collect();
    merged.retain(|entry| seen.insert(entry.name.clone()));
    merged.append(&mut own);
    Ok(Value::Map(merged))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Result<Node> {
        single_document(Source { name: "f.yaml".into(), text: text.into() })
    }

    #[test]
    fn a_syntax_error_is_shown_at_its_line() {
        let message = read("a: 1\nb: c: d\n").unwrap_err().message;
        assert!(message.starts_with("f.yaml:2:5: "), "{message}");
        assert!(message.ends_with("\n  2 | b: c: d\n    |     ^"), "{message}");
    }

    #[test]
    fn a_byte_order_mark_and_crlf_change_nothing() {
        let node = read("\u{feff}a: 1\r\nb: y\r\n").unwrap();
        let entries = node.entries().unwrap();
        assert_eq!((&*entries[0].name, entries[1].value.text()), ("a", Ok("y")));
    }

    #[test]
    fn a_no_break_space_is_a_space_unless_it_is_escaped() {
        let node = read("a:\n\u{a0}\u{a0}b:\u{a0}1\u{202f}\nc: \"\\u00a0\"").unwrap();
        let entries = node.entries().unwrap();
        assert_eq!(entries[0].value.entries().unwrap()[0].value.text(), Ok("1"));
        assert!(matches!(&entries[1].value.value, Value::Scalar(it) if &**it == "\u{a0}"));
    }

    #[test]
    fn a_key_of_ones_own_beats_a_merged_one() {
        let node = read("a: &x {p: 1, q: 2}\nb: {q: 3, <<: *x}").unwrap();
        let merged = node.entries().unwrap()[1].value.entries().unwrap();
        let pairs: Vec<_> = merged.iter().map(|e| (&*e.name, e.value.text().unwrap())).collect();
        assert_eq!(pairs, [("p", "1"), ("q", "3")]);
    }

    #[test]
    fn an_alias_bomb_and_deep_nesting_are_refused() {
        let mut bomb = "k0: &k0 [a, a, a, a, a, a, a, a]\n".to_owned();
        let mut chain = "k0: &k0 [a]\n".to_owned();
        for level in 1..40 {
            let alias = format!("*k{}", level - 1);
            bomb += &format!("k{level}: &k{level} [{}]\n", [&*alias; 8].join(", "));
            chain += &format!("k{level}: &k{level} [{alias}]\n");
        }
        assert!(read(&bomb).unwrap_err().message.contains("aliases expand"));
        assert!(read(&chain).unwrap_err().message.contains("nested over"));
        assert!(read(&"[".repeat(100_000)).is_err());
    }
}
