//! Real Chromium, driven through WebDriver. It can resolve no name, so it reaches only loopback.

use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use rustix::process::{Pid, Signal, getuid, kill_process_group};
use serde_json::{Value, json};

use super::watching::curl;
use super::{Background, Lab, free_port, wait_for};

pub const ENTER: &str = "\u{e007}";
pub const TAB: &str = "\u{e004}";
pub const LEFT: &str = "\u{e012}";

pub struct Browser {
    session: String,
    driver: Background,
}

#[track_caller]
fn post(url: &str, body: &Value) -> Result<Value, String> {
    let (status, text) =
        curl(&["-H", "Content-Type: application/json", "--data-binary", &body.to_string(), url]);
    if status == 200 {
        Ok(serde_json::from_str::<Value>(&text).unwrap()["value"].take())
    } else {
        Err(text)
    }
}

impl Browser {
    pub fn start(lab: &Lab, runs_scripts: bool, width: u32) -> Self {
        let (port, mut driver) = (free_port(), Command::new("chromedriver"));
        driver.arg(format!("--port={port}")).env("TMPDIR", lab.scratch.path());
        let driver = Background::listening(driver.process_group(0).stdout(Stdio::null()), port);
        let mut arguments = vec![
            "--headless",
            "--disable-gpu",
            "--disable-quic",
            "--no-first-run",
            "--no-proxy-server",
            "--disable-background-networking",
            "--disable-component-update",
            "--disable-sync",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        ];
        arguments.extend(getuid().is_root().then_some("--no-sandbox"));
        let options = json!({
            "args": arguments,
            "prefs": { "profile.managed_default_content_settings.javascript": if runs_scripts { 1 } else { 2 } },
            "mobileEmulation": { "deviceMetrics": { "width": width, "height": 900, "pixelRatio": 1, "touch": false, "mobile": false } },
        });
        let wanted = json!({ "goog:chromeOptions": options, "goog:loggingPrefs": { "browser": "SEVERE" }, "timeouts": { "implicit": 60_000 } });
        let url = format!("http://127.0.0.1:{port}/session");
        let session = post(&url, &json!({ "capabilities": { "alwaysMatch": wanted } })).unwrap();
        Self { session: format!("{url}/{}", session["sessionId"].as_str().unwrap()), driver }
    }

    #[track_caller]
    fn order(&self, path: &str, body: Value) -> Value {
        post(&format!("{}/{path}", self.session), &body).unwrap()
    }

    pub fn open(&self, url: &str) {
        self.order("url", json!({ "url": url }));
    }

    pub fn go_back(&self) {
        self.order("back", json!({}));
    }

    /// The driver's scripts run even where a page's do not.
    pub fn value(&self, expression: &str) -> Value {
        let script = json!({ "script": format!("return {expression}"), "args": [] });
        wait_for("a page", || post(&format!("{}/execute/sync", self.session), &script).ok())
    }

    pub fn count(&self, selector: &str) -> u64 {
        self.value(&format!("document.querySelectorAll({}).length", json!(selector)))
            .as_u64()
            .unwrap()
    }

    #[track_caller]
    pub fn await_text(&self, part: &str) {
        let shows = format!(
            "document.readyState == 'complete' && document.body.innerText.includes({})",
            json!(part)
        );
        wait_for(part, || (self.value(&shows) == true).then_some(()));
    }

    #[track_caller]
    fn find(&self, selector: &str) -> Value {
        self.order("element", json!({ "using": if selector.starts_with("//") { "xpath" } else { "css selector" }, "value": selector }))
    }

    #[track_caller]
    fn on(&self, selector: &str, path: &str, body: Value) {
        let element = self.find(selector);
        let id = element.as_object().unwrap().values().next().unwrap().as_str().unwrap();
        self.order(&format!("element/{id}/{path}"), body);
    }

    /// The link or the button that reads so, and waits for a page that shows `then`.
    #[track_caller]
    pub fn press(&self, label: &str, then: &str) {
        let selector = format!("//*[self::a or self::button][contains(., '{label}')]");
        self.on(&selector, "click", json!({}));
        self.await_text(then);
    }

    #[track_caller]
    pub fn write(&self, selector: &str, text: &str) {
        self.on(selector, "value", json!({ "text": text }));
    }

    /// Presses the mouse on one element, and lets go on another.
    pub fn drag(&self, from: &str, to: &str) {
        let onto =
            |it: &str| json!({ "type": "pointerMove", "origin": self.find(it), "x": 0, "y": 0 });
        let steps = json!([onto(from), { "type": "pointerDown", "button": 0 }, onto(to), { "type": "pointerUp", "button": 0 }]);
        let mouse = json!({ "type": "pointer", "id": "mouse", "actions": steps });
        self.order("actions", json!({ "actions": [mouse] }));
    }

    /// What failed to load, broke the page's policy, or was thrown.
    pub fn errors(&self) -> Value {
        self.order("se/log", json!({ "type": "browser" }))
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _ = kill_process_group(Pid::from_child(self.driver.0.as_ref().unwrap()), Signal::KILL);
    }
}
