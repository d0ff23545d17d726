//! Generated code that is no method: intrinsics, adapters, and the ways into the JVM's runtime.
//! See <https://github.com/openjdk/jdk/blob/jdk-21-ga/src/hotspot/share/runtime/stubRoutines.hpp>.

use super::code_cache::Header;
use super::exit::{self, Exit};
use super::interpreter::Convention;
use super::structs::{Structs, pointer};
use crate::model::{Abi, Truncation};
use crate::runtime::memory::Memory;
use crate::unwind::{Analysis, Flow, Value};

/// A JVM has about 300.
const MAX_ROUTINES: usize = 4096;
/// Parts of the names of the stubs that pass an exception on to a caller.
const UNWINDING: [&str; 4] =
    ["unwind_exception", "forward_exception", "forward exception", "rethrow"];

pub struct StubLayout {
    /// The variable with the address to which a call from C++ to Java returns.
    call_stub_return: u64,
    /// The variables with the entries of some routines, by name.
    entries: Vec<(String, u64)>,
    /// Of a `StubCodeDesc`.
    range: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Other,
    /// It calls Java for native code.
    CallsJava,
    /// It brings a virtual thread's frames back to the stack.
    Thaws,
    /// The same, in the call that tells how much room they need.
    PreparesThaw,
}

/// One instruction of a stub.
pub struct Stub {
    pub name: String,
    pub exit: Exit,
    pub role: Role,
}

impl StubLayout {
    pub fn new(structs: &Structs, release: u32) -> Option<Self> {
        let entries = structs.statics("StubRoutines::_").map(|(name, it)| (name.into(), it));
        let mut entries: Vec<(String, u64)> = entries.collect();
        // Several names may share a routine. The plainest is the shortest.
        entries
            .sort_unstable_by(|(one, _), (other, _)| (other.len(), other).cmp(&(one.len(), one)));
        Some(Self {
            call_stub_return: structs.address("StubRoutines::_call_stub_return_address")?,
            entries,
            range: if release > 8 { 24 } else { 32 },
        })
    }

    /// A `StubCodeDesc` has its successor, its group, its name and its range:
    /// <https://github.com/openjdk/jdk/blob/jdk-21-ga/src/hotspot/share/runtime/stubCodeGenerator.hpp>.
    fn listed_name(&self, head: u64, pc: u64, memory: &Memory<'_>) -> Option<String> {
        let range = self.range;
        let holds = |&it: &u64| {
            let bounds = memory.u64(it + range).zip(memory.u64(it + range + 8));
            bounds.is_some_and(|(start, end)| (start..end).contains(&pc))
        };
        let all = std::iter::successors(pointer(memory, head), |&it| pointer(memory, it));
        memory.c_string(pointer(memory, all.take(MAX_ROUTINES).find(holds)? + 16)?, 256)
    }

    /// Not every routine has an entry here, so the nearest one counts only if it leads to `pc`.
    fn entry_name(
        &self,
        header: &Header,
        pc: u64,
        memory: &Memory<'_>,
        analysis: &mut Analysis<'_>,
    ) -> Option<String> {
        let entries = self.entries.iter().filter_map(|(name, it)| Some((name, memory.u64(*it)?)));
        let before = entries.filter(|(_, entry)| (header.code.start..=pc).contains(entry));
        let (name, entry) = before.max_by_key(|&(_, entry)| entry)?;
        let name = name.trim_end_matches("_return_address");
        analysis.explore(entry, &header.code, |state, _| (state.address == pc).then(|| name.into()))
    }
}

