//! A compiled method, with the table that tells which methods are inlined at each of its calls:
//! <https://github.com/openjdk/jdk/blob/jdk-21-ga/src/hotspot/share/code/nmethod.hpp>,
//! <https://github.com/openjdk/jdk/blob/jdk-21-ga/src/hotspot/share/code/scopeDesc.cpp>.

use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::code_cache::{Header, Place};
use super::exit::{self, Exit};
use super::lease::Witness;
use super::method::Method;
use super::stream::Encoding;
use super::structs::{Structs, pointer};
use crate::elf::number;
use crate::model::{Abi, Tier, Truncation};
use crate::runtime::memory::Memory;
use crate::unwind::{Analysis, Flow, Value};

/// A method's stack pointer is hardly ever out of place for so many instructions in a row.
const STEADY: usize = 32;
/// How far we follow its code in all.
const REACH: usize = 400;
/// The compilers inline 15 calls deep, and more for method handles.
const MAX_INLINED: usize = 256;
/// A method's constants count as its content, and so move the end of that.
const MAX_CONSTANTS: u64 = 64 << 10;
const C2_LEVEL: u8 = 4;

pub struct CompiledLayout {
    encoding: Encoding,
    method: u64,
    compile_id: u64,
    level: u64,
    state: u64,
    verified_entry: Entry,
    stubs: Place,
    exception_handler: Option<Place>,
    deopt_handlers: [Option<Place>; 2],
    original_pc: u64,
    tables: Tables,
    metadata: Metadata,
    descriptor_size: usize,
    descriptor_pc: usize,
    descriptor_scope: usize,
}

enum Entry {
    Pointer(u64),
    /// 16 bits, from the start of the code.
    Offset(u64),
}

/// Where the `PcDesc` array and the stream of scopes are.
enum Tables {
    /// The scopes come first.
    InBlob { scopes: Place, descriptors: Place, end: Place },
    /// From JDK 23. The descriptors come first.
    Apart { data: u64, descriptors: u64, scopes: u64, end: u64 },
}

enum Metadata {
    InBlob(Place),
    /// In JDK 23 and 24: 16 bits, from the end of the code.
    AfterCode(u64),
    /// From JDK 25.
    AfterRelocations {
        data: u64,
        offset: u64,
    },
}

impl CompiledLayout {
    pub fn new(structs: &Structs, encoding: Encoding) -> Option<Self> {
        let own = |field: &str| structs.offset(&format!("nmethod::{field}"));
        let place = |field: &str| own(field).map(Place::Offset);
        let either = |pointer: &str, offsets: &[&str]| {
            let pointer = structs.offset(&format!("CompiledMethod::{pointer}"));
            pointer.map(Place::Pointer).or(offsets.iter().find_map(|it| place(it)))
        };
        let tables = match own("_immutable_data") {
            Some(data) => Tables::Apart {
                data,
                descriptors: own("_scopes_pcs_offset")?,
                scopes: own("_scopes_data_offset")?,
                end: own("_immutable_data_size")?,
            },
            None => Tables::InBlob {
                scopes: either("_scopes_data_begin", &["_scopes_data_offset"])?,
                descriptors: place("_scopes_pcs_offset")?,
                end: place("_dependencies_offset")?,
            },
        };
        let metadata = match (structs.offset("CodeBlob::_mutable_data"), &tables) {
            (Some(data), _) => Metadata::AfterRelocations {
                data,
                offset: structs.offset("CodeBlob::_relocation_size")?,
            },
            (None, Tables::Apart { .. }) => Metadata::AfterCode(own("_metadata_offset")?),
            (None, Tables::InBlob { .. }) => Metadata::InBlob(place("_metadata_offset")?),
        };
        let deopt = ["_deopt_handler_entry_offset", "_deopt_handler_offset", "_deoptimize_offset"];
        let handle_deopt = ["_deopt_mh_handler_offset", "_deoptimize_mh_offset"];
        Some(Self {
            encoding,
            method: own("_method").or(structs.offset("CompiledMethod::_method"))?,
            compile_id: own("_compile_id")?,
            level: own("_comp_level")?,
            state: own("_state")?,
            verified_entry: (own("_verified_entry_point").map(Entry::Pointer))
                .or(own("_verified_entry_offset").map(Entry::Offset))?,
            stubs: place("_stub_offset")?,
            exception_handler: place("_exception_offset"),
            deopt_handlers: [
                Some(either("_deopt_handler_begin", &deopt)?),
                either("_deopt_mh_handler_begin", &handle_deopt),
            ],
            original_pc: own("_orig_pc_offset")?,
            tables,
            metadata,
            descriptor_size: structs.size("PcDesc").filter(|&it| it > 0)? as usize,
            descriptor_pc: structs.offset("PcDesc::_pc_offset")? as usize,
            descriptor_scope: structs.offset("PcDesc::_scope_decode_offset")? as usize,
        })
    }

