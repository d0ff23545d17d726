//! Each version of Ruby. `tests/workloads/ruby` has the scripts.

use std::fs;
use std::io::{Read, Write};
use std::process::Stdio;

use stackpulse_tests::Runtime::Ruby;
use stackpulse_tests::{CallGraph, Folded, Running, Session, Verdict, python, succeed};

const OPTIONS: &str = "-F 4999 --no-lines --no-kernel";
const YJIT: &str = "--yjit --yjit-call-threshold=2";
const MAIN: &str = "<main>;block in <main>;Object#play";

/// The calls between the methods of `work.rb`, from `Object#play` on.
const CALLS: [&str; 14] = [
    "Object#cpu_time",
    "Shop::Cart#split;Shop::Pricing#heavy;Object#spin",
    "Shop::Cart#split;Shop::Cart.light;Object#spin",
    "Calls#run;block in Calls#run;Calls#left;Calls#left_leaf",
    "Calls#run;block in Calls#run;Calls#right;Calls#right_leaf",
    "Mixed#initialize",
    "Mixed#run;block in Mixed#run;Mixed#key;Object#spin",
    "Mixed#run;Mixed#matching;Object#spin",
    "Mixed#run;Mixed#rescuing;rescue in Mixed#rescuing;Object#spin",
    "Mixed#run;block in <class:Mixed>;Object#spin",
    "Mixed#run;Größe#initialize;Größe#计算;block in Größe#计算;block (2 levels) in Größe#计算;Object#spin",
    "Object#extension;Item#to_s;Object#spin",
    "Object#long_method;Object#spin",
    "Object#long_method;Object#cpu_time",
];
/// Those that start in a fiber and in a thread.
const OTHER_STACKS: [&str; 2] = [
    "block in Mixed#initialize;block (2 levels) in Mixed#initialize;Mixed#in_fiber;Object#spin",
    "block in Mixed#run;Mixed#in_thread;Object#spin",
];

/// `ruby` is the interpreter with its options. It plays each of the `scenes` for `seconds`, and is
/// recorded from the first one on.
fn record(session: &Session, ruby: &str, scenes: &str, seconds: f64) -> Folded {
    record_with(OPTIONS, session, ruby, scenes, seconds)
}

fn record_with(options: &str, session: &Session, ruby: &str, scenes: &str, seconds: f64) -> Folded {
    let line = format!("{ruby} --disable-gems work.rb {scenes} {seconds}");
    let mut target =
        Running::start(session.tool(&line).stdin(Stdio::piped()).stdout(Stdio::piped()));
    let (mut input, mut output) = (target.0.stdin.take().unwrap(), target.0.stdout.take().unwrap());
    output.read_exact(&mut [0]).expect("Ruby is ready");
    let mut recorder = session.start_recording(&format!("{options} -p {}", target.pid()));
    input.write_all(b"\n").unwrap();
    output.read_exact(&mut [0]).expect("Ruby is done");
    recorder.finish(libc::SIGINT);
    session.folded()
}

fn judge(folded: &Folded) -> Verdict {
    let paths = CALLS.map(|calls| format!("{MAIN};{calls}"));
    let paths: Vec<&str> = paths.iter().map(String::as_str).chain(OTHER_STACKS).collect();
    CallGraph::new(r"^(.*) \(work\.rb\)$", &paths).judge(folded)
}

fn check(session: &Session, ruby: &str) {
    let folded = record(session, ruby, "split,calls,mixed,extension,lines", 0.15);
    let verdict = judge(&folded);
    verdict.check(99.0);
    for path in CALLS.iter().chain(&OTHER_STACKS).filter(|path| path.ends_with("spin")) {
        verdict.whole.at_least(0.2, &format!("{}$", regex::escape(path)));
    }
    let relayed = r";_start;.*;Relay\.call;relay_call;Array#join;Item#to_s \(work\.rb\)";
    folded.only("Item#to_s").at_least(99.0, relayed);
    folded
        .only("Mixed#key")
        .at_least(99.0, r"Mixed#run \(work\.rb\);Enumerable#sort_by;Array#each");
    // The VM reads the clock too, when it starts and joins threads.
    folded
        .only(r"cpu_time.*clock_gettime")
        .at_least(95.0, r"Object#cpu_time \(work\.rb\);Process\.clock_gettime");
    folded.only("Object#spin").at_most(0.5, r"vm_exec|\[jit\]|YJIT");
    check_lines(session);
    assert_eq!(session.info()["notes"].to_string().matches("generated code").count(), 0);
}

