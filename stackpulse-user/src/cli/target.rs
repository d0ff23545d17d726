//! The arguments that all recording commands share.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{bail, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};

use super::config::Config;
use super::events::EventArgs;
use super::processes::{self, Wanted, wanted};
use super::values::{capture, cpus, folder, memory_size, mode, percent, stack_size, tid};
use super::waits::WaitArgs;
use crate::model::Mode;
use crate::record::{CaptureMethod, Companion, Options, Selection, Target, User};
use crate::symbolize::debuginfod::Environment;
use crate::symbolize::{Debuginfod, Settings};

#[derive(clap::Args)]
#[command(next_help_heading = "Target")]
#[group(required = true, multiple = true)]
struct Choice {
    /// Record these processes and their descendants; a thread's id means its process, and a name
    /// all processes that have it
    #[arg(short, long, value_name = "PID|NAME[,...]", value_delimiter = ',', value_parser = wanted, conflicts_with_all = ["tid", "cgroup", "all"])]
    pid: Vec<Wanted>,
    /// Record these threads alone
    #[arg(short, long, value_name = "TID[,TID...]", value_delimiter = ',', value_parser = tid, conflicts_with_all = ["cgroup", "all"])]
    tid: Vec<u32>,
    /// Record a cgroup and those below it: a path, or a systemd unit's name
    #[arg(long, value_name = "PATH", conflicts_with = "all")]
    cgroup: Option<PathBuf>,
    /// Record the whole host, without its idle time
    #[arg(short, long)]
    all: bool,
    /// Record only on these CPUs, such as 0,2-3; without another target, all that runs there
    #[arg(short = 'C', long, value_name = "CPUS", value_parser = cpus)]
    cpu: Vec<Vec<u32>>,
    /// Run this command, and record it from its first instruction; with another target, record that
    /// for as long as the command runs
    #[arg(trailing_var_arg = true)]
    command: Vec<OsString>,
}

impl Choice {
    /// How many targets there are that run already.
    fn running_count(&self) -> usize {
        let given = [!self.pid.is_empty(), !self.tid.is_empty(), self.cgroup.is_some(), self.all];
        given.into_iter().filter(|&is_given| is_given).count()
    }

    fn is_empty(&self) -> bool {
        self.running_count() == 0 && self.cpu.is_empty() && self.command.is_empty()
    }

    fn is_whole_host(&self) -> bool {
        self.all || (self.running_count() == 0 && self.command.is_empty())
    }

    fn target(&self, user: Option<User>) -> anyhow::Result<(Target, Option<Companion>)> {
        let words = self.command.clone();
        if let Some(id) = words.first().and_then(|word| word.to_str()?.parse::<u32>().ok()) {
            bail!("{id} is no command; write processes as --pid {id}, with commas between several");
        }
        let target = match &self.cgroup {
            Some(name) => Target::Cgroup(name.clone()),
            None if !self.pid.is_empty() => Target::Processes(processes::find(&self.pid)?),
            None if !self.tid.is_empty() => Target::Processes(self.tid.clone()),
            None if !words.is_empty() && !self.all => {
                return Ok((Target::Command { words, user }, None));
            }
            None => {
                ensure!(self.all || !self.cpu.is_empty(), "there is no target");
                Target::All
            }
        };
        Ok((target, (!words.is_empty()).then_some(Companion { words, user })))
    }

    fn cpus(&self) -> anyhow::Result<Vec<u32>> {
        let cpus = self.cpu.concat();
        for cpu in &cpus {
            ensure!(
                std::fs::exists(format!("/sys/devices/system/cpu/cpu{cpu}")).unwrap_or(true),
                "there is no CPU {cpu}; `lscpu` lists them"
            );
        }
        Ok(cpus)
    }
}

