//! x86-64. What the kernel takes is in `uprobe_init_insn`:
//! <https://github.com/torvalds/linux/blob/v6.12/arch/x86/kernel/uprobes.c>.

use iced_x86::{
    Decoder, DecoderOptions, EncodingKind, FlowControl, InstructionInfoFactory, Mnemonic, OpAccess,
    OpKind, Register,
};

use super::instruction::{Fitness, Flow, Instruction, Source, Value};
use crate::model::ElfAddress;

const ARGUMENTS: [Register; 7] = {
    use Register::{R8, R9, RCX, RDI, RDX, RSI, RSP};
    [RDI, RSI, RDX, RCX, R8, R9, RSP]
};

pub fn decode(code: &[u8], address: ElfAddress) -> Option<Instruction> {
    let own = Decoder::with_ip(64, code, address.0, DecoderOptions::NONE).decode();
    if own.is_invalid() {
        return None;
    }
    let (flow, mut factory) = (flow(&own), InstructionInfoFactory::new());
    let used = factory.info(&own).used_registers();
    let keeps = |registers: &[Register]| {
        used.iter().all(|used| {
            matches!(used.access(), OpAccess::Read | OpAccess::CondRead)
                || !registers.contains(&used.register().full_register())
        })
    };
    let (keeps_arguments, keeps_first_argument) = (keeps(&ARGUMENTS), keeps(&ARGUMENTS[..1]));
    let fitness = fitness(&own, flow, &code[..own.len()]);
    Some(Instruction {
        len: own.len() as u64,
        flow,
        fitness,
        keeps_arguments,
        keeps_first_argument,
        value: value(&own),
    })
}

fn flow(own: &iced_x86::Instruction) -> Flow {
    let target = ElfAddress(own.near_branch_target());
    match own.flow_control() {
        FlowControl::Call | FlowControl::IndirectCall if own.mnemonic() == Mnemonic::Call => {
            Flow::Call
        }
        FlowControl::UnconditionalBranch => Flow::Jump(target),
        FlowControl::ConditionalBranch => Flow::Branch(target),
        FlowControl::XbeginXabortXend if own.mnemonic() == Mnemonic::Xbegin => Flow::Branch(target),
        FlowControl::Return if own.mnemonic() == Mnemonic::Ret => Flow::Return,
        FlowControl::IndirectBranch => Flow::Computed(source(own)),
        FlowControl::Interrupt if own.mnemonic() == Mnemonic::Int => Flow::Next,
        FlowControl::Return | FlowControl::Interrupt | FlowControl::Exception => Flow::Stop,
        _ if own.mnemonic() == Mnemonic::Hlt => Flow::Stop,
        _ => Flow::Next,
    }
}

fn source(jump: &iced_x86::Instruction) -> Source {
    let address = ElfAddress(jump.memory_displacement64());
    match (jump.op0_kind(), jump.memory_base()) {
        // `notrack`
        _ if jump.segment_prefix() == Register::DS => Source::Switch,
        (OpKind::Register, _) => Source::Register(jump.op0_register().number() as u8),
        (_, Register::RIP) => Source::Slot(address),
        (_, Register::None) => Source::Table(address),
        _ => Source::Unknown,
    }
}

fn fitness(own: &iced_x86::Instruction, flow: Flow, bytes: &[u8]) -> Fitness {
    use Register::{FS, GS};
    let is_unfit = own.has_lock_prefix()
        || ![Register::None, FS, GS].contains(&own.segment_prefix())
        || own.is_privileged()
        || flow == Flow::Stop
        || matches!(own.mnemonic(), Mnemonic::Int | Mnemonic::Syscall | Mnemonic::Xbegin)
        || flow != Flow::Next && bytes[0] == 0x66
        // `branch_setup_xol_ops` looks at the opcode alone, and takes some of these for branches.
        || own.encoding() != EncodingKind::Legacy;
    match own.mnemonic() {
        _ if is_unfit => Fitness::Unfit,
        Mnemonic::Nop => Fitness::Nop,
        Mnemonic::Endbr64 => Fitness::Marker,
        _ => Fitness::Good,
    }
}

fn value(own: &iced_x86::Instruction) -> Value {
    let address = ElfAddress(own.memory_displacement64());
    match (own.mnemonic(), own.op0_kind(), own.op1_kind()) {
        (Mnemonic::Lea, ..) if own.is_ip_rel_memory_operand() => Value::Address(address),
        _ if own.is_ip_rel_memory_operand() => {
            Value::Load(address..address + own.memory_size().size() as u64)
        }
        (Mnemonic::Mov, OpKind::Register, OpKind::Immediate32 | OpKind::Immediate32to64) => {
            Value::Address(ElfAddress(own.immediate(1)))
        }
        (Mnemonic::Add, OpKind::Register, OpKind::Register) => {
            Value::Sum { to: own.op0_register().number() as u8 }
        }
        _ => Value::None,
    }
}
