//! A page in headless Chromium, driven through the DevTools protocol on a pair of pipes.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::harness::{tool, wait_until};

/// Chromium reads commands from descriptor 3, and answers on 4.
const WITH_PIPES: &str = r#"exec "$@" --remote-debugging-pipe 3<&0 4>&1 </dev/null >/dev/null"#;

const FLAGS: &str = "--headless --disable-gpu --disable-quic --no-first-run --disable-sync \
    --disable-background-networking --disable-component-update --disable-dev-shm-usage \
    --window-size=1280,900";

pub struct Page {
    browser: Child,
    answers: BufReader<ChildStdout>,
    session: Option<Value>,
    calls: u64,
    /// Exceptions, breaches of the content security policy, and requests for anything but the page.
    complaints: Vec<Value>,
    _profile: TempDir,
}

impl Page {
    pub fn open(file: &Path) -> Self {
        let profile = TempDir::new().unwrap();
        let mut command = Command::new("sh");
        command.args(["-c", WITH_PIPES, "sh"]).arg(tool("chromium")).args(FLAGS.split(' '));
        command.arg(format!("--user-data-dir={}", profile.path().display()));
        if nix::unistd::geteuid().is_root() {
            command.arg("--no-sandbox");
        }
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut browser = command.spawn().unwrap();
        let answers = BufReader::new(browser.stdout.take().unwrap());
        let complaints = Vec::new();
        let mut page =
            Self { browser, answers, session: None, calls: 0, complaints, _profile: profile };

        let target = page.call("Target.createTarget", json!({"url": "about:blank"}));
        let attach = json!({"targetId": target["targetId"], "flatten": true});
        page.session = Some(page.call("Target.attachToTarget", attach)["sessionId"].clone());
        for domain in ["Runtime", "Log", "Network"] {
            page.call(&format!("{domain}.enable"), json!({}));
        }
        page.call("Page.navigate", json!({"url": format!("file://{}", file.display())}));
        let is_loaded = "location.protocol == 'file:' && document.readyState == 'complete'";
        wait_until("the page has loaded", || page.value(is_loaded) == true);
        page
    }

    /// Fails if the page has done anything wrong so far.
    #[track_caller]
    pub fn value(&mut self, script: &str) -> Value {
        let parameters = json!({"expression": script, "returnByValue": true, "awaitPromise": true});
        let answer = self.call("Runtime.evaluate", parameters);
        assert!(answer["exceptionDetails"].is_null(), "{script}: {answer}");
        assert_eq!(self.complaints, [(); 0].map(|()| Value::Null));
        answer["result"]["value"].clone()
    }

    /// Of each element that `selector` matches.
    #[track_caller]
    pub fn texts(&mut self, selector: &str) -> Vec<String> {
        let all = format!("[...document.querySelectorAll({})]", json!(selector));
        serde_json::from_value(self.value(&format!("{all}.map(it => it.textContent)"))).unwrap()
    }

    /// Runs `script` with `it` as the first element that `selector` matches and that holds `text`.
    #[track_caller]
    pub fn with(&mut self, selector: &str, text: &str, script: &str) -> Value {
        let (selector, text) = (json!(selector), json!(text));
        self.value(&format!(
            "{{ const it = [...document.querySelectorAll({selector})]
                .find(it => it.textContent.includes({text})); {script} }}"
        ))
    }

    #[track_caller]
    pub fn click(&mut self, selector: &str, text: &str) {
        self.with(selector, text, "it.click()");
    }

    /// Gives a search box or a menu this value.
    #[track_caller]
    pub fn enter(&mut self, selector: &str, value: &str) {
        let tell = "for (const name of ['input', 'change']) it.dispatchEvent(new Event(name))";
        self.with(selector, "", &format!("it.value = {}; {tell}", json!(value)));
    }

    pub fn call(&mut self, method: &str, parameters: Value) -> Value {
        self.calls += 1;
        let mut command = json!({"id": self.calls, "method": method, "params": parameters});
        if let Some(session) = &self.session {
            command["sessionId"] = session.clone();
        }
        let commands = self.browser.stdin.as_mut().unwrap();
        commands.write_all(format!("{command}\0").as_bytes()).unwrap();
        loop {
            let mut bytes = Vec::new();
            self.answers.read_until(0, &mut bytes).unwrap();
            assert_eq!(bytes.pop(), Some(0), "Chromium has ended; does `chromium --headless` run?");
            let message: Value = serde_json::from_slice(&bytes).unwrap();
            if message["id"] == self.calls {
                assert!(message["error"].is_null(), "{method}: {message}");
                return message["result"].clone();
            }
            let is_complaint = match message["method"].as_str() {
                Some("Runtime.exceptionThrown") => true,
                Some("Log.entryAdded") => message["params"]["entry"]["level"] == "error",
                Some("Network.requestWillBeSent") => message["params"]["type"] != "Document",
                _ => false,
            };
            if is_complaint {
                self.complaints.push(message);
            }
        }
    }
}

impl Drop for Page {
    fn drop(&mut self) {
        // Chromium ends, with all its processes, when its pipe closes.
        drop(self.browser.stdin.take());
        let _ = self.browser.wait();
    }
}
