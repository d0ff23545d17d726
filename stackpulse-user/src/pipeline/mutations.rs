//! Damages real programs at random, then unwinds and names their code. Nothing may panic or hang.

use std::ops::Range;
use std::process::Command;
use std::rc::Rc;
use std::sync::Arc;

use fastrand::Rng;
use stackpulse_common::runtime::GoContext;

use crate::elf::Elf;
use crate::model::{Batch, ElfAddress, FileOffset, FrameId, RuntimeAddress, Span, UserContext};
use crate::symbolize::{CodeFile, CodeImage, DebugFiles, Namer, Query, Settings};
use crate::unwind::{Code, Machine, Step, Table, go_tls_offset, walk};

const STACK: u64 = 0x7000_0000;
const C: &str = r"
    #include <stdio.h>
    static inline __attribute__((always_inline)) void show(char *text) { puts(text); }
    __attribute__((noinline)) void grow(int n) { _Alignas(64) char a[9], b[n]; gets(a); show(b); }
    int main(int n, char **words) { while (n--) { show(words[n]); grow(n); } }";
const GO: &str = "package main\nfunc main() { println(make(map[int]int)[1]) }";

fn build(source: &str, script: &str) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("source"), source).unwrap();
    let output = Command::new("sh").args(["-ec", script]).current_dir(&folder).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    std::fs::read(folder.path().join("run")).unwrap()
}

impl Code for Table {
    type Frame = ();

    fn at(
        &mut self,
        pc: RuntimeAddress,
        is_return: bool,
        _: &mut Machine<'_>,
    ) -> Option<((), Rc<Step>)> {
        Some(((), self.compile(ElfAddress(pc.0), is_return, &|| None).step.into()))
    }
}

/// Returns how many addresses got a name.
fn exercise(bytes: Vec<u8>, addresses: &[u64], rng: &mut Rng) -> usize {
    let Ok(elf) = Elf::from_bytes(bytes).map(Arc::new) else { return 0 };
    go_tls_offset(&elf);
    elf.bias(RuntimeAddress(rng.u64(..)), FileOffset(rng.u64(..8192)), rng.u64(..));
    let mut word = || match rng.u8(..3) {
        0 => addresses[rng.usize(..addresses.len())],
        1 => STACK + 8 * rng.u64(..32),
        _ => rng.u64(..),
    };
    let stack: Vec<u8> = (0..32).flat_map(|_| word().to_le_bytes()).collect();
    if let (Some(abi), Some(mut table)) = (elf.abi, Table::new(elf.clone())) {
        for &pc in addresses {
            let memory = &[Span { address: STACK, bytes: &stack }];
            let go = Some(GoContext { goroutine_stack: [word(), word()], ..GoContext::default() });
            let mut registers = std::array::from_fn(|_| word());
            [registers[4], registers[7]] = [STACK; 2];
            let context = UserContext {
                memory,
                in_syscall: pc % 2 == 0,
                go,
                ..UserContext::new(abi, pc, registers)
            };
            let _ = walk(&context, &mut table, |(), _| {});
        }
    }

    let file = CodeFile { elf: Some(elf), path: "/run".into(), build_id: None, root: None };
    let query = |&address: &u64| Query {
        frame: FrameId(0),
        address: ElfAddress(address),
        is_return: false,
        function: None,
    };
    let (queries, mut batch) = (addresses.iter().map(query).collect::<Vec<_>>(), Batch::default());
    let mut namer = Namer::new(&Settings::default(), Arc::new(DebugFiles::default()));
    namer.name(&CodeImage::File(Arc::new(file)), &queries, &mut batch);
    assert!(!batch.notes.iter().any(|note| note.contains("corrupt symbols")), "a parser panicked");
    batch.namings.len()
}

/// Damages the headers, or a section whose name starts with one of `parts`, `rounds` times over.
/// `STACKPULSE_MUTATIONS` multiplies the rounds.
fn mutate(program: &[u8], parts: &[&str], rounds: u64) {
    let elf = Elf::from_bytes(program.into()).unwrap();
    let sections = elf.sections.iter().filter(|it| it.size > 0 && it.offset.0 > 0);
    let chosen = sections.clone().filter(|it| parts.iter().any(|part| it.name.starts_with(part)));
    let mut ranges: Vec<Range<usize>> =
        chosen.map(|it| it.offset.0 as usize..(it.offset.0 + it.size) as usize).collect();
    // Most of what matters in a large section is at its start.
    ranges.extend(ranges.clone().into_iter().map(|it| it.start..it.end.min(it.start + 128)));
    ranges.extend([0..1024, program.len() - 2048..program.len()]);
    let code: Vec<_> = sections.filter(|it| it.is_code()).collect();

    let factor = std::env::var("STACKPULSE_MUTATIONS").map_or(1, |it| it.parse().unwrap());
    for seed in 0..rounds * factor {
        let (mut rng, mut bytes) = (Rng::with_seed(seed), program.to_vec());
        let range = rng.choice(&ranges).unwrap();
        for _ in 0..seed.min(rng.u64(1..=4 + range.len() as u64 / 200)) {
            let value = [0, u64::MAX, 1 << 63, rng.u64(..16), rng.u64(..)][rng.usize(..5)];
            let place = bytes.iter_mut().skip(rng.usize(range.clone())).take(1 << rng.u8(..4));
            place.zip(value.to_le_bytes()).for_each(|(byte, new)| *byte = new);
        }
        let mut address = || {
            let section = rng.choice(&code).unwrap();
            section.address.0 + rng.u64(..section.size)
        };
        let addresses: Vec<u64> = (0..12).map(|_| address()).collect();
        let named = std::panic::catch_unwind(move || exercise(bytes, &addresses, &mut rng));
        assert!(named.is_ok_and(|named| named > 0 || seed > 0), "with seed {seed}");
    }
}

#[test]
fn damaged_headers_and_symbols() {
    for bits in [32, 64] {
        let program = build(C, &format!("gcc -m{bits} -O2 -w -xc source -o run"));
        mutate(&program, &[".dyn", ".gnu.hash", ".note", ".plt", ".rel", ".s"], 200);
    }
}

#[test]
fn damaged_unwind_tables_and_code() {
    for flags in
        ["", "-g -fno-asynchronous-unwind-tables", "-rdynamic -s -fno-asynchronous-unwind-tables"]
    {
        let program = build(C, &format!("gcc {flags} -O2 -w -xc source -o run"));
        mutate(&program, &[".debug_frame", ".eh_frame", ".text"], 200);
    }
}

#[test]
fn damaged_sframe() {
    let script = "gcc -Wa,--gsframe -O2 -w -xc source -o run; objcopy -R '.eh_frame*' run";
    mutate(&build(C, script), &[".sframe"], 400);
}

#[test]
fn damaged_dwarf() {
    for flags in ["-gdwarf-4", "-gdwarf-5", "-g -gz"] {
        mutate(&build(C, &format!("gcc {flags} -O2 -w -xc source -o run")), &[".debug_"], 200);
    }
}

#[test]
fn damaged_go_tables() {
    let program = build(GO, "mv source main.go; go build -ldflags='-s -w' -o run main.go");
    mutate(&program, &[".gopclntab", ".noptrdata", ".rodata"], 150);
}
