//! Small pieces that several pages have.

use maud::{Markup, html};
use slowhound_model::finding::Kind;
use slowhound_model::text::{format, short_hash};
use url::form_urlencoded::{self, Serializer};

use crate::web::visitor::Visitor;

/// Without the parameters that are empty.
pub fn address(path: &str, parameters: &[(&str, &str)]) -> String {
    let given = parameters.iter().filter(|it| !it.1.is_empty());
    match Serializer::new(String::new()).extend_pairs(given).finish() {
        query if query.is_empty() => path.to_owned(),
        query => format!("{path}?{query}"),
    }
}

/// At `path`, with this page's parameters and these changes.
pub fn changed(visitor: &Visitor, path: &str, changes: &[(&str, &str)]) -> String {
    let own: Vec<_> = form_urlencoded::parse(visitor.query.as_bytes()).collect();
    let kept =
        own.iter().map(|it| (&*it.0, &*it.1)).filter(|it| changes.iter().all(|new| new.0 != it.0));
    address(path, &kept.chain(changes.iter().copied()).collect::<Vec<_>>())
}

pub fn pager(visitor: &Visitor, cursor: Option<i64>, next: Option<i64>) -> Markup {
    let at = |cursor: &str| changed(visitor, &visitor.path, &[("cursor", cursor)]);
    html! {
        @if cursor.or(next).is_some() {
            nav.pager aria-label="Pages" {
                @if cursor.is_some() { a href=(at("")) { "← First page" } }
                @if let Some(next) = next { a rel="next" href=(at(&next.to_string())) { "Next page →" } }
            }
        }
    }
}

/// A heading that starts with `>` is of numbers.
pub fn table(class: &str, headings: &[&str], rows: Markup) -> Markup {
    html! {
        div.table { table class={ "full " (class) } {
            thead { tr { @for heading in headings {
                th.number[heading.starts_with('>')] scope="col" { (heading.trim_start_matches('>')) }
            } } }
            tbody { (rows) }
        } }
    }
}

pub fn empty(what: &str, advice: Markup) -> Markup {
    html! { div.empty { strong { (what) } p { (advice) } } }
}

pub fn badge(word: &str) -> Markup {
    html! { span class={ "badge is-" (word) } { (word) } }
}

pub fn hash(commit: &str) -> Markup {
    html! { code title=(commit) { (short_hash(commit)) } }
}

/// Only a name if the lab no longer has it, or the visitor may not see it.
pub fn machine_link(visitor: &Visitor, name: &String) -> Markup {
    html! { @if visitor.view.require_machine(name).is_ok() { a href={ "machines/" (name) } { (name) } } @else { (name) } }
}

pub fn time(since_1970: i64) -> Markup {
    html! { time { (format::time(since_1970)) } }
}

pub fn change(kind: Kind, change_pct: Option<f64>) -> Markup {
    let class = if kind == Kind::Improvement { "improvement" } else { "regression" };
    html! { span class=(class) title=(kind.word()) { (change_pct.map_or_else(|| kind.word().to_owned(), format::change)) } }
}

pub fn fact(name: &str, value: Markup) -> Markup {
    html! { div { dt { (name) } dd { (value) } } }
}

/// A share of its track, from 0 to 1.
pub fn meter(class: &str, share: f64) -> Markup {
    html! { span class={ "meter " (class) } aria-hidden="true" { i style=(format!("width:{:.1}%", 100.0 * share.clamp(0.0, 1.0))) {} } }
}

pub fn form(visitor: &Visitor, action: &str, fields: Markup) -> Markup {
    html! { form.inline method="post" action=(action) { input type="hidden" name="key" value=(visitor.form_key); (fields) } }
}

pub fn button(visitor: &Visitor, action: &str, label: &str) -> Markup {
    form(visitor, action, html! { button { (label) } })
}

pub fn owners_only(visitor: &Visitor, to: &str) -> Markup {
    html! { p.faint { a href=(sign_in_address(visitor)) { "Sign in" } " with an owner's token to " (to) "." } }
}

pub fn field(label: &str, name: &str, value: &str, example: &str) -> Markup {
    html! { label { span { (label) } input name=(name) value=(value) placeholder=(example) autocapitalize="off" spellcheck="false"; } }
}

/// An empty option reads "any".
pub fn choice<S: AsRef<str>>(
    label: &str,
    name: &str,
    chosen: &str,
    options: impl IntoIterator<Item = S>,
) -> Markup {
    html! {
        label { span { (label) } select name=(name) {
            @for option in options {
                @let option = option.as_ref();
                option value=(option) selected[option == chosen] { @if option.is_empty() { "any" } @else { (option) } }
            }
        } }
    }
}

/// Of a document that the API has at `path`.
pub fn downloads(visitor: &Visitor, path: &str) -> Markup {
    html! {
        @for (format, name) in [("html", "HTML"), ("markdown", "Markdown"), ("text", "Text"), ("json", "JSON")] {
            a href=(changed(visitor, path, &[("format", format)])) { (name) }
        }
    }
}

/// Of the page that the visitor is on. A form posts to its page's address with one more part.
pub fn own_address(visitor: &Visitor) -> String {
    match &*visitor.query {
        _ if visitor.is_posting => visitor.path.rsplit_once('/').map_or("", |it| it.0).to_owned(),
        "" => visitor.path.clone(),
        query => format!("{}?{query}", visitor.path),
    }
}

pub fn sign_in_address(visitor: &Visitor) -> String {
    let next = Some(own_address(visitor)).filter(|_| visitor.path != "login");
    address("login", &[("next", &next.unwrap_or_default())])
}
