//! What stands at one address of the code cache, worked out when a sample first has it.

use std::sync::Arc;

use super::compiled::Compiled;
use super::exit::Exit;
use super::frames::Frames;
use super::interpreter::Position;
use super::lease::Lease;
use super::reader::{Address, Blob, Body};
use super::stub::{Role, Stub};
use crate::model::{Abi, FrameId, Truncation};
use crate::runtime::interface::FrameSink;

/// It calls [`ENTER`], which has the record of a mounted virtual thread in its frame.
pub const RUN: &str = "jdk.internal.vm.Continuation.run";
const ENTER: &str = "jdk.internal.vm.Continuation.enterSpecial";

pub struct Site {
    /// That of its blob.
    pub lease: Arc<Lease>,
    pub kind: Kind,
}

#[derive(Clone)]
pub enum Kind {
    /// The address alone tells the frame.
    Fixed {
        frame: Option<FrameId>,
        exit: Exit,
        traits: Traits,
    },
    Interpreter(Box<Position>),
    /// The true return address is so far above the stack pointer.
    Deoptimized(u64),
}

bitflags::bitflags! {
    #[derive(Clone, Copy)]
    pub struct Traits: u8 {
        const IS_METHOD = 1;
        /// A Java method may return here.
        const CALLS_JAVA = 2;
        /// The innermost method is [`RUN`].
        const RUNS_CONTINUATION = 4;
        /// A virtual thread's frames lie below, or are being put there.
        const HOLDS_CONTINUATION = 8;
        /// Room has been made for them.
        const THAWS = 16;
    }
}

impl Site {
    /// A blob of stubs needs the `stub` at that address.
    pub fn new(
        (abi, address): (Abi, Address),
        (blob, stub): (&Blob, Option<Stub>),
        frames: &mut Frames,
        sink: &mut dyn FrameSink,
    ) -> Option<Self> {
        let kind = match &blob.body {
            Body::Interpreter(interpreter) => {
                Kind::Interpreter(interpreter.position(address.0).into())
            }
            Body::Compiled(it) if address.1 && it.deopt_handlers.contains(&Some(address.0)) => {
                Kind::Deoptimized(it.original_pc)
            }
            Body::Compiled(compiled) => in_method((abi, address), (blob, compiled), frames, sink),
            Body::Stubs => {
                let Stub { name, exit, role } = stub?;
                let traits = match role {
                    Role::CallsJava => Traits::CALLS_JAVA,
                    Role::PreparesThaw => Traits::CALLS_JAVA | Traits::HOLDS_CONTINUATION,
                    Role::Thaws => Traits::CALLS_JAVA | Traits::HOLDS_CONTINUATION | Traits::THAWS,
                    Role::Other => Traits::empty(),
                };
                Kind::Fixed { frame: Some(frames.stub(&name, sink)), exit, traits }
            }
        };
        Some(Self { lease: blob.lease.clone(), kind })
    }
}

fn in_method(
    (abi, (pc, is_return)): (Abi, Address),
    (Blob { header, .. }, compiled): (&Blob, &Compiled),
    frames: &mut Frames,
    sink: &mut dyn FrameSink,
) -> Kind {
    let unnamed = |exit| Kind::Fixed { frame: None, exit, traits: Traits::empty() };
    let is_described = is_return && compiled.describes(header, pc);
    let exit = match is_return {
        _ if is_described => Exit::Frame(header.frame_size),
        // The method is its own caller here, and must not stand twice.
        false if compiled.is_call_stub(pc) => return unnamed(Exit::frameless(abi)),
        true if !compiled.follows_call(abi, header, pc) => {
            return unnamed(Exit::Stop(Truncation::BadRule));
        }
        _ => compiled.exit(abi, header, pc),
    };
    // No inlined code is in a prologue or an epilogue.
    let is_edge = !is_return && exit.is_within(abi, header.frame_size);
    let methods = match &compiled.method {
        method if is_edge && pc < header.frame_complete => vec![(&**method, method.line(0))],
        method if is_edge => vec![(&**method, 0)],
        // An interrupt lands after the instruction that has taken the time.
        _ => compiled.methods(header, pc - 1),
    };
    let enters = is_return && &*compiled.method.name == ENTER;
    let mut traits = Traits::IS_METHOD;
    traits.set(Traits::CALLS_JAVA, is_described || enters);
    traits.set(Traits::HOLDS_CONTINUATION, enters);
    let runs = methods.last().is_some_and(|(method, _)| &*method.name == RUN);
    traits.set(Traits::RUNS_CONTINUATION, is_described && runs);
    Kind::Fixed { frame: Some(frames.java(&methods, compiled.tier, sink)), exit, traits }
}
