//! php-fpm behind nginx. `tests/workloads/php/site.php` is a page that two real libraries make.

use std::collections::HashSet;
use std::fs;
use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;

use stackpulse_tests::{Folded, Running, Session, installed, php, wait_until};

const CLIENTS: usize = 3;
/// Workers are replaced often, so that most are forked during the recording.
const POOL: &str = "[global]\nerror_log = /dev/stderr\nlog_level = warning\n[www]
    listen = FOLDER/fpm.socket\npm = static\npm.max_children = 2\npm.max_requests = 20";
const NGINX: &str = "daemon off; master_process off; pid nginx.pid; events {} http {
    access_log off; client_body_temp_path temp; fastcgi_temp_path temp; proxy_temp_path temp;
    scgi_temp_path temp; uwsgi_temp_path temp;
    server { listen unix:FOLDER/http.socket; location / {
        fastcgi_pass unix:FOLDER/fpm.socket;
        fastcgi_param REQUEST_METHOD GET; fastcgi_param SCRIPT_FILENAME FOLDER$uri;
    } } }";

struct Site {
    fpm: Running,
    _nginx: Running,
    session: Session,
}

impl Site {
    fn start(options: &str) -> Self {
        let (session, usr) = (Session::with("php"), installed("php-site/usr"));
        let (folder, usr) = (session.path(".").display().to_string(), usr.display());
        for (name, text) in [("fpm.conf", POOL), ("nginx.conf", NGINX)] {
            fs::write(session.path(name), text.replace("FOLDER", &folder)).unwrap();
        }
        let fpm = format!(
            "{usr}/sbin/php-fpm8.2 -FRn -y {folder}/fpm.conf -d include_path={usr}/share/php \
             -d extension=ctype -d extension={usr}/lib/php/20220829/mbstring.so {options}"
        );
        let nginx = format!("{usr}/sbin/nginx -e stderr -p {folder} -c nginx.conf");
        let mut fpm = Running::start(&mut session.tool(&fpm));
        session.wait_for_file("fpm.socket", &mut fpm);
        let site = Self { fpm, _nginx: Running::start(&mut session.tool(&nginx)), session };
        wait_until("the site answers", || {
            site.get("site.php").is_ok_and(|it| !it.contains(" 502 "))
        });
        site
    }

    fn get(&self, page: &str) -> io::Result<String> {
        let mut stream = UnixStream::connect(self.session.path("http.socket"))?;
        let mut answer = String::new();
        write!(stream, "GET /{page} HTTP/1.0\r\n\r\n")?;
        stream.read_to_string(&mut answer).map(|_| answer)
    }

    /// The samples that ran a script, while each of the clients asked for all `pages`.
    fn record(&self, pages: &[String], expected: &str) -> Folded {
        let options = format!("-F 1999 --no-lines --no-kernel --pid {}", self.fpm.pid());
        let mut recorder = self.session.start_recording(&options);
        let ask = || {
            for answer in pages.iter().map(|page| self.get(page).unwrap()) {
                assert!(answer.contains(expected), "{answer}");
            }
        };
        std::thread::scope(|scope| (0..CLIENTS).for_each(|_| drop(scope.spawn(ask))));
        recorder.finish(libc::SIGTERM);
        // A stack that is cut short may have been in a script too.
        self.session.folded().only(r";zend_execute;|;\[truncated\];.")
    }
}

fn check_site(options: &str, requests: usize) {
    let folded = Site::start(options).record(&vec!["site.php".into(); requests], "<h1>SHOP</h1>");
    println!("{} samples, {:.2}% whole", folded.total(), 100.0 - folded.percent(r"\[truncated\]"));
    folded.at_least(99.0, r";\{main\} \(site\.php\)");
    folded.at_least(97.0, r";_start;.*;php_execute_script;.*;\{main\} \(site\.php\)");
    folded.at_least(
        10.0,
        r";render_page \(site\.php\);League\\CommonMark\\MarkdownConverter::convert \(",
    );
    folded.at_least(
        1.0,
        r";render_page \(site\.php\);Twig\\Environment::render \(Environment\.php\);",
    );
    folded.at_most(0.5, r"\{unknown\}|\[php\]\+");
}

#[test]
fn php_fpm_has_the_frames_of_its_application() {
    check_site("", 8);
}

#[test]
fn php_fpm_has_them_with_opcache_and_the_jit() {
    check_site(&php::opcache("debian", "tracing"), 30);
}

/// Each takes about 5 ms. All have the same shape, so that their code gets the same addresses.
#[test]
fn php_requests_keep_their_names_when_their_code_is_freed() {
    let site = Site::start("");
    let write_page = |number| {
        let code = format!(
            "<?php function work_{number}() {{ for ($i = 0; $i < 1000000; $i++); }}
             class Page_{number} {{ function show() {{ work_{number}(); }} }}
             (new Page_{number})->show(); echo 'done';"
        );
        fs::write(site.session.path(format!("{number}.php")), code).unwrap();
        format!("{number}.php")
    };
    let folded =
        site.record(&(100..140).map(write_page).collect::<Vec<_>>(), "done").only(";work_");
    let own = r";\{main\} \((\d+)\.php\);Page_\1::show \(\1\.php\);work_\1 \(\1\.php\)";
    folded.at_least(100.0, own);
    let pages: HashSet<_> = folded.0.iter().filter_map(|it| it.0.split("work_").nth(1)).collect();
    assert!(pages.len() >= 30, "{folded}");
}
