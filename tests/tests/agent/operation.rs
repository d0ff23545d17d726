//! Metrics, the file of options, and the packaged unit's capabilities.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;

use stackpulse_tests::{Agent, Folded, Session, fail, program, reader, succeed};

use crate::backend::Backend;
use crate::busy;

const PACKAGING: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../packaging");

#[test]
fn promtool_accepts_the_metrics() {
    let (session, target) = busy(0);
    let backend = Backend::start(&session, "otlp", &[]);
    let agent = Agent::start(&session, &format!("-p {} --otlp {}", target.pid(), backend.url));
    agent.wait_for("complete_samples", 3);
    fs::write(session.path("metrics"), agent.get("/metrics").unwrap().1).unwrap();
    succeed(reader("promtool check metrics").stdin(File::open(session.path("metrics")).unwrap()));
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
    let packaged = fs::read_to_string(format!("{PACKAGING}/agent.toml")).unwrap();
    assert!(check(&packaged, "").contains("Recording all processes at 19 Hz"));
}

#[test]
fn mistakes_in_the_file_are_named_with_their_line() {
    let session = Session::empty();
    for (old, new, message) in [
        ("max-size", "max_size", "line 5: unknown key `max_size`; write `max-size`"),
        ("frequency", "rate", "line 4: unknown key `rate`"),
        ("2M", "lots", "line 5: bad value for `max-size`: write a whole number"),
        ("true", "\"yes\"", "line 6: `no-kernel` is true or false"),
        ("9464", "[1, 2]", "line 7: `listen` takes a string or a number"),
        ("service", "__name__", "line 11: bad value for `label`"),
        ("\"shop\"", "\"shop", "line 2: "),
    ] {
        fs::write(session.path("a.toml"), OPTIONS.replacen(old, new, 1).replace('\n', "\r\n"))
            .unwrap();
        let error = fail(&mut session.command("agent --config a.toml --check"), 2);
        assert!(error.contains(&format!("a.toml, {message}")), "{error}");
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
