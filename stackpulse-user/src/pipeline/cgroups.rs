//! The path of the cgroup that a sample was taken in.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::host::{Host, System};
use super::program::Program;
use crate::sys::cgroup::container_id;
use crate::sys::worker::{Caller, Calls, Lane, Pending};

/// Beyond this many we start afresh.
const MAX_CACHED: usize = 10_000;

pub struct Cgroups {
    system: Arc<dyn System>,
    /// Those of the unified hierarchy, by id. Empty if unknown.
    paths: FxHashMap<u64, Arc<str>>,
    searches: Calls<u64, Option<Arc<str>>>,
    /// By process, if samples have no id.
    reads: Option<Calls<u32, Option<Arc<str>>>>,
    /// By process, on a host that has hierarchies of version 1.
    v1_reads: Option<Calls<u32, Option<Arc<str>>>>,
}

impl Cgroups {
    pub fn new(host: &impl Host, caller: &Caller) -> Self {
        Self {
            system: host.system(),
            paths: FxHashMap::default(),
            searches: Calls::new(caller.clone()),
            reads: host.lacks_bpf().then(|| Calls::new(caller.clone())),
            v1_reads: host.has_cgroup_v1().then(|| Calls::new(caller.clone())),
        }
    }

    /// Forgets the abandoned calls.
    pub fn sweep(&mut self) {
        self.searches.sweep();
        self.reads.iter_mut().chain(&mut self.v1_reads).for_each(Calls::sweep);
    }

    /// The one in the unified hierarchy, unless one of version 1 tells more. Empty if unknown.
    pub fn path(&mut self, id: u64, pid: u32, program: &mut Program) -> Result<Arc<str>, Pending> {
        let unified = self.unified(id, pid, program)?;
        if self.v1_reads.is_none() || container_id(&unified).is_some() {
            return Ok(unified);
        }
        let v1 = self.v1(pid, program)?;
        let tells_more = container_id(&v1).is_some() || (unified.len() <= 1 && !v1.is_empty());
        Ok(if tells_more { v1 } else { unified })
    }

    fn unified(&mut self, id: u64, pid: u32, program: &mut Program) -> Result<Arc<str>, Pending> {
        if let Some(reads) = &mut self.reads {
            if program.cgroup.is_none() {
                // A child starts in its parent's.
                let (system, family) =
                    (self.system.clone(), [pid].into_iter().chain(program.ancestors));
                let read = move || { family }.find_map(|pid| system.unified_cgroup(pid));
                match reads.get(pid, Lane::Cgroups, read) {
                    Ok(path) => program.cgroup = Some(path.unwrap_or_default()),
                    Err(unready) => unready.give_up()?,
                }
            }
            return Ok(program.cgroup.clone().unwrap_or_default());
        }
        if let Some(path) = self.paths.get(&id) {
            return Ok(path.clone());
        }
        let system = self.system.clone();
        if id == 0 {
            // None of its threads has been sampled. No cgroup has such a key.
            let read = move || system.unified_cgroup(pid);
            let path = self.searches.get(!u64::from(pid), Lane::Cgroups, read);
            return Ok(path
                .or_else(|unready| unready.give_up().map(|()| None))?
                .unwrap_or_default());
        }
        let path = match self.searches.get(id, Lane::Cgroups, move || system.cgroup(id, pid)) {
            Ok(path) => path.unwrap_or_default(),
            Err(unready) => return unready.give_up().map(|()| Arc::default()),
        };
        if self.paths.len() >= MAX_CACHED {
            self.paths.clear();
        }
        Ok(self.paths.entry(id).or_insert(path).clone())
    }

    /// A sample has no id for these, so each program is asked once. If it has ended, an ancestor
    /// can still tell a container, which its children do not leave.
    fn v1(&mut self, pid: u32, program: &mut Program) -> Result<Arc<str>, Pending> {
        if let (None, Some(reads)) = (&program.v1_cgroup, &mut self.v1_reads) {
            let (system, ancestors) = (self.system.clone(), program.ancestors);
            let read = move || {
                let mut known = ancestors.into_iter().filter(|&pid| pid != 0);
                system.v1_cgroup(pid).or_else(|| {
                    let nearest = known.find_map(|pid| system.v1_cgroup(pid));
                    nearest.filter(|path| container_id(path).is_some())
                })
            };
            match reads.get(pid, Lane::Cgroups, read) {
                Ok(path) => program.v1_cgroup = Some(path.unwrap_or_default()),
                Err(unready) => unready.give_up()?,
            }
        }
        Ok(program.v1_cgroup.clone().unwrap_or_default())
    }
}
