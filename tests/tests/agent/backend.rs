//! `tests/readers/backend.py`, and what it has received.

use std::fs::{self, File};

use serde_json::Value;
use stackpulse_tests::{Folded, Running, Session, reader, wait_until};

pub struct Backend {
    pub url: String,
    log: std::path::PathBuf,
    _server: Running,
}

impl Backend {
    /// It uses TLS if the session has a `server.pem`.
    pub fn start(session: &Session, name: &str, answers: &[&str]) -> Self {
        fs::write(session.path(name), answers.join("\n")).unwrap();
        let has_tls = session.path("server.pem").exists();
        let (scheme, keys) =
            if has_tls { ("https", "server.pem server.key") } else { ("http", "") };
        let log = session.path(format!("{name}.log"));
        let mut python = reader(&format!("python -B $R/backend.py {name} {keys}"));
        let server = Running::start(
            python.current_dir(session.path("")).stdout(File::create(&log).unwrap()),
        );
        let text = || fs::read_to_string(&log).unwrap();
        wait_until("the backend listens", || text().ends_with('\n'));
        Self { url: format!("{scheme}://127.0.0.1:{}", text().trim()), log, _server: server }
    }

    /// Gives this answer from now on, once those that it started with are used up.
    pub fn answer_all(&self, answer: &str) {
        let (draft, file) = (self.log.with_extension("draft"), self.log.with_extension("all"));
        fs::write(&draft, answer).and_then(|()| fs::rename(&draft, file)).unwrap();
    }

    /// Fails if any has broken a rule.
    pub fn requests(&self) -> Vec<Value> {
        let text = fs::read_to_string(&self.log).unwrap();
        let lines = text.split_inclusive('\n').skip(1).filter(|line| line.ends_with('\n'));
        let requests: Vec<Value> = lines.map(|line| serde_json::from_str(line).unwrap()).collect();
        for request in &requests {
            assert_eq!(request["error"], Value::Null);
        }
        requests
    }

    pub fn accepted(&self) -> Vec<Value> {
        self.requests().into_iter().filter(|request| request["answer"] == "200").collect()
    }

    pub fn stacks(&self) -> Folded {
        let requests = self.accepted();
        let stacks = requests.iter().flat_map(|request| request["stacks"].as_object().unwrap());
        Folded(stacks.map(|(stack, count)| (stack.clone(), count.as_u64().unwrap())).collect())
    }
}
