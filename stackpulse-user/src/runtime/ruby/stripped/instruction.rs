//! What an instruction does to the addresses in registers. Unlike unwinding, we need absolute ones.

use iced_x86::{self as iced, FlowControl, InstructionInfoFactory, Mnemonic, OpAccess, OpKind};

use crate::model::Abi;

/// A general register, by the number that instructions have for it, or [`THREAD_POINTER`].
pub type Register = usize;
pub const THREAD_POINTER: Register = 32;

/// The sum of a constant and up to three registers.
#[derive(Clone, Copy, Default)]
pub struct Sum {
    pub constant: u64,
    pub registers: [Option<Register>; 3],
}

#[derive(Clone, Copy)]
pub enum Operation {
    Set(Register, Sum),
    /// Reads `width` bytes. The register then holds just them, or else nothing that we know.
    Load {
        to: Option<Register>,
        address: Sum,
        width: usize,
    },
    /// Its target, if that is in the instruction.
    Call(Option<u64>),
    Jump(u64),
    /// Goes there, or on.
    Branch(u64),
    /// Returns, or goes where we cannot tell.
    Leave,
    Other,
}

pub struct Instruction {
    pub len: u64,
    pub operation: Operation,
    /// A bit for each register that it may write.
    pub written: u64,
}

/// The instruction at the start of `code`, which is at `address`.
pub fn decode(abi: Abi, code: &[u8], address: u64) -> Option<Instruction> {
    match abi {
        Abi::X86_64 => x86_64(code, address),
        Abi::Aarch64 => Some(aarch64(u32::from_le_bytes(*code.first_chunk()?), address)),
        Abi::I386 => None,
    }
}

fn sum(constant: u64, first: Option<Register>, second: Option<Register>) -> Sum {
    Sum { constant, registers: [first, second, None] }
}

fn x86_64(code: &[u8], address: u64) -> Option<Instruction> {
    let it = iced::Decoder::with_ip(64, code, address, iced::DecoderOptions::NONE).decode();
    let number =
        |register: iced::Register| register.is_gpr().then(|| register.full_register().number());
    let register = |operand| number(it.op_register(operand));
    let thread = (it.segment_prefix() == iced::Register::FS).then_some(THREAD_POINTER);
    let memory = Sum {
        // The decoder has added the instruction pointer, where that is the base.
        constant: it.memory_displacement64(),
        registers: [number(it.memory_base()), number(it.memory_index()), thread],
    };
    let has_memory =
        it.op_kinds().any(|kind| kind == OpKind::Memory) && it.memory_index_scale() == 1;
    let target = (it.op0_kind() == OpKind::NearBranch64).then(|| it.near_branch_target());
    let operation = match (it.flow_control(), it.mnemonic(), register(0)) {
        _ if it.is_invalid() => return None,
        (FlowControl::Call | FlowControl::IndirectCall, ..) => Operation::Call(target),
        (FlowControl::UnconditionalBranch, ..) => Operation::Jump(target?),
        (FlowControl::ConditionalBranch, ..) => Operation::Branch(target?),
        (FlowControl::Next, Mnemonic::Nop, _) => Operation::Other,
        (FlowControl::Next, Mnemonic::Lea, Some(to)) if has_memory => Operation::Set(to, memory),
        (FlowControl::Next, mnemonic, to) if has_memory => match (mnemonic, to) {
            (Mnemonic::Mov, None) => Operation::Other,
            _ => Operation::Load {
                to: to.filter(|_| mnemonic == Mnemonic::Mov),
                address: memory,
                width: it.memory_size().size(),
            },
        },
        (FlowControl::Next, mnemonic @ (Mnemonic::Mov | Mnemonic::Add), Some(to)) => {
            let own = (mnemonic == Mnemonic::Add).then_some(to);
            match (it.try_immediate(1), register(1)) {
                (Err(_), None) => Operation::Other,
                (constant, from) => Operation::Set(to, sum(constant.unwrap_or(0), own, from)),
            }
        }
        (FlowControl::Next, ..) => Operation::Other,
        _ => Operation::Leave,
    };
    let mut factory = InstructionInfoFactory::new();
    let used = factory.info(&it).used_registers().iter();
    let written = used.filter(|used| !matches!(used.access(), OpAccess::Read | OpAccess::CondRead));
    let written =
        written.filter_map(|used| number(used.register())).fold(0, |all, it| all | 1 << it);
    Some(Instruction { len: it.len() as u64, operation, written })
}