fn check_lines(session: &Session) {
    let source = fs::read_to_string(session.path("work.rb")).unwrap();
    let marked = (1..).zip(source.lines()).filter(|(_, line)| line.contains("spin(20_000) # "));
    let spinning = |options: &str| {
        let folded = Folded::parse(&session.run(&format!("export --format folded {options}")));
        folded.only(r"#long_method \(work\.rb\);Object#spin").total()
    };
    let counts: Vec<u64> =
        marked.map(|(line, _)| spinning(&format!("--focus work.rb:{line}"))).collect();
    assert!(counts.len() == 3 && !counts.contains(&0), "{counts:?}");
    assert_eq!(counts.iter().sum::<u64>(), spinning(""), "{counts:?}");
}

/// The command for a copy of a version's library that has only its exported symbols.
fn stripped(session: &Session, version: &str) -> String {
    let library = Ruby.prefix(version).join(format!("lib/libruby.so.{version}"));
    succeed(&mut session.tool(&format!("strip -o libruby.so.{version} {}", library.display())));
    format!("env LD_PRELOAD=./libruby.so.{version} {}", Ruby.program(version))
}

fn check_version(version: &str, has_yjit: bool) {
    let session = Session::with("ruby");
    check(&session, &Ruby.program(version));
    check(
        &session,
        &format!("{} {}", stripped(&session, version), if has_yjit { YJIT } else { "" }),
    );
}

#[test]
fn ruby_of_debian() {
    let session = Session::with("ruby");
    check(&session, &Ruby.program("debian"));
    check(&session, &format!("{} {YJIT} --yjit-exec-mem-size=8", Ruby.program("debian")));
}

#[test]
fn ruby_4_0() {
    check_version("4.0", true);
}

#[test]
fn ruby_stacks_are_whole_or_marked() {
    let session = Session::with("ruby");
    let ruby = format!("{} {YJIT}", Ruby.program("4.0"));
    let play = "^ruby;_start;.*;Object#play;";
    let level = "Object#through_c;Array#each[^;]*;block in Object#through_c;";
    for (scene, stack) in [
        ("deep", format!("{play}(Object#descend;){{2001}}Object#spin")),
        ("too_deep", r"^ruby;\[truncated\];(Object#descend;){2047}Object#spin".into()),
        ("through_c", format!("{play}({level}){{300}}Object#through_c;Object#spin")),
    ] {
        // Following this many frames takes longer than the other tests' period.
        record_with("-F 199 --no-lines --no-kernel", &session, &ruby, scene, 0.3);
        let export = session.run("export --format folded").replace(" (work.rb)", "");
        Folded::parse(&export).only(";Object#spin$").at_least(99.0, &stack);
    }
}

#[test]
fn ruby_code_from_eval_keeps_its_own_name_when_its_addresses_are_reused() {
    let session = Session::with("ruby");
    let spinning = record(&session, &Ruby.program("debian"), "reuse", 0.4).only("Object#spin");
    spinning.at_least(
        100.0,
        r";Object#call_(even|odds) \(work.rb\);block in Object#reuse \(\1_\d{3}\.rb\);Object#spin",
    );
    spinning.at_most(0.0, r"call_even .*\(odds_|call_odds .*\(even_");
    assert!(spinning.0.len() > 30, "{spinning}");
}

/// The program has a copy of the library's version.
#[test]
fn ruby_is_found_in_another_program_under_any_name_and_in_a_mount_namespace() {
    let (session, home) = (Session::with("ruby"), Ruby.prefix("4.0"));
    let script = format!(
        "gcc -I{0}/include/ruby-4.0.0 -I$(echo {0}/include/ruby-4.0.0/*-linux*) host.c -o host \
             -L{0}/lib -lruby -Wl,-rpath-link,{0}/lib
         mkdir -p home; mount -t tmpfs none home; cp {0}/lib/libruby.so.4.0 home/engine
         LD_LIBRARY_PATH={0}/lib LD_PRELOAD=$PWD/home/engine exec ./host \"$@\"",
        home.display()
    );
    fs::write(session.path("start"), script).unwrap();
    let verdict = judge(&record(&session, "unshare -m sh -e start", "split", 0.2));
    verdict.check(99.0);
    verdict.whole.at_least(50.0, "Shop::Cart#split");
    assert!(session.run("report --by library").contains("engine"));
}

#[test]
fn ruby_of_another_version_gives_native_frames_and_one_note() {
    let session = Session::empty();
    let source = "const int ruby_api_version[] = {2, 7, 0};
        void rb_id2str(void) {}
        int main(void) { for (volatile int turn = 0; turn < 100000000; turn++) {} }";
    fs::write(session.path("old.c"), source).unwrap();
    succeed(&mut session.tool("gcc -rdynamic old.c -o old"));
    session.record("--no-lines -- ./old").at_least(50.0, "^old;_start;.*main");
    let notes = session.info()["notes"].to_string();
    assert_eq!(notes.matches("is Ruby 2.7, so it shows native frames only").count(), 1, "{notes}");
}

