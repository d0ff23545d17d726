//! Which waits were for the same lock, and what that is called.
//!
//! Most locks have a word that all their waiters sleep on. Where each sleeps on its own, a lock is
//! known by its code: the lines that wait, joined by the lines that release them.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::{FxHashMap, FxHashSet};

use super::intervals::Source;
use super::kind::LockKind;
use super::site::OwnLines;
use crate::model::{State, lock};
use crate::profile::interner::Interner;
use crate::profile::labels::listed;
use crate::profile::tables::Profile;

pub struct Lock {
    pub kind: LockKind,
    /// A variable or an address; or `NAME in FUNCTION`, with its runtime's name for it or its kind.
    pub name: String,
    /// That of the first word in it that threads slept on, unless it is known by its code.
    pub address: Option<u64>,
}

impl Lock {
    /// Whether threads hold it, and only their stacks tell that they wait for the same one.
    pub(super) fn is_known_by_code(&self) -> bool {
        self.address.is_none() && self.kind.is_held() && self.kind != LockKind::Gil
    }
}

pub struct Locks {
    pub all: Vec<Lock>,
    by_source: Vec<Option<u32>>,
}

/// Each has the process that it is in, or `None` for what all processes of a server share.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Key<'a> {
    Word(u32, LockKind, u64),
    /// A function and a line in it.
    Wait(Option<u32>, LockKind, &'a str, u32),
    Release(Option<u32>, LockKind, &'a str, u32),
}

/// Disjoint sets of numbers.
#[derive(Default)]
pub(super) struct Groups(FxHashMap<u32, u32>);

impl Groups {
    /// The same for all in a group.
    pub fn find(&mut self, mut member: u32) -> u32 {
        while let Some(&parent) = self.0.get(&member) {
            let Some(&grandparent) = self.0.get(&parent) else { return parent };
            self.0.insert(member, grandparent);
            member = grandparent;
        }
        member
    }

    pub fn unite(&mut self, one: u32, other: u32) {
        let [one, other] = [self.find(one), self.find(other)];
        if one != other {
            self.0.insert(one.max(other), one.min(other));
        }
    }
}

impl Locks {
    pub fn new(profile: &Profile, lines: &OwnLines) -> Self {
        let finder = Finder::new(profile, lines);
        let (mut keys, mut groups) = (Interner::default(), Groups::default());
        let sources = &profile.intervals.sources;
        let of_source = sources.iter().map(|source| {
            let key = finder.key(source)?;
            let number = keys.intern(key);
            finder.release(source, key).inspect(|&it| groups.unite(number, keys.intern(it)));
            Some(number)
        });
        let of_source: Vec<Option<u32>> = of_source.collect();
        unite_within_functions(&keys, &mut groups);

        let mut numbers = Interner::default();
        let by_source: Vec<_> =
            of_source.iter().map(|key| key.map(|it| numbers.intern(groups.find(it)))).collect();
        let mut members = vec![Vec::new(); numbers.len()];
        let weights = profile.intervals.weights_by_source();
        for (index, source) in sources.iter().enumerate() {
            if let (Some(lock), Some(key)) = (by_source[index], of_source[index]) {
                members[lock as usize].push((source, keys[key as usize], weights[index]));
            }
        }
        Self { all: members.iter().map(|it| finder.describe(it)).collect(), by_source }
    }

    /// The number of the lock that a source waits for.
    pub fn of(&self, source: u32) -> Option<u32> {
        self.by_source[source as usize]
    }

    pub fn get(&self, source: u32) -> Option<&Lock> {
        self.of(source).map(|it| &self.all[it as usize])
    }
}

/// Two threads that only wake each other would else have a lock each. A function that waits at two
/// lines may well take two locks.
fn unite_within_functions(keys: &[Key<'_>], groups: &mut Groups) {
    let mut functions = FxHashMap::<_, [Vec<u32>; 2]>::default();
    for (number, &key) in (0..).zip(keys) {
        if let Key::Wait(scope, kind, name, _) | Key::Release(scope, kind, name, _) = key {
            let is_release = matches!(key, Key::Release(..));
            functions.entry((scope, kind, name)).or_default()[usize::from(is_release)].push(number);
        }
    }
    for [waits, releases] in functions.values() {
        if let [only] = waits[..] {
            releases.iter().for_each(|&release| groups.unite(only, release));
        }
    }
}

struct Finder<'a> {
    profile: &'a Profile,
    lines: &'a OwnLines,
    /// The words of the locks that threads hold.
    held_words: FxHashSet<Key<'a>>,
}

impl<'a> Finder<'a> {
    fn new(profile: &'a Profile, lines: &'a OwnLines) -> Self {
        let mut finder = Self { profile, lines, held_words: FxHashSet::default() };
        let words = profile.intervals.sources.iter().filter_map(|source| {
            let kind = source.awaited.kind.filter(|it| it.is_held())?;
            Some(Key::Word(source.process, kind, finder.word(source)?))
        });
        finder.held_words = words.collect();
        finder
    }

    fn label(&self, source: &Source, key: &str) -> Option<&'a str> {
        self.profile.label_sets[source.context.labels as usize].get(key)
    }

    fn word(&self, source: &Source) -> Option<u64> {
        hexadecimal(self.label(source, lock::FUTEX).filter(|_| !source.awaited.is_parked)?)
    }

    fn key(&self, source: &Source) -> Option<Key<'a>> {
        let (process, word) = (source.process, self.word(source));
        let kind = match source.context.state {
            State::GilWait => return Some(Key::Wait(Some(process), LockKind::Gil, "", 0)),
            State::Sleeping => source.awaited.kind.or(word.map(|_| LockKind::Futex))?,
            _ => return None,
        };
        let Some(word) = word.filter(|_| kind.is_lock()) else {
            let is_shared =
                matches!(kind, LockKind::LwLock | LockKind::HeavyweightLock | LockKind::FileLock);
            let (function, line) = self.line(source.context.stack).unwrap_or_default();
            let scope = (!is_shared).then_some(process);
            return kind.is_lock().then_some(Key::Wait(scope, kind, function, line));
        };
        let held = |kind, word| self.held_words.get(&Key::Word(process, kind, word)).copied();
        Some(match kind {
            // A thread that was signalled takes the mutex again before it leaves the condition's code.
            // glibc's waiters take turns on two words, and so do its readers and writers:
            // https://sourceware.org/git/?p=glibc.git;a=blob;f=sysdeps/nptl/bits/thread-shared-types.h
            LockKind::PthreadCondition => {
                held(LockKind::Mutex, word).unwrap_or(Key::Word(process, kind, word & !7))
            }
            LockKind::RwLock => Key::Word(process, kind, word & !7),
            // Writers sleep on the word after the readers':
            // https://github.com/rust-lang/rust/blob/1.85.0/library/std/src/sys/sync/rwlock/futex.rs
            LockKind::RustRwLock => {
                held(kind, word.wrapping_sub(4)).unwrap_or(Key::Word(process, kind, word))
            }
            _ => Key::Word(process, kind, word),
        })
    }

    /// The line that ended a wait for a lock that is known by its code.
    fn release(&self, source: &Source, wait: Key<'a>) -> Option<Key<'a>> {
        let Key::Wait(scope, kind, ..) = wait else { return None };
        let waker = source.context.link.filter(|_| source.is_handed_over())?;
        let (function, line) = self.line(self.profile.links[waker as usize].stack)?;
        Some(Key::Release(scope, kind, function, line))
    }

    fn line(&self, stack: u32) -> Option<(&'a str, u32)> {
        let line = self.profile.line(self.lines.of(stack)?);
        Some((&self.profile.function(line).name, line.number))
    }

    /// Of the sources that wait for one lock, each with its key and its weight.
    fn describe(&self, members: &[(&Source, Key<'a>, u64)]) -> Lock {
        let mut functions = BTreeMap::<&str, u64>::new();
        for &(_, key, weight) in members {
            if let Key::Wait(_, _, function, _) = key {
                let sum = functions.entry(function).or_default();
                *sum = sum.saturating_add(weight);
            }
        }
        let names = members.iter().filter_map(|it| Some((it.0, self.label(it.0, lock::NAME)?)));
        match members[0].1 {
            Key::Word(_, kind, word) => {
                let name = |(source, name)| variable(name, kind, self.word(source)? - word);
                let name = names.clone().find_map(name).unwrap_or_else(|| format!("{word:#x}"));
                Lock { kind, name, address: Some(word) }
            }
            Key::Wait(_, kind, ..) | Key::Release(_, kind, ..) => {
                // The variable that a parked thread sleeps on is its own.
                let names = names.filter(|it| kind.is_named_by_runtime() && it.0.awaited.is_parked);
                let names: BTreeSet<&str> = names.map(|it| it.1).collect();
                let heaviest = functions.iter().max_by_key(|it| it.1).map_or("", |it| it.0);
                let what = if names.is_empty() { kind.name().into() } else { listed(names) };
                let name = if heaviest.is_empty() { what } else { format!("{what} in {heaviest}") };
                Lock { kind, name, address: None }
            }
        }
    }
}

fn hexadecimal(text: &str) -> Option<u64> {
    u64::from_str_radix(text.strip_prefix("0x")?, 16).ok()
}

/// From the name of a word that is `distance` past the lock's first. A variable that is nothing but
/// the lock needs no offset.
fn variable(word: &str, kind: LockKind, distance: u64) -> Option<String> {
    let split = word.rsplit_once('+').and_then(|(name, it)| Some((name, hexadecimal(it)?)));
    let (name, offset) = split.unwrap_or((word, 0));
    let furthest = match kind {
        LockKind::RwLock => 8,
        LockKind::PthreadCondition => 40,
        _ => 4,
    };
    let offset = offset.checked_sub(distance)?;
    Some(if offset <= furthest { name.into() } else { format!("{name}+{offset:#x}") })
}
