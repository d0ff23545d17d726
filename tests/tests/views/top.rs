//! `top` in tmux, on a live process. It needs the privileges of a recording.

use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{fs, thread};

use crate::scene::{Scene, succeed};

/// Spends most of its CPU time in `heavy`, under a name that would set a terminal's title.
const WORKLOAD: &str = r#"
#include <sys/prctl.h>
#include <unistd.h>
volatile long counter;
void heavy(void) { for (int i = 0; i < 300000; i++) counter++; }
void light(void) { for (int i = 0; i < 100000; i++) counter++; }
void nap(void) { usleep(100); }
void dispatch(void) { heavy(); light(); nap(); }
int main(void) { prctl(PR_SET_NAME, "a\033]2;owned\007b"); for (;;) dispatch(); }
"#;

/// A tmux server of our own, in which a shell runs `top` and then reports on the terminal.
struct Terminal {
    scene: Scene,
    target: Child,
}

impl Terminal {
    /// Runs `top` with these options, until `first` is on the first row.
    fn start(options: &str, first: &str) -> Self {
        let scene = Scene::shop();
        fs::write(scene.path("busy.c"), WORKLOAD).unwrap();
        succeed(&mut scene.tool("cc -O0 -o busy busy.c"));
        let target = Command::new(scene.path("busy")).stdin(Stdio::null()).spawn().unwrap();
        let script = format!(
            "before=$(stty -g)
            sh -c 'echo $$ >top.pid; exec \"$0\" top --pid {} -F 499 {options}' '{}'
            echo status $?
            [ $before = $(stty -g) ] && echo modes restored
            sleep 600",
            target.id(),
            scene.command("").get_program().display(),
        );
        let terminal = Self { scene, target };
        succeed(terminal.tmux("-f /dev/null new-session -d -x 100 -y 30 sh -c").arg(script));
        terminal.wait_for(first, |screen| row(screen, 0).contains(first));
        terminal
    }

    fn tmux(&self, arguments: &str) -> Command {
        self.scene.tool(&format!("tmux -u -S socket {arguments}"))
    }

    fn ask(&self, arguments: &str) -> String {
        succeed(&mut self.tmux(arguments))
    }

    fn wait_for(&self, what: &str, is_shown: impl Fn(&str) -> bool) -> String {
        let deadline = Instant::now() + Duration::from_mins(1);
        loop {
            let screen = self.ask("capture-pane -p");
            if is_shown(&screen) {
                return screen;
            }
            assert!(Instant::now() < deadline, "expected {what}:\n{screen}");
            thread::sleep(Duration::from_millis(50));
        }
    }

    fn press(&self, keys: &str, is_shown: impl Fn(&str) -> bool) -> String {
        self.ask(&format!("send-keys {keys}"));
        self.wait_for(&format!("the effect of {keys}"), is_shown)
    }

    fn assert_restored(&self) {
        let screen = self.wait_for("the shell", |screen| screen.contains("modes restored"));
        assert!(screen.contains("status 0"), "{screen}");
        assert_eq!(self.ask("display-message -p #{alternate_on}#{cursor_flag}"), "01\n");
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.target.kill().and_then(|()| self.target.wait());
        let _ = self.tmux("kill-server").output();
    }
}

/// A row of the table of functions.
fn row(screen: &str, index: usize) -> &str {
    screen.lines().skip_while(|line| !line.contains("Function")).nth(index + 1).unwrap_or_default()
}

#[test]
fn without_bpf_it_says_so() {
    let terminal = Terminal::start("--capture perf", "heavy");
    terminal.wait_for("the note", |screen| screen.contains("without BPF"));
}

#[test]
fn it_shows_a_functions_instructions() {
    let terminal = Terminal::start("", "heavy");
    terminal.press("a", |screen| screen.contains("The hottest loop") && screen.contains("└─"));
    terminal.press("End", |screen| screen.contains(" ret"));
    terminal.press("Escape", |screen| row(screen, 0).contains("heavy"));
}

#[test]
fn it_sorts_filters_pauses_and_shows_callers() {
    let terminal = Terminal::start("", "heavy");
    terminal.wait_for("the name as text", |screen| screen.contains("a?]2;owned?b"));
    terminal.press("s", |screen| screen.contains("▼Total") && !row(screen, 0).contains("heavy"));
    terminal.press("s / l i g h t Enter", |screen| {
        row(screen, 0).contains("light") && !screen.contains("heavy")
    });
    terminal.press("Enter", |screen| {
        screen.contains("Called by") && screen.contains("100.0% dispatch")
    });
    terminal.press("Escape", |screen| screen.contains("heavy") && !screen.contains("Called by"));

    let paused = terminal.press("p", |screen| screen.contains("PAUSED"));
    thread::sleep(Duration::from_millis(2500));
    assert_eq!(terminal.ask("capture-pane -p"), paused);
    terminal
        .press("p", |screen| screen.contains("LIVE") && screen.replace("LIVE", "PAUSED") != paused);

    terminal.ask("resize-window -x 5 -y 2");
    terminal.wait_for("a tiny view", |screen| screen.lines().count() == 2);
    thread::sleep(Duration::from_millis(300));
    terminal.ask("resize-window -x 100 -y 30");
    terminal.ask("send-keys q");
    terminal.assert_restored();
}