/// The program is no library, so its thread-local variable is also found in another way.
#[test]
fn ruby_with_damaged_memory_is_recorded() {
    let session = Session::with("ruby");
    for version in ["3.1", "3.2", "4.0"] {
        let target = Running::start(&mut session.tool(&format!("./damaged-{version}")));
        let folded = session.record_work(&target, 0.2, OPTIONS);
        folded.at_least(5.0, r"\[truncated\]");
        let alone = Folded::parse(&session.run("export --format folded --interpreted-only"));
        alone.at_most(95.0, r"\[(hidden|truncated)\]$");
    }
}

#[test]
fn ruby_threads_that_wait_have_their_frames() {
    let session = Session::with("ruby");
    let script = "def take(queue) = queue.pop
        Thread.new { take(Queue.new) }.tap { |it| Thread.pass until it.stop? }
        $stdout.syswrite(\"\\n\"); sleep";
    fs::write(session.path("wait.rb"), script).unwrap();
    for version in ["debian", "4.0"] {
        let target =
            python::start(&session, &format!("{} --disable-gems wait.rb", Ruby.program(version)));
        target.wait_until_blocked();
        let folded = session.record(&format!("--mode wall --no-lines -d 0.3s -p {}", target.pid()));
        folded.at_least(20.0, r";_start;.*;<main> \(wait\.rb\);Kernel#sleep");
        folded.at_least(20.0, r";clone3?;.*;Object#take \(wait\.rb\);Thread::Queue#pop");
    }
}

fn check_split(ruby: &str) {
    let session = Session::with("ruby");
    stackpulse_tests::repeat_if_unlucky(|| {
        let verdict = judge(&record(&session, ruby, "split", 0.6));
        verdict.likely_three_to_one("Shop::Pricing#heavy", "Shop::Cart.light")
    });
}

mod statistical {
    use super::*;

    #[test]
    fn the_oldest_and_the_newest_split_three_to_one() {
        check_split(&Ruby.program("debian"));
        check_split(&format!("{} {YJIT}", Ruby.program("4.0")));
    }
}

mod full {
    use std::os::unix::net::UnixStream;

    use stackpulse_tests::wait_until;

    use super::*;

    #[test]
    fn ruby_3_1() {
        check_version("3.1", true);
    }

    #[test]
    fn ruby_3_2() {
        check_version("3.2", false);
    }

    #[test]
    fn ruby_3_3() {
        check_version("3.3", true);
    }

    #[test]
    fn ruby_3_4() {
        check_version("3.4", true);
    }

    #[test]
    fn ruby_with_yjits_frame_pointers() {
        check(&Session::with("ruby"), &format!("{} {YJIT} --yjit-perf=fp", Ruby.program("4.0")));
    }

    fn request(session: &Session) -> std::io::Result<bool> {
        let (mut stream, mut answer) =
            (UnixStream::connect(session.path("socket"))?, String::new());
        stream.write_all(b"GET / HTTP/1.0\r\n\r\n")?;
        stream.read_to_string(&mut answer).map(|_| answer.contains("item 299: 20.93"))
    }

    #[test]
    fn ruby_under_puma_has_the_applications_frames() {
        let session = Session::with("ruby");
        let puma = "/usr/bin/puma --silent --bind unix://socket --workers 2 --threads 4:4 --environment production";
        let mut server = Running::start(&mut session.tool(puma));
        wait_until("the shop answers", || request(&session).unwrap_or(false));
        let mut recorder = session.start_recording(&format!("{OPTIONS} -p {}", server.pid()));
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| (0..200).for_each(|_| assert!(request(&session).unwrap())));
            }
        });
        recorder.finish(libc::SIGINT);
        server.signal(libc::SIGINT);
        server.wait();

        let folded = session.folded();
        let application = r"^[^;]+;clone3?;.*Puma::ThreadPool#spawn_thread.*;Rack::ETag#call .*;Shop#call \(config\.ru\)";
        println!("{:.2}% of {} are truncated", folded.percent(r"\[truncated\]"), folded.total());
        folded.at_most(1.0, r"\[truncated\]");
        folded.at_least(50.0, application);
        // Only the application uses these, so they tell that a sample runs it without Ruby's frames.
        let all = Folded::parse(&session.run("export --format folded --show-evaluator"));
        all.only(r"(generator|parser)\.so|Shop#").at_least(99.0, application);
        folded.at_least(
            2.0,
            r"Shop#render \(config\.ru\);ERB#result .*;Shop#price \(config\.ru\);Kernel#format",
        );
    }

    mod statistical {
        use super::*;

        #[test]
        fn the_others_split_three_to_one() {
            for version in ["3.1", "3.2", "3.3", "3.4", "4.0"] {
                check_split(&Ruby.program(version));
            }
            for version in ["3.1", "3.3", "3.4"] {
                check_split(&format!("{} {YJIT}", Ruby.program(version)));
            }
        }
    }
}
