use std::process::Command;
use std::sync::Arc;

use fastrand::Rng;
use stackpulse_common::runtime::Kinds;
use stackpulse_common::runtime::interpreter::{ChainHead, Link, LinkFlags, Text};

use super::{Build, Ruby, TEXTS, stripped};
use crate::elf::Elf;
use crate::model::{
    Abi, ElfAddress, FrameId, FrameKind, LoadBias, RuntimeAddress, Span, Symbol, UserContext,
};
use crate::runtime::interface::{FrameSink, Instance, Native};
use crate::runtime::interpreter::{Interpreter, Shared};
use crate::symbolize::{CodeFile, Query};
use crate::unwind::{CallerRegisters, Machine};

const STACK: u64 = 0x7000_0000;
const SHARED: &str = "gcc -shared -fPIC -DGET_EC=ruby_current_ec";
const FOR_ARM: &str = "aarch64-linux-gnu-gcc -shared -fPIC -DGET_EC=rb_current_ec()";

fn stand_in(compiler: &str) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    let (mut words, output) = (compiler.split(' '), folder.path().join("ruby"));
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/src/runtime/ruby/stand_in.c");
    let mut gcc = Command::new(words.next().unwrap());
    gcc.args(["-w", "-O2", source, "-o"]).arg(&output).args(words);
    assert!(gcc.status().unwrap().success(), "{compiler}");
    std::fs::read(output).unwrap()
}

fn read(bytes: Vec<u8>) -> Option<(Arc<Elf>, Result<Build, String>)> {
    let elf = Arc::new(Elf::from_bytes(bytes).ok()?);
    Some((elf.clone(), Build::read(&elf, &elf)))
}

#[test]
fn hidden_things_are_found_however_they_are_reached() {
    for compiler in [
        SHARED,
        &format!("{SHARED} -fno-plt -fstack-protector-all -fno-optimize-sibling-calls"),
        &format!("{SHARED} -ftls-model=initial-exec"),
        &format!("{SHARED} -mtls-dialect=gnu2"),
        "gcc -rdynamic -DGET_EC=ruby_current_ec",
        "gcc -rdynamic -fPIC -DGET_EC=rb_current_ec()",
        FOR_ARM,
        &format!("{FOR_ARM} -ftls-model=initial-exec -mbranch-protection=standard"),
        "aarch64-linux-gnu-gcc -rdynamic -DGET_EC=ruby_current_ec",
        "aarch64-linux-gnu-gcc -rdynamic -fPIC -DGET_EC=rb_current_ec()",
    ] {
        let elf = Elf::from_bytes(stand_in(compiler)).unwrap();
        let exports = ["rb_profile_frames", "rb_id2str", "rb_iseq_eval", "rb_iseq_eval_main"];
        let [frames, id2str, eval, eval_main] = elf.addresses_of(exports).map(Option::unwrap);
        let found = [
            stripped::current_context(&elf, frames).map(ElfAddress),
            stripped::global_symbols(&elf, id2str),
            stripped::evaluator(&elf, [eval, eval_main]),
        ];
        let hidden = elf.addresses_of(["ruby_current_ec", "ruby_global_symbols", "rb_vm_exec"]);
        assert_eq!(found, hidden.map(|it| Some(it.unwrap())), "{compiler}");
    }
}

/// `stack` starts at [`STACK`], and `registers` are by their numbers.
fn caller(
    build: &Build,
    abi: Abi,
    registers: &[(usize, u64)],
    stack: &[u64],
) -> Option<CallerRegisters> {
    let mut all = [0; _];
    registers.iter().for_each(|&(number, value)| all[number] = value);
    let memory = &[Span { address: STACK, bytes: bytemuck::cast_slice(stack) }];
    let context = UserContext { memory, ..UserContext::new(abi, 0, all) };
    build.return_sites.caller(LoadBias::default(), false, &mut Machine::new(&context)).ok()?
}

/// The stand-in's evaluator, and the address in it that compiled code returns to.
fn with_site(compiler: &str, is_call: fn(&[u8]) -> bool, len: usize) -> (Build, u64) {
    let (elf, build) = read(stand_in(compiler)).unwrap();
    let [Some(evaluator)] = elf.addresses_of(["rb_vm_exec"]) else { panic!() };
    let call = elf.loaded(evaluator, 64).unwrap().windows(len).position(is_call).unwrap();
    (build.unwrap(), evaluator.0 + (call + len) as u64)
}

#[test]
fn yjits_frame_is_left_at_any_depth_on_x86_64() {
    let (build, pc) = with_site(SHARED, |code| code == [0xff, 0xd7], 2);
    let registers = |fp| [(7, STACK), (6, fp), (3, 0x1000), (13, 0x9000)];
    for pushed in [0, 1, 2, 3, 5, 9] {
        // An address in the evaluator, but not after a call.
        let stack = [vec![pc + 1; pushed], vec![pc, pc]].concat();
        let expected = CallerRegisters { pc, sp: STACK + 8 + 8 * pushed as u64, fp: 7 };
        assert_eq!(caller(&build, Abi::X86_64, &registers(7), &stack), Some(expected));
    }
    let with_record = caller(&build, Abi::X86_64, &registers(STACK + 32), &[1, 2, 3, 4, 7, pc]);
    assert_eq!(with_record, Some(CallerRegisters { pc, sp: STACK + 48, fp: 7 }));
    // Another compiler's frame may hold an old return address.
    let foreign = [[0; 8].as_slice(), &[pc]].concat();
    assert_eq!(caller(&build, Abi::X86_64, &[(7, STACK), (3, 8)], &foreign), None);
}

