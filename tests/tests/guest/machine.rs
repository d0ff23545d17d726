//! A session that may change the whole machine.

use std::ops::Deref;

use stackpulse_tests::{Folded, Session, fail, in_guest, succeed};

pub struct Machine {
    session: Session,
    /// Scripts that undo the changes.
    undo: Vec<String>,
}

impl Machine {
    /// A session with a copy of a fixture.
    pub fn with(fixture: &str) -> Self {
        assert!(in_guest(), "this test changes the whole system; use `cargo xtask test --guest`");
        Self { session: Session::with(fixture), undo: Vec::new() }
    }

    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        succeed(&mut self.shell(script))
    }

    /// Runs `script` now, and `undo` at the end of the test.
    #[track_caller]
    pub fn change(&mut self, script: &str, undo: &str) {
        self.undo.push(undo.into());
        self.sh(script);
    }

    /// Puts an empty folder in the place of another.
    pub fn cover(&mut self, folder: &str) {
        self.change(&format!("mount -t tmpfs none {folder}"), &format!("umount {folder}"));
    }

    pub fn sysctl(&mut self, name: &str, value: u32) {
        let old = self.sh(&format!("sysctl -n {name}"));
        self.change(&format!("sysctl -w {name}={value}"), &format!("sysctl -w {name}={old}"));
    }

    /// Records while a script runs. Returns the stacks and the warnings.
    #[track_caller]
    pub fn record_script(&self, options: &str, script: &str) -> (Folded, Vec<String>) {
        let mut record = self.recorder(&format!("{options} -- sh -ec"));
        let warnings = fail(record.arg(script), 0).lines().map(Into::into).collect();
        (self.folded(), warnings)
    }
}

impl Deref for Machine {
    type Target = Session;

    fn deref(&self) -> &Session {
        &self.session
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        for script in self.undo.iter().rev() {
            let _ = self.shell(script).output();
        }
    }
}
