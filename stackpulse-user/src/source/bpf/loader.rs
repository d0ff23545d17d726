//! Puts the embedded BPF object into the kernel.
//!
//! aya parses and relocates it and creates its maps. `aya::EbpfLoader` is left out because it always
//! parses the kernel's BTF in full, which costs more CPU and memory than a short recording does.

use std::collections::{HashMap, HashSet};
use std::error::Error as _;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use aya::maps::{Map, MapData, MapError, RingBuf};
use aya_log::EbpfLogger;
use aya_obj::btf::BtfFeatures;
use aya_obj::generated::BPF_F_SLEEPABLE;
use aya_obj::generated::bpf_attach_type::{BPF_TRACE_ITER, BPF_TRACE_RAW_TP};
use aya_obj::generated::bpf_prog_type::{
    BPF_PROG_TYPE_PERF_EVENT, BPF_PROG_TYPE_RAW_TRACEPOINT, BPF_PROG_TYPE_TRACING,
};
use aya_obj::{EbpfSectionKind, Object, ProgramSection};
use stackpulse_common::config::Config;
use stackpulse_common::ring;

use super::error::{During, Error};
use super::targets::Runtimes;
use crate::sys::btf::{Btf, Kind};
use crate::sys::shared::Shared;
use crate::sys::{bpf, procfs};

#[cfg(target_arch = "x86_64")]
static OBJECT: &[u8] = aya::include_bytes_aligned!("../../../bpf/x86_64.o");
#[cfg(target_arch = "aarch64")]
static OBJECT: &[u8] = aya::include_bytes_aligned!("../../../bpf/aarch64.o");

/// Each program that BTF types, and the kernel's type for its arguments.
const TYPED: [(&str, Kind, &str); 4] = [
    ("on_fork", Kind::Typedef, "btf_trace_sched_process_fork"),
    ("on_switch", Kind::Typedef, "btf_trace_sched_switch"),
    ("on_wakeup", Kind::Typedef, "btf_trace_sched_wakeup"),
    ("on_visit", Kind::Function, "bpf_iter_task"),
];

pub struct Loader {
    object: Object,
    btf: OwnedFd,
    maps: HashMap<String, (MapData, aya_obj::Map)>,
}

#[expect(clippy::needless_pass_by_value, reason = "it is given to `map_err`")]
fn unusable(error: impl ToString) -> Error {
    Error::Object(error.to_string())
}

fn map_error(error: MapError) -> Error {
    let code = error.source().and_then(|source| source.downcast_ref::<io::Error>()?.raw_os_error());
    let error = code.map_or_else(|| io::Error::other(error), io::Error::from_raw_os_error);
    Error::System { action: "create a BPF map", error }
}

impl Loader {
    /// Creates the maps.
    pub fn new(config: &Config, rings: u32, verbose: bool) -> Result<Self, Error> {
        let mut object = Object::parse(OBJECT).map_err(unusable)?;
        let level = [if verbose { aya_log::Level::Debug as u8 } else { 0 }];
        let globals =
            [("CONFIG", (bytemuck::bytes_of(config), true)), (aya_log::LEVEL, (&level[..], true))];
        object.patch_map_data(globals.into()).map_err(unusable)?;
        let features = BtfFeatures::new(true, true, true, false, true, true, true, true);
        let btf = object.fixup_and_sanitize_btf(&features).map_err(unusable)?;
        let btf = bpf::load_btf(&btf.ok_or_else(|| unusable("it has no BTF"))?.to_bytes())
            .during("load BTF")?;

        let mut maps = HashMap::new();
        for (name, mut definition) in std::mem::take(&mut object.maps) {
            if name == "RINGS" {
                definition.set_max_entries(rings);
                definition.set_value_size(ring::DATA + config.ring_bytes + ring::SLACK);
            } else if name == "CLOCKS" && config.wait_gap_ns == 0 {
                definition.set_max_entries(1);
            } else if name == "BELL" {
                definition.set_max_entries(rustix::param::page_size() as u32);
            }
            let map = MapData::create(definition.clone(), &name, None).map_err(map_error)?;
            if !definition.data().is_empty() {
                let constant = definition.section_kind() == EbpfSectionKind::Rodata;
                bpf::initialize(map.fd().as_fd(), definition.data(), constant)
                    .during("set up a BPF map")?;
            }
            maps.insert(name, (map, definition));
        }
        let text: HashSet<usize> = object.functions.keys().map(|&(section, _)| section).collect();
        let places = maps.iter().map(|(name, (map, definition))| {
            (name.as_str(), map.fd().as_fd().as_raw_fd(), definition)
        });
        object.relocate_maps(places, &text).map_err(unusable)?;
        object.relocate_calls(&text).map_err(unusable)?;
        // Inline assembly without instructions leaves two lines at one place, which the kernel refuses.
        for function in object.functions.values_mut() {
            function.line_info.line_info.dedup_by_key(|line| line.insn_off);
        }
        Ok(Self { object, btf, maps })
    }

