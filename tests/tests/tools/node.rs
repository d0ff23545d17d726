//! Node with no flags. `tests/workloads/node` has its programs.

use std::collections::BTreeSet;
use std::io::Read;
use std::process::Stdio;

use regex::Regex;
use stackpulse_tests::Runtime::Node;
use stackpulse_tests::{CallGraph, Folded, Running, Session, Verdict, lines};

const PATHS: [&str; 13] = [
    "anonymous;main;heavy;spin",
    "anonymous;main;light;spin",
    "anonymous;main;small;counter;tiny",
    "anonymous;main;small;Point;tiny",
    "anonymous;main;small;get twice;tiny",
    "anonymous;main;small;anonymous;tiny",
    "anonymous;main;garbage;fresh;spin",
    "anonymous;main;recurse;recurse;spin",
    "anonymous;main;outer;middle;inner;spin",
    "anonymous;main;evaluated",
    "anonymous;main;wasm;callback;spin",
    "anonymous;main;regexp",
    "anonymous;main;addon;callback;spin",
];
/// Each tier, and the flags that keep hot code in it.
const TIERS: [(&str, &str); 4] = [
    ("interpreter", "--no-sparkplug --no-maglev --no-opt"),
    ("baseline", "--always-sparkplug --no-maglev --no-opt"),
    ("midtier", "--maglev --no-opt"),
    ("optimized", "--no-maglev"),
];
const COMPACTING: &str = "--stress-compaction --max-semi-space-size=1";

