//! Metrics, the file of options, and the packaged unit's capabilities.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;

use stackpulse_tests::{Agent, Folded, Session, fail, program, reader, succeed};

use crate::backend::Backend;
use crate::busy;

const PACKAGING: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../packaging");

/// Dashboards depend on these.
const SERIES: &str = r#"samples_total
complete_samples_total
lost_samples_total{reason="ring-full"}
lost_samples_total{reason="throttled"}
lost_samples_total{reason="unwritten"}
lost_samples_total{reason="backlog"}
profiled_cpu_seconds_total
cpu_seconds_total
overhead_ratio
sample_period_seconds
cache_resets_total
write_errors_total
folder_bytes
push_requests_total{backend="otlp",result="accepted"}
push_requests_total{backend="otlp",result="retried"}
push_requests_total{backend="otlp",result="rejected"}
push_skipped_spools_total{backend="otlp",reason="too-old"}
push_skipped_spools_total{backend="otlp",reason="expired"}
push_skipped_spools_total{backend="otlp",reason="unreadable"}
push_backlog_spools{backend="otlp"}"#;

#[test]
fn promtool_accepts_the_metrics() {
    let (session, target) = busy(0);
    let backend = Backend::start(&session, "otlp", &[]);
    let agent = Agent::start(&session, &format!("-p {} --otlp {}", target.pid(), backend.url));
    agent.wait_for("complete_samples", 3);
    fs::write(session.path("metrics"), agent.get("/metrics").unwrap().1).unwrap();
    succeed(reader("promtool check metrics").stdin(File::open(session.path("metrics")).unwrap()));
    let text = fs::read_to_string(session.path("metrics")).unwrap();
    let series =
        text.lines().filter_map(|line| line.strip_prefix("stackpulse_")?.split(' ').next());
    assert_eq!(series.collect::<Vec<_>>(), SERIES.lines().collect::<Vec<_>>());
    assert_eq!(agent.get("/other").unwrap().0, 404);
    assert!(agent.log().contains("http://127.0.0.1:"));
}

#[test]
fn the_units_capabilities_are_enough_for_another_users_process() {
    let unit = fs::read_to_string(format!("{PACKAGING}/stackpulse.service")).unwrap();
    let names = unit.lines().find_map(|line| line.strip_prefix("AmbientCapabilities=")).unwrap();
    let set = names.to_lowercase().replace("cap_", "+").replace(' ', ",");
    let (session, target) = busy(1);
    fs::set_permissions(session.path(""), fs::Permissions::from_mode(0o777)).unwrap();
    fs::copy(program(), session.path("agent")).unwrap();
    let mut setpriv = session.tool(&format!(
        "setpriv --reuid 65534 --regid 65534 --clear-groups --no-new-privs --inh-caps {set} \
         --ambient-caps {set} ./agent {} -F 199 -p {}",
        Agent::UNLIMITED,
        target.pid()
    ));
    let agent = Agent::spawn(&session, &mut setpriv);
    agent.wait_for("stackpulse_samples_total", 50);
    agent.stop();
    Folded::parse(&session.run("export history --format folded"))
        .at_least(90.0, "^run;_start;.*main;step");
}

const OPTIONS: &str = "# Ünï\ncgroup = \"shop\"\ndir = \"/var/données\"\nfrequency = 49\nmax-size = \"2M\"\n\
    no-kernel = true\nlisten = 9464\n\n[label]\nzone.name = \"é\"\nservice = \"shop\"\n";

#[test]
fn the_file_reads_the_same_however_it_was_saved_and_arguments_win() {
    let session = Session::empty();
    let check = |text: &str, arguments: &str| {
        fs::write(session.path("réglages.toml"), text).unwrap();
        session.run(&format!("agent --config réglages.toml --check {arguments}"))
    };
    let expected = "The options are valid. Recording cgroup shop at 49 Hz into /var/données, \
        a spool every 1m, kept for 7days within 2048 KiB, overhead up to 1%, \
        label.zone.name=é, service=shop, listening on 127.0.0.1:9464\n";
    for text in [OPTIONS.into(), format!("\u{feff}{OPTIONS}"), OPTIONS.replace('\n', "\r\n")] {
        assert_eq!(check(&text, ""), expected);
    }
    let changed = expected.replace("cgroup shop at 49", "pid 1 at 7").replace("=shop", "=till");
    assert_eq!(check(OPTIONS, "-p 1 -F 7 --label service=till"), changed);
    let versioned = check(&format!("{OPTIONS}version = 1.10"), "");
    assert_eq!(versioned, expected.replace("label.zone", "label.version=1.10, label.zone"));
    let packaged = fs::read_to_string(format!("{PACKAGING}/agent.toml")).unwrap();
    assert!(check(&packaged, "").contains("Recording all processes at 19 Hz"));
}

#[test]
fn mistakes_in_the_file_are_named_with_their_line() {
    let session = Session::empty();
    for (old, new, message) in [
        ("max-size", "max_size", "line 5: `max_size`: unknown field `max_size`, expected one of"),
        ("2M", "lots", "line 5: `max-size`: write a whole number"),
        ("true", "\"yes\"", "line 6: `no-kernel`: invalid type: string \"yes\", expected a bool"),
        ("9464", "[1, 2]", "line 7: `listen`: invalid type: array, expected a string or a number"),
        ("service", "__name__", "line 11: `label.__name__`: a name is a letter"),
        ("\"shop\"", "\"shop", "line 2: "),
    ] {
        fs::write(session.path("a.toml"), OPTIONS.replacen(old, new, 1).replace('\n', "\r\n"))
            .unwrap();
        let error = fail(&mut session.command("agent --config a.toml --check"), 2);
        assert!(error.contains(&format!("a.toml, {message}")), "{error}");
    }
}

#[test]
fn the_file_and_the_arguments_must_fit_together() {
    let session = Session::empty();
    for (text, arguments, message) in [
        ("dir = 'd'", "", "a.toml: there is no target"),
        ("dir = 'd'\nall = true\npid = [1, '2,3']", "", "a.toml: there is more than one target"),
        ("pid = 1", "", "a.toml: there is no folder"),
        ("no-children = true", "--dir d --cgroup c", "a.toml: `no-children` cannot be used"),
        ("no-user = true", "--dir d -p 1 --no-kernel", "a.toml: `no-kernel` and `no-user`"),
        ("jit-flags = true", "--dir d -p 1", "a.toml: `as-root` and `jit-flags`"),
        ("otlp-headers = 'h'", "--dir d -p 1", "`otlp-headers` needs a server"),
    ] {
        fs::write(session.path("a.toml"), text).unwrap();
        let mut check = session.command(&format!("agent --config a.toml --check {arguments}"));
        let error = fail(&mut check, 2);
        assert!(error.contains(message), "{error}");
    }
}

#[test]
fn credentials_in_the_wrong_place_are_refused_and_not_shown() {
    let session = Session::empty();
    fs::write(session.path("token"), "s3cret\n").unwrap();
    for (arguments, message) in [
        ("--otlp http://me:s3cret@127.0.0.1", "credentials go in STACKPULSE_OTLP_HEADERS"),
        ("--otlp http://127.0.0.1 --otlp-headers token", "token: line 1 is not of the form"),
    ] {
        let error =
            fail(&mut session.command(&format!("agent --check -p 1 --dir d {arguments}")), 2);
        assert!(error.contains(message) && !error.contains("s3cret"), "{error}");
    }
}
