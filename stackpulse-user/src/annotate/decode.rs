//! Machine code as text, with the addresses that it refers to.

use iced_x86::{Decoder, DecoderOptions, FlowControl, Formatter, GasFormatter, IntelFormatter};
use yaxpeax_arch::{Decoder as _, U8Reader};
use yaxpeax_arm::armv8::a64::{InstDecoder, Opcode, Operand};

use crate::model::{Abi, ElfAddress};

const UNKNOWN: &str = "(bad)";
/// Operands start in this column.
const MNEMONIC_WIDTH: usize = 8;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Instruction {
    pub address: ElfAddress,
    pub len: u64,
    pub text: String,
    pub flow: Flow,
    /// Where it calls or jumps to, unless that is computed.
    pub target: Option<ElfAddress>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    Next,
    Call,
    /// Jumps, or goes on.
    Branch,
    Jump,
    Return,
}

/// Every byte belongs to one instruction. What the decoder does not know is `(bad)`.
pub fn decode(abi: Abi, code: &[u8], start: ElfAddress, is_intel: bool) -> Vec<Instruction> {
    let mut formatter: Box<dyn Formatter> =
        if is_intel { Box::new(IntelFormatter::new()) } else { Box::new(GasFormatter::new()) };
    match abi {
        Abi::X86_64 => x86(64, code, start, &mut *formatter),
        Abi::I386 => x86(32, code, start, &mut *formatter),
        Abi::Aarch64 => (0..)
            .zip(code.chunks(4))
            .map(|(index, word)| aarch64(word, start + 4 * index))
            .collect(),
    }
}

fn x86(
    bits: u32,
    code: &[u8],
    start: ElfAddress,
    formatter: &mut dyn Formatter,
) -> Vec<Instruction> {
    // As objdump writes them.
    let options = formatter.options_mut();
    options.set_first_operand_char_index(MNEMONIC_WIDTH as u32);
    options.set_hex_prefix("0x");
    options.set_hex_suffix("");
    options.set_uppercase_hex(false);
    options.set_branch_leading_zeros(false);
    options.set_show_branch_size(false);
    options.set_rip_relative_addresses(true);
    let decoded = Decoder::with_ip(bits, code, start.0, DecoderOptions::NONE).into_iter();
    let instructions = decoded.map(|decoded| {
        let mut text = String::new();
        formatter.format(&decoded, &mut text);
        let flow = match decoded.flow_control() {
            // The decoder takes `syscall` for a call, and it has no target.
            FlowControl::Call if decoded.op_count() == 0 => Flow::Next,
            FlowControl::Call | FlowControl::IndirectCall => Flow::Call,
            FlowControl::ConditionalBranch => Flow::Branch,
            FlowControl::UnconditionalBranch | FlowControl::IndirectBranch => Flow::Jump,
            FlowControl::Return => Flow::Return,
            _ => Flow::Next,
        };
        let target = Some(decoded.near_branch_target()).filter(|&it| it != 0).map(ElfAddress);
        let (address, len) = (ElfAddress(decoded.ip()), decoded.len() as u64);
        Instruction { address, len, text, flow, target }
    });
    instructions.collect()
}

fn aarch64(word: &[u8], address: ElfAddress) -> Instruction {
    let len = word.len() as u64;
    let Ok(decoded) = InstDecoder::default().decode(&mut U8Reader::new(word)) else {
        return Instruction { address, len, text: UNKNOWN.into(), flow: Flow::Next, target: None };
    };
    let flow = match decoded.opcode {
        Opcode::BL
        | Opcode::BLR
        | Opcode::BLRAA
        | Opcode::BLRAAZ
        | Opcode::BLRAB
        | Opcode::BLRABZ => Flow::Call,
        Opcode::B | Opcode::BR | Opcode::BRAA | Opcode::BRAAZ | Opcode::BRAB | Opcode::BRABZ => {
            Flow::Jump
        }
        Opcode::Bcc(_) | Opcode::CBZ | Opcode::CBNZ | Opcode::TBZ | Opcode::TBNZ => Flow::Branch,
        Opcode::RET | Opcode::RETAA | Opcode::RETAB | Opcode::ERET => Flow::Return,
        _ => Flow::Next,
    };
    let (mut text, mut target) = (decoded.to_string(), None);
    for operand in decoded.operands {
        if let Operand::PCOffset(offset) = operand {
            let base = if decoded.opcode == Opcode::ADRP { address.0 & !0xfff } else { address.0 };
            let absolute = ElfAddress(base) + offset as u64;
            text = text.replace(&operand.to_string(), &format!("{:#x}", absolute.0));
            target = (flow != Flow::Next).then_some(absolute);
        }
    }
    if let Some((mnemonic, operands)) = text.split_once(' ') {
        text = format!("{mnemonic:width$} {operands}", width = MNEMONIC_WIDTH - 1);
    }
    Instruction { address, len, text, flow, target }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn listed(abi: Abi, code: &[u8], is_intel: bool) -> Vec<(String, Flow, Option<u64>)> {
        let all = decode(abi, code, ElfAddress(0x1000), is_intel).into_iter();
        all.map(|it| (it.text, it.flow, it.target.map(|it| it.0))).collect()
    }

    #[test]
    fn x86_has_absolute_targets_in_either_syntax() {
        let code = [0x48, 0x01, 0xd8, 0x75, 0xfb, 0xe8, 0x10, 0, 0, 0, 0x0f, 0x05, 0xc3];
        let expected = [
            ("add     %rbx,%rax", Flow::Next, None),
            ("jne     0x1000", Flow::Branch, Some(0x1000)),
            ("call    0x101a", Flow::Call, Some(0x101a)),
            ("syscall", Flow::Next, None),
            ("ret", Flow::Return, None),
        ];
        assert_eq!(listed(Abi::X86_64, &code, false), expected.map(|it| (it.0.into(), it.1, it.2)));
        assert_eq!(listed(Abi::X86_64, &code, true)[0].0, "add     rax,rbx");
    }

    #[test]
    fn aarch64_has_absolute_targets() {
        let words: [u32; 5] = [0x8b01_0000, 0x54ff_ffe1, 0x9400_0004, 0xb000_0000, 0xd65f_03c0];
        let expected = [
            ("add     x0, x0, x1", Flow::Next, None),
            ("b.ne    0x1000", Flow::Branch, Some(0x1000)),
            ("bl      0x1018", Flow::Call, Some(0x1018)),
            ("adrp    x0, 0x2000", Flow::Next, None),
            ("ret", Flow::Return, None),
        ];
        let code = words.map(u32::to_le_bytes).concat();
        assert_eq!(
            listed(Abi::Aarch64, &code, false),
            expected.map(|it| (it.0.into(), it.1, it.2))
        );
    }

    #[test]
    fn any_bytes_are_covered_once() {
        let mut random = fastrand::Rng::with_seed(1);
        for abi in [Abi::X86_64, Abi::I386, Abi::Aarch64] {
            let code: Vec<u8> = (0..20_003).map(|_| random.u8(..)).collect();
            let mut next = ElfAddress(0x1000);
            for instruction in decode(abi, &code, next, false) {
                assert!(instruction.address == next && instruction.len > 0);
                next = next + instruction.len;
            }
            assert_eq!(next, ElfAddress(0x1000 + 20_003));
        }
    }
}
