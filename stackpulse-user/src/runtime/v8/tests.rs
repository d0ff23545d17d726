//! A small heap as Node 24 lays it out: read whole, changed under the reader, and damaged at random.

use fastrand::Rng;
use stackpulse_common::runtime::v8::V8;

use super::build::Build;
use super::builtins::Builtins;
use super::heap::Heap;
use super::layout::{Layout, Types, VERSIONS};
use super::reader::{Clue, Job, Question, Reader, Site};
use crate::model::{Abi, ElfAddress, Tier};
use crate::runtime::memory::Memory;
use crate::runtime::target::FakeTarget;
use crate::unwind::v8::{Kind, frameless_rule};

const START: u64 = 0x10_0000;
const TYPES: Types = Types {
    bytecode: 186,
    code: 187,
    code_header: 192,
    debug_info: 154,
    interpreter_data: 188,
    scope_info: 280,
    script: 167,
    shared: 282,
};
const ARRAY: u16 = 205;
const BASELINE: u64 = 10;
const TURBOFAN: u64 = 12;
const NOPS: u64 = 0x9090_9090_9090_9090;

fn build() -> Build {
    let layout = Layout {
        version: VERSIONS[3],
        types: TYPES,
        bpf: V8 { function_shared: 32, shared_script: 40 },
        shared_name: 24,
        bytecode_start: 16,
        code_header_len: 32,
        baseline_kind: BASELINE as u32,
        wasm_frame: 8,
        wasm_frames: 1 << 4,
    };
    let builtins = Builtins::new(ElfAddress(0), vec![0xcc; 64], Vec::new());
    Build { abi: Abi::X86_64, layout, builtins, bytecode_sizes: vec![vec![1; 4]; 3] }
}

#[derive(Clone, Default)]
struct Objects(Vec<u64>);

impl Objects {
    fn add(&mut self, kind: u16, fields: &[u64]) -> u64 {
        let map = START + 8 * self.0.len() as u64 + 1;
        self.0.extend([0, u64::from(kind) << 32, map]);
        self.0.extend(fields);
        self.0.resize(self.0.len().next_multiple_of(2), 0);
        map + 16
    }

    fn set(&mut self, object: u64, offset: u64, value: u64) {
        self.0[(object + offset - START) as usize / 8] = value;
    }

    /// A string, or an array of bytes.
    fn bytes(&mut self, kind: u16, bytes: &[u8]) -> u64 {
        let word = |part: &[u8]| part.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte));
        let fields = [(bytes.len() as u64) << 32].into_iter().chain(bytes.chunks(8).map(word));
        self.add(kind, &fields.collect::<Vec<_>>())
    }

    fn array(&mut self, items: &[u64]) -> u64 {
        self.add(ARRAY, &[&[(items.len() as u64) << 32], items].concat())
    }

    /// Returns its `SharedFunctionInfo` and its bytecode, whose second byte is at `start + 2`.
    fn function(&mut self, name: &str, script: u64, number: u64, start: u64) -> (u64, u64) {
        let name = self.bytes(8, name.as_bytes());
        let scope = self.add(TYPES.scope_info, &[1 << 12, 0, 0, start << 32, 0, name, 0]);
        let positions = self.bytes(ARRAY, &[2, 4 * (start as u8 + 3)]);
        let bytecode = self.add(TYPES.bytecode, &[2 << 32, 0x0202, positions]);
        (self.add(TYPES.shared, &[bytecode, 0, scope, 0, script, 0, number << 32]), bytecode)
    }

    /// Returns the address of its 16 instructions.
    fn code(&mut self, kind: u64, data: u64, table: &[u8]) -> u64 {
        let table = self.bytes(ARRAY, table);
        let code = self.add(TYPES.code, &[data, table, 0, 0, 0, kind << 32, 3 << 32 | 16]);
        // Its one safepoint leads from the exit at 12 back to the call that ends at 6.
        self.add(TYPES.code_header, &[code, 0, 0, NOPS, NOPS, 0x0d_01_06]) + 31
    }

    fn target(&self) -> FakeTarget {
        FakeTarget(vec![(START, bytemuck::cast_slice(&self.0).into())])
    }
}

struct Scene {
    objects: Objects,
    outer: u64,
    inner: u64,
    bytecode: u64,
    closure: u64,
    /// Of `outer`, as are both pieces of code.
    clue: Clue,
    baseline: u64,
    optimized: u64,
}

impl Scene {
    fn new() -> Self {
        let mut all = Objects::default();
        let (first, whole) = (all.bytes(8, b"f\n()\n"), all.bytes(0, b"x\0g\0\n\0(\0)\0\n\0;\0"));
        all.set(whole, 8, 7 << 32);
        let second = all.add(3, &[6 << 32, whole, 1 << 32]);
        let (source, name) =
            (all.add(1, &[11 << 32, first, second]), all.bytes(8, b"file:///a%20b.js"));
        let script = all.add(TYPES.script, &[&[source, name], &[0; 13][..]].concat());
        let (outer, bytecode) = all.function("outer", script, 1, 3);
        let (inner, _) = all.function("inner", script, 2, 7);
        let closure = all.add(2065, &[0, 0, 0, outer]);
        let baseline = all.code(BASELINE, bytecode, &[2, 2, 12]);

        // `inner` is inlined at offset 3 of the script, and has the instructions from 4 on.
        let call = all.bytes(ARRAY, &(4_u128 << 1).to_le_bytes());
        let (literals, wrapper) = (all.array(&[inner | 2]), all.add(195, &[outer]));
        let data = all.array(&[0, 0, 0, literals, 0, 0, 0, wrapper, call, 12 << 32]);
        let optimized = all.code(TURBOFAN, data, &[8, 0x80 | 0x2c, 0x80, 0x80, 0x80, 0x10]);

        let (build, target) = (build(), all.target());
        let identity = Heap { memory: Memory::new(&target), layout: &build.layout }.identity(outer);
        let clue = Clue::Shared { address: outer, identity: identity.unwrap() };
        Self { objects: all, outer, inner, bytecode, closure, clue, baseline, optimized }
    }
}

