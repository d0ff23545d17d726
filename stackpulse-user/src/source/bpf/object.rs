//! An embedded BPF object, parsed and linked by aya.
//!
//! `aya::EbpfLoader` is left out because it always parses the kernel's BTF in full, which costs more
//! CPU and memory than a short recording does, and because it creates every map.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::ffi::CString;

use aya_obj::Function;
use aya_obj::btf::BtfFeatures;
use aya_obj::generated::bpf_attach_type::{BPF_TRACE_ITER, BPF_TRACE_RAW_TP};
use aya_obj::generated::bpf_prog_type::{BPF_PROG_TYPE_RAW_TRACEPOINT, BPF_PROG_TYPE_TRACING};
use aya_obj::generated::{BPF_F_SLEEPABLE, bpf_prog_type};
use stackpulse_common::legacy::GLOBAL;

use super::error::Error;
use super::features::Abilities;
use crate::sys::bpf::ProgramType;
use crate::sys::btf::{Btf, Kind};

/// The usual object, and the legacy one.
#[cfg(target_arch = "x86_64")]
static OBJECTS: [&[u8]; 2] = [
    aya::include_bytes_aligned!("../../../bpf/x86_64.o"),
    aya::include_bytes_aligned!("../../../bpf/x86_64-legacy.o"),
];
#[cfg(target_arch = "aarch64")]
static OBJECTS: [&[u8]; 2] = [
    aya::include_bytes_aligned!("../../../bpf/aarch64.o"),
    aya::include_bytes_aligned!("../../../bpf/aarch64-legacy.o"),
];

/// What a program is loaded for.
#[derive(Clone, Copy)]
pub enum Hook {
    /// Anything of this type.
    Any(bpf_prog_type),
    /// This tracepoint, whose arguments the kernel's BTF types, if it has its own.
    Tracepoint(&'static str),
    /// An iterator over tasks, which may sleep unless it is a legacy one.
    TaskIterator,
}

/// A program that can be loaded any number of times. Where its instructions name a map, they hold
/// an index into [`Object::maps`] in place of a descriptor.
pub struct Program {
    pub function: Function,
    pub license: CString,
    pub kind: ProgramType,
}

pub struct Object {
    /// Without its programs, since aya would link them all.
    unlinked: RefCell<aya_obj::Object>,
    programs: HashMap<String, aya_obj::Program>,
    pub maps: Vec<(String, aya_obj::Map)>,
    pub btf: Vec<u8>,
    pub abilities: Abilities,
}

#[expect(clippy::needless_pass_by_value, reason = "it is given to `map_err`")]
pub fn unusable(error: impl ToString) -> Error {
    Error::Object(error.to_string())
}

fn text_sections(object: &aya_obj::Object) -> HashSet<usize> {
    object.functions.keys().map(|&(section, _)| section).collect()
}

impl Object {
    /// With `verbose`, the programs keep their log messages.
    pub fn parse(abilities: Abilities, verbose: bool) -> Result<Self, Error> {
        let bytes = OBJECTS[usize::from(abilities.is_legacy)];
        let mut object = aya_obj::Object::parse(bytes).map_err(unusable)?;
        let level = [if verbose { aya_log::Level::Debug as u8 } else { 0 }];
        object.patch_map_data([(aya_log::LEVEL, (&level[..], true))].into()).map_err(unusable)?;
        // Floats, tags and 64-bit enums came after Linux 5.10.
        let new = !abilities.is_legacy;
        let features = BtfFeatures::new(true, true, true, false, new, new, new, new);
        let btf = object.fixup_and_sanitize_btf(&features).map_err(unusable)?;
        let mut btf = btf.ok_or_else(|| unusable("it has no BTF"))?.to_bytes();
        if abilities.is_legacy {
            btf = Btf::with_globals(btf, GLOBAL).ok_or_else(|| unusable("its BTF is damaged"))?;
        }

        let maps: Vec<_> = std::mem::take(&mut object.maps).into_iter().collect();
        let indexed = (0..).zip(&maps).map(|(index, (name, map))| (name.as_str(), index, map));
        object.relocate_maps(indexed, &text_sections(&object)).map_err(unusable)?;
        let programs = std::mem::take(&mut object.programs);
        Ok(Self { unlinked: object.into(), programs, maps, btf, abilities })
    }

    /// A program's code, with all the functions that it calls.
    pub fn function(&self, name: &str) -> Result<Function, Error> {
        let found = self.programs.get(name).ok_or_else(|| unusable(format!("it has no {name}")))?;
        let (object, key) = (&mut *self.unlinked.borrow_mut(), found.function_key());
        let unlinked = object.functions[&key].clone();
        object.programs = [(name.into(), found.clone())].into();
        object.relocate_calls(&text_sections(object)).map_err(unusable)?;
        object.functions.insert(key, unlinked).ok_or_else(|| unusable("it cannot be linked"))
    }

    pub fn program(&self, name: &str, hook: Hook, kernel: &Btf) -> Result<Program, Error> {
        let function = self.function(name)?;
        let typed = |attach_type, kind, name: String, flags| {
            let attach_btf_id = kernel.id(kind, &name).ok_or(Error::UnknownKernel(name))?;
            let kind = BPF_PROG_TYPE_TRACING as u32;
            Ok::<_, Error>(ProgramType {
                kind,
                attach_type: attach_type as u32,
                attach_btf_id,
                flags,
            })
        };
        let untyped = |kind| ProgramType { kind: kind as u32, ..ProgramType::default() };
        let kind = match hook {
            Hook::Any(kind) => untyped(kind),
            Hook::Tracepoint(_) if !self.abilities.has_own_types => {
                untyped(BPF_PROG_TYPE_RAW_TRACEPOINT)
            }
            Hook::Tracepoint(name) => {
                typed(BPF_TRACE_RAW_TP, Kind::Typedef, format!("btf_trace_{name}"), 0)?
            }
            Hook::TaskIterator => {
                let flags = if self.abilities.is_legacy { 0 } else { BPF_F_SLEEPABLE };
                typed(BPF_TRACE_ITER, Kind::Function, "bpf_iter_task".into(), flags)?
            }
        };
        Ok(Program { function, license: self.programs[name].license.clone(), kind })
    }
}