    /// Loads a program. All must be loaded before a map is taken away.
    pub fn program(&self, name: &str, kernel: &Btf) -> Result<OwnedFd, Error> {
        let found =
            self.object.programs.get(name).ok_or_else(|| unusable(format!("it has no {name}")))?;
        let mut program = bpf::Program {
            function: &self.object.functions[&found.function_key()],
            license: &found.license,
            btf: self.btf.as_fd(),
            kind: BPF_PROG_TYPE_RAW_TRACEPOINT as u32,
            attach_type: 0,
            attach_btf_id: 0,
            flags: 0,
        };
        if let Some(&(_, kind, type_name)) = TYPED.iter().find(|(program, ..)| *program == name) {
            let id = kernel.id(kind, type_name);
            program.attach_btf_id = id.ok_or_else(|| Error::UnknownKernel(type_name.into()))?;
            (program.kind, program.attach_type) =
                (BPF_PROG_TYPE_TRACING as u32, BPF_TRACE_RAW_TP as u32);
        }
        match found.section {
            ProgramSection::PerfEvent => program.kind = BPF_PROG_TYPE_PERF_EVENT as u32,
            ProgramSection::Iter { .. } => {
                (program.attach_type, program.flags) = (BPF_TRACE_ITER as u32, BPF_F_SLEEPABLE)
            }
            _ => {}
        }
        // The log slows the verifier down, so we ask for it only after a refusal.
        program.load(&mut []).or_else(|error| {
            let mut log = vec![0; 16 << 20];
            program.load(&mut log).map_err(|_| refusal(name, error, &log))
        })
    }

    fn take(&mut self, name: &str) -> Result<(MapData, aya_obj::Map), Error> {
        self.maps.remove(name).ok_or_else(|| unusable(format!("it has no {name}")))
    }

    /// The values of an array.
    pub fn mapped(&mut self, name: &str) -> Result<Shared, Error> {
        let (map, definition) = self.take(name)?;
        let len = definition.value_size() as usize * definition.max_entries() as usize;
        Shared::map(map.fd(), len).during("map a BPF array")
    }

    pub fn bell(&mut self) -> Result<RingBuf<MapData>, Error> {
        Map::RingBuf(self.take("BELL")?.0).try_into().map_err(map_error)
    }

    pub fn runtimes(&mut self) -> Result<Runtimes, Error> {
        let by_pid = Map::HashMap(self.take("RUNTIMES")?.0).try_into().map_err(map_error)?;
        Ok(Runtimes { by_pid, memo: std::sync::Arc::new(self.mapped("MEMO")?.into()) })
    }
}

fn refusal(program: &str, error: io::Error, log: &[u8]) -> Error {
    let log = String::from_utf8_lossy(log.split(|&byte| byte == 0).next().unwrap_or_default());
    log::debug!("the verifier's log:\n{log}");
    match log.lines().rfind(|line| !line.starts_with("processed ")) {
        Some(reason) => Error::Refused { program: program.into(), reason: reason.into() },
        None => Error::System { action: "load a BPF program", error },
    }
}

/// Reads the messages of `program`, and so of all programs of its object.
pub fn logger(program: BorrowedFd<'_>) -> Option<EbpfLogger<&'static dyn log::Log>> {
    let ids =
        procfs::numbers(format!("/proc/self/fdinfo/{}", program.as_raw_fd()), "prog_id").ok()?;
    let logger = EbpfLogger::init_from_id(*ids.first()?);
    logger.inspect_err(|error| log::warn!("BPF messages need CAP_SYS_ADMIN: {error}")).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_gives_the_verifiers_reason() {
        let btf = Btf::of_kernel().unwrap();
        let mut offsets = super::super::kernel::offsets(&btf).unwrap();
        offsets.task_tgid = 1 << 20;
        let loader = Loader::new(&Config { offsets, ..Config::default() }, 1, false).unwrap();
        let message = loader.program("on_tick", &btf).unwrap_err().to_string();
        assert!(
            message.contains("refused the BPF program on_tick (access beyond struct task_struct"),
            "{message}"
        );
    }
}
