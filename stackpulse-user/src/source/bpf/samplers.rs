//! The programs that write samples, loaded with the code of only those runtimes that the targets use.
//!
//! When a target brings another runtime, each sampler is loaded again and takes the old one's place.
//! Verifying takes milliseconds, so once sampling has begun that is done on a thread of its own.
//! Until then, the old samplers mark the samples of that process.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex};

use stackpulse_common::config::Config;
use stackpulse_common::runtime::Kinds;

use super::error::{During, Error};
use super::features::Abilities;
use super::loader::{Loader, runtime_of};
use super::object::{Object, Program};
use crate::sys::shared::LazyShared;
use crate::sys::sync::lock;

pub struct Sampler {
    pub program: Program,
    pub config: Config,
    /// Puts a newly loaded one in the place of the last.
    pub install: Box<dyn FnMut(OwnedFd) -> io::Result<()> + Send>,
}

pub struct Samplers {
    /// Held while the verifier runs, so the drain never takes it.
    kernel: Mutex<Kernel>,
    status: Mutex<Status>,
    /// The runtimes' own arrays, by name.
    arrays: Vec<(String, Arc<LazyShared>)>,
    abilities: Abilities,
}

struct Kernel {
    loader: Loader,
    samplers: Vec<Sampler>,
    /// `None` before the first load.
    runtimes: Option<Kinds>,
}

#[derive(Default)]
struct Status {
    /// It only grows, so there are no more reloads than runtimes.
    wanted: Kinds,
    has_begun: bool,
    /// Of the last reload, until the user has been told.
    failure: Option<Error>,
}

impl Samplers {
    /// Loads nothing yet.
    pub fn new(object: &Object, loader: Loader, samplers: Vec<Sampler>) -> Self {
        let own = object.maps.iter().filter(|(name, definition)| {
            !runtime_of(name).is_empty()
                && definition.map_flags() & aya_obj::generated::BPF_F_MMAPABLE != 0
        });
        Self {
            kernel: Kernel { loader, samplers, runtimes: None }.into(),
            status: Mutex::default(),
            arrays: own.map(|(name, _)| (name.clone(), Arc::default())).collect(),
            abilities: object.abilities,
        }
    }

    /// The memory of a runtime's own array, which is there once that runtime's code is.
    pub fn array(&self, name: &str) -> Option<Arc<LazyShared>> {
        self.arrays.iter().find(|(own, _)| own == name).map(|(_, array)| array.clone())
    }

    /// Has the code of `runtimes` loaded: by [`Self::begin`], or if that is past, soon. Never blocks.
    pub fn want(self: &Arc<Self>, runtimes: Kinds) {
        let mut status = lock(&self.status);
        let is_new = !status.wanted.contains(runtimes);
        status.wanted |= runtimes;
        if is_new && status.has_begun {
            let samplers = self.clone();
            let reload = move || {
                if let Err(error) = samplers.load() {
                    lock(&samplers.status).failure = Some(error);
                }
            };
            let thread = std::thread::Builder::new().name("bpf-loader".into()).spawn(reload);
            if let Err(error) = thread.during("start a thread") {
                status.failure = Some(error);
            }
        }
    }

    /// Loads the samplers, unless that was done, and returns when they are in place.
    pub fn begin(&self) -> Result<(), Error> {
        let has_begun = std::mem::replace(&mut lock(&self.status).has_begun, true);
        if has_begun { Ok(()) } else { self.load() }
    }

    /// Why a reload has failed, once.
    pub fn take_failure(&self) -> Option<Error> {
        lock(&self.status).failure.take()
    }

    /// Holds up every load while the result lives.
    #[cfg(test)]
    pub fn pause(&self) -> impl Sized {
        lock(&self.kernel)
    }

    #[cfg(test)]
    pub fn with_loader<T>(&self, work: impl FnOnce(&mut Loader) -> T) -> T {
        work(&mut lock(&self.kernel).loader)
    }

    fn load(&self) -> Result<(), Error> {
        let mut kernel = lock(&self.kernel);
        self.abilities.with_room(|| self.load_into(&mut kernel))
    }

    fn load_into(&self, kernel: &mut Kernel) -> Result<(), Error> {
        let Kernel { loader, samplers, runtimes: loaded } = kernel;
        let runtimes = lock(&self.status).wanted;
        if *loaded == Some(runtimes) {
            return Ok(());
        }
        for (name, array) in &self.arrays {
            if runtimes.contains(runtime_of(name)) && array.get().is_none() {
                let memory = loader.mapped(name)?;
                array.get_or_init(|| memory);
            }
        }
        for Sampler { program, config, install } in samplers {
            install(loader.load(program, &Config { runtimes, ..*config })?)
                .during("put a BPF program in place")?;
        }
        log::debug!("loaded the samplers with {runtimes:?}");
        *loaded = Some(runtimes);
        Ok(())
    }
}
