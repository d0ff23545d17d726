//! Metrics, the file of options, and the packaged unit's capabilities.

use std::fs::{self, File};
use std::io::Read;
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;

use stackpulse_tests::{Agent, Folded, Session, fail, program, reader, succeed};

use crate::backend::Backend;
use crate::{busy, idle_agent};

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
sampling_cpu_seconds_total
overhead_ratio
sample_period_seconds
wait_rate_ratio
cache_resets_total
memory_bytes
memory_limit_bytes
memory_shortages_total{what="lines"}
memory_shortages_total{what="jit-names"}
memory_shortages_total{what="caches"}
memory_shortages_total{what="tables"}
write_errors_total
folder_bytes
push_requests_total{backend="otlp",result="accepted"}
push_requests_total{backend="otlp",result="retried"}
push_requests_total{backend="otlp",result="split"}
push_requests_total{backend="otlp",result="rejected"}
push_skipped_spools_total{backend="otlp",reason="too-old"}
push_skipped_spools_total{backend="otlp",reason="expired"}
push_skipped_spools_total{backend="otlp",reason="unreadable"}
push_backlog_spools{backend="otlp"}
push_stuck_seconds{backend="otlp"}"#;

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
fn idle_connections_block_no_probe_and_are_closed() {
    let session = Session::empty();
    let (_sleeper, agent) = idle_agent(&session, "");
    let idle: Vec<_> = (0..300).map(|_| TcpStream::connect(&agent.address).unwrap()).collect();
    assert_eq!(agent.get("/healthz?probe").unwrap(), (200, "ok\n".into()));
    for mut connection in idle {
        connection.set_read_timeout(Some(std::time::Duration::from_mins(1))).unwrap();
        assert_eq!(connection.read(&mut [0]).unwrap(), 0);
    }
}

#[test]
fn the_units_capabilities_are_enough_for_another_users_process() {
    let unit = fs::read_to_string(format!("{PACKAGING}/stackpulse.service")).unwrap();
    let names = unit.lines().filter_map(|line| line.strip_prefix("AmbientCapabilities="));
    let set =
        names.collect::<Vec<_>>().join(" ").to_lowercase().replace("cap_", "+").replace(' ', ",");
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
    let status = fs::read_to_string(format!("/proc/{}/status", agent.running.pid())).unwrap();
    let permitted = status.lines().find_map(|line| line.strip_prefix("CapPrm:\t")).unwrap();
    assert_eq!(u64::from_str_radix(permitted, 16).unwrap() & 1 << 21, 0, "it has CAP_SYS_ADMIN");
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
        a spool every 1m, kept for 7days within 2048 KiB, overhead up to 1%, memory up to 1024 MiB, \
        label.zone.name=é, service=shop, listening on 127.0.0.1:9464\n";
    for text in [OPTIONS.into(), format!("\u{feff}{OPTIONS}"), OPTIONS.replace('\n', "\r\n")] {
        assert_eq!(check(&text, ""), expected);
    }
    let changed = expected.replace("cgroup shop at 49", "pid 1 at 7").replace("=shop", "=till");
    assert_eq!(check(OPTIONS, "-p 1 -F 7 --label service=till"), changed);
    for modes in ["mode = 'cpu,off-cpu'", "mode = ['CPU', 'off-cpu']"] {
        let text = format!("{modes}\n{OPTIONS}");
        assert_eq!(check(&text, ""), expected.replace("1%,", "1%, cpu and off-cpu time,"));
        assert_eq!(check(&text, "--mode cpu"), expected);
    }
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

/// `--check` contacts nothing.
#[test]
fn a_token_goes_over_plain_http_to_another_host_only_if_that_is_allowed() {
    let session = Session::empty();
    fs::write(session.path("token"), "Authorization: Bearer s3cret\n").unwrap();
    fs::write(session.path("a.toml"), "allow-plain-http = true").unwrap();
    for name in ["pyroscope", "otlp"] {
        let bare = format!("agent --check -p 1 --dir d --{name} http://backend.invalid");
        let with_file = format!("{bare} --{name}-headers token");
        let mut with_variable = session.command(&bare);
        with_variable.env(format!("STACKPULSE_{}_HEADERS", name.to_uppercase()), "Key: s3cret");
        for mut command in [session.command(&with_file), with_variable] {
            let error = fail(&mut command, 2);
            assert!(error.contains("--allow-plain-http") && !error.contains("s3cret"), "{error}");
        }
        session.run(&bare);
        session.run(&with_file.replace("http:", "https:"));
        session.run(&format!("{with_file} --allow-plain-http"));
        session.run(&format!("{with_file} --config a.toml"));
    }
}

#[test]
fn the_daemonsets_options_are_valid() {
    let session = Session::empty();
    fs::write(session.path("headers"), "Authorization: Bearer s3cret\n").unwrap();
    let text = fs::read_to_string(format!("{PACKAGING}/daemonset.yaml")).unwrap();
    let options = |text: &str| {
        let items = text.lines().filter_map(|line| line.trim().strip_prefix("- "));
        items.filter(|item| item.starts_with("--")).collect::<Vec<_>>().join(" ")
    };
    // As it is, with the comment's plain backend, and with the one that has credentials.
    let plain = text.replacen("# - ", "- ", 1);
    let private = text.replace("# - --pyroscope=http:", "# ").replace("# - ", "- ");
    for (text, expected) in [(&text, "--all"), (&plain, "=http:"), (&private, "-headers")] {
        let options = options(text);
        assert!(options.contains(expected) && !options.contains("--allow-plain-http"), "{options}");
        session.run(&format!("agent --check {}", options.replace("/etc/stackpulse/", "")));
    }
}
