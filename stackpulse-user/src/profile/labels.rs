//! What a key means for a sample: one of its own labels, one of its recording's, or a fact of its
//! thread.

use std::borrow::Cow;

use crate::model::{Header, LabelSet, Thread, printable};

/// The keys that every sample has.
const THREAD_KEYS: [&str; 10] = [
    "pid",
    "tid",
    "thread",
    "process",
    "program",
    "command",
    "executable",
    "cgroup",
    "container",
    "service",
];
/// A message lists this many keys or values.
pub const MAX_LISTED: usize = 20;

#[derive(Clone, Copy)]
pub struct Labels<'a> {
    /// The sample's own.
    pub own: &'a LabelSet,
    /// Those in its recording's header.
    pub recording: &'a LabelSet,
    pub thread: &'a Thread,
}

impl<'a> Labels<'a> {
    /// The sample's own label comes first, then the user's, then what the recorder knew. An empty
    /// value counts as none.
    pub fn get(self, key: &str) -> Option<Cow<'a, str>> {
        let of_user = || self.of_user().find(|&(own, _)| own == key).map(|(_, value)| value);
        let label = self.own.get(key).or_else(of_user).or_else(|| self.recording.get(key));
        label.map(Cow::from).or_else(|| self.of_thread(key)).filter(|value| !value.is_empty())
    }

    /// The keys for which there is a value.
    pub fn keys(self) -> impl Iterator<Item = &'a str> {
        let labels = self.own.pairs().iter().chain(self.recording.pairs());
        let keys = labels.map(|(key, _)| key.strip_prefix(Header::USER_LABEL).unwrap_or(key));
        keys.chain(THREAD_KEYS)
            .chain(self.thread.deployment().map(|(key, _)| key))
            .filter(move |key| self.get(key).is_some())
    }

    /// Those that the user gave to the recording.
    pub fn of_user(self) -> impl Iterator<Item = (&'a str, &'a str)> {
        let labels = self.recording.pairs().iter();
        labels.filter_map(|(key, value)| Some((key.strip_prefix(Header::USER_LABEL)?, &**value)))
    }

    /// The thread's namespace, pod and so on, but for those that the user gave to the recording.
    pub fn of_deployment(self) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.thread.deployment().filter(move |(key, _)| self.of_user().all(|(own, _)| own != *key))
    }

    pub fn host(self) -> &'a str {
        self.recording.get("host").unwrap_or_default()
    }

    /// The name under which a backend lists the thread: the one that the user gave or its process has, or that of its
    /// workload, its container, its systemd service or its program.
    pub fn service(self) -> &'a str {
        let Thread { labels, process, .. } = self.thread;
        let unit = self.thread.unit().and_then(|unit| unit.strip_suffix(".service"));
        // Instances of a unit, and kernel threads such as `kworker/0:1`, count as one.
        let names = [
            self.recording.get("service"),
            labels.get(Thread::SERVICE_NAME),
            labels.get(Thread::WORKLOAD),
            labels.get(Thread::CONTAINER_NAME),
            unit.and_then(|unit| unit.split('@').next()),
            process.split('/').next(),
        ];
        names.into_iter().flatten().find(|name| !name.is_empty()).unwrap_or("unknown")
    }

    fn of_thread(self, key: &str) -> Option<Cow<'a, str>> {
        let thread = self.thread;
        Some(match key {
            "pid" => thread.pid.to_string().into(),
            "tid" => thread.tid.to_string().into(),
            "thread" => Cow::from(&*thread.name),
            "process" => Cow::from(&*thread.process),
            "program" => thread.program().into(),
            "command" => Cow::from(&*thread.command),
            "executable" => Cow::from(&*thread.executable),
            "cgroup" => Cow::from(&*thread.cgroup),
            "container" => Cow::from(&*thread.container),
            "service" => self.service().into(),
            _ => thread.deployment().find(|&(own, _)| own == key)?.1.into(),
        })
    }
}

/// `a, b, c` for a message, and `...` after the first few.
pub fn listed(items: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let mut items = items.into_iter().map(|item| printable(item.as_ref()).into_owned());
    let mut shown: Vec<String> = items.by_ref().take(MAX_LISTED).collect();
    shown.extend(items.next().map(|_| "...".into()));
    shown.join(", ")
}