/// A version of Node, and for how many CPU seconds to record it.
#[derive(Clone, Copy)]
struct Trial(&'static str, f64);

fn usual() -> impl Iterator<Item = Trial> {
    Node.usual_versions().iter().map(|version| Trial(version, 0.25))
}

impl Trial {
    /// Returns when it is warm.
    fn start(self, session: &Session, arguments: &str) -> Running {
        let mut command = session.tool(&format!("{} {arguments}", Node.program(self.0)));
        let mut node = Running::start(command.stdout(Stdio::piped()));
        node.0.stdout.as_mut().unwrap().read_exact(&mut [0]).expect(arguments);
        node
    }

    fn record(self, arguments: &str, options: &str) -> (Session, Folded) {
        let session = Session::with("node");
        let rate = if options.contains("-F ") { "" } else { "-F 3999" };
        let options = format!("--no-lines --no-kernel {rate} {options}");
        let folded = session.record_work(&self.start(&session, arguments), self.1, &options);
        (session, folded)
    }

    /// No stack may be wrong, and `percent` must be whole and named.
    #[track_caller]
    fn judge(self, arguments: &str, options: &str, percent: f64) -> (Session, Verdict) {
        let (session, Folded(stacks)) = self.record(arguments, options);
        let (marked, named): (Vec<_>, _) =
            stacks.into_iter().partition(|(stack, _)| stack.contains(";[unknown]"));
        let own_frame = r"^(?:\((anonymous):\d+:\d+\)|([\w ]+)) \(work\.js\)$";
        let mut verdict = CallGraph::new(own_frame, &PATHS).judge(&Folded(named));
        verdict.truncated.0.extend(marked);
        println!("Node {} {arguments} {options}", self.0);
        verdict.check(percent);
        (session, verdict)
    }

    fn tiers(self) -> impl Iterator<Item = (&'static str, &'static str)> {
        let has_maglev = matches!(self.0, "24" | "26");
        TIERS.into_iter().filter(move |&(tier, _)| tier != "midtier" || has_maglev)
    }

    fn check_tiers(self) {
        let any_tier = Regex::new("interpreter|baseline|midtier|optimized").unwrap();
        for (tier, flags) in self.tiers() {
            let lacks_flag = matches!(self.0, "18" | "debian" | "20");
            let flags = flags.replace("--no-maglev", if lacks_flag { "" } else { "--no-maglev" });
            let (session, verdict) = self.judge(&format!("{flags} work.js mixed"), "", 97.0);
            [";main;heavy", ";main;light"]
                .iter()
                .for_each(|path| verdict.whole.at_least(1.0, path));
            verdict.whole.at_least(1.0, ";small");
            let report = session.run("report --by tier --interpreted-only");
            let first = any_tier.find(&report);
            assert_eq!(first.map(|it| it.as_str()), Some(tier), "{report}");
            // This code has no places for its innermost frame, as the manual says.
            if (self.0, tier) == ("24", "midtier") {
                let arguments = format!("{flags} --allow-natives-syntax work.js deopt");
                self.judge(&arguments, "", 97.0).1.whole.at_least(97.0, ";main;outer;middle;inner");
                continue;
            }
            PATHS[..2].iter().for_each(|path| verdict.whole.at_least(1.0, path));

            session.run("export stackpulse.spool -o out.pb.gz");
            let all = lines::of_pprof(&session.path("out.pb.gz"));
            let lines_of = |name: &str| -> BTreeSet<u32> {
                let own = all.iter().flat_map(|it| &it.lines).filter(|it| it.starts_with(name));
                own.map(|line| line.rsplit_once("/work.js:").unwrap().1.parse().unwrap()).collect()
            };
            for (name, hot, span) in [("spin ", 13, 11..=15), ("heavy ", 18, 17..=19)] {
                let lines = lines_of(name);
                let is_right = lines.contains(&hot) && lines.iter().all(|it| span.contains(it));
                assert!(is_right, "{name}has the lines {lines:?} as {tier}");
            }
        }
    }

    fn check_foreign_code(self) {
        let (session, _) = self.judge("work.js foreign", "", 97.0);
        for chain in [
            r";wasm \([^;]+;(.*;)?\[WebAssembly\];(.*;)?callback ",
            r";regexp \([^;]+;(.*;)?\[regular expression\]",
            r";addon \([^;]+;.*;addon_call;addon_spin$",
            r";addon \([^;]+;.*;addon_call;napi_call_function;.*;callback ",
        ] {
            session.folded().at_least(0.5, chain);
        }
    }

    fn check_stresses(self, options: &str, percent: f64) {
        // All code moves many times a second. How much of it is read before that depends on the
        // machine's load, and the rest has `[unknown]` in place of its inlined frames.
        let (session, _) = self.judge(&format!("{COMPACTING} work.js garbage"), options, 0.0);
        session.folded().at_least(1.0, r";garbage \(work\.js\)");
        let (_, verdict) = self.judge("--allow-natives-syntax work.js deopt", options, percent);
        verdict.whole.at_least(50.0, ";outer;middle;inner");

        // The name of a function that is gone must not come from the next one at its address.
        let (_, folded) = self.record(&format!("{COMPACTING} work.js evaluated"), options);
        let name = Regex::new(r";([ab])(\d{7}) ").unwrap();
        for (stack, _) in &folded.0 {
            let found: Vec<[&str; 2]> =
                name.captures_iter(stack).map(|it| it.extract().1).collect();
            let is_right = match found[..] {
                [["a", outer], ["b", inner]] => outer == inner,
                [["b", _]] => stack.contains(";[unknown]") || stack.contains(";[truncated]"),
                [] | [["a", _]] => true,
                _ => false,
            };
            assert!(is_right, "{stack}");
        }
        assert!(folded.only(name.as_str()).total() > 0, "{folded}");
    }

    fn check_depth(self) {
        let (_, verdict) = self.judge("work.js deep", "-F 499", 97.0);
        let depth = |stack: &str| stack.matches(";recurse").count();
        let spinning = verdict.whole.only(";spin$");
        assert!(spinning.total() > 0 && spinning.0.iter().all(|it| depth(&it.0) == 2001));
    }
}

#[test]
fn each_tier_has_names_lines_and_inlined_functions() {
    usual().for_each(Trial::check_tiers);
}

#[test]
fn webassembly_regular_expressions_and_addons_stand_between_functions() {
    usual().for_each(Trial::check_foreign_code);
}

#[test]
fn no_name_is_wrong_while_objects_move_and_code_is_thrown_away() {
    usual().for_each(|trial| trial.check_stresses("", 80.0));
}

#[test]
fn a_recursion_has_all_of_its_2000_frames() {
    usual().for_each(Trial::check_depth);
}

#[test]
fn workers_have_functions_of_their_own() {
    let (_, verdict) = Trial("26", 1.0).judge("work.js workers", "-F 999", 95.0);
    [";heavy", ";small"].iter().for_each(|name| verdict.whole.at_least(5.0, name));
}

#[test]
fn late_reads_alone_give_the_same_stacks() {
    for trial in usual() {
        trial.judge("work.js mixed", "--capture perf -F 999", 90.0);
    }
}

#[test]
fn flags_for_perf_do_not_split_a_function() {
    let flags = "--perf-basic-prof --interpreted-frames-native-stack --no-opt --no-sparkplug";
    let (session, _) = Trial("18", 0.25).judge(&format!("{flags} work.js mixed"), "", 97.0);
    let pid = &session.info()["threads"][0]["pid"];
    std::fs::remove_file(format!("/tmp/perf-{pid}.map")).unwrap();
}

#[test]
fn a_source_map_leads_back_to_the_source() {
    let (session, folded) = Trial("26", 0.25).record("bundle.js", "");
    folded.at_least(30.0, r";total \(shop\.ts\)");
    let report = session.run("report --by line");
    assert!(report.contains("shop.ts:11"), "{report}");
}

#[test]
fn a_loop_that_waits_for_events_is_idle_and_one_that_is_blocked_in_javascript_is_not() {
    let session = Session::with("node");
    let node = Trial("26", 0.0).start(&session, "work.js waits");
    let options = format!("--mode wall --no-lines --no-kernel --pid {}", node.pid());
    let mut recorder = session.start_recording(&options);
    let idle = r"SpinEventLoop\w*;uv_run;uv__io_poll;[^;]*epoll";
    let blocked = [r";blocked .*SyncProcessRunner.*epoll", r";blocked .*FutexEmulation::Wait"];
    for place in [idle, blocked[0], blocked[1]] {
        session.wait_for_samples(1, &format!(r"{place}.*\[sleeping\]"));
    }
    recorder.finish(libc::SIGTERM);
    let export = "export stackpulse.spool --format folded --state sleeping --hide-idle";
    let busy = Folded::parse(&session.run(export));
    assert_eq!(busy.only(idle).total(), 0);
    assert!(blocked.iter().all(|place| busy.only(place).total() > 0), "{busy}");
}

mod statistical {
    use stackpulse_tests::repeat_if_unlucky;

    use super::Trial;

    #[test]
    fn a_split_of_three_to_one_is_measured() {
        repeat_if_unlucky(|| {
            let (_, verdict) = Trial("26", 0.75).judge("work.js split", "", 97.0);
            verdict.likely_three_to_one("heavy", "light")
        });
    }
}

mod full {
    use super::{Node, Trial};

    /// Each version has about 100,000 samples.
    #[test]
    fn every_version_in_every_tier_and_under_every_stress() {
        for trial in Node.versions().map(|version| Trial(version, 3.5)) {
            trial.check_tiers();
            trial.check_foreign_code();
            trial.check_stresses("", 80.0);
            trial.check_stresses("--capture perf -F 999", 30.0);
            trial.check_depth();
        }
    }
}