#[test]
fn it_switches_streams_and_starts_on_the_one_that_is_asked_for() {
    let terminal = Terminal::start("--mode cpu,off-cpu --stream off-cpu", "");
    terminal.wait_for("the view", |screen| screen.contains("tab stream"));
    terminal.press("/ n a p Enter", |screen| {
        screen.contains("of off-CPU time") && row(screen, 0).contains("nap")
    });
    terminal.press("Escape", |screen| !screen.contains("/nap"));
    terminal
        .press("Tab", |screen| screen.contains("of CPU time") && row(screen, 0).contains("heavy"));
    terminal.press("p BTab", |screen| screen.contains("PAUSED") && screen.contains("of off-CPU"));
}

#[test]
fn it_lists_processes_and_opens_one() {
    let terminal = Terminal::start("--by process", "");
    let pid = terminal.target.id().to_string();
    let lists_it = |screen: &str| {
        let mut rows = screen.lines().skip_while(|line| !line.contains("PID")).skip(1);
        rows.next().is_some_and(|row| row.contains("100.0%") && row.contains(&pid))
    };
    terminal.wait_for("the process", lists_it);
    terminal
        .press("Enter", |screen| screen.contains(&format!("({pid})")) && screen.contains("heavy"));
    terminal.press("Escape", lists_it);
    terminal.press("v v", |screen| screen.contains(&format!("{pid}/{pid}")));
}

#[test]
fn it_ends_when_its_terminal_closes() {
    let terminal = Terminal::start("", "heavy");
    let pid = fs::read_to_string(terminal.scene.path("top.pid")).unwrap();
    terminal.ask("kill-server");
    // A process that has exited has no program, even before it is reaped.
    let has_ended = || fs::read_link(format!("/proc/{}/exe", pid.trim())).is_err();
    stackpulse_tests::wait_until("top has ended", has_ended);
}

#[test]
fn a_signal_ends_it_while_its_terminal_takes_no_output() {
    let terminal = Terminal::start("", "heavy");
    let stop = "import os, sys, termios; termios.tcflow(os.open(sys.argv[1], os.O_NOCTTY), termios.TCOOFF)";
    let device = terminal.ask("display-message -p #{pane_tty}");
    succeed(terminal.scene.tool("python3 -c").args([stop, device.trim()]));
    let pid = fs::read_to_string(terminal.scene.path("top.pid")).unwrap();
    succeed(terminal.scene.tool("sh -c").arg(format!("kill -TERM {pid}")));
    let has_ended = || fs::read_link(format!("/proc/{}/exe", pid.trim())).is_err();
    stackpulse_tests::wait_until("top has ended", has_ended);
}

#[test]
fn it_restores_the_terminal_however_it_ends() {
    let endings: [fn(&mut Terminal); 5] = [
        |terminal| drop(succeed(terminal.scene.tool("sh -c").arg("kill -HUP $(cat top.pid)"))),
        |terminal| drop(succeed(terminal.scene.tool("sh -c").arg("kill -INT $(cat top.pid)"))),
        |terminal| drop(terminal.ask("send-keys C-c")),
        |terminal| drop(succeed(terminal.scene.tool("sh -c").arg("kill -TERM $(cat top.pid)"))),
        |terminal| terminal.target.kill().unwrap(),
    ];
    for end in endings {
        let mut terminal = Terminal::start("", "heavy");
        end(&mut terminal);
        terminal.assert_restored();
    }
}

#[test]
fn it_ends_with_its_command_and_passes_on_its_output_and_status() {
    let scene = Scene::shop();
    let command = "sh -c 'echo result; echo complaint >&2; exit 3'";
    let line = format!("'{}' top -- {command}", scene.command("").get_program().display());
    let mut script = scene.tool("script --quiet --return /dev/null --command");
    let output = script.arg(line).env("TERM", "xterm").output().unwrap();
    let shown = String::from_utf8_lossy(&output.stdout);
    let is_told =
        ["result\r\ncomplaint", "The command has exited"].iter().all(|it| shown.contains(it));
    assert!(is_told && output.status.code() == Some(3), "{output:?}");
}

#[test]
fn it_needs_a_terminal() {
    let message = Scene::shop().message(&format!("top --pid {}", std::process::id()), 1);
    assert!(message.contains("needs a terminal"), "{message}");
}
