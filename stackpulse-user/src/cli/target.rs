//! The arguments that all recording commands share.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};

use super::config::Config;
use super::values::{folder, pid, stack_size};
use crate::model::Mode;
use crate::record::{Options, Target, User};
use crate::symbolize::Settings;

#[derive(clap::Args)]
#[command(next_help_heading = "Target")]
#[group(required = true, multiple = false)]
struct Choice {
    /// Record these processes and their descendants; a thread's id means its process
    #[arg(short, long, value_name = "PID[,PID...]", value_delimiter = ',', value_parser = pid)]
    pid: Vec<u32>,
    /// Record a cgroup and those below it: a path, or a systemd unit's name
    #[arg(long, value_name = "PATH")]
    cgroup: Option<PathBuf>,
    /// Record the whole host, without its idle time
    #[arg(short, long)]
    all: bool,
    /// Run this command, and record it from its first instruction
    #[arg(last = true)]
    command: Vec<OsString>,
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
    #[arg(long, conflicts_with_all = ["pid", "cgroup", "all"], help_heading = "Target")]
    as_root: bool,
    /// Give any Node or JVM that the command starts the options that show its frames
    #[arg(long, conflicts_with_all = ["pid", "cgroup", "all"], help_heading = "Target")]
    jit_flags: bool,
    /// Samples a second of CPU time [default: 99]
    #[arg(short = 'F', long, value_name = "HZ", value_parser = clap::value_parser!(u32).range(1..), help_heading = "Sampling")]
    frequency: Option<u32>,
    /// Copy at most this much stack for a sample, such as 64K or 8M [default: 1M]
    #[arg(long, value_name = "SIZE", value_parser = stack_size, help_heading = "Sampling")]
    max_stack: Option<u32>,
    /// Leave out kernel frames; time in the kernel counts for the user code that called it
    #[arg(long, help_heading = "Sampling")]
    no_kernel: bool,
    /// Sample only time in the kernel, and leave out user frames
    #[arg(long, conflicts_with = "no_kernel", help_heading = "Sampling")]
    no_user: bool,
    #[command(flatten)]
    symbols: SymbolArgs,
}

#[derive(clap::Args)]
#[group(skip)]
pub struct ArgsWithMode {
    /// Which time to record: on a CPU, off it (waiting), or all of it; each mode gives a stream
    #[arg(long, value_name = "MODE[,MODE...]", value_delimiter = ',', default_value = "cpu", value_parser = mode_parser(), help_heading = "Sampling")]
    mode: Vec<Mode>,
    #[command(flatten)]
    others: Args,
}

impl ArgsWithMode {
    pub fn options(&self) -> Options {
        let mut modes = Vec::new();
        for &mode in &self.mode {
            if !modes.contains(&mode) {
                modes.push(mode);
            }
        }
        Options { modes, ..self.others.options(Options::FREQUENCY) }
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
}

impl SymbolArgs {
    pub fn settings(&self) -> Settings {
        Settings { symbol_dirs: self.symbol_dir.clone(), no_lines: self.no_lines }
    }
}

impl Args {
    /// Takes from the agent's file what the command line leaves open. clap has checked only the
    /// command line, so this checks that the two fit together.
    pub fn fill_from(&mut self, file: &Config) -> Result<(), &'static str> {
        let Choice { pid, cgroup, all, command } = &mut self.choice;
        if pid.is_empty() && cgroup.is_none() && !*all && command.is_empty() {
            (*pid, *cgroup, *all) = (file.pid.clone(), file.cgroup.clone(), file.all);
        }
        self.no_children |= file.no_children;
        self.as_root |= file.as_root;
        self.jit_flags |= file.jit_flags;
        self.frequency = self.frequency.or(file.frequency);
        self.max_stack = self.max_stack.or(file.max_stack);
        self.no_kernel |= file.no_kernel;
        self.no_user |= file.no_user;
        self.symbols.no_lines |= file.no_lines;
        if self.symbols.symbol_dir.is_empty() {
            self.symbols.symbol_dir.clone_from(&file.symbol_dir);
        }

        let targets = [!pid.is_empty(), cgroup.is_some(), *all, !command.is_empty()];
        Err(match targets.into_iter().filter(|&is_given| is_given).count() {
            0 => "there is no target; give `pid`, `cgroup` or `all`",
            2.. => "there is more than one target; keep one of `pid`, `cgroup` and `all`",
            _ if self.no_children && (cgroup.is_some() || *all) => {
                "`no-children` cannot be used with `cgroup` or `all`; remove it"
            }
            _ if (self.as_root || self.jit_flags) && command.is_empty() => {
                "`as-root` and `jit-flags` are for a command after `--`; remove them"
            }
            _ if self.no_kernel && self.no_user => {
                "`no-kernel` and `no-user` leave no frames; remove one of them"
            }
            _ => return Ok(()),
        })
    }

    /// `frequency` is the default rate.
    pub fn options(&self, frequency: u32) -> Options {
        let Choice { pid, cgroup, all, command } = &self.choice;
        let target = match cgroup {
            Some(name) => Target::Cgroup(name.clone()),
            None if *all => Target::All,
            None if command.is_empty() => Target::Processes(pid.clone()),
            None => Target::Command {
                words: command.clone(),
                user: User::behind_sudo().filter(|_| !self.as_root),
            },
        };
        Options {
            children: !self.no_children,
            jit_flags: self.jit_flags,
            frequency: self.frequency.unwrap_or(frequency),
            max_stack: if self.no_user { 0 } else { self.max_stack.unwrap_or(1 << 20) },
            kernel_stacks: !self.no_kernel,
            symbols: self.symbols.settings(),
            ..Options::new(target)
        }
    }
}

fn mode_parser() -> impl TypedValueParser<Value = Mode> {
    PossibleValuesParser::new(Mode::ALL.map(Mode::name))
        .try_map(|name| Mode::ALL.into_iter().find(|it| it.name() == name).ok_or("no such mode"))
}
