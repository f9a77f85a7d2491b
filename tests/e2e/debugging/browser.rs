//! Headless Chromium, driven over its DevTools pipe.

use std::io::{BufRead, BufReader, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use tempfile::TempDir;
use trimtab_testbed::prelude::*;
use trimtab_testbed::process::scratch_dir;
use trimtab_testbed::{paths, wait};

pub const DESKTOP: u32 = 1280;
pub const PHONE: u32 = 400;
pub const HEIGHT: u64 = 720;
const FLAGS: [&str; 11] = [
    "--headless",
    "--hide-scrollbars",
    "--remote-debugging-pipe",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
];

pub struct Browser {
    child: Child,
    pipe: BufReader<UnixStream>,
    session: Value,
    sent: u64,
    /// What the console has shown: errors, exceptions and breaches of the page's content policy.
    pub complaints: Vec<Value>,
    _profile: TempDir,
}

impl Browser {
    pub fn open(url: &str) -> Self {
        let ((ours, theirs), profile) = (UnixStream::pair().unwrap(), scratch_dir("browser"));
        ours.set_read_timeout(Some(wait::patience())).unwrap();
        // It reads descriptor 3 and writes 4, and ends when they close.
        let mut command = Command::new("sh");
        command.args(["-c", r#"exec "$0" "$@" 3<&0 4>&0"#]).arg(paths::tool("chromium")).args(FLAGS);
        command.arg(format!("--user-data-dir={}", profile.path().display()));
        command.args(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
        let child = command.stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        drop(command);

        let (pipe, complaints) = (BufReader::new(ours), Vec::new());
        let mut browser = Self { child, pipe, session: Value::Null, sent: 0, complaints, _profile: profile };
        let target = browser.send("Target.createTarget", json!({"url": "about:blank"}))["targetId"].take();
        let attach = json!({"targetId": target, "flatten": true});
        browser.session = browser.send("Target.attachToTarget", attach)["sessionId"].take();
        browser.send("Log.enable", json!({}));
        browser.send("Runtime.enable", json!({}));
        browser.send("Emulation.setFocusEmulationEnabled", json!({"enabled": true}));
        browser.resize(DESKTOP, HEIGHT);
        browser.go_to(url);
        browser
    }

    pub fn go_to(&mut self, url: &str) {
        self.leave(|browser| _ = browser.send("Page.navigate", json!({"url": url})));
    }

    /// Does something that leads to another page, and waits until that has loaded.
    pub fn leave(&mut self, action: impl FnOnce(&mut Self)) {
        let mark = self.sent;
        self.evaluate(&format!("window.left = {mark}"));
        action(self);
        let has_loaded = format!("window.left !== {mark} && document.readyState == 'complete'");
        eventually("the next page has loaded", || self.evaluate(&has_loaded) == true);
    }

    pub fn search(&mut self, text: &str) {
        self.type_into("[name=object]", text);
        self.follow("form button");
    }

    pub fn follow(&mut self, selector: &str) {
        self.leave(|browser| browser.click(selector));
    }

    pub fn resize(&mut self, width: u32, height: u64) {
        let screen = json!({"width": width, "height": height, "deviceScaleFactor": 1.5, "mobile": false});
        self.send("Emulation.setDeviceMetricsOverride", screen);
    }

    /// Null if it fails, as it does while one page gives way to the next.
    fn send(&mut self, method: &str, params: Value) -> Value {
        self.sent += 1;
        let mut request = json!({"id": self.sent, "method": method, "params": params});
        if !self.session.is_null() {
            request["sessionId"] = self.session.clone();
        }
        self.pipe.get_ref().write_all(format!("{request}\0").as_bytes()).unwrap();
        loop {
            let mut bytes = Vec::new();
            self.pipe.read_until(0, &mut bytes).unwrap();
            assert_eq!(bytes.pop(), Some(0), "Chromium has ended");
            let mut message: Value = serde_json::from_slice(&bytes).unwrap();
            match message["method"].as_str() {
                None if message["id"] == self.sent => return message["result"].take(),
                Some("Log.entryAdded" | "Runtime.exceptionThrown") => self.complaints.push(message),
                _ => {}
            }
        }
    }

    pub fn evaluate(&mut self, expression: &str) -> Value {
        self.send("Runtime.evaluate", json!({"expression": expression, "returnByValue": true}))["result"]["value"]
            .take()
    }

    /// The visible text of the first element that matches, with single spaces.
    pub fn text(&mut self, selector: &str) -> String {
        let text = self.evaluate(&format!("document.querySelector({selector:?})?.innerText"));
        Vec::from_iter(text.as_str().unwrap_or_default().split_whitespace()).join(" ")
    }

    pub fn type_into(&mut self, selector: &str, text: &str) {
        self.evaluate(&format!("document.querySelector({selector:?}).select()"));
        self.evaluate(&format!("document.querySelector({selector:?}).focus()"));
        self.send("Input.insertText", json!({"text": text}));
    }

    pub fn click(&mut self, selector: &str) {
        self.evaluate(&format!("document.querySelector({selector:?}).click()"));
    }

    /// Of the page down to the end of the first element that matches.
    pub fn screenshot(&mut self, selector: &str, file: &Path) {
        let bottom =
            format!("Math.ceil(document.querySelector({selector:?}).getBoundingClientRect().bottom + scrollY)");
        let height = self.evaluate(&bottom).as_u64().unwrap();
        self.resize(DESKTOP, height + 15);
        let picture = self.send("Page.captureScreenshot", json!({}));
        std::fs::write(file, STANDARD.decode(picture["data"].as_str().unwrap()).unwrap()).unwrap();
        self.resize(DESKTOP, HEIGHT);
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        _ = self.pipe.get_ref().shutdown(std::net::Shutdown::Both);
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