#[derive(clap::Args)]
#[group(skip)]
#[expect(clippy::struct_excessive_bools, reason = "they are flags")]
pub struct Args {
    #[command(flatten)]
    choice: Choice,
    /// Leave out the processes that the target starts
    #[arg(long, conflicts_with_all = ["cgroup", "all"], help_heading = "Target")]
    no_children: bool,
    /// Under sudo, run the command as root and not as the user who called sudo
    #[arg(long, requires = "command", help_heading = "Target")]
    as_root: bool,
    /// Have any Node or JVM that the command starts say more of its code; known versions need none of it
    #[arg(long, conflicts_with_all = ["pid", "tid", "cgroup", "all"], help_heading = "Target")]
    jit_flags: bool,
    /// Keep each process's command line, for `report --by command`; they may hold secrets
    #[arg(long, help_heading = "Target")]
    command_lines: bool,
    /// What to record: time on a CPU, off it (waiting) or all of it, or memory; each mode gives a stream
    /// [default: cpu, unless there is an -e]
    #[arg(long, value_name = "MODE[,MODE...]", value_delimiter = ',', value_parser = mode_parser(), help_heading = "Sampling")]
    mode: Vec<Mode>,
    /// Sample through BPF, or through perf events alone, which needs no privileges and gives less
    /// [default: bpf where it works]
    #[arg(long, value_name = "bpf|perf", value_parser = capture, help_heading = "Sampling")]
    capture: Option<CaptureMethod>,
    /// The kernel's types, as a BTF file or a vmlinux; read only if the kernel has none built in
    #[arg(long, value_name = "FILE", help_heading = "Sampling")]
    btf: Option<PathBuf>,
    /// Samples a second of CPU time [default: 99]
    #[arg(short = 'F', long, aliases = ["freq", "rate"], value_name = "HZ", value_parser = clap::value_parser!(u32).range(1..), help_heading = "Sampling")]
    frequency: Option<u32>,
    /// Copy at most this much stack for a sample, such as 64K or 8M [default: 1M]
    #[arg(long, value_name = "SIZE", value_parser = stack_size, help_heading = "Sampling")]
    max_stack: Option<u32>,
    /// Keep the profiler's memory within this, giving up lines first and then names [default: 1G]
    #[arg(long, value_name = "SIZE", value_parser = memory_size, help_heading = "Sampling")]
    max_memory: Option<usize>,
    /// Leave out kernel frames; time in the kernel counts for the user code that called it
    #[arg(long, help_heading = "Sampling")]
    no_kernel: bool,
    /// Sample only time in the kernel, and leave out user frames
    #[arg(long, conflicts_with = "no_kernel", help_heading = "Sampling")]
    no_user: bool,
    #[command(flatten)]
    waits: WaitArgs,
    #[command(flatten)]
    events: EventArgs,
    #[command(flatten)]
    symbols: SymbolArgs,
}

/// With the flags that perf's users type out of habit.
#[derive(clap::Args)]
#[group(skip)]
pub struct PerfLikeArgs {
    /// Accepted as perf takes it; stacks are always recorded
    #[arg(short = 'g', help_heading = "Sampling")]
    _stacks: bool,
    /// Likewise; there is no method to choose
    #[arg(long = "call-graph", value_name = "METHOD", help_heading = "Sampling")]
    _call_graph: Option<String>,
    /// With --mode heap, spend at most this share of one CPU on sampling allocations [default: 5%]
    #[arg(long, value_name = "PERCENT", value_parser = percent, help_heading = "Sampling")]
    max_overhead: Option<f64>,
    #[command(flatten)]
    others: Args,
}