/// The tier and the functions at a return address, as `name file:line`, the innermost first.
fn read(
    reader: &mut Reader,
    objects: &Objects,
    pc: u64,
    clue: Clue,
) -> Option<(Tier, Vec<String>)> {
    let (build, target) = (build(), objects.target());
    let bytes = matches!(clue, Clue::Shared { .. }).then_some(NOPS);
    let site = Site { pc, bytes, clues: [clue, Clue::None, Clue::None], is_wasm: false };
    reader.answer(&Job { build: &build, target: &target, tid: 1 }, Question::Code(site), &[]);
    let code = reader.code(1, &site, 0)?;
    for abi in [Abi::X86_64, Abi::Aarch64] {
        frameless_rule(abi, &code.instructions, (pc - code.start) as usize, Kind::Function);
    }
    let (tier, inlined) = code.at(pc - code.start, true, &build)?;
    let symbols =
        inlined.iter().map(|(function, position)| function.symbol(function.line(*position)));
    let text = |it: crate::model::Symbol| {
        format!("{} {}:{}", it.function, it.file.unwrap_or_default(), it.line)
    };
    Some((tier, symbols.map(text).collect()))
}

#[test]
fn code_is_read_with_its_lines_and_its_inlined_calls() {
    let Scene { objects, closure, clue, baseline, optimized, .. } = Scene::new();
    let inlined = ["inner /a b.js:5", "outer /a b.js:2"];
    for (pc, tier, expected) in [
        (baseline + 3, Tier::Baseline, &["outer /a b.js:2"][..]),
        (baseline + 6, Tier::Baseline, &["outer /a b.js:3"]),
        (optimized + 4, Tier::Optimized, &["outer /a b.js:2"]),
        (optimized + 6, Tier::Optimized, &inlined),
        (optimized + 12, Tier::Optimized, &inlined),
    ] {
        for clue in [clue, Clue::Closure(closure)] {
            let found = read(&mut Reader::default(), &objects, pc, clue).unwrap();
            assert_eq!((found.0, found.1.join(";")), (tier, expected.join(";")), "{clue:?}");
        }
    }
}

#[test]
fn what_has_taken_an_objects_place_does_not_lend_its_name() {
    let Scene { objects, outer, inner, bytecode, closure, clue, baseline, optimized } =
        Scene::new();
    let changed = |object, offset, value| {
        let mut objects = objects.clone();
        objects.set(object, offset, value);
        objects
    };
    let other_closure = changed(closure, 32, inner);
    for pc in [baseline + 6, optimized + 6] {
        for (objects, clue) in [
            (&changed(outer, 56, 9 << 32), clue),
            (&changed(pc - 6, 0, 0), clue),
            (&other_closure, Clue::Closure(closure)),
        ] {
            assert_eq!(read(&mut Reader::default(), objects, pc, clue), None);
        }
    }
    for (objects, expected) in [(&objects, Some("outer")), (&other_closure, None)] {
        let (mut reader, build, target) = (Reader::default(), build(), objects.target());
        let job = Job { build: &build, target: &target, tid: 1 };
        reader.answer(&job, Question::Frame { closure, bytecode }, &[]);
        assert_eq!(reader.by_slots(closure, bytecode, 0).map(|it| &**it.name()), expected);
    }
}

#[test]
fn a_damaged_heap_gives_no_panic_and_no_endless_loop() {
    let (scene, mut rng, mut named) = (Scene::new(), Rng::with_seed(1), 0);
    let (words, build) = (&scene.objects.0, build());
    for _ in 0..3000 {
        let mut objects = scene.objects.clone();
        for _ in 0..rng.usize(1..8) {
            let word = &mut objects.0[rng.usize(..words.len())];
            *word = match rng.u8(..5) {
                0 => words[rng.usize(..words.len())],
                1 => *word ^ 1 << rng.u32(..64),
                2 => u64::from(rng.u32(..) >> rng.u32(..32)) << 32,
                3 => u64::MAX << rng.u32(..64),
                _ => rng.u64(..),
            };
        }
        let mut reader = Reader::default();
        for start in [scene.baseline, scene.optimized] {
            let clue = if rng.bool() { scene.clue } else { Clue::Closure(scene.closure) };
            named +=
                usize::from(read(&mut reader, &objects, start + rng.u64(..16), clue).is_some());
        }
        let question = Question::Frame { closure: scene.closure, bytecode: scene.bytecode };
        reader.answer(&Job { build: &build, target: &objects.target(), tid: 1 }, question, &[]);
        assert!(reader.bytes() < 16 << 20);
    }
    assert!((1000..5500).contains(&named), "{named} were named");
}
