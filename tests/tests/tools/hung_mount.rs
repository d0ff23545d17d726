//! Two targets, one of which runs a library on a FUSE mount that stops answering.

use std::fs;
use std::io::read_to_string;
use std::process::Stdio;

use stackpulse_tests::{Running, Session};

const HEALTHY: &str = "^run;_start;.*;main;outer;middle;leaf";
const IN_LIBRARY: &str = r"^run;\[truncated\];(lib\.so\+0x\w+|first|second)";

struct Scene {
    session: Session,
    recorder: Running,
    _programs: (Session, [Running; 2]),
}

impl Scene {
    fn start(hangs_at_once: bool) -> Self {
        let (session, other) = (Session::with("hung-mount"), Session::with("pie"));
        let (mut server, healthy) =
            (Running::start(&mut session.tool("./run")), other.start_target());
        session.wait_for_file("target", &mut server);
        if hangs_at_once {
            fs::write(session.path("hang"), "").unwrap();
        }
        let pids =
            format!("{},{}", fs::read_to_string(session.path("target")).unwrap(), healthy.pid());
        let mut command = session.recorder(&format!("-F 999 --pid {pids}"));
        let mut recorder = Running::start(command.stderr(Stdio::piped()));
        session.wait_for_file("stackpulse.spool", &mut recorder);
        Self { session, recorder, _programs: (other, [server, healthy]) }
    }

    fn create(&self, name: &str) {
        fs::write(self.session.path(name), "").unwrap();
    }

    /// Presses Ctrl-C, and returns the messages. They end only when nothing holds their pipe open.
    fn interrupt(&mut self) -> String {
        self.recorder.finish(libc::SIGINT);
        let info = self.session.info();
        assert_eq!((&info["lost"], &info["finished"]), (&0.into(), &true.into()), "{info}");
        self.session.folded().only(r";leaf\b").at_least(100.0, HEALTHY);
        read_to_string(self.recorder.0.stderr.take().unwrap()).unwrap()
    }

    fn stalled_samples(&self) -> u64 {
        self.session.info()["truncated"]["stalled"].as_u64().unwrap_or(0)
    }
}

#[test]
fn a_file_that_cannot_be_opened_marks_its_own_stacks_only() {
    let mut scene = Scene::start(true);
    scene.session.wait_for_samples(300, HEALTHY);
    scene.session.wait_for_samples(300, IN_LIBRARY);
    let messages = scene.interrupt();
    assert!(
        messages.contains("mnt/lib.so, which cannot be used: it does not answer"),
        "{messages}"
    );
    assert_eq!(scene.stalled_samples(), scene.session.folded().only(IN_LIBRARY).total());
}

#[test]
fn a_file_that_hangs_while_it_is_open_does_not_hold_up_the_end() {
    let mut scene = Scene::start(false);
    scene.session.wait_for_samples(10, "^run;_start;.*;use_library;first");
    scene.create("hang");
    scene.create("next");
    stackpulse_tests::wait_until("a stack is marked", || scene.stalled_samples() > 0);
    scene.session.wait_for_samples(scene.session.folded().only(HEALTHY).total() + 300, HEALTHY);
    scene.interrupt();
}

#[test]
fn a_file_that_answers_again_gives_whole_stacks() {
    let mut scene = Scene::start(true);
    scene.session.wait_for_samples(10, IN_LIBRARY);
    fs::remove_file(scene.session.path("hang")).unwrap();
    scene.session.wait_for_samples(10, "^run;_start;.*;use_library;first");
    scene.interrupt();
}
