//! Just enough XML for files that keep their data in elements. No entity is ever declared or
//! expanded.

use quick_xml::Reader;
use quick_xml::escape::unescape;
use quick_xml::events::Event;
use slowhound_model::text;

use super::input::{Flaw, quoted};

const DEEPEST: usize = 32;
const MAX_ELEMENTS: usize = 1_000_000;

#[derive(Default)]
pub struct Element {
    pub name: String,
    pub line: usize,
    pub text: String,
    children: Vec<Element>,
}

impl Element {
    pub fn all<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Self> {
        self.children.iter().filter(move |child| child.name == name)
    }

    /// Of the first such child, on one line. Empty if there is none.
    pub fn field(&self, name: &str) -> String {
        self.all(name).next().map(|child| text::one_line(&child.text)).unwrap_or_default()
    }
}

pub fn root_of(text: &str) -> Result<Element, Flaw> {
    let mut reader = Reader::from_str(text);
    reader.config_mut().expand_empty_elements = true;
    let (mut open, mut count) = (vec![Element::default()], 0);
    let (mut line, mut read) = (1, 0);
    loop {
        let event = reader.read_event();
        let position =
            if event.is_ok() { reader.buffer_position() } else { reader.error_position() };
        let passed = text.as_bytes().get(read..position as usize).unwrap_or_default();
        (line, read) =
            (line + passed.iter().filter(|&&it| it == b'\n').count(), read + passed.len());
        let flaw = |what: &str| format!("line {line}: {what}");
        let broken = |why: &str| flaw(&format!("broken XML: {}", text::short_line(why, 160)));
        let content = match event.map_err(|cause| broken(&cause.to_string()))? {
            Event::Start(_) if open.len() > DEEPEST => {
                return Err(flaw(&format!("the XML is nested deeper than the limit of {DEEPEST}")));
            }
            Event::Start(_) if count == MAX_ELEMENTS => {
                return Err(format!("the XML has more elements than the limit of {MAX_ELEMENTS}"));
            }
            Event::Start(start) => {
                let name = start.name().as_ref().to_owned();
                open.push(Element { name, line, ..Element::default() });
                count += 1;
                continue;
            }
            Event::End(_) => {
                let closed = open.pop();
                let parent = open.last_mut().ok_or_else(|| broken("it closes too much"))?;
                parent.children.extend(closed);
                continue;
            }
            Event::DocType(_) => {
                return Err(flaw(
                    "a DOCTYPE is refused, since it could declare an entity; no result file has one",
                ));
            }
            Event::GeneralRef(name) => {
                let reference = format!("&{};", &*name);
                let unknown =
                    |_| flaw(&format!("the XML entity {} is unknown", quoted(&reference)));
                unescape(&reference).map_err(unknown)?.into_owned()
            }
            Event::Text(text) => String::from(&*text),
            Event::CData(text) => String::from(&*text),
            Event::Eof => break,
            _ => continue,
        };
        open.last_mut().into_iter().for_each(|element| element.text += &content);
    }
    let mut top = open.pop().unwrap_or_default();
    match top.children.pop() {
        _ if !open.is_empty() => Err(format!(
            "broken XML: it ends inside the {} of line {}",
            quoted(&top.name),
            top.line
        )),
        Some(root) if top.children.is_empty() && top.text.trim().is_empty() => Ok(root),
        _ => Err("broken XML: it must be one element, with nothing around it".to_owned()),
    }
}
