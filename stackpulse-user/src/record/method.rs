//! The two ways to capture samples, and what the second one cannot give.

use super::{Error, Options, Target};
use crate::model::Mode;
use crate::source::{bpf, perf};
use crate::sys::perf::task::Sampling;
use crate::sys::yama::{self, Reach};

/// How samples are taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum CaptureMethod {
    /// By BPF programs, which needs root or capabilities.
    Bpf,
    /// By perf events alone: CPU time of the user's own processes, with up to 64 KiB of each stack.
    Perf,
}

impl CaptureMethod {
    pub(crate) const ALL: [Self; 2] = [Self::Bpf, Self::Perf];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Bpf => "bpf",
            Self::Perf => "perf",
        }
    }
}

/// Finds what it can of the reasons for which a recording would be refused, before anything is made.
pub fn check(options: &Options) -> Result<(), Error> {
    choose(options, || Ok(bpf::check_privileges()?), |_| Ok(perf::check()?))
}

/// Makes the first attempt, the second or both, as `options` ask. The second is told how to get BPF.
pub(super) fn choose<T>(
    options: &Options,
    with_bpf: impl FnOnce() -> Result<T, Error>,
    with_perf: impl FnOnce(&str) -> Result<T, Error>,
) -> Result<T, Error> {
    let obstacle = match options.capture {
        Some(CaptureMethod::Bpf) => return with_bpf(),
        Some(CaptureMethod::Perf) => None,
        None => match with_bpf() {
            Err(Error::Capture(error)) if error.is_of_bpf() => Some(Box::new(error)),
            result => return result,
        },
    };
    let cure =
        obstacle.as_ref().map_or("To use BPF, leave out --capture perf".into(), |it| sentence(it));
    if let Some(what) = beyond_perf(options) {
        return Err(Error::NeedsBpf { what, cure });
    }
    with_perf(&cure).map_err(|error| match error {
        Error::Perf { perf: perf @ perf::Error::Forbidden(_), .. } => {
            Error::Perf { perf, bpf: obstacle }
        }
        other => other,
    })
}

fn sentence(error: &bpf::Error) -> String {
    let mut text = error.to_string();
    text.get_mut(..1).into_iter().for_each(str::make_ascii_uppercase);
    text
}

/// What `options` ask for that perf events cannot give.
fn beyond_perf(options: &Options) -> Option<String> {
    let waits = options.modes.iter().find(|&&mode| mode != Mode::Cpu);
    let event = options.events.first().map(|event| format!("-e {}", event.stream.name));
    let wakers = options.selection.wakers.then(|| "--wakers".into());
    let min_wait = options.selection.min_wait.map(|_| "--min-wait".into());
    wakers.or(min_wait).or(waits.map(|mode| format!("--mode {}", mode.name()))).or(event).or(
        match options.target {
            Target::Cgroup(_) => Some("a cgroup".into()),
            Target::All => Some("the whole host".into()),
            Target::Processes(_) | Target::Command { .. } => None,
        },
    )
}

/// The one line that says what a recording through perf events lacks.
pub(super) fn announcement(options: &Options, sampling: Sampling, cure: &str) -> String {
    let mut lacks = Vec::new();
    if !sampling.in_kernel {
        lacks.push(
            "time in the kernel and its frames (kernel.perf_event_paranoid hides them)".into(),
        );
    }
    if sampling.stack_bytes < options.max_stack {
        lacks.push(format!("stacks deeper than {} KiB", sampling.stack_bytes.div_ceil(1 << 10)));
    }
    let is_ours = matches!(options.target, Target::Command { .. });
    if !matches!((yama::reach(), is_ours), (Reach::All, _) | (Reach::Descendants, true)) {
        lacks.push("Java's and Node's names (kernel.yama.ptrace_scope hides them)".into());
    }
    lacks.push("the frames of Python, PHP and Ruby".into());
    format!(
        "sampling through perf events, without BPF. That lacks {}, and every mode but cpu. {cure}",
        lacks.join(", ")
    )
}
