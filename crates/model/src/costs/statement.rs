//! Which members of structures a line of C names.
//!
//! Debug information has an instruction's line, but not what it touches. The line says that, as in
//! `&current->sighand->siglock`, and the structures' layouts make offsets of it.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;

use super::types::{Member, MemberKind, Types};

/// A statement whose parentheses are open goes on for at most so many.
const MAX_LINES: usize = 5;
const MAX_TOKENS: usize = 200;

/// How far above a statement a variable's declaration is looked for.
const MAX_FUNCTION_LINES: usize = 1000;

/// An expression that can be read in more ways, as `f()->lock` can, says nothing.
const MAX_READINGS: usize = 3;

const QUALIFIERS: [&str; 6] = ["*", "const", "volatile", "__rcu", "__percpu", "__user"];

/// A member that a statement names, in the outermost structure that the expression shows.
#[derive(Clone, Copy)]
pub struct Operand<'a> {
    pub structure: &'a str,
    pub offset: u64,
    pub member: &'a Member,
    /// With `&` before it.
    pub is_address: bool,
}

pub struct Statement<'a> {
    pub tokens: Vec<&'a str>,
    /// Up to its own first.
    lines: &'a [&'a str],
}

/// Without comments and strings. The kernel's style has a space only after a binary `&`.
fn tokens_in(line: &str) -> impl Iterator<Item = &str> {
    static TOKEN: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r#"(?-u:\w)+|->|&[&= ]|"[^"]*"|/\*.*?(\*/|$)|//.*|\S"#).ok());
    let all = TOKEN.iter().flat_map(move |it| it.find_iter(line)).map(|it| it.as_str());
    all.filter(|it| !it.starts_with('"') && !it.starts_with("/*") && !it.starts_with("//"))
        .take(MAX_TOKENS)
}

fn is_name(token: &str) -> bool {
    token.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
}

fn depth_of(token: &str) -> i32 {
    i32::from(matches!(token, "(" | "[")) - i32::from(matches!(token, ")" | "]"))
}

/// How many tokens the group has that starts with the first, from either end.
fn length_of_group<'a>(tokens: impl Iterator<Item = &'a &'a str>) -> usize {
    let mut depth = 0;
    1 + tokens
        .take_while(|it| {
            depth += depth_of(it);
            depth != 0
        })
        .count()
}

/// The structure that these tokens end in the name of.
fn type_in<'t>(tokens: &[&str], types: &'t Types) -> Option<&'t str> {
    match tokens {
        [.., keyword @ ("struct" | "union"), name] => types.find(&format!("{keyword} {name}")),
        [.., name] => types.find(name),
        [] => None,
    }
}

impl<'a> Statement<'a> {
    /// `line` counts from 1.
    pub fn at(file: &'a [&'a str], line: u32) -> Option<Self> {
        let (lines, mut tokens) = (file.get(..line as usize)?, Vec::new());
        for line in file[lines.len().checked_sub(1)?..].iter().take(MAX_LINES) {
            tokens.extend(tokens_in(line));
            if tokens.iter().map(|it| depth_of(it)).sum::<i32>() <= 0 {
                break;
            }
        }
        Some(Self { tokens, lines })
    }

    pub fn operands<'t>(&self, types: &'t Types) -> Vec<Operand<'t>> {
        let (tokens, mut operands) = (&self.tokens, Vec::new());
        let is_member =
            |at: usize| matches!(tokens.get(at..at + 2), Some(["->" | ".", name]) if is_name(name));
        let mut taken = BTreeSet::new();
        for first in (1..tokens.len()).filter(|&it| is_member(it)) {
            let (mut at, mut steps) = (first, Vec::new());
            while !taken.contains(&at) && (is_member(at) || tokens.get(at) == Some(&"[")) {
                taken.insert(at);
                steps.push((tokens[at], tokens.get(at + 1).copied().unwrap_or_default()));
                at += if is_member(at) { 2 } else { length_of_group(tokens[at..].iter()) };
            }
            if steps.is_empty() {
                continue;
            }
            let (mut before, mut is_variable) = (&tokens[..first], true);
            while let [.., last @ ("]" | ")")] = before {
                is_variable &= *last == "]";
                before =
                    &before[..before.len().saturating_sub(length_of_group(before.iter().rev()))];
            }
            let (root, before) = match before {
                [rest @ .., name] if is_name(name) => (Some(*name).filter(|_| is_variable), rest),
                _ => (None, before),
            };
            let follow = |start| follow(start, &steps, before.last() == Some(&"&"), types);
            let readings = match root.and_then(|it| self.type_of(it, types)) {
                Some(structure) => Vec::from_iter(follow(structure)),
                None => types.structures.keys().filter_map(|it| follow(it)).collect(),
            };
            // Those of `f()->mm->lock` are many for `mm`, and agree on `lock`.
            for step in 0..readings.iter().map(Vec::len).max().unwrap_or(0) {
                let mut own =
                    Vec::from_iter(readings.iter().filter_map(|it| it.get(step).copied()));
                own.sort_by_key(|it| (it.structure, it.offset));
                own.dedup_by_key(|it| (it.structure, it.offset));
                operands.extend(own.iter().filter(|_| own.len() <= MAX_READINGS));
            }
        }
        operands
    }

    /// By its nearest declaration in the function.
    fn type_of<'t>(&self, variable: &str, types: &'t Types) -> Option<&'t str> {
        let function = self.lines.iter().rev().take_while(|it| !it.starts_with('}'));
        function.take(MAX_FUNCTION_LINES).filter(|it| it.contains(variable)).find_map(|line| {
            let tokens = Vec::from_iter(tokens_in(line).filter(|it| !QUALIFIERS.contains(it)));
            let mut places = tokens.iter().enumerate().filter(|it| *it.1 == variable);
            places.find_map(|(at, _)| match tokens[..at] {
                ["struct" | "union", .., ","] => type_in(&tokens[..2], types),
                [.., "struct" | "union"] => None,
                ref before => type_in(before, types),
            })
        })
    }
}

/// One for each pointer that is loaded on the way, and one for the end. None if the structure does
/// not fit the steps.
fn follow<'t>(
    start: &'t str,
    steps: &[(&str, &str)],
    is_address: bool,
    types: &'t Types,
) -> Option<Vec<Operand<'t>>> {
    let (mut operands, mut kind) = (Vec::<Operand>::new(), None::<&MemberKind>);
    for &(operator, name) in steps {
        let (within, outer) = match (kind, operator) {
            (None, _) => (start, None),
            (Some(MemberKind::Embedded(inner)), ".") => {
                // Where an array's element lies is not known, so it counts as an object of its own.
                let is_element = |it: &Operand| matches!(it.member.kind, MemberKind::Array(_));
                (&**inner, operands.pop_if(|it| !is_element(it)))
            }
            (Some(MemberKind::Pointer(inner)), "->" | ".") => (&**inner, None),
            (Some(MemberKind::Array(element)), "[") => {
                kind = Some(&**element);
                continue;
            }
            (Some(_), "[") => continue,
            _ => return Some(operands).filter(|_| kind == Some(&MemberKind::Scalar)),
        };
        let member = types.member(within, name)?;
        let (structure, offset) = outer.map_or((within, 0), |it| (it.structure, it.offset));
        let offset = offset + u64::from(member.offset);
        operands.push(Operand { structure, offset, member, is_address: false });
        kind = Some(&member.kind);
    }
    operands.last_mut()?.is_address = is_address;
    Some(operands)
}