    /// No two compilations have the same id.
    pub fn witness(&self, blob: u64, memory: &Memory<'_>) -> Option<Witness> {
        Some((blob + self.compile_id - 4, memory.u64(blob + self.compile_id - 4)?))
    }

    /// The descriptors and the scopes.
    fn tables(&self, blob: u64, memory: &Memory<'_>) -> Option<[Range<u64>; 2]> {
        Some(match self.tables {
            Tables::InBlob { scopes, descriptors, end } => {
                let middle = descriptors.read(blob, memory)?;
                [middle..end.read(blob, memory)?, scopes.read(blob, memory)?..middle]
            }
            Tables::Apart { data, descriptors, scopes, end } => {
                let data = pointer(memory, blob + data)?;
                let at = |field: u64| Some(data + u64::from(memory.u32(blob + field)?));
                [at(descriptors)?..at(scopes)?, at(scopes)?..at(end)?]
            }
        })
    }

    fn metadata(&self, header: &Header, memory: &Memory<'_>) -> Option<u64> {
        let blob = header.address;
        match self.metadata {
            Metadata::InBlob(place) => place.read(blob, memory),
            Metadata::AfterCode(field) => {
                Some(header.code.end + u64::from(memory.u16(blob + field)?))
            }
            Metadata::AfterRelocations { data, offset } => {
                Some(pointer(memory, blob + data)? + u64::from(memory.u32(blob + offset)?))
            }
        }
    }
}

/// A method at one of its bytecodes.
struct Scope {
    method: Arc<Method>,
    index: u16,
    /// The scope into which it is inlined, or 0.
    caller: u32,
}

pub struct Compiled {
    pub method: Arc<Method>,
    /// `None` for the wrapper of a native method.
    pub tier: Option<Tier>,
    code: Vec<u8>,
    verified_entry: u64,
    /// The small stubs after its own code: first those for calls, and from the second on the handlers.
    stubs: [u64; 2],
    /// A deoptimised frame returns to one of these.
    pub deopt_handlers: [Option<u64>; 2],
    /// Its true return address is then so far above its stack pointer.
    pub original_pc: u64,
    /// Offsets in the code, in order, and the innermost scope at each.
    descriptors: Box<[(u32, u32)]>,
    /// By their offsets in the stream.
    scopes: FxHashMap<u32, Scope>,
}

impl Compiled {
    /// `method_at` gives the method at an address.
    pub fn read(
        header: &Header,
        layout: &CompiledLayout,
        memory: &Memory<'_>,
        method_at: &mut dyn FnMut(u64) -> Option<Arc<Method>>,
    ) -> Option<Self> {
        let blob = header.address;
        // Until it is installed, its tables may be unwritten.
        memory.u8(blob + layout.state).filter(|&state| state as i8 >= 0)?;
        let bytes =
            |it: &Range<u64>| memory.bytes(it.start, it.end.checked_sub(it.start)? as usize);
        let stubs = layout.stubs.read(blob, memory)?;
        let handler = layout.exception_handler.and_then(|it| it.read(blob, memory));
        let mut compiled = Self {
            method: method_at(pointer(memory, blob + layout.method)?)?,
            tier: None,
            code: bytes(&header.code)?,
            verified_entry: match layout.verified_entry {
                Entry::Pointer(field) => pointer(memory, blob + field)?,
                Entry::Offset(field) => header.code.start + u64::from(memory.u16(blob + field)?),
            },
            stubs: [stubs, handler.filter(|&it| it >= stubs).unwrap_or(header.code.end)],
            deopt_handlers: [None; 2],
            original_pc: memory.u32(blob + layout.original_pc)?.into(),
            descriptors: Box::default(),
            scopes: FxHashMap::default(),
        };
        if header.name.starts_with("native") {
            return Some(compiled);
        }
        let is_c2 = memory.u8(blob + layout.level)? == C2_LEVEL;
        compiled.tier = Some(if is_c2 { Tier::Optimized } else { Tier::Baseline });
        compiled.deopt_handlers = layout.deopt_handlers.map(|it| it?.read(blob, memory));

        let [descriptors, stream] = layout.tables(blob, memory)?.each_ref().map(bytes);
        let (descriptors, stream) = (descriptors?, stream?);
        // JDK 8 has no such state. The last descriptor, which lies past the code, is written last.
        let last = descriptors.rchunks_exact(layout.descriptor_size).next()?;
        let sentinel = header.code.start + number(last, layout.descriptor_pc, 4)?;
        (stubs..header.code.end + MAX_CONSTANTS).contains(&sentinel).then_some(())?;
        let descriptors = descriptors.chunks_exact(layout.descriptor_size).filter_map(|bytes| {
            let field = |offset: usize| number(bytes, offset, 4).map(|it| it as u32);
            // Those at both ends have no scope.
            field(layout.descriptor_pc).zip(field(layout.descriptor_scope).filter(|&it| it != 0))
        });
        compiled.descriptors = descriptors.collect();
        let metadata = layout.metadata(header, memory)?;
        for &(_, mut offset) in &compiled.descriptors {
            while offset != 0 && !compiled.scopes.contains_key(&offset) {
                let mut rest = stream.get(offset as usize..)?;
                let [caller, slot, index] = [(); 3].map(|()| layout.encoding.unsigned(&mut rest));
                let slot = metadata + 8 * u64::from(slot?.checked_sub(1)?);
                // The stream counts from -1, which is the method's entry.
                let (caller, index) = (caller?, index?.saturating_sub(1) as u16);
                let method = method_at(pointer(memory, slot)?)?;
                compiled.scopes.insert(offset, Scope { method, index, caller });
                offset = caller;
            }
        }
        Some(compiled)
    }

