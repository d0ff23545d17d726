//! Puts programs into the kernel, and creates each map when the first of them needs it.

use std::error::Error as _;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use aya::maps::{Map, MapData, MapError};
use aya_log::EbpfLogger;
use aya_obj::EbpfSectionKind;
use aya_obj::generated::{BPF_DW, BPF_LD, BPF_PSEUDO_MAP_FD, BPF_PSEUDO_MAP_VALUE, bpf_insn};
use stackpulse_common::config::Config;
use stackpulse_common::runtime::Kinds;

use super::error::{CREATE_MAP, During, Error, LOAD_PROGRAM};
use super::object::{Object, Program, unusable};
use super::prune::{Settings, prune};
use super::rings::Layout;
use crate::sys::shared::Shared;
use crate::sys::{bpf, procfs};

/// Each program gets its own map of this name, which holds its [`Config`].
pub const CONFIG: &str = ".rodata.config";
/// Each trigger gets its own map of this name, which holds its sampler.
const SAMPLER: &str = "SAMPLER";

pub struct Loader {
    btf: OwnedFd,
    /// In the order of [`Object::maps`].
    maps: Vec<LazyMap>,
}

struct LazyMap {
    name: String,
    definition: aya_obj::Map,
    created: Option<MapData>,
}

impl LazyMap {
    fn create(&self) -> Result<MapData, Error> {
        MapData::create(self.definition.clone(), &self.name, None).map_err(map_error)
    }

    /// The map that all programs share.
    fn get(&mut self) -> Result<&MapData, Error> {
        let map = if let Some(map) = self.created.take() { map } else { self.create_with_data()? };
        Ok(self.created.insert(map))
    }

    fn create_with_data(&self) -> Result<MapData, Error> {
        let (map, data) = (self.create()?, self.definition.data());
        if !data.is_empty() {
            let is_constant = self.definition.section_kind() == EbpfSectionKind::Rodata;
            bpf::set_only_value(map.fd().as_fd(), data, is_constant).during("set up a BPF map")?;
        }
        Ok(map)
    }
}

/// The runtime that a map is for, by the start of its name. Empty for all other maps.
pub fn runtime_of(map: &str) -> Kinds {
    map.split_once('_').and_then(|(prefix, _)| Kinds::from_name(prefix)).unwrap_or_default()
}

/// The system's own error, if there is one behind aya's.
pub fn cause(error: MapError) -> io::Error {
    let cause = match &error {
        MapError::SyscallError(call) => Some(&call.io_error),
        _ => error.source().and_then(|source| source.downcast_ref()),
    };
    let code = cause.and_then(io::Error::raw_os_error);
    code.map_or_else(|| io::Error::other(error), io::Error::from_raw_os_error)
}

fn map_error(error: MapError) -> Error {
    Error::System { action: CREATE_MAP, error: cause(error) }
}

/// Whether it is the 64-bit load of a map or of a map's value.
/// <https://docs.kernel.org/bpf/standardization/instruction-set.html#bit-immediate-instructions>
pub fn names_map(instruction: bpf_insn) -> bool {
    u32::from(instruction.code) == BPF_LD | BPF_DW
        && [BPF_PSEUDO_MAP_FD, BPF_PSEUDO_MAP_VALUE].contains(&instruction.src_reg().into())
}

impl Loader {
    pub fn new(object: &Object, rings: Layout) -> Result<Self, Error> {
        let sized = object.maps.iter().cloned().map(|(name, mut definition)| {
            if name == "RINGS" {
                definition.set_max_entries(rings.count());
                definition.set_value_size(rings.stride());
            } else if name == "WAKEUPS" {
                definition.set_max_entries(rustix::param::page_size() as u32);
            }
            LazyMap { name, definition, created: None }
        });
        Ok(Self { btf: bpf::load_btf(&object.btf).during("load BTF")?, maps: sized.collect() })
    }

