//! A form as it was typed, so that a page can give it back with what is wrong with it.

use axum::body::Body;
use axum::http::StatusCode;
use axum::response::Response;
use maud::{Markup, html};
use serde::de::DeserializeOwned;
use slowhound_store::Role;
use url::form_urlencoded;

use crate::web::input::{fields_in, text_of_form};
use crate::web::refusal::{Answer, Refusal};
use crate::web::visitor::Visitor;

#[derive(Default)]
pub struct Typed {
    text: String,
    fields: Vec<(String, String)>,
    refusal: Option<Refusal>,
}

impl Typed {
    pub fn of(text: &str) -> Self {
        let fields = form_urlencoded::parse(text.as_bytes()).into_owned();
        Self {
            text: text.to_owned(),
            fields: fields.filter(|it| !it.1.trim().is_empty()).collect(),
            refusal: None,
        }
    }

    pub async fn posted(visitor: &Visitor, role: Role, body: Body) -> Answer<Self> {
        Ok(Self::of(&text_of_form(visitor, role, body).await?))
    }

    pub fn read<T: DeserializeOwned>(&self) -> Answer<T> {
        fields_in(self.text.as_bytes())
    }

    pub fn all(&self, name: &str) -> Vec<&str> {
        self.fields.iter().filter(|it| it.0 == name).map(|it| &*it.1).collect()
    }

    pub fn get(&self, name: &str) -> &str {
        self.all(name).first().copied().unwrap_or_default()
    }

    /// An error if other input would not help.
    pub fn refused(self, refusal: Refusal) -> Answer<Self> {
        match refusal.status {
            StatusCode::BAD_REQUEST | StatusCode::NOT_FOUND => {
                Ok(Self { refusal: Some(refusal), ..self })
            }
            _ => Err(refusal),
        }
    }

    pub fn alert(&self) -> Markup {
        html! { @if let Some(it) = &self.refusal { p.warning.sentence role="alert" { (it.message) } } }
    }

    /// Gives the page the refusal's status.
    pub fn mark(&self, mut page: Response) -> Response {
        self.refusal.iter().for_each(|it| *page.status_mut() = it.status);
        page
    }
}