    /// Whether the JVM expects a Java call, or a safepoint, to return to `pc`.
    pub fn describes(&self, header: &Header, pc: u64) -> bool {
        let offset = pc.wrapping_sub(header.code.start) as u32;
        self.descriptors.binary_search_by_key(&offset, |&(offset, _)| offset).is_ok()
    }

    pub fn follows_call(&self, abi: Abi, header: &Header, pc: u64) -> bool {
        let before = self.code.get(..pc.wrapping_sub(header.code.start) as usize);
        before.is_some_and(|code| abi.ends_with_call(code))
    }

    /// Whether `pc` is on the way from one of its calls to the callee.
    pub fn is_call_stub(&self, pc: u64) -> bool {
        (self.stubs[0]..self.stubs[1]).contains(&pc)
    }

    /// The methods at `instruction` with their lines, the real one first. A descriptor stands for
    /// the code since the one before it, which is exact only at calls.
    pub fn methods(&self, header: &Header, instruction: u64) -> Vec<(&Method, u16)> {
        let offset = instruction.wrapping_sub(header.code.start) as u32;
        let next = self.descriptors.partition_point(|&(end, _)| end <= offset);
        let innermost = self.descriptors.get(next).and_then(|(_, scope)| self.scopes.get(scope));
        let scopes = std::iter::successors(innermost, |scope| self.scopes.get(&scope.caller));
        let lines = scopes.take(MAX_INLINED).map(|it| (&*it.method, it.method.line(it.index)));
        let mut methods: Vec<_> = lines.collect();
        methods.reverse();
        if methods.is_empty() { vec![(&self.method, 0)] } else { methods }
    }

    /// The exit at an instruction for which the JVM has no descriptor.
    pub fn exit(&self, abi: Abi, header: &Header, pc: u64) -> Exit {
        // What links a method handle to its target only jumps.
        if pc <= self.verified_entry || header.frame_size == 0 || self.is_call_stub(pc) {
            return Exit::frameless(abi);
        }
        if pc >= self.stubs[1] {
            return Exit::Frame(header.frame_size);
        }
        let (read, own) =
            (exit::reader(header.code.start, &self.code), header.code.start..self.stubs[0]);
        let (mut analysis, mut last, mut steady) = (Analysis::new(&read, abi), Value::Unknown, 0);
        let found = exit::ahead(&mut analysis, abi, (pc, &own), REACH, |state, next| {
            let sp = state.get(abi.sp());
            steady = if std::mem::replace(&mut last, sp) == sp { steady + 1 } else { 0 };
            let calls = next.flow == Flow::Call && self.describes(header, state.address + next.len);
            if calls || steady >= STEADY {
                exit::in_frame(abi, state, header.frame_size)
            } else {
                exit::on_leaving(abi, state, next, &header.code)
            }
        });
        // The usual exit is kept without an allocation.
        let size = i64::from(header.frame_size);
        let saved = |below: i64| Value::At(abi.sp(), size - below, 0);
        let found = found.map(|exit| match &exit {
            Exit::Values(it) if **it == [saved(8), Value::Is(abi.sp(), size), saved(16)] => {
                Exit::Frame(header.frame_size)
            }
            _ => exit,
        });
        // A short loop without an end has no other instructions.
        let is_complete = pc >= header.frame_complete;
        found.unwrap_or(if is_complete {
            Exit::Frame(header.frame_size)
        } else {
            Exit::Stop(Truncation::NoRule)
        })
    }

    /// Roughly what it takes of our memory.
    pub fn bytes(&self) -> usize {
        self.code.len() + size_of_val(&*self.descriptors) + 28 * self.scopes.capacity()
    }
}
