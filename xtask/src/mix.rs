//! A host with a service in each of seven runtimes. `tests/workloads/mix` has their programs.

use std::fmt::Write;
use std::fs;

use anyhow::{Result, ensure};
use stackpulse_tests::{CallGraph, Folded, Running, Runtime, Session, Verdict, wait_until};

use crate::runtimes::install_version;
use crate::shell::apt;

/// The agent's streams, and its `--mode`.
pub const MODES: &str = "cpu,off-cpu,resident";
pub const MAX_RSS_MB: f64 = 120.0;

pub struct Service {
    pub name: &'static str,
    /// What runs it, and that one's version.
    runtime: Option<(Runtime, &'static str)>,
    arguments: &'static str,
    /// Matches the frame of a function that stands for `NAME`.
    frame: &'static str,
    /// Matches the stack of the wait between two requests.
    wait: &'static str,
}

pub const SERVICES: [Service; 7] = [
    Service {
        name: "Native",
        runtime: None,
        arguments: "./native",
        frame: "^NAME$",
        wait: ";serve;.*usleep",
    },
    Service {
        name: "Go",
        runtime: None,
        arguments: "./golang",
        frame: r"^main\.NAME$",
        wait: r";main\.serve;time\.Sleep",
    },
    Service {
        name: "Java",
        runtime: Some((Runtime::Java, "debian")),
        arguments: "-Xmx256m Service",
        frame: r"^Service\.NAME\b",
        wait: r";Service\.serve\b.*parkNanos",
    },
    Service {
        name: "Node",
        runtime: Some((Runtime::Node, "26")),
        arguments: "service.js",
        frame: r"^NAME \(service\.js",
        wait: ";uv_run;uv__io_poll",
    },
    Service {
        name: "Python",
        runtime: Some((Runtime::Python, "debian")),
        arguments: "service.py",
        frame: r"^NAME \(service\.py",
        wait: r";serve \(service\.py\);sleep",
    },
    Service {
        name: "PHP",
        runtime: Some((Runtime::Php, "debian")),
        arguments: "-n service.php",
        frame: r"^NAME \(service\.php",
        wait: r";serve \(service\.php\);usleep",
    },
    Service {
        name: "Ruby",
        runtime: Some((Runtime::Ruby, "debian")),
        arguments: "service.rb",
        frame: r"^Object#NAME \(service\.rb",
        wait: r";Object#serve \(service\.rb\);Kernel#sleep",
    },
];

impl Service {
    /// Sorts stacks by the calls that each of the services makes.
    pub fn judge(&self, stacks: &Folded) -> Verdict {
        let own_frame = self.frame.replace("NAME", "(serve|handle|render|remember)");
        CallGraph::new(&own_frame, &["serve;handle;render", "serve;handle;remember"]).judge(stacks)
    }

    pub fn waits_between_requests(&self, stacks: &Folded) -> Folded {
        stacks.only(self.wait)
    }
}

/// The services' parent. They end with this value.
pub struct Mix {
    parent: Running,
    session: Session,
}

impl Mix {
    /// Starts only the parent, so that an agent can see the services take their memory.
    pub fn prepare() -> Result<Self> {
        apt("gcc golang-go")?;
        let mut script = String::from("until [ -e go ]; do sleep 0.1; done\n");
        for service in &SERVICES {
            let mut program = String::new();
            if let Some((runtime, version)) = service.runtime {
                install_version(runtime, version)?;
                program = runtime.program(version);
            }
            writeln!(script, "{program} {} & echo $! >>pids", service.arguments)?;
        }
        let session = Session::with("mix");
        let parent = Running::start(&mut session.shell(&(script + ": >started; wait")));
        Ok(Self { parent, session })
    }

    /// The parent's.
    pub fn pid(&self) -> u32 {
        self.parent.pid()
    }

    pub fn start(&self) -> Result<()> {
        fs::write(self.session.path("go"), "")?;
        wait_until("the services have started", || self.session.path("started").exists());
        Ok(())
    }

    /// In the order of [`SERVICES`]. Fails if one has ended.
    pub fn pids(&self) -> Result<Vec<u32>> {
        let pids = fs::read_to_string(self.session.path("pids"))?;
        let living = |(pid, service): (&str, &Service)| {
            ensure!(
                fs::read_link(format!("/proc/{pid}/exe")).is_ok(),
                "{} has ended",
                service.name
            );
            Ok(pid.parse()?)
        };
        pids.lines().zip(&SERVICES).map(living).collect()
    }
}