/// The encodings are those of <https://developer.arm.com/documentation/ddi0602/latest/>.
fn aarch64(word: u32, address: u64) -> Instruction {
    let field = |shift: u32, len: u32| u64::from(word >> shift & ((1 << len) - 1));
    let signed =
        |value: u64, len: u32| ((value << (64 - len)).cast_signed() >> (64 - len)).cast_unsigned();
    let relative = |shift, len| address.wrapping_add(signed(field(shift, len), len) << 2);
    let is = |mask: u32, bits: u32| word & mask == bits;
    let [to, first, second] = [0, 5, 16].map(|shift| field(shift, 5) as Register);
    let set = |constant, first, second| Operation::Set(to, sum(constant, first, second));
    let load = |address| Operation::Load { to: Some(to), address, width: 1 << field(30, 2) };
    let part = field(5, 16) << (16 * field(21, 2));
    let operation = match word {
        _ if is(0xfc00_0000, 0x9400_0000) => Operation::Call(Some(relative(0, 26))),
        _ if is(0xffff_fc1f, 0xd63f_0000) => Operation::Call(None),
        _ if is(0xfc00_0000, 0x1400_0000) => Operation::Jump(relative(0, 26)),
        _ if is(0xff00_0010, 0x5400_0000) || is(0x7e00_0000, 0x3400_0000) => {
            Operation::Branch(relative(5, 19))
        }
        _ if is(0x7e00_0000, 0x3600_0000) => Operation::Branch(relative(5, 14)),
        _ if is(0xfe00_0000, 0xd600_0000) => Operation::Leave,
        // `adrp`, and `mrs` of `tpidr_el0`.
        _ if is(0x9f00_0000, 0x9000_0000) => {
            let pages = signed(field(5, 19) << 2 | field(29, 2), 21);
            set((address & !0xfff).wrapping_add(pages << 12), None, None)
        }
        _ if is(0xffff_ffe0, 0xd53b_d040) => set(0, Some(THREAD_POINTER), None),
        // `add` of a constant and of a register, and `mov`.
        _ if is(0xff80_0000, 0x9100_0000) => {
            set(field(10, 12) << (12 * field(22, 1)), Some(first), None)
        }
        _ if is(0xffe0_fc00, 0x8b00_0000) => set(0, Some(first), Some(second)),
        _ if is(0xffe0_ffe0, 0xaa00_03e0) => set(0, Some(second), None),
        // `movz`, and the `movk` that follows it.
        _ if is(0xff80_0000, 0xd280_0000) => set(part, None, None),
        _ if is(0xff80_0000, 0xf280_0000) => set(part, Some(to), None),
        // `ldr` at a constant and at a register, and `ldar`.
        _ if is(0x3fc0_0000, 0x3940_0000) => {
            load(sum(field(10, 12) << field(30, 2), Some(first), None))
        }
        _ if is(0x3fe0_fc00, 0x3860_6800) => load(sum(0, Some(first), Some(second))),
        _ if is(0x3fff_fc00, 0x08df_fc00) => load(sum(0, Some(first), None)),
        _ => Operation::Other,
    };
    let is_transfer = is(0x0a00_0000, 0x0800_0000);
    let written = match word {
        // Branches and hints, but not `mrs`; and stores.
        _ if is(0x1c00_0000, 0x1400_0000) && !is(0xfff0_0000, 0xd530_0000) => 0,
        _ if is_transfer && field(22, 2) & 1 == 0 && !is(0x3880_0000, 0x3880_0000) => 0,
        // `ldp`.
        _ if is(0x3800_0000, 0x2800_0000) => 1 << to | 1 << field(10, 5),
        _ => 1 << to,
    };
    Instruction { len: 4, operation, written }
}
