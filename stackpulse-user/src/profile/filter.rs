//! Which samples and frames a profile keeps.

use std::borrow::Cow;
use std::time::Duration;

use super::build::Build;
use super::condition::Condition;
use super::held::Snapshot;
use super::pattern::{Pattern, Subject};
use super::range::Moment;
use crate::model::{FrameKind, Language, Sample, State, Stream, Thread};

/// The default keeps every sample. A sample must pass all the conditions that are set, and one
/// of the values of each.
#[derive(Clone, Debug, Default)]
#[expect(clippy::struct_excessive_bools, reason = "each is an option")]
pub struct Filter {
    /// The default is the first.
    pub stream: Option<String>,
    pub conditions: Vec<Condition>,
    /// The keys of the labels that become the outermost frames of their samples.
    pub split_by: Vec<String>,
    pub from: Option<Moment>,
    pub to: Option<Moment>,
    /// The moment at which a live stream is seen. With one, the first such stream is the default.
    pub at: Option<Snapshot>,
    /// Keeps only what each stack of a live stream has gained since `from`.
    pub growth: bool,
    /// Weighs by objects, in the streams that count those.
    pub objects: bool,
    pub pids: Vec<u32>,
    /// Further processes for `pids`, by name.
    pub pid_names: Vec<Pattern>,
    pub tids: Vec<u32>,
    pub cpus: Vec<u32>,
    pub process: Vec<Pattern>,
    pub thread: Vec<Pattern>,
    pub cgroup: Vec<Pattern>,
    pub container: Vec<Pattern>,
    pub states: Vec<State>,
    /// Drops the waits for work, and the threads that do next to nothing but sleep in one place.
    pub hide_idle: bool,
    /// Keeps the samples with a frame in one of these.
    pub builds: Vec<Build>,
    /// Keeps the samples with a matching function.
    pub focus: Vec<Pattern>,
    /// Drops the samples with a matching function.
    pub ignore: Vec<Pattern>,
    /// Takes matching functions out of the stacks. Their time goes to their callers.
    pub hide: Vec<Pattern>,
    pub hide_kernel: bool,
    pub hide_inlined: bool,
    pub frames: Frames,
    /// Keeps the waits or calls that lasted this long.
    pub min_wait: Option<Duration>,
    /// Turns the waits that pass into samples of the code that caused them.
    pub blame: bool,
    /// Continues each wait's stack with that of its waker.
    pub wakers: bool,
}

/// How an interpreter's stacks are shown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Frames {
    /// Interpreted functions in place of the interpreter's own.
    #[default]
    Mixed,
    All,
    Interpreted,
    /// The code that the processor ran: an evaluator's functions, in place of those that it runs.
    Native,
}

impl Filter {
    /// With its option, and what it is tried on.
    fn patterns(&self) -> impl Iterator<Item = (&Pattern, &str, &str)> {
        const CODE: &str = "function, source file or library";
        let lists = [
            (&self.pid_names, "--pid", "process"),
            (&self.process, "--process", "process"),
            (&self.thread, "--thread", "thread"),
            (&self.cgroup, "--cgroup", "cgroup"),
            (&self.container, "--container", "container"),
            (&self.focus, "--focus", CODE),
            (&self.ignore, "--ignore", CODE),
            (&self.hide, "--hide", CODE),
        ];
        lists.into_iter().flat_map(|(list, option, of)| list.iter().map(move |it| (it, option, of)))
    }

    /// A sentence for each pattern that nothing has matched so far.
    pub fn unmatched(&self) -> impl Iterator<Item = String> {
        self.patterns().filter_map(|(pattern, option, of)| pattern.complaint(option, of))
    }

    /// Repeats `load` if a pattern that it first took for a regex has turned out to be a name.
    pub fn settled<T, E>(&self, mut load: impl FnMut() -> Result<T, E>) -> Result<T, E> {
        let revisions = || self.patterns().map(|(pattern, ..)| pattern.revisions()).sum::<u32>();
        let (before, loaded) = (revisions(), load()?);
        if revisions() == before {
            return Ok(loaded);
        }
        drop(loaded);
        load()
    }

