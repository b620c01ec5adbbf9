//! A lab's pages and API, as one visitor meets them.

use std::collections::{BTreeMap, BTreeSet};

use regex::Regex;
use serde_json::Value;

use super::watching::curl;
use super::{Background, Lab, wait_for};

#[derive(Clone)]
pub struct Visitor {
    pub url: String,
    headers: Vec<String>,
}

impl Lab {
    pub fn visited(&self) -> (Background, Visitor) {
        let (daemon, url) = self.listening();
        (daemon, Visitor::at(&url))
    }

    pub fn visited_by_owner(&self) -> (Background, Visitor) {
        let (daemon, stranger) = self.visited();
        (daemon, stranger.following(&self.await_log("to sign in", 1)))
    }

    pub fn mail_token(&self, address: &str) -> String {
        let line = format!("tokens add mail --role mail --address {address}");
        self.run(&line).stdout.trim().to_owned()
    }

    pub fn token(&self, role: &str) -> String {
        self.run(&format!("tokens add {role} --role {role}")).stdout.trim().to_owned()
    }
}

impl Visitor {
    pub fn at(url: &str) -> Self {
        Self { url: url.to_owned(), headers: Vec::new() }
    }

    pub fn with(&self, header: &str) -> Self {
        let mut other = self.clone();
        other.headers.extend(["-H".to_owned(), header.to_owned()]);
        other
    }

    pub fn bearing(&self, token: &str) -> Self {
        self.with(&format!("Authorization: Bearer {token}"))
    }

    /// With the cookie that the lab sets for this request.
    #[track_caller]
    fn taking_cookie(&self, path: &str, options: &[&str]) -> Self {
        let answer = self.ask(path, &[options, &["--include"]].concat()).1;
        let cookie = answer.split_once("set-cookie: ").expect(&answer).1.split(';').next().unwrap();
        self.with(&format!("Cookie: {cookie}"))
    }

    #[track_caller]
    pub fn signed_in(&self, token: &str) -> Self {
        self.taking_cookie("login", &["-d", &format!("token={token}")])
    }

    /// `line` ends in the link.
    #[track_caller]
    pub fn following(&self, line: &str) -> Self {
        self.taking_cookie(&line[line.find("login?").unwrap()..], &[])
    }

    /// What its forms carry.
    pub fn form_key(&self) -> String {
        let page = self.page("");
        page.split_once("name=\"key\" value=\"").unwrap().1.split('"').next().unwrap().to_owned()
    }

    /// The status and the body.
    pub fn ask(&self, path: &str, options: &[&str]) -> (u32, String) {
        let url = format!("{}/{path}", self.url);
        let headers: Vec<&str> = self.headers.iter().map(String::as_str).collect();
        curl(&[&headers[..], &["--globoff", "--path-as-is", &url], options].concat())
    }

    pub fn get(&self, path: &str) -> (u32, String) {
        self.ask(path, &[])
    }

    pub fn post(&self, path: &str, body: &str) -> (u32, String) {
        self.ask(path, &["--data-binary", body])
    }

    #[track_caller]
    pub fn page(&self, path: &str) -> String {
        let (status, body) = self.get(path);
        assert_eq!(status, 200, "{path}: {body}");
        body
    }

    #[track_caller]
    pub fn api(&self, path: &str) -> Value {
        serde_json::from_str(&self.page(&format!("api/v1/{path}"))).unwrap()
    }

    pub fn await_idle_lab(&self) {
        wait_for("an empty queue", || {
            std::thread::sleep(std::time::Duration::from_millis(200));
            (self.api("status")["queue"] == Value::Array(Vec::new())).then_some(())
        });
    }

    /// Follows the links from the top, up to two of each shape. None may be dead.
    pub fn crawl(&self) -> BTreeMap<String, String> {
        let link = Regex::new(r#"(?:href|src)="([^"\x23]*)"#).unwrap();
        let number = Regex::new("[0-9a-f]{12,}|[0-9]+").unwrap();
        let (mut pages, mut shapes, mut waiting) =
            (BTreeMap::new(), BTreeMap::new(), BTreeSet::from([String::new()]));
        while let Some(path) = waiting.pop_first() {
            let seen = shapes.entry(number.replace_all(&path, "N").into_owned()).or_insert(0);
            if pages.contains_key(&path) || *seen == 2 {
                continue;
            }
            *seen += 1;
            let page = self.page(&path);
            let links = link
                .captures_iter(&page)
                .filter(|_| !path.contains('.') && !path.starts_with("api/"));
            let links = links.map(|it| it[1].replace("&amp;", "&"));
            waiting.extend(links.filter(|it| !it.starts_with('.') && !it.starts_with("login?")));
            pages.insert(path, page);
        }
        pages
    }
}
