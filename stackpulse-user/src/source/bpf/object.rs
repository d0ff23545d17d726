//! The embedded BPF object, parsed and linked by aya.
//!
//! `aya::EbpfLoader` is left out because it always parses the kernel's BTF in full, which costs more
//! CPU and memory than a short recording does, and because it creates every map.

use std::collections::HashSet;
use std::ffi::CString;

use aya_obj::Function;
use aya_obj::btf::BtfFeatures;
use aya_obj::generated::bpf_attach_type::{BPF_TRACE_ITER, BPF_TRACE_RAW_TP};
use aya_obj::generated::bpf_prog_type::BPF_PROG_TYPE_TRACING;
use aya_obj::generated::{BPF_F_SLEEPABLE, bpf_prog_type};

use super::error::Error;
use crate::sys::bpf::ProgramType;
use crate::sys::btf::{Btf, Kind};

#[cfg(target_arch = "x86_64")]
static OBJECT: &[u8] = aya::include_bytes_aligned!("../../../bpf/x86_64.o");
#[cfg(target_arch = "aarch64")]
static OBJECT: &[u8] = aya::include_bytes_aligned!("../../../bpf/aarch64.o");

/// What a program is loaded for.
#[derive(Clone, Copy)]
pub enum Hook {
    /// Anything of this type.
    Any(bpf_prog_type),
    /// This tracepoint, whose arguments the kernel's BTF types.
    Tracepoint(&'static str),
    /// An iterator over tasks, which may sleep.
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
    linked: aya_obj::Object,
    pub maps: Vec<(String, aya_obj::Map)>,
    pub btf: Vec<u8>,
}

#[expect(clippy::needless_pass_by_value, reason = "it is given to `map_err`")]
pub fn unusable(error: impl ToString) -> Error {
    Error::Object(error.to_string())
}

impl Object {
    /// With `verbose`, the programs keep their log messages.
    pub fn parse(verbose: bool) -> Result<Self, Error> {
        let mut object = aya_obj::Object::parse(OBJECT).map_err(unusable)?;
        let level = [if verbose { aya_log::Level::Debug as u8 } else { 0 }];
        object.patch_map_data([(aya_log::LEVEL, (&level[..], true))].into()).map_err(unusable)?;
        let features = BtfFeatures::new(true, true, true, false, true, true, true, true);
        let btf = object.fixup_and_sanitize_btf(&features).map_err(unusable)?;
        let btf = btf.ok_or_else(|| unusable("it has no BTF"))?.to_bytes();

        let maps: Vec<_> = std::mem::take(&mut object.maps).into_iter().collect();
        let text: HashSet<usize> = object.functions.keys().map(|&(section, _)| section).collect();
        let indexed = (0..).zip(&maps).map(|(index, (name, map))| (name.as_str(), index, map));
        object.relocate_maps(indexed, &text).map_err(unusable)?;
        object.relocate_calls(&text).map_err(unusable)?;
        Ok(Self { linked: object, maps, btf })
    }

    pub fn program(&self, name: &str, hook: Hook, kernel: &Btf) -> Result<Program, Error> {
        let found =
            self.linked.programs.get(name).ok_or_else(|| unusable(format!("it has no {name}")))?;
        let mut function = self.linked.functions[&found.function_key()].clone();
        // Inline assembly without instructions leaves two lines at one place, which the kernel refuses.
        function.line_info.line_info.dedup_by_key(|line| line.insn_off);

        let typed = |attach_type, kind, name: String, flags| {
            let attach_btf_id = kernel.id(kind, &name).ok_or(Error::UnknownKernel(name))?;
            let kind = BPF_PROG_TYPE_TRACING as u32;
            Ok(ProgramType { kind, attach_type: attach_type as u32, attach_btf_id, flags })
        };
        let kind = match hook {
            Hook::Any(kind) => ProgramType { kind: kind as u32, ..ProgramType::default() },
            Hook::Tracepoint(name) => {
                typed(BPF_TRACE_RAW_TP, Kind::Typedef, format!("btf_trace_{name}"), 0)?
            }
            Hook::TaskIterator => {
                typed(BPF_TRACE_ITER, Kind::Function, "bpf_iter_task".into(), BPF_F_SLEEPABLE)?
            }
        };
        Ok(Program { function, license: found.license.clone(), kind })
    }
}
