//! The labels of containers, which may be known only some time after their first samples.
//!
//! The kubelet makes a container's link once the runtime has started it, and makes none for a pod's
//! sandbox. So the first samples in a pod wait a little, and later ones go without until it comes.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use super::host::System;
use crate::model::LabelSet;
use crate::sys::container::is_in_pod;
use crate::sys::worker::{Caller, Calls, Lane, Pending};

/// How long samples wait for their labels.
const MAX_WAIT: Duration = Duration::from_secs(2);
/// How long those are looked for. The pauses grow, so that takes some twenty attempts.
const MAX_SEARCH: Duration = Duration::from_mins(10);
const MIN_PAUSE: Duration = Duration::from_millis(50);
/// Beyond this many we start afresh.
const MAX_CACHED: usize = 10_000;

pub struct Containers {
    system: Arc<dyn System>,
    /// By id. Empty if there are none.
    known: FxHashMap<Arc<str>, LabelSet>,
    searches: FxHashMap<Arc<str>, Search>,
    reads: Calls<Arc<str>, io::Result<Option<LabelSet>>>,
    /// Labels have come for a container after some of its samples went without.
    has_late_labels: bool,
}

struct Search {
    cgroup: Arc<str>,
    start: Instant,
    next_attempt: Instant,
    was_missed: bool,
}

impl Containers {
    pub fn new(system: Arc<dyn System>, caller: Caller) -> Self {
        let (known, searches, has_late_labels) = Default::default();
        Self { system, known, searches, reads: Calls::new(caller), has_late_labels }
    }

    pub fn labels(
        &mut self,
        id: &Arc<str>,
        cgroup: &Arc<str>,
        now: Instant,
    ) -> Result<LabelSet, Pending> {
        if id.is_empty() {
            return Ok(LabelSet::default());
        }
        if !self.known.contains_key(id) && self.searches.len() < MAX_CACHED {
            let (cgroup, was_missed) = (cgroup.clone(), false);
            let search = Search { cgroup, start: now, next_attempt: now, was_missed };
            self.searches.entry(id.clone()).or_insert(search);
            self.attempt(id, now);
        }
        if let Some(search) = self.searches.get_mut(id) {
            if now < search.start + MAX_WAIT {
                return Err(Pending);
            }
            search.was_missed = true;
        }
        Ok(self.known.get(id).cloned().unwrap_or_default())
    }

    /// Goes on with the searches. Returns whether some threads should be described again.
    pub fn sweep(&mut self, now: Instant) -> bool {
        self.reads.sweep();
        for id in self.searches.keys().cloned().collect::<Vec<_>>() {
            self.attempt(&id, now);
        }
        std::mem::take(&mut self.has_late_labels)
    }

    fn attempt(&mut self, id: &Arc<str>, now: Instant) {
        let Some(search) = self.searches.get_mut(id).filter(|it| it.next_attempt <= now) else {
            return;
        };
        let (system, own_id, cgroup) = (self.system.clone(), id.clone(), search.cgroup.clone());
        let read = move || system.container(&own_id, &cgroup);
        let age = now - search.start;
        let labels = match self.reads.get(id.clone(), Lane::Containers, read) {
            Ok(Ok(Some(labels))) => {
                self.has_late_labels |= search.was_missed;
                labels
            }
            _ if age >= MAX_SEARCH => LabelSet::default(),
            Ok(Ok(None)) if is_in_pod(&search.cgroup) => {
                search.next_attempt = now + MIN_PAUSE.max(age / 2);
                return;
            }
            Ok(_) => LabelSet::default(),
            Err(_) => return,
        };
        self.searches.remove(id);
        if self.known.len() >= MAX_CACHED {
            self.known.clear();
        }
        self.known.insert(id.clone(), labels);
    }
}

#[cfg(test)]
mod tests {
    use std::fs::File;
    use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

    use super::*;
    use crate::model::FileId;
    use crate::pipeline::host::{LastRoot, MappedRegion};
    use crate::runtime::target::Target;
    use crate::sys::worker::Workers;

    /// It has a container's labels after so many attempts.
    struct Kubelet {
        misses: u32,
        attempts: AtomicU32,
    }

    impl System for Kubelet {
        fn container(&self, _id: &str, _cgroup: &str) -> io::Result<Option<LabelSet>> {
            Ok((self.attempts.fetch_add(1, Relaxed) >= self.misses).then(pod))
        }

        fn open(&self, _: MappedRegion<'_>, _: &mut LastRoot) -> io::Result<(File, FileId)> {
            unreachable!()
        }

        fn vdso(&self, _: MappedRegion<'_>) -> io::Result<Vec<u8>> {
            unreachable!()
        }

        fn target(&self, _pid: u32, _tid: u32) -> io::Result<Arc<dyn Target>> {
            unreachable!()
        }
    }

    fn pod() -> LabelSet {
        LabelSet::from_iter([("pod", "web-0")])
    }

    fn with_misses(misses: u32) -> (Containers, Arc<Kubelet>) {
        let kubelet = Arc::new(Kubelet { misses, attempts: 0.into() });
        (Containers::new(kubelet.clone(), Caller::new(Workers::inline())), kubelet)
    }

    fn ask(containers: &mut Containers, cgroup: &str, now: Instant) -> Option<LabelSet> {
        containers.labels(&"id".into(), &cgroup.into(), now).ok()
    }

    #[test]
    fn samples_in_a_pod_wait_for_a_link_that_comes_soon() {
        let ((mut containers, _), start) = (with_misses(1), Instant::now());
        assert_eq!(ask(&mut containers, "/kubepods/id", start), None);
        assert_eq!(ask(&mut containers, "/kubepods/id", start + MIN_PAUSE), Some(pod()));
        assert!(!containers.sweep(start + MIN_PAUSE));
    }

    #[test]
    fn a_late_link_has_the_threads_described_again() {
        let ((mut containers, _), start) = (with_misses(2), Instant::now());
        assert_eq!(ask(&mut containers, "/kubepods/id", start), None);
        let unlabelled = ask(&mut containers, "/kubepods/id", start + MAX_WAIT);
        assert_eq!(unlabelled, Some(LabelSet::default()));
        assert!(containers.sweep(start + 2 * MAX_WAIT));
        assert_eq!(ask(&mut containers, "/kubepods/id", start + 2 * MAX_WAIT), Some(pod()));
    }

    #[test]
    fn a_container_without_a_link_costs_few_attempts() {
        for (cgroup, most) in [("/machine.slice/id", 1), ("/kubepods/id", 25)] {
            let ((mut containers, kubelet), start) = (with_misses(u32::MAX), Instant::now());
            assert_eq!(ask(&mut containers, cgroup, start).is_some(), most == 1);
            assert!((0..36_000).all(|tick| !containers.sweep(start + MIN_PAUSE * tick)));
            assert!(containers.searches.is_empty() && kubelet.attempts.load(Relaxed) <= most);
        }
    }
}