    /// For each of a recording's threads.
    pub(super) fn keeps_threads(&self, threads: &[Thread]) -> Vec<bool> {
        type Names = fn(&Thread) -> [&str; 3];
        let of_process: Names = |it| [&it.process, it.program(), &it.command];
        let names: [(&[Pattern], Names); 5] = [
            (&self.process, of_process),
            (&self.thread, |it| [&*it.name; 3]),
            (&self.container, |it| {
                let name = it.labels.get(Thread::CONTAINER_NAME).unwrap_or(&it.container);
                [&it.container, name, name]
            }),
            (&self.cgroup, |it| [&*it.cgroup; 3]),
            (&self.pid_names, of_process),
        ];
        for (patterns, of) in names {
            for pattern in patterns {
                threads.iter().flat_map(of).for_each(|it| pattern.observe(&Subject::named(it)));
            }
        }
        let keeps = |thread: &Thread| {
            let is_named = |patterns: &[Pattern], of: Names| {
                let names = of(thread).map(Subject::named);
                patterns.iter().any(|it| names.iter().any(|name| it.selects(name)))
            };
            let is_listed = self.pids.is_empty() && self.pid_names.is_empty()
                || self.pids.contains(&thread.pid)
                || is_named(&self.pid_names, of_process);
            names[..3].iter().all(|&(patterns, of)| patterns.is_empty() || is_named(patterns, of))
                && is_listed
                && allows(&self.tids, &thread.tid)
                && (self.cgroup.is_empty()
                    || self.cgroup.iter().any(|it| it.occurs_in(&thread.cgroup)))
        };
        threads.iter().map(keeps).collect()
    }

    pub(super) fn on_its_cpus<'a>(&self, samples: &'a [Sample]) -> Cow<'a, [Sample]> {
        if self.cpus.is_empty() {
            return samples.into();
        }
        samples.iter().filter(|it| self.cpus.contains(&it.cpu)).copied().collect()
    }

    /// Whether `stream` has what is asked of it.
    pub fn suits(&self, stream: &Stream) -> bool {
        (stream.is_live() || (self.at.is_none() && !self.growth))
            && (stream.has_objects() || !self.objects)
    }

    /// The samples of `stream` with the weights that are asked for.
    pub fn weigh<'a>(&self, stream: &Stream, samples: &'a [Sample]) -> Cow<'a, [Sample]> {
        if !(self.objects && stream.has_objects()) {
            return samples.into();
        }
        samples.iter().map(|&it| Sample { weight: it.count.into(), ..it }).collect()
    }

    /// Whether it looks at single waits.
    pub fn needs_intervals(&self) -> bool {
        self.blame || self.min_wait.is_some()
    }

    pub fn changes_stacks(&self) -> bool {
        !self.hide.is_empty()
            || self.hide_kernel
            || self.hide_inlined
            || self.frames != Frames::Mixed
    }

    /// Those that are tried on frames: `focus`, `ignore` and `hide`.
    pub(super) fn frame_patterns(&self) -> [&[Pattern]; 3] {
        [&self.focus, &self.ignore, &self.hide]
    }

    pub(super) fn keeps_state(&self, state: State) -> bool {
        allows(&self.states, &state)
    }

    pub(super) fn shows(&self, kind: FrameKind, language: Option<Language>) -> bool {
        match (self.frames, kind) {
            (Frames::Interpreted, kind) => kind == FrameKind::Interpreted,
            (frames, FrameKind::Evaluator) => frames != Frames::Mixed,
            (Frames::Native, FrameKind::Interpreted) => {
                language.is_some_and(Language::is_on_native_stack)
            }
            (_, FrameKind::Kernel) => !self.hide_kernel,
            _ => true,
        }
    }
}

fn allows<T: PartialEq>(list: &[T], value: &T) -> bool {
    list.is_empty() || list.contains(value)
}