impl Stub {
    /// `list` gives the variable that heads the list of all `StubCodeDesc`.
    pub fn read(
        header: &Header,
        (pc, is_return): (u64, bool),
        (layout, convention): (&StubLayout, Convention),
        list: &dyn Fn() -> Option<u64>,
        memory: &Memory<'_>,
    ) -> Self {
        let abi = convention.abi;
        if is_return && memory.u64(layout.call_stub_return) == Some(pc) {
            let exit = Exit::by_frame_pointer(abi);
            return Self { name: "call_stub".into(), exit, role: Role::CallsJava };
        }
        let read = |address: u64, len: u64| {
            let len = len.min(header.code.end.saturating_sub(address));
            memory.bytes(address, len as usize).unwrap_or_default()
        };
        let (mut analysis, kind) = (Analysis::new(&read, abi), header.name.to_lowercase());
        let is_continuation = kind.contains("continuation");
        let role = match () {
            () if kind.contains("upcall") => Role::CallsJava,
            () if is_continuation && is_return && calls_again(&mut analysis, header, pc) => {
                Role::PreparesThaw
            }
            () if is_continuation => Role::Thaws,
            () => Role::Other,
        };
        let name = kind.starts_with("stubroutines").then(|| {
            let listed =
                list().and_then(|it| layout.listed_name(it, pc - u64::from(is_return), memory));
            listed.or_else(|| layout.entry_name(header, pc, memory, &mut analysis))
        });
        let name = name.flatten().unwrap_or_else(|| header.name.clone());
        let is_unwinding = UNWINDING.iter().any(|it| name.contains(it));
        let follows_call = || abi.ends_with_call(&read(pc.saturating_sub(8), 8));
        let exit = match kind.as_str() {
            "vtable chunks" | "inlinecachebuffer" if !is_return => Some(Exit::frameless(abi)),
            _ if kind.ends_with(" adapters") => adapter(&mut analysis, convention, header, pc),
            "deoptimizationblob" | "uncommontrapblob" => {
                let is_intact = is_return && calls_again(&mut analysis, header, pc);
                Some(Exit::Frame(header.frame_size))
                    .filter(|_| is_intact)
                    .or(Some(Exit::Stop(Truncation::InTransition)))
            }
            _ if is_unwinding => until_handler(&mut analysis, abi, header, pc),
            _ if is_return && header.frame_size > 0 => Some(Exit::Frame(header.frame_size)),
            _ if is_return && !follows_call() => None,
            _ => until_return(&mut analysis, abi, header, pc),
        };
        Self { name, exit: exit.unwrap_or(Exit::Stop(Truncation::NoRule)), role }
    }
}

fn until_return(analysis: &mut Analysis<'_>, abi: Abi, header: &Header, pc: u64) -> Option<Exit> {
    exit::ahead(analysis, abi, (pc, &header.code), usize::MAX, |state, next| {
        exit::on_leaving(abi, state, next, &header.code)
    })
}

/// The stub jumps to the caller's handler, which expects the return address in a register.
fn until_handler(analysis: &mut Analysis<'_>, abi: Abi, header: &Header, pc: u64) -> Option<Exit> {
    // x3, or rdx.
    let register = if abi == Abi::Aarch64 { 3 } else { 1 };
    exit::ahead(analysis, abi, (pc, &header.code), usize::MAX, |state, next| {
        let [pc, sp, fp] = [register, abi.sp(), abi.fp()].map(|it| state.get(it));
        Exit::of(pc, sp, fp).filter(|_| next.flow == Flow::Dispatch)
    })
}

/// To deoptimise or to thaw takes two calls. Before the last, the stub makes frames that are still empty.
fn calls_again(analysis: &mut Analysis<'_>, header: &Header, pc: u64) -> bool {
    let calls = analysis.explore(pc, &header.code, |_, next| match next?.flow {
        Flow::Call => Some(true),
        Flow::Return => Some(false),
        _ => None,
    });
    calls == Some(true)
}

/// An adapter moves the arguments and the return address, and jumps to the callee. A compiled
/// caller's stack pointer is then where the interpreter expects it. Any other caller needs none.
fn adapter(
    analysis: &mut Analysis<'_>,
    Convention { abi, caller_sp, .. }: Convention,
    header: &Header,
    pc: u64,
) -> Option<Exit> {
    exit::ahead(analysis, abi, (pc, &header.code), usize::MAX, |state, next| {
        let sp = Some(state.get(caller_sp)).filter(|_| next.flow == Flow::Dispatch)?;
        let sp = if sp.is_known() { sp } else { Value::Is(abi.sp(), abi.pushed_by_call()) };
        Exit::of(exit::pending_return(abi, state), sp, state.get(abi.fp()))
    })
}
