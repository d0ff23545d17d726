//! Debug files from a server: Debian's debuginfod, or one of ours where a test must see the requests.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::Command;
use std::sync::{Arc, Mutex};

use stackpulse_tests::perf_data::PerfData;
use stackpulse_tests::{Agent, Running, Session, succeed, wait_until};

use crate::native::{NAMED, has_no_names};

/// Runs `script` where Debian's debuginfod serves `symbols` on the loopback, the only interface.
fn with_debuginfod(session: &Session, script: &str) {
    let setup = r#"ip link set lo up
        debuginfod --database :memory: --port 8002 -F symbols >server.log 2>&1 &
        server=$!
        export DEBUGINFOD_URLS=http://127.0.0.1:8002 DEBUGINFOD_CACHE_PATH="$PWD/cache" no_proxy=127.0.0.1
        for _ in $(seq 600); do
            DEBUGINFOD_CACHE_PATH=$(mktemp -d -p .) debuginfod-find debuginfo ./run && break
            sleep 0.1
        done"#;
    fs::write(session.path("script"), format!("{setup}\n{script}")).unwrap();
    // The server ends with the pid namespace.
    succeed(&mut session.shell("unshare --net --pid --fork --mount-proc sh -e script"));
}

/// Answers each request for the fixture's debug file with that, and all others with 404.
struct Server {
    url: String,
    requests: Arc<Mutex<String>>,
}

impl Server {
    /// `header` is a whole line, or nothing.
    fn start(session: &Session, header: String) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (id, file) = (build_id(session), fs::read(session.path("symbols/any-name")).unwrap());
        let requests = Arc::new(Mutex::new(String::new()));
        let seen = requests.clone();
        std::thread::spawn(move || {
            for mut client in listener.incoming().flatten() {
                let lines = BufReader::new(&client).lines().map_while(Result::ok);
                let request = lines.take_while(|it| !it.is_empty()).collect::<Vec<_>>().join("\n");
                let has_it = request.contains(&format!("/buildid/{id}/debuginfo "));
                seen.lock().unwrap().push_str(&(request + "\n"));
                let (status, body) = if has_it { (200, &file[..]) } else { (404, &[][..]) };
                let _ = write!(client, "HTTP/1.0 {status} -\r\n{header}\r\n");
                let _ = client.write_all(body);
            }
        });
        Self { url, requests }
    }

    /// Those since the last call.
    fn requests(&self) -> String {
        std::mem::take(&mut self.requests.lock().unwrap())
    }
}

fn build_id(session: &Session) -> String {
    succeed(&mut session.shell("readelf -n run | sed -n 's/.*Build ID: //p'")).trim().into()
}

/// The program under test, with these servers and a home of its own.
fn client(session: &Session, urls: &str, arguments: &str) -> Command {
    let mut command = session.command(arguments);
    command.envs([("DEBUGINFOD_URLS", urls), ("NO_PROXY", "127.0.0.1")]);
    command.envs([("DEBUGINFOD_CACHE_PATH", ""), ("XDG_CACHE_HOME", "")]);
    command.env("HOME", session.path("home"));
    command
}

fn messages(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stderr).unwrap()
}

fn unnamed_recording() -> Session {
    let session = Session::with("stripped");
    session.record("-- ./run 3");
    session
}

#[test]
fn no_server_is_asked_by_default() {
    let session = Session::with("stripped");
    let server = Server::start(&session, String::new());
    let run = |arguments: &str| messages(&mut client(&session, &server.url, arguments));
    let summary = run("record -F 499 -- ./run 3");
    assert!(summary.contains("--debuginfod"), "{summary}");
    run(&format!("{} -F 499 -- ./run 3", Agent::UNLIMITED));
    succeed(
        &mut session
            .shell("perf record -qN -o perf.data -e cpu-clock --call-graph dwarf ./run 1; rm run"),
    );
    for arguments in ["report stackpulse.spool", "report perf.data", "import -o imported.spool"] {
        run(arguments);
    }
    assert_eq!(server.requests(), "");
    has_no_names(&session);

    run("symbolize stackpulse.spool");
    session.folded().at_least(70.0, NAMED);
    run("import --debuginfod -o imported.spool");
    assert!(server.requests().contains("/executable "));
}