impl PerfLikeArgs {
    pub fn options(&self) -> anyhow::Result<Options> {
        let options = self.others.options(Options::FREQUENCY)?;
        ensure!(
            self.max_overhead.is_none() || options.modes.contains(&Mode::Heap),
            "--max-overhead is for --mode heap; for less cost in other modes, lower -F"
        );
        Ok(Options { max_overhead: self.max_overhead, ..options })
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Names")]
pub struct SymbolArgs {
    /// Also look here for debug files and unstripped copies; may be repeated
    #[arg(long, value_name = "DIR", value_parser = folder)]
    symbol_dir: Vec<PathBuf>,
    /// Skip DWARF: no lines or inlined frames, and far less memory for large programs
    #[arg(long)]
    no_lines: bool,
    /// Fetch missing debug files from the servers in `DEBUGINFOD_URLS`, as `symbolize` always does
    #[arg(long)]
    debuginfod: bool,
}

impl SymbolArgs {
    pub fn settings(&self) -> Settings {
        self.settings_with(Debuginfod::Awaited)
    }

    /// `debuginfod` is what that flag means to the command.
    fn settings_with(&self, debuginfod: Debuginfod) -> Settings {
        if self.debuginfod && Environment::read().servers.is_empty() {
            log::warn!("--debuginfod has no server; set DEBUGINFOD_URLS, and run sudo with -E");
        }
        let debuginfod = if self.debuginfod { debuginfod } else { Debuginfod::Off };
        Settings { symbol_dirs: self.symbol_dir.clone(), no_lines: self.no_lines, debuginfod }
    }
}

impl Args {
    /// Takes from the agent's file what the command line leaves open. clap has checked only the
    /// command line, so this checks that the two fit together.
    pub fn fill_from(&mut self, file: &Config) -> Result<(), &'static str> {
        let choice = &mut self.choice;
        // CPUs alone narrow the file's target, and do not replace it.
        if choice.running_count() == 0 && choice.command.is_empty() {
            (choice.pid, choice.tid) = (file.pid.clone(), file.tid.clone());
            (choice.cgroup, choice.all) = (file.cgroup.clone(), file.all);
        }
        if choice.cpu.is_empty() {
            choice.cpu.clone_from(&file.cpu);
        }
        if self.mode.is_empty() {
            self.mode.clone_from(&file.mode);
        }
        self.waits.fill_from(file);
        self.events.fill_from(file);
        self.command_lines |= file.command_lines;
        self.no_children |= file.no_children;
        self.as_root |= file.as_root;
        self.jit_flags |= file.jit_flags;
        self.capture = self.capture.or(file.capture);
        self.btf = self.btf.take().or_else(|| file.btf.clone());
        self.frequency = self.frequency.or(file.frequency);
        self.max_stack = self.max_stack.or(file.max_stack);
        self.max_memory = self.max_memory.or(file.max_memory);
        self.no_kernel |= file.no_kernel;
        self.no_user |= file.no_user;
        self.symbols.no_lines |= file.no_lines;
        self.symbols.debuginfod |= file.debuginfod;
        if self.symbols.symbol_dir.is_empty() {
            self.symbols.symbol_dir.clone_from(&file.symbol_dir);
        }

        let (choice, has_command) = (&self.choice, !self.choice.command.is_empty());
        Err(match choice.running_count() {
            _ if choice.is_empty() => "there is no target; give `pid`, `cgroup` or `all`",
            2.. => "there is more than one target; keep one of `pid`, `tid`, `cgroup` and `all`",
            _ if self.no_children && (choice.cgroup.is_some() || choice.is_whole_host()) => {
                "`no-children` cannot be used with `cgroup` or `all`; remove it"
            }
            count
                if (self.as_root || self.jit_flags) && !has_command
                    || self.jit_flags && count > 0 =>
            {
                "`as-root` and `jit-flags` are for a command after `--`; remove them"
            }
            _ if self.no_kernel && self.no_user => {
                "`no-kernel` and `no-user` leave no frames; remove one of them"
            }
            _ => return Ok(()),
        })
    }

    /// `frequency` is the default rate.
    pub fn options(&self, frequency: u32) -> anyhow::Result<Options> {
        let (target, companion) =
            self.choice.target(User::behind_sudo().filter(|_| !self.as_root))?;
        let (tids, cpus) = (self.choice.tid.clone(), self.choice.cpus()?);
        let mut modes = Vec::new();
        for &mode in &self.mode {
            if !modes.contains(&mode) {
                modes.push(mode);
            }
        }
        self.waits.complete(&mut modes)?;
        let WaitArgs { wakers, min_wait } = self.waits;
        ensure!(
            !(self.no_user && modes.contains(&Mode::Heap)),
            "allocations have no frames in the kernel, so --mode heap cannot be used with --no-user"
        );
        let mut options = Options {
            companion,
            modes,
            capture: self.capture,
            btf: self.btf.clone(),
            children: !self.no_children && tids.is_empty(),
            selection: Selection {
                tids,
                cpus,
                command_lines: self.command_lines,
                wakers,
                min_wait,
            },
            jit_flags: self.jit_flags,
            frequency: self.frequency.unwrap_or(frequency),
            max_stack: if self.no_user { 0 } else { self.max_stack.unwrap_or(1 << 20) },
            kernel_stacks: !self.no_kernel,
            symbols: self.symbols.settings_with(Debuginfod::WhileRecording),
            max_memory: self.max_memory.or(Some(Options::MAX_MEMORY)),
            ..Options::new(target)
        };
        options.add_events(self.events.requests()?)?;
        Ok(options)
    }
}

fn mode_parser() -> impl TypedValueParser<Value = Mode> {
    PossibleValuesParser::new(Mode::ALL.map(Mode::name)).try_map(|name| mode(&name))
}
