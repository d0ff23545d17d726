//! A pruned program does what the whole one does.

use bytemuck::bytes_of;
use stackpulse_common::config::Config;
use stackpulse_common::runtime::Kinds;

use super::*;
use crate::source::bpf::features::Abilities;
use crate::source::bpf::loader::{CONFIG, names_map, runtime_of};
use crate::source::bpf::object::Object;

const MAP: i32 = 7;

fn instruction(code: u8, to: u8, from: u8, off: i16, imm: i32) -> bpf_insn {
    let mut it = bpf_insn { code, off, imm, ..JUMP };
    it.set_dst_reg(to);
    it.set_src_reg(from);
    it
}

/// Arithmetic and forward branches on settings, constants and the input, in `r1`. `r9` and one word
/// of the stack point to the settings.
fn random_program(rng: &mut fastrand::Rng) -> Vec<bpf_insn> {
    let mut code = vec![instruction(0x18, 9, 2, 0, MAP), instruction(0, 0, 0, 0, 4)];
    code.push(instruction(0x7b, 10, 9, -8, 0));
    let end = code.len() + 40;
    for at in code.len()..end {
        let (to, from, imm) = (rng.u8(..4), rng.u8(..4), rng.i32(-2..4));
        let (source, skip) = (rng.u8(..2) << 3, rng.usize(..6).min(end - at - 1) as i16);
        code.push(match rng.u8(..16) {
            0..4 => instruction(0x61, to, 9, 4 * rng.i16(-1..3), 0),
            4 => instruction(0x79, 9, 10, -8, 0),
            5 => instruction(0x05, 0, 0, skip, 0),
            6..11 => {
                let operation = rng.choice([0, 1, 2, 4, 5, 6, 7, 0xa, 0xb, 0xb]).unwrap();
                instruction(operation << 4 | source | [4, 7][rng.usize(..2)], to, from, 0, imm)
            }
            _ => {
                let test = rng.choice([1, 2, 3, 4, 5, 6, 7, 0xa, 0xb, 0xc, 0xd]).unwrap();
                instruction(test << 4 | source | rng.u8(5..7), to, from, skip, imm)
            }
        });
    }
    code.push(instruction(0x95, 0, 0, 0, 0));
    code
}

/// The registers at the end. It shares no code with the analysis.
fn run(code: &[bpf_insn], settings: [u32; 4], input: u64) -> [u64; 4] {
    let (mut registers, mut at) = ([3, input, 5, 0], 3);
    loop {
        let it = code[at];
        at += 1;
        let (to, class) = (usize::from(it.dst_reg() % 4), it.code & 7);
        let from = registers[usize::from(it.src_reg() % 4)];
        let (a, b) =
            (registers[to], if it.code & 8 == 0 { i64::from(it.imm) as u64 } else { from });
        let is_short = matches!(class, 4 | 6);
        let cut = |it: u64| if is_short { it & 0xffff_ffff } else { it };
        let signed = |it: u64| if is_short { i64::from(it as i32) } else { it as i64 };
        let shift = b % if is_short { 32 } else { 64 };
        match it.code {
            0x95 => return registers,
            0x79 => {}
            0x61 => registers[to] = settings[(1 + it.off / 4) as usize].into(),
            _ if matches!(class, 4 | 7) => {
                let (sum, difference, product) =
                    (a.wrapping_add(b), a.wrapping_sub(b), a.wrapping_mul(b));
                let results = [
                    sum,
                    difference,
                    product,
                    0,
                    a | b,
                    a & b,
                    a << shift,
                    cut(a) >> shift,
                    0,
                    0,
                    a ^ b,
                    b,
                ];
                registers[to] = cut(results[usize::from(it.code >> 4)]);
            }
            _ => {
                let (a, b, c, d) = (cut(a), cut(b), signed(a), signed(b));
                let is_taken = [
                    true,
                    a == b,
                    a > b,
                    a >= b,
                    a & b != 0,
                    a != b,
                    c > d,
                    c >= d,
                    false,
                    false,
                    a < b,
                    a <= b,
                    c < d,
                    c <= d,
                ];
                at += if is_taken[usize::from(it.code >> 4)] { it.off as usize } else { 0 };
            }
        }
    }
}

fn object(is_legacy: bool) -> Object {
    let (has_own_types, names_addresses, locks_memory) = (true, true, false);
    let abilities = Abilities { is_legacy, has_own_types, names_addresses, locks_memory };
    Object::parse(abilities, false).unwrap()
}

#[test]
fn a_sampler_keeps_the_code_and_the_maps_of_only_its_runtimes() {
    for object in [false, true].map(object) {
        let map = object.maps.iter().position(|(name, _)| name == CONFIG).unwrap() as i32;
        for name in ["sample_event", "sample_wait", "scan_thread", "sample_counted"] {
            let whole = object.function(name).unwrap();
            let pruned = |runtimes| {
                let config = Config {
                    runtimes,
                    max_stack: 1 << 20,
                    ring_bytes: 2 << 20,
                    first_cpu_ring: 1,
                    rings_per_group: 1,
                    ..Config::default()
                };
                let code = prune(&whole, Settings { map, bytes: bytes_of(&config) }).instructions;
                let maps = code.iter().filter(|it| names_map(**it)).map(|it| it.imm as usize);
                (code.len(), maps.map(|it| runtime_of(&object.maps[it].0)).collect::<Kinds>())
            };
            let [native, all] = [Kinds::empty(), Kinds::all()].map(pruned);
            for runtime in Kinds::all() {
                assert_eq!(pruned(runtime).1, runtime & all.1, "{name}");
            }
            assert!(native.1.is_empty() && !all.1.is_empty(), "{name}: {native:?}, {all:?}");
            assert!(native.0 < all.0 / 3, "{name}: {native:?}, {all:?}");
        }
    }
}

#[test]
fn random_programs_shrink_and_keep_their_results() {
    let (mut before, mut after, mut whole) = (0, 0, object(false).function("on_event").unwrap());
    whole.line_info.line_info.clear();
    for seed in 0..3000 {
        let mut rng = fastrand::Rng::with_seed(seed);
        whole.instructions = random_program(&mut rng);
        let values = [(); 4].map(|()| rng.i32(-1..3) as u32);
        let pruned = prune(&whole, Settings { map: MAP, bytes: bytes_of(&values) });
        for input in [0, 1, 2, u64::MAX, 1 << 32] {
            let [ours, right] = [&pruned, &whole].map(|it| run(&it.instructions, values, input));
            assert_eq!(ours, right, "seed {seed}");
        }
        (before, after) = (before + whole.instructions.len(), after + pruned.instructions.len());
    }
    assert!(after < before * 4 / 5, "{after} of {before}");
}