#[test]
fn a_recording_fetches_on_request_and_asks_for_the_kernel_too() {
    let session = Session::with("stripped");
    let server = Server::start(&session, String::new());
    let arguments =
        ["record -q -F 499 --debuginfod -- sh -c", "./run 600 & cat /dev/zero >/dev/null"];
    let mut recorder =
        Running::start(client(&session, &server.url, arguments[0]).arg(arguments[1]));
    session.wait_for_file("stackpulse.spool", &mut recorder);
    session.wait_for_samples(1, NAMED);

    // The note's name is followed by the ID.
    let notes = fs::read("/sys/kernel/notes").unwrap();
    let start = notes.windows(8).position(|it| it == b"\x03\0\0\0GNU\0").unwrap() + 8;
    let kernel = notes[start..start + 8].iter().map(|it| format!("{it:02x}")).collect::<Vec<_>>();
    let request = format!("/buildid/{}", kernel.concat());
    wait_until("the kernel's file is asked for", || server.requests().contains(&request));
    recorder.signal(libc::SIGTERM);
    recorder.wait();
}

#[test]
fn the_cache_is_shared_with_elfutils() {
    let session = unnamed_recording();
    let script = r#""$SP" symbolize stackpulse.spool 2>messages
        kill -9 $server
        cmp "$(debuginfod-find debuginfo ./run)" symbols/any-name"#;
    with_debuginfod(&session, script);
    session.folded().at_least(70.0, NAMED);
    let messages = fs::read_to_string(session.path("messages")).unwrap();
    assert!(messages.contains("fetching debug information for run"), "{messages}");

    succeed(session.command("record -F 499 -- ./run 3").env("DEBUGINFOD_CACHE_PATH", "cache"));
    session.folded().at_least(70.0, NAMED);
}

