//! What ended a wait, and stacks that show it.

use rustc_hash::FxHashMap;

use super::intervals::Source;
use super::kind::LockKind;
use crate::model::{LinkRole, Thread, WakeCause};
use crate::profile::code::{Function, Kind, Location};
use crate::profile::entry::{Context, LinkedStack};
use crate::profile::interner::Interner;
use crate::profile::tables::Profile;

impl Profile {
    /// What ended the waits, if that was no thread: `timer`, `io` and so on.
    pub fn wake_cause(&self, context: &Context) -> Option<&str> {
        let cause = WakeCause::of(&self.threads[self.waker(context)?.thread as usize])?;
        Some(cause.name().trim_matches(['[', ']']))
    }

    pub fn waker(&self, context: &Context) -> Option<LinkedStack> {
        context.link.map(|it| self.links[it as usize]).filter(|it| it.role == LinkRole::Waker)
    }

    /// One that kills a sleeper, as at an exit, has not held it up.
    pub(super) fn is_ended_by_thread(&self, source: &Source) -> bool {
        source.waker.is_some()
            && source.released != Some(LockKind::Signal)
            && self.wake_cause(&source.context).is_none()
    }

    /// A copy with [`Self::append_wakers`] done, unless that would add nothing.
    pub fn with_wakers(&self) -> Option<Self> {
        self.entries.iter().any(|it| self.waker(&it.context).is_some()).then(|| {
            let mut copy = Self {
                images: self.images.clone(),
                functions: self.functions.clone(),
                locations: self.locations.clone(),
                stacks: self.stacks.clone(),
                threads: self.threads.clone(),
                label_sets: self.label_sets.clone(),
                links: self.links.clone(),
                entries: self.entries.clone(),
                timeline: self.timeline.clone(),
                ..self.part(&[], Thread::clone)
            };
            copy.append_wakers();
            copy
        })
    }

    /// Continues each wait's stack with `[woken by NAME]`, and then with its waker's stack from the
    /// innermost frame to the root, as <https://www.brendangregg.com/FlameGraphs/offcpuflamegraphs.html>
    /// has it.
    pub(in crate::profile) fn append_wakers(&mut self) {
        let (mut markers, mut reversed) = (Interner::default(), FxHashMap::default());
        let (mut marker_locations, mut ends) = (Vec::new(), FxHashMap::default());
        for index in 0..self.entries.len() {
            let context = self.entries[index].context;
            let Some(waker) = self.waker(&context) else { continue };
            let name =
                self.wake_cause(&context).unwrap_or(&self.threads[waker.thread as usize].name);
            let marker = markers.intern(format!("{}{name}]", Function::WAKER_PREFIX)) as usize;
            if marker == marker_locations.len() {
                marker_locations.push(self.add_marker(&markers[marker]));
            }
            self.entries[index].context.link = None;
            let key = (context.stack, marker, waker.stack);
            self.entries[index].context.stack = *ends.entry(key).or_insert_with(|| {
                let path: Vec<u32> = self.stacks.path(waker.stack).collect();
                let start = self.stacks.child(Some(context.stack), marker_locations[marker]);
                path.into_iter().fold(start, |parent, location| {
                    let key =
                        *reversed.entry(location).or_insert_with(|| self.add_reversed(location));
                    self.stacks.child(Some(parent), key)
                })
            });
        }
    }

    fn add_marker(&mut self, name: &str) -> u32 {
        let function = self.functions.len() as u32;
        self.functions.push(Function::new(name.into(), Kind::Marker, None));
        self.add_location(Location::marker(function))
    }

    /// A location with its innermost function first.
    fn add_reversed(&mut self, index: u32) -> u32 {
        let mut location = self.locations[index as usize].clone();
        location.lines.reverse();
        if location.lines.len() == 1 { index } else { self.add_location(location) }
    }

    fn add_location(&mut self, location: Location) -> u32 {
        self.locations.push(location);
        self.locations.len() as u32 - 1
    }
}
