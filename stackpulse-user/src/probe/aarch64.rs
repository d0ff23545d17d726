//! AArch64. What the kernel takes is in `arm_probe_decode_insn`:
//! <https://github.com/torvalds/linux/blob/v6.12/arch/arm64/kernel/probes/decode-insn.c>.

use super::instruction::{Fitness, Flow, Instruction, Source, Value};
use crate::model::ElfAddress;

const NOP: u32 = 0xd503_201f;
const SVC: u32 = 0xd400_0001;

pub fn decode(code: &[u8], address: ElfAddress) -> Option<Instruction> {
    let word = u32::from_le_bytes(*code.first_chunk().filter(|_| address.0.is_multiple_of(4))?);
    let flow = flow(word, address);
    let is_unfit = flow == Flow::Stop
        || word == SVC
        // Branches that check a pointer's signature.
        || word >> 25 == 0b110_1011 && word & 0x800 != 0
        // Exclusive loads and stores, and those with acquire or release, which share their encoding.
        || word >> 24 & 0x3f == 0x08;
    let fitness = match word {
        NOP => Fitness::Nop,
        _ if is_unfit => Fitness::Unfit,
        _ => Fitness::Good,
    };
    let (keeps_arguments, keeps_first_argument, value) = (false, false, value(word, address));
    Some(Instruction { len: 4, flow, fitness, keeps_arguments, keeps_first_argument, value })
}

/// The signed field of `len` bits that starts at bit `start`.
fn signed(word: u32, start: u32, len: u32) -> u64 {
    i64::from((word << (32 - start - len)) as i32 >> (32 - len)) as u64
}

fn flow(word: u32, address: ElfAddress) -> Flow {
    let target = |start, len| address + (signed(word, start, len) << 2);
    match word {
        _ if word >> 26 == 0b10_0101 || word & 0xfeff_f000 == 0xd63f_0000 => Flow::Call,
        _ if word >> 26 == 0b00_0101 => Flow::Jump(target(0, 26)),
        _ if word >> 24 == 0x54 || word >> 25 & 0x3f == 0b01_1010 => Flow::Branch(target(5, 19)),
        _ if word >> 25 & 0x3f == 0b01_1011 => Flow::Branch(target(5, 14)),
        _ if word & 0xffff_f000 == 0xd65f_0000 => Flow::Return,
        _ if word & 0xfeff_f000 == 0xd61f_0000 => {
            Flow::Computed(Source::Register((word >> 5 & 31) as u8))
        }
        _ if word >> 25 == 0b110_1011 || word >> 16 == 0 || (word >> 24 == 0xd4 && word != SVC) => {
            Flow::Stop
        }
        _ => Flow::Next,
    }
}

fn value(word: u32, address: ElfAddress) -> Value {
    let to = (word & 31) as u8;
    let distance = signed(word, 5, 19) << 2 | u64::from(word >> 29 & 3);
    match word >> 24 {
        top if top & 0x9f == 0x10 => Value::Address(address + distance),
        top if top & 0x9f == 0x90 => {
            Value::Page { to, page: ElfAddress(address.0 & !0xfff) + (distance << 12) }
        }
        0x91 if word & 3 << 22 == 0 => {
            Value::Offset { from: (word >> 5 & 31) as u8, amount: (word >> 10 & 0xfff).into() }
        }
        0x8b => Value::Sum { to },
        // `ldr` of a literal, and `ldrsw`.
        top if top & 0x3b == 0x18 => {
            let start = address + (distance & !3);
            Value::Load(start..start + if top == 0x98 { 4 } else { 4 << (top >> 6) })
        }
        _ => Value::None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exits_addresses_and_what_the_kernel_refuses_are_told() {
        let at = |word: u32| decode(&word.to_le_bytes(), ElfAddress(0x1_1008)).unwrap();
        let kind = |word| (at(word).flow, at(word).fitness);
        assert_eq!(kind(0xd65f_03c0), (Flow::Return, Fitness::Good), "ret");
        assert_eq!(kind(0xd65f_0bff), (Flow::Return, Fitness::Unfit), "retaa");
        assert_eq!(kind(0x885f_7c01), (Flow::Next, Fitness::Unfit), "ldxr");
        assert_eq!(at(0x17ff_fffe).flow, Flow::Jump(ElfAddress(0x1_1000)));
        assert_eq!(at(0xd61f_0200).flow, Flow::Computed(Source::Register(16)));
        assert_eq!(at(0xb000_0001).value, Value::Page { to: 1, page: ElfAddress(0x1_2000) });
        assert_eq!(at(0x9100_4020).value, Value::Offset { from: 1, amount: 16 });
        assert_eq!(at(0x5800_0040).value, Value::Load(ElfAddress(0x1_1010)..ElfAddress(0x1_1018)));
    }
}