#[test]
fn the_kernel_of_a_perf_data_is_named_from_the_server() {
    const TEXT: u64 = 0xffff_ffff_8100_0000;
    let session = Session::with("foreign");
    let build = format!(
        "x86_64-linux-gnu-as -g x86_64.s -o run.o; mkdir symbols
        x86_64-linux-gnu-ld --build-id=0x{} run.o -o run
        objcopy --add-symbol _text=.text:0 --add-symbol _stext=.text:0 \\
            --add-symbol _etext=.text:0x82 run symbols/vmlinux",
        "ab".repeat(20)
    );
    succeed(&mut session.shell(&build));
    let mut data = PerfData::new("x86_64", 0);
    data.map_kernel(TEXT..TEXT + 0x82, [0xab; 20]);
    data.at(1).exec(2, "worker").kernel_sample(2, &[TEXT + 0x81, TEXT + 0x45]);
    data.save(&session.path("perf.data"));
    with_debuginfod(&session, r#""$SP" import --debuginfod"#);
    session.folded().at_least(100.0, r"^worker;outer_\[k\];leaf_\[k\]$");
    assert_eq!(session.info()["notes"].to_string(), "[]");
}

#[test]
fn code_and_sources_come_from_the_server_on_request() {
    let session = Session::with("hot-loop");
    let build = "mkdir symbols built; mv hot-loop.c 'built/a b+c.c'; gcc -O2 -g built/*.c -o run; cp run symbols";
    succeed(&mut session.shell(build));
    succeed(&mut session.recorder("-- ./run 0.1"));
    // The server reads the source where it was built, and we would not: it is outside the current folder.
    let script = r#"rm run; mkdir elsewhere; cd elsewhere
        "$SP" annotate churn ../stackpulse.spool && exit 1
        "$SP" annotate churn ../stackpulse.spool --debuginfod >../listing"#;
    with_debuginfod(&session, script);
    let listing = fs::read_to_string(session.path("listing")).unwrap();
    assert!(listing.contains("a b+c.c:16  value = mix(value);"), "{listing}");
}

#[test]
fn a_silent_server_costs_only_the_names() {
    let session = Session::with("stripped");
    // Without a timeout, a recording that waited would never end.
    let script = r#"kill -STOP $server
        DEBUGINFOD_TIMEOUT=0 timeout -s KILL 120 "$SP" record --debuginfod -F 499 -- ./run 3
        DEBUGINFOD_TIMEOUT=1 "$SP" symbolize stackpulse.spool 2>messages"#;
    with_debuginfod(&session, script);
    has_no_names(&session);
    let info = session.info();
    assert_eq!(info["lost"], 0);
    assert!(info["notes"].to_string().contains("before debuginfod had answered"), "{info}");
    let messages = fs::read_to_string(session.path("messages")).unwrap();
    assert!(messages.contains("check DEBUGINFOD_URLS"), "{messages}");
}

#[test]
fn folders_headers_and_limits_are_those_of_elfutils() {
    let session = unnamed_recording();
    let (server, id) = (Server::start(&session, String::new()), build_id(&session));
    let symbolize =
        |urls: &str| client(&session, urls, "symbolize stackpulse.spool -o named.spool");
    let is_in = |cache: &str| session.path(format!("home/{cache}/{id}/debuginfo")).exists();

    let refusal = messages(symbolize(&server.url).env("DEBUGINFOD_MAXSIZE", "100"));
    assert!(refusal.contains("larger than DEBUGINFOD_MAXSIZE"), "{refusal}");
    fs::write(session.path("headers"), "\u{feff}X-Team: a\r\n \r\nnonsense\r\nX-Token: b").unwrap();
    succeed(symbolize(&server.url).env("DEBUGINFOD_HEADERS_FILE", "headers"));
    let requests = server.requests();
    for header in ["x-debuginfod-maxsize: 100\n", "x-team: a", "x-token: b"] {
        assert!(requests.contains(header), "{requests}");
    }
    assert!(is_in(".cache/debuginfod_client") && !session.path(&id).exists());

    let prepare = format!(
        "mkdir -p tree/buildid/{id} home/.debuginfod_client_cache
        cp symbols/any-name tree/buildid/{id}/debuginfo
        cd home/.debuginfod_client_cache; mkdir aa bb; echo 0 >cache_clean_interval_s
        echo new >bb/debuginfo; touch -d '8 days ago' aa/debuginfo aa bb/mine"
    );
    succeed(&mut session.shell(&prepare));
    succeed(&mut symbolize(&format!("file://{}", session.path("tree").display())));
    assert!(is_in(".debuginfod_client_cache"));
    let is_kept = |name: &str| session.path("home/.debuginfod_client_cache").join(name).exists();
    assert_eq!(["aa", "bb/debuginfo", "bb/mine"].map(is_kept), [false, true, true]);
}

#[test]
fn ima_enforcing_takes_only_what_a_trusted_key_has_signed() {
    let session = unnamed_recording();
    let script = r#"DEBUGINFOD_URLS="ima:enforcing $DEBUGINFOD_URLS" "$SP" symbolize stackpulse.spool 2>messages"#;
    with_debuginfod(&session, script);
    has_no_names(&session);
    let refusal = fs::read_to_string(session.path("messages")).unwrap();
    assert!(refusal.contains("came without a signature"), "{refusal}");

    // Debian's server sends no signatures. Later ones send what evmctl makes, in hex.
    let keys = "mkdir rsa ec; new='openssl req -x509 -nodes -subj /CN=test -newkey'
        $new rsa:2048 -keyout rsa.key -out rsa/ima.pem
        $new ec -pkeyopt ec_paramgen_curve:P-256 -keyout ec.key -outform der -out ec/ima.der";
    succeed(&mut session.shell(keys));
    let is_taken = |key: &str, signed: &str, trusted: &str| {
        let sign = format!(
            "rm -rf home; evmctl ima_sign -n --sigfile -a sha256 --key {key} {signed} >&2
            od -An -v -tx1 {signed}.sig | tr -d ' \n'"
        );
        let header =
            format!("X-DEBUGINFOD-IMASIGNATURE: {}\r\n", succeed(&mut session.shell(&sign)));
        let urls = format!("ima:enforcing {} ima:ignore", Server::start(&session, header).url);
        let mut command = client(&session, &urls, "symbolize stackpulse.spool -o named.spool");
        succeed(command.env("DEBUGINFOD_IMA_CERT_PATH", trusted));
        session.run("export named.spool --format folded").contains(";leaf")
    };
    assert!(is_taken("rsa.key", "symbols/any-name", "ec:rsa:"));
    assert!(is_taken("ec.key", "symbols/any-name", "ec"));
    assert!(!is_taken("rsa.key", "symbols/any-name", "ec"));
    assert!(!is_taken("rsa.key", "run", "rsa"));
}
