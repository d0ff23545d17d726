//! Rules for Go, from the frame sizes in its runtime's table.
//!
//! The functions that switch stacks are in
//! <https://github.com/golang/go/blob/go1.24.0/src/runtime/asm_amd64.s>.

use stackpulse_common::runtime::GoContext;

use super::arch::aarch64;
use super::machine::Machine;
use super::rule::{CFA, Caller, General, Offsets, Recover, Rule, Switch};
use crate::elf::{Elf, go::Function, number};
use crate::model::{Abi, ElfAddress, Truncation};

pub fn rule(elf: &Elf, abi: Abi, function: &Function<'_>, address: ElfAddress) -> Option<Rule> {
    let size = function.frame_size(address)?;
    if abi == Abi::Aarch64
        && let Some(rule) = aarch64_rule(function, size)
    {
        return Some(Rule::General(Box::new(rule)));
    }
    let plain = abi.go_frame(size)?;
    let switch = |kind: Switch| Rule::GoSwitch(kind, plain);
    Some(match function.name().strip_prefix(b"runtime.").unwrap_or_default() {
        b"systemstack" | b"asmcgocall" => switch(Switch::FromGoroutine),
        b"cgocallback" => switch(Switch::FromSystem),
        b"morestack" => switch(Switch::MoreStack),
        b"mcall" => switch(Switch::Park),
        // The signal handler makes it look as if the interrupted instruction had called these.
        b"asyncPreempt" | b"sigpanic" | b"sigpanic0" => {
            with_caller(abi, &plain, Caller::Interrupted)
        }
        b"sigtramp" => Rule::Offsets(plain),
        b"sigreturn" | b"sigreturn__sigaction" => {
            Rule::General(Box::new(abi.signal_frame(&elf.loaded(function.entry, 16).ok()?)?))
        }
        _ if function.is_top_frame()
            || function.name().starts_with(b"_rt0_") && !function.name().ends_with(b"_lib") =>
        {
            Rule::Root
        }
        _ if function.writes_sp() && size > 0 && abi == Abi::X86_64 => Rule::FramePointer,
        _ if function.writes_sp() => with_caller(abi, &plain, Caller::Inferred),
        _ => Rule::Offsets(plain),
    })
}

/// The frames for which the link register makes a difference.
fn aarch64_rule(function: &Function<'_>, size: u32) -> Option<General> {
    match function.name().strip_prefix(b"runtime.").unwrap_or_default() {
        b"asyncPreempt" | b"sigpanic" => Some(aarch64::go_rule(size, false, Caller::Interrupted)),
        b"systemstack" | b"asmcgocall" | b"cgocallback" | b"mcall" => None,
        _ if function.is_top_frame() || size == 0 => None,
        _ if function.writes_sp() => Some(aarch64::go_rule(size, true, Caller::Inferred)),
        _ if Abi::Aarch64.go_frame(size).is_some() => None,
        _ => Some(aarch64::go_rule(size, false, Caller::Called)),
    }
}

fn with_caller(abi: Abi, plain: &Offsets, caller: Caller) -> Rule {
    let at = |&(register, words): &(u8, i8)| {
        (register, Recover::At(CFA, i64::from(words) * abi.word() as i64))
    };
    Rule::General(Box::new(General {
        cfa: Recover::Is(plain.base, plain.offset.into()),
        registers: plain.saves().iter().map(at).collect(),
        return_address: abi.return_address(),
        caller,
    }))
}

/// What to do after [`switch`].
pub enum Then {
    /// The stack pointer is the function's own again, so its frame size applies.
    Leave,
    LeaveByFramePointer,
    /// The stack pointer is the caller's, which is at this return address.
    Resume(u64),
    Root,
}

/// Moves `machine` to the stack on which the function was called. `go` keeps track of where each
/// stack was left, because C and Go can call each other in turns.
pub fn switch(
    kind: Switch,
    plain: &Offsets,
    go: &mut GoContext,
    machine: &mut Machine<'_>,
) -> Result<Then, Truncation> {
    let (abi, sp) = (machine.abi, machine.sp());
    let goroutine = go.goroutine_stack[0]..go.goroutine_stack[1];
    let on_goroutine = goroutine.contains(&sp);
    match kind {
        Switch::FromSystem if on_goroutine => {
            go.goroutine_sp = sp.wrapping_add_signed(plain.offset.into());
            machine.set(abi.sp(), go.system_sp);
            go.system_sp = machine.read(go.system_sp.wrapping_add(if abi == Abi::Aarch64 {
                16
            } else {
                0
            }))?;
            Ok(Then::Leave)
        }
        Switch::FromSystem => Ok(Then::Leave),
        _ if on_goroutine => Ok(Then::Leave),
        Switch::Park => Ok(Then::Root),
        Switch::MoreStack if goroutine.is_empty() => Ok(Then::Root),
        Switch::MoreStack => {
            machine.set(abi.sp(), go.goroutine_sp);
            // A link register no longer holds that function's return address.
            machine.forget(abi.return_address());
            Ok(Then::Resume(go.goroutine_pc))
        }
        Switch::FromGoroutine => {
            let fp = machine.get(abi.fp()).unwrap_or(0);
            // If it was called on the system stack, it had nothing to switch.
            let stayed = !goroutine.contains(&fp) && fp.wrapping_sub(sp) < 4096;
            if stayed && abi == Abi::Aarch64 {
                machine.set(abi.sp(), fp.wrapping_add(8));
                Ok(Then::Leave)
            } else if stayed && plain.offset > abi.word() as i32 {
                Ok(Then::LeaveByFramePointer)
            } else if stayed || !goroutine.contains(&go.goroutine_sp) {
                Err(Truncation::NoRule)
            } else {
                machine.set(abi.sp(), go.goroutine_sp);
                Ok(Then::Leave)
            }
        }
    }
}

/// Where a Go program keeps `g`, from the thread pointer. If C has thread-local data too, the linker
/// decides, and we read it from the first instruction of a function that starts by loading `g`.
pub fn tls_offset(elf: &Elf) -> i32 {
    if elf.abi == Some(Abi::Aarch64) {
        let code = || elf.loaded(elf.go()?.named("runtime.load_g")?.entry, 40).ok();
        // Without C, there is no thread pointer, and `g` never leaves its register.
        return code().and_then(|code| aarch64::go_tls_offset(&code)).unwrap_or(16);
    }
    let is_shared = elf.segment(object::elf::PT_TLS).is_some_and(|segment| segment.memory_size > 8);
    let code = || elf.loaded(elf.go()?.named("runtime.stackcheck")?.entry, 16).ok();
    let operand = match is_shared.then(code).flatten().as_deref() {
        // `mov reg, fs:[offset]`, or `mov reg, offset` in position-independent code.
        Some(code @ [0x64, _, 0x8b, _, 0x25, ..]) => number(code, 5, 4),
        Some(code @ [_, 0xc7, ..]) => number(code, 3, 4),
        _ => None,
    };
    operand.map_or(-8, |operand| operand as i32)
}