#[test]
fn yjits_frame_is_left_before_and_after_its_record_on_aarch64() {
    let (build, pc) = with_site(FOR_ARM, |code| code[2..] == [0x3f, 0xd6], 4);
    let outer = STACK + 32;
    let stack = [0, 0, outer, pc, 0, 0x44];
    for (sp, fp, link) in [(32, 32, pc), (16, 32, pc), (16, 16, pc), (0, 16, pc), (0, 16, 8)] {
        let registers = [(31, STACK + sp), (29, STACK + fp), (30, link)];
        let expected = CallerRegisters { pc, sp: outer, fp: outer };
        assert_eq!(caller(&build, Abi::Aarch64, &registers, &stack), Some(expected), "{sp} {fp}");
    }
}

#[test]
fn damaged_interpreters_are_read_or_refused() {
    for compiler in [SHARED, FOR_ARM] {
        let program = stand_in(&format!("{compiler} -s"));
        let (elf, build) = read(program.clone()).unwrap();
        assert!(build.is_ok());
        let sections: Vec<_> = elf.sections.iter().filter(|it| it.size > 0).collect();
        for seed in 0..400 {
            let (mut rng, mut bytes) = (Rng::with_seed(seed), program.clone());
            let section = rng.choice(&sections).unwrap();
            let start = if seed % 8 == 0 { 64 } else { section.offset.0 };
            for _ in 0..rng.u8(1..16) {
                let place = (start + rng.u64(..section.size)) as usize % bytes.len();
                bytes[place] = [0, 0xff, rng.u8(..)][rng.usize(..3)];
            }
            let refusal = read(bytes).and_then(|(_, build)| build.err());
            assert!(refusal.is_none_or(|it| it.contains("Ruby")), "with seed {seed}");
        }
    }
}

struct Discard;

impl FrameSink for Discard {
    fn add(&mut self, _kind: FrameKind, _path: &str, _address: u64, _is_return: bool) -> FrameId {
        FrameId(0)
    }

    fn set_name(&mut self, _frame: FrameId, _symbol: Symbol, _offset: Option<u32>) {}

    fn look_up(&mut self, _file: &Arc<CodeFile>, _query: Query) {}

    fn tell(&mut self, _note: String) {}
}

/// All of a chain comes from the target's memory, but for its framing.
#[test]
fn any_chain_gives_no_more_frames_than_it_has() {
    let (elf, build) = read(stand_in(SHARED)).unwrap();
    let places =
        elf.addresses_of(["rb_vm_exec", "prepare", "ruby_api_version"]).map(Option::unwrap);
    let (shared, build) = (Shared::new(Arc::default()), Arc::new(build.unwrap()));
    let mut ruby = Ruby::new(Interpreter::new(shared, build, LoadBias::default()));
    for seed in 0..3000 {
        let mut rng = Rng::with_seed(seed);
        let head = ChainHead { runtime: Kinds::RUBY, state: rng.u32(..) & 0x8000_000f };
        let (mut bytes, count) = (bytemuck::bytes_of(&head).to_vec(), rng.usize(..12));
        for index in 1..=count {
            let mask = if index < count { 0b10_0111 } else { 0b11_1111 };
            let link = Link {
                key: rng.u64(..),
                anchor: places[rng.usize(..3)].0,
                instruction: rng.i32(-1..1200),
                flags: LinkFlags::from_bits_retain(rng.u32(..) & mask),
                ..Link::default()
            };
            bytes.extend(bytemuck::bytes_of(&link));
            for _ in 0..TEXTS * usize::from(link.flags.contains(LinkFlags::DESCRIBED)) {
                let len = rng.u32(..250);
                bytes.extend(bytemuck::bytes_of(&Text { len, unit: 1 }));
                bytes.extend((0..len.next_multiple_of(8)).map(|_| rng.u8(..)));
            }
        }
        bytes.truncate(if seed % 4 == 0 { rng.usize(8..=bytes.len()) } else { usize::MAX });
        let natives: Vec<Native> = (0..rng.u64(..12))
            .map(|index| Native {
                frame: FrameId(1),
                pc: RuntimeAddress(places[rng.usize(..3)].0),
                is_return: false,
                is_generated: false,
                sp: 16 * index,
            })
            .collect();
        let outcome = if rng.bool() { Ok(()) } else { Err(crate::model::Truncation::NoRule) };
        let mut out = Vec::new();
        let woven = ruby.interleave(&bytes, (&natives, outcome), &mut out, &mut Discard).unwrap();
        assert!(out.len() <= count + natives.len(), "with seed {seed}");
        assert!(outcome.is_ok() || woven.is_err(), "with seed {seed}");
    }
}
