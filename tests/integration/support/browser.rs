//! Headless Chromium, through WebDriver.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use reqwest::Method;
use serde_json::{Value as Json, json};

use super::http::{request, send};
use super::{eventually, server_setting};

/// WebDriver's codes for these keys.
pub const ENTER: &str = "\u{e007}";
pub const TAB: &str = "\u{e004}";

pub struct Browser {
    driver: Child,
    session: String,
}

impl Browser {
    pub fn open() -> Self {
        let mut driver =
            Command::new("chromedriver").arg("--port=0").stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let mut lines = BufReader::new(driver.stdout.take().unwrap()).lines().map_while(Result::ok);
        let started = lines.find(|line| line.contains("started successfully")).unwrap();
        std::thread::spawn(move || lines.count());
        let base = format!("http://127.0.0.1:{}/session", started.trim_end_matches('.').rsplit(' ').next().unwrap());
        let quiet = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update \
            --disable-sync --no-proxy-server --disable-dev-shm-usage --hide-scrollbars";
        let mut arguments: Vec<&str> = quiet.split_whitespace().collect();
        arguments.push("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1");
        // Chromium can't use its sandbox as root.
        if Command::new("id").arg("-u").output().unwrap().stdout == b"0\n" {
            arguments.push("--no-sandbox");
        }
        let wanted = json!({"capabilities": {"alwaysMatch": {"goog:chromeOptions": {"args": arguments}, "goog:loggingPrefs": {"browser": "ALL"}}}});
        let mut browser = Self { driver, session: base };
        let session = browser.command("", wanted)["sessionId"].as_str().unwrap().to_owned();
        browser.session += &format!("/{session}");
        browser
    }

    #[track_caller]
    fn command(&self, path: &str, body: Json) -> Json {
        send(request(Method::POST, &format!("{}{path}", self.session)).json(&body)).json()["value"].take()
    }

    fn devtools(&self, command: &str, parameters: Json) -> Json {
        self.command("/goog/cdp/execute", json!({"cmd": command, "params": parameters}))
    }

    pub fn go(&self, url: &str) {
        self.command("/url", json!({"url": url}));
    }

    /// The value of a JavaScript expression.
    #[track_caller]
    pub fn evaluate(&self, expression: &str) -> Json {
        self.command("/execute/sync", json!({"script": format!("return {expression}"), "args": []}))
    }

    /// Waits until the page's text holds `text`.
    #[track_caller]
    pub fn shows(&self, text: &str) {
        let script =
            json!({"script": "return document.readyState == 'complete' ? document.body.innerText : ''", "args": []});
        // While a page is being left, the script fails, and is simply tried again.
        let look = || send(request(Method::POST, &format!("{}/execute/sync", self.session)).json(&script)).text;
        let wanted = json!(text).to_string();
        let shown = |reply: &String| {
            serde_json::from_str::<Json>(reply).unwrap()["value"].as_str().is_some_and(|page| page.contains(text))
        };
        eventually(&wanted, look, shown);
    }

    /// Puts the focus on the link, button or field with this accessible name, and presses keys there.
    #[track_caller]
    pub fn press(&self, name: &str, keys: &str) {
        let named = "(it) => (it.ariaLabel ?? (it.labels?.[0]?.firstChild ?? it).textContent).trim()";
        let all = "[...document.querySelectorAll('a, button, input, select, summary')]";
        self.evaluate(&format!("{all}.find((it) => ({named})(it) == {}).focus()", json!(name)));
        self.keys(keys);
    }

    pub fn keys(&self, keys: &str) {
        let strokes: Vec<Json> =
            keys.chars().flat_map(|key| ["keyDown", "keyUp"].map(|kind| json!({"type": kind, "value": key}))).collect();
        self.command("/actions", json!({"actions": [{"type": "key", "id": "keyboard", "actions": strokes}]}));
    }

    /// Asserts, in light on a desktop and in dark on a phone, that axe-core finds nothing and that the page fits.
    /// With SCREENSHOTS naming a folder, it saves a picture of each there.
    #[track_caller]
    pub fn audit(&self, name: &str) {
        let axe = std::fs::read_to_string(server_setting("TEST_AXE")).unwrap();
        self.command("/execute/sync", json!({"script": axe, "args": []}));
        for (scheme, width) in [("dark", 375), ("light", 1200)] {
            self.devtools(
                "Emulation.setEmulatedMedia",
                json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]}),
            );
            self.devtools(
                "Emulation.setDeviceMetricsOverride",
                json!({"width": width, "height": 760, "deviceScaleFactor": 1, "mobile": false}),
            );
            if let Ok(folder) = std::env::var("SCREENSHOTS") {
                let picture = self.devtools("Page.captureScreenshot", json!({"captureBeyondViewport": true}));
                let bytes =
                    base64::Engine::decode(&base64::prelude::BASE64_STANDARD, picture["data"].as_str().unwrap())
                        .unwrap();
                std::fs::write(format!("{folder}/{name}-{scheme}.png"), bytes).unwrap();
            }
            let violations = self
                .evaluate("axe.run().then((found) => found.violations.map((it) => `${it.id}: ${it.nodes[0].html}`))");
            assert_eq!(violations, json!([]), "{name} in {scheme}");
            assert_eq!(
                self.evaluate("document.documentElement.scrollWidth <= innerWidth"),
                true,
                "{name} is wider than {width} pixels"
            );
        }
    }

    /// What the console has reported since the last look, such as a breach of the content security policy.
    pub fn console(&self) -> Json {
        self.command("/se/log", json!({"type": "browser"}))
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        send(request(Method::DELETE, &self.session));
        let _ = self.driver.kill();
        let _ = self.driver.wait();
    }
}
