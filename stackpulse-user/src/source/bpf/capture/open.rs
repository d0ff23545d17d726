//! Loads and attaches all that a capture needs, but for its samplers.

use std::os::fd::AsFd;
use std::sync::Arc;

use aya::maps::Map;
use aya_obj::generated::bpf_prog_type::BPF_PROG_TYPE_RAW_TRACEPOINT;
use stackpulse_common::config::{Config, scope};

use super::Capture;
use crate::source::bpf::cpus::{self, Cpus};
use crate::source::bpf::error::{During, Error};
use crate::source::bpf::features::Abilities;
use crate::source::bpf::kernel_types::KernelTypes;
use crate::source::bpf::loader::{self, Loader};
use crate::source::bpf::object::{Hook, Object};
use crate::source::bpf::probes::Probes;
use crate::source::bpf::rings::{Layout, Rings};
use crate::source::bpf::runtimes::Runtimes;
use crate::source::bpf::samplers::Samplers;
use crate::source::bpf::settings::Settings;
use crate::source::bpf::spill::Spill;
use crate::source::bpf::stack_feedback::StackFeedback;
use crate::source::bpf::targets::Targets;
use crate::source::bpf::triggers::{Context, Setup};
use crate::source::bpf::{kernel, legacy};
use crate::sys::{bpf, btf::Btf, ksym::Resolver, procfs, waiter::Waiter};

/// What all programs are loaded with, but for the pid namespace.
fn config(settings: &Settings, rings: Layout, btf: &Btf) -> Result<Config, Error> {
    Ok(Config {
        scope: settings.scope.for_bpf(),
        ring_bytes: rings.bytes,
        wake_bytes: (rings.bytes / 4).min(512 << 10),
        max_stack: settings.max_stack & !7,
        kernel_stacks: settings.kernel_stacks.into(),
        first_cpu_ring: rings.first_cpu_ring,
        shared_groups: rings.shared_groups,
        rings_per_group: rings.rings_per_group,
        offsets: kernel::offsets(btf)?,
        ..Config::default()
    })
}

impl Capture {
    /// Events flow from here on, and samples after [`Self::start`].
    pub fn open(settings: &Settings) -> Result<(Self, Runtimes), Error> {
        kernel::check_privileges()?;
        kernel::check_version()?;
        let cpus = procfs::cpus("online").during("list the CPUs")?;
        Self::open_on(&cpus, settings).map_err(kernel::explain)
    }

    pub(in crate::source::bpf) fn open_on(
        cpus: &[u32],
        settings: &Settings,
    ) -> Result<(Self, Runtimes), Error> {
        let types = KernelTypes::find(settings.btf.as_deref())?;
        let abilities = Abilities::of(&types);
        abilities.with_room(|| Self::load(cpus, settings, types, abilities))
    }

    fn load(
        cpus: &[u32],
        settings: &Settings,
        KernelTypes { btf, file }: KernelTypes,
        abilities: Abilities,
    ) -> Result<(Self, Runtimes), Error> {
        let object = Object::parse(abilities, settings.verbose)?;
        let mut rings = settings.rings(if cpus.is_empty() { 0 } else { cpus::count_with_rings()? });
        // The legacy objects' claims hold only within a CPU.
        rings = if abilities.is_legacy {
            legacy::fit(rings, settings.max_stack)?
        } else {
            settings.shared(rings)
        };
        let (mut loader, mut samplers) = (Loader::new(&object, rings)?, Vec::new());
        let config = config(settings, rings, &btf)?;
        let mut probes = Probes::default();
        let mut setup = Setup {
            object: &object,
            btf: &btf,
            loader: &mut loader,
            samplers: &mut samplers,
            probes: &mut probes,
            config,
        };
        let raw = Hook::Any(BPF_PROG_TYPE_RAW_TRACEPOINT);
        (setup.config.pid_level, setup.config.pid_namespace) =
            kernel::pid_namespace(|| setup.load("pid_level", raw))?;
        if abilities.is_legacy {
            legacy::prepare(&mut setup, file.as_deref())?;
        }

        // A program that is typed by BTF knows its tracepoint.
        let untyped = |name| (!abilities.has_own_types).then_some(name);
        let on_fork = setup.load("on_fork", Hook::Tracepoint("sched_process_fork"))?;
        let forks = bpf::attach_tracepoint(on_fork.as_fd(), untyped(c"sched_process_fork"))
            .during("watch forks")?;
        let program = setup.load("on_cpu_step", raw)?;
        let link = bpf::attach_tracepoint(program.as_fd(), Some(c"cpuhp_exit"));
        let mut links = vec![link.during("watch CPUs")?];
        if config.scope == scope::CGROUP {
            let program = setup.load("on_cgroup_move", Hook::Tracepoint("cgroup_attach_task"))?;
            let link = bpf::attach_tracepoint(program.as_fd(), untyped(c"cgroup_attach_task"));
            links.push(link.during("watch the cgroup")?);
        }
        let mut resolver = None;
        if settings.kernel_stacks && abilities.names_addresses {
            let program = setup.load("name_address", raw)?;
            resolver = Some(Resolver::new(program, setup.loader.mapped("LOOKUP")?).into());
        }
        if settings.kernel_stacks && std::path::Path::new("/proc/modules").exists() {
            let program = setup.load("on_module_load", raw)?;
            let link = bpf::attach_tracepoint(program.as_fd(), Some(c"module_load"));
            links.push(link.during("watch modules")?);
        }
        let (common, mut triggers) = (setup.config, Vec::new());
        for (index, trigger) in (0..).zip(&settings.triggers) {
            let claims_ring = (trigger.needs().context == Context::Any).into();
            setup.config = Config { trigger: index, claims_ring, ..common };
            triggers.push(trigger.load(&mut setup)?);
        }
        let traps = probes.warn_samplers(&mut samplers, &btf);
        drop(btf);

        let (no_cpus, rings) =
            (Cpus::new(rings.end_of_cpus()), Rings::new(loader.mapped("RINGS")?, rings));
        let feedback = StackFeedback::new(
            loader.mapped("STACK_HINTS")?,
            loader.mapped("SPARSE_STACKS")?,
            traps,
        );
        let (bitmap, flags) = (loader.mapped("TARGETS")?, abilities.target_flags());
        let targets = Arc::new(Targets::new(bitmap, flags, settings.scope.clone(), forks));
        let wakeups = loader.typed("WAKEUPS", Map::RingBuf)?;
        let by_pid = loader.typed("RUNTIMES", Map::HashMap)?;
        let samplers = Arc::new(Samplers::new(&object, loader, samplers));
        let (runtimes, notes) = Runtimes::new(by_pid, samplers.clone());
        let mut capture = Self {
            triggers,
            probes,
            samplers,
            cpus: no_cpus,
            rings,
            spill: Spill::default(),
            feedback,
            targets,
            notes,
            resolver,
            wakeups,
            logger: settings.verbose.then(|| loader::logger(on_fork.as_fd())).flatten(),
            waiter: Waiter::new().during("create an epoll set")?,
            _links: links,
            period_ns: settings.period_ns(),
            costs_ns: None,
            events: Vec::new(),
            entries: Vec::new(),
        };
        capture.waiter.add(capture.wakeups.as_fd()).during("watch a descriptor")?;
        for &cpu in cpus {
            capture.cpus.open(cpu, &mut capture.triggers, &capture.waiter)?;
        }
        Ok((capture, runtimes))
    }
}