    /// Loads a program that makes no tail call.
    pub fn load(&mut self, program: &Program, config: &Config) -> Result<OwnedFd, Error> {
        self.load_with(program, config, None)
    }

    /// Loads a program, and returns it with the empty array through which it calls its sampler.
    pub fn load_caller(
        &mut self,
        program: &Program,
        config: &Config,
    ) -> Result<(OwnedFd, MapData), Error> {
        let array = self.find(SAMPLER)?.create()?;
        Ok((self.load_with(program, config, Some(&array))?, array))
    }

    fn load_with(
        &mut self,
        program: &Program,
        config: &Config,
        sampler: Option<&MapData>,
    ) -> Result<OwnedFd, Error> {
        let constants = self.find(CONFIG)?.create()?;
        let bytes = bytemuck::bytes_of(config);
        bpf::set_only_value(constants.fd().as_fd(), bytes, true).during("set up a BPF map")?;
        let map = self.maps.iter().take_while(|map| map.name != CONFIG).count() as i32;
        let mut function = prune(&program.function, Settings { map, bytes });
        for instruction in function.instructions.iter_mut().filter(|it| names_map(**it)) {
            let lazy = &mut self.maps[instruction.imm as usize];
            let map = match (lazy.name.as_str(), sampler) {
                (CONFIG, _) => &constants,
                (SAMPLER, Some(array)) => array,
                _ => lazy.get()?,
            };
            instruction.imm = map.fd().as_fd().as_raw_fd();
        }
        let (Program { license, kind, .. }, btf) = (program, self.btf.as_fd());
        let program = bpf::Program { function: &function, license, btf, kind: *kind };
        // The log slows the verifier down, so we ask for it only after a refusal.
        program.load(&mut []).or_else(|error| {
            if matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE | libc::ENOMEM)) {
                return Err(error).during(LOAD_PROGRAM);
            }
            let mut log = vec![0; 16 << 20];
            program.load(&mut log).map_err(|_| refusal(&function.name, error, &log))
        })
    }

    fn find(&mut self, name: &str) -> Result<&mut LazyMap, Error> {
        let found = self.maps.iter_mut().find(|map| map.name == name);
        found.ok_or_else(|| unusable(format!("it has no {name}")))
    }

    /// The values of an array.
    pub fn mapped(&mut self, name: &str) -> Result<Shared, Error> {
        let map = self.find(name)?;
        let len = map.definition.value_size() as usize * map.definition.max_entries() as usize;
        Shared::map(map.get()?.fd(), len).during("map a BPF array")
    }

    /// A map as one of aya's types, given the variant of [`Map`] that it is.
    pub fn typed<T: TryFrom<Map, Error = MapError>>(
        &mut self,
        name: &str,
        variant: fn(MapData) -> Map,
    ) -> Result<T, Error> {
        let fd = self.find(name)?.get()?.fd().as_fd().try_clone_to_owned();
        let map = MapData::from_fd(fd.during("share a BPF map")?).map_err(map_error)?;
        variant(map).try_into().map_err(map_error)
    }
}

fn refusal(program: &str, error: io::Error, log: &[u8]) -> Error {
    let log = String::from_utf8_lossy(log.split(|&byte| byte == 0).next().unwrap_or_default());
    log::debug!("the verifier's log:\n{log}");
    match log.lines().rfind(|line| !line.starts_with("processed ")) {
        Some(reason) => Error::Refused { program: program.into(), reason: reason.into() },
        None => Error::System { action: LOAD_PROGRAM, error },
    }
}

/// Reads the messages of `program`, and so of all programs of its object.
pub fn logger(program: BorrowedFd<'_>) -> Option<EbpfLogger<&'static dyn log::Log>> {
    let ids =
        procfs::numbers(format!("/proc/self/fdinfo/{}", program.as_raw_fd()), "prog_id").ok()?;
    let logger = EbpfLogger::init_from_id(*ids.first()?);
    logger.inspect_err(|error| log::warn!("BPF messages need CAP_SYS_ADMIN: {error}")).ok()
}
