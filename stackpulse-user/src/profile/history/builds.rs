//! When each service ran which build of a file.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::folder::MINUTE_NS;
use crate::model::{Frame, LabelSet, StackId, Tables, ThreadId};
use crate::profile::interner::Interner;
use crate::profile::labels::Labels;

/// During a rollout two builds run side by side. One that is back after longer was rolled back to.
const MAX_PAUSE_NS: u64 = 2 * MINUTE_NS;

/// Containers can have different files under one path, so the service is a part of this.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Binary {
    pub host: Arc<str>,
    pub service: Arc<str>,
    pub path: Arc<str>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Build {
    pub binary: Binary,
    pub id: String,
    /// From its first sample to the end of the last spool that has one.
    pub first_ns: u64,
    pub last_ns: u64,
}

/// Those in a spool that ends at `last_ns`. `firsts` has the first sample of each stack.
pub fn find(
    tables: &Tables,
    recording: &LabelSet,
    firsts: &[(u64, ThreadId, StackId)],
    last_ns: u64,
) -> Vec<Build> {
    let own = &LabelSet::default();
    let labels = |thread| Labels { own, recording, thread };
    let mut services = Interner::default();
    let service_of: Vec<u32> = (tables.threads.iter())
        .map(|it| services.intern(labels(it).get("service").unwrap_or_default()))
        .collect();
    let (mut visitors, mut seen) = (vec![u32::MAX; tables.stacks.len()], FxHashMap::default());
    for &(time_ns, thread, stack) in firsts {
        let (service, mut next) = (service_of[thread.index()], Some(stack));
        while let Some(id) = next.filter(|it| visitors[it.index()] != service) {
            visitors[id.index()] = service;
            let node = tables.stacks[id.index()];
            if let Frame::Code { image, .. } = tables.frames[node.frame.index()] {
                seen.entry((service, image)).or_insert(time_ns);
            }
            next = node.caller;
        }
    }
    let host: Arc<str> = recording.get("host").unwrap_or_default().into();
    let builds = seen.into_iter().filter_map(|((service, image), first_ns)| {
        let (image, service) = (&tables.images[image.index()], &*services[service as usize]);
        let id = image.build_id.as_ref()?.to_string();
        let binary =
            Binary { host: host.clone(), service: service.into(), path: image.path.clone() };
        Some(Build { binary, id, first_ns, last_ns })
    });
    builds.collect()
}

/// Sorts them by binary and time, and leaves one for each stretch in which a build ran.
pub fn join(builds: &mut Vec<Build>) {
    builds.sort_by(|a, b| (&a.binary, a.first_ns).cmp(&(&b.binary, b.first_ns)));
    let (mut kept, mut first, mut latest_ns) = (Vec::<Build>::new(), 0, 0);
    for build in builds.drain(..) {
        if kept.last().is_some_and(|it| it.binary != build.binary) {
            (first, latest_ns) = (kept.len(), 0);
        }
        let goes_on = |it: &&mut Build| {
            it.id == build.id
                && (it.last_ns == latest_ns
                    || build.first_ns.saturating_sub(it.last_ns) <= MAX_PAUSE_NS)
        };
        let last_ns = build.last_ns;
        match kept[first..].iter_mut().rev().find(goes_on) {
            Some(same) => same.last_ns = same.last_ns.max(last_ns),
            None => kept.push(build),
        }
        latest_ns = latest_ns.max(last_ns);
    }
    *builds = kept;
}
