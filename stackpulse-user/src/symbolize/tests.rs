//! Names every address of real programs, to see which functions they have.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use super::file::FileNames;
use super::{CodeFile, DebugFiles, Query};
use crate::elf::Elf;
use crate::model::{FrameId, Symbol};

const SHARED: &str = r"static inline __attribute__((always_inline)) int twice(volatile int n) {
    return n * 2;
}";
const ONE: &str = r#"#include "../shared.h"
#include <stdlib.h>
static __attribute__((noinline)) int step(int n) {
    if (n == 77) abort();
#include "../body.h"
}
int one(int n), two(int n), (*volatile kept)(int) = twice;
int main(int n, char **_) { return step(n) + step(twice(n)) + two(n); }"#;
const TWO: &str = r#"#include "../shared.h"
static __attribute__((noinline)) int step(int n) { return n * n; }
int two(int n) { return step(twice(n)); }"#;
const CPP: &str = r"volatile int sink; struct Gear { Gear(int n); };
inline __attribute__((always_inline)) Gear::Gear(int n) { sink = n; }
inline __attribute__((always_inline)) int turn(int n) { return sink = n + 1; }
inline __attribute__((always_inline)) int turn(long n) { return sink = n + 2; }
static inline __attribute__((always_inline)) int local(int n) { return sink = n + 3; }
int (*volatile by_int)(int) = turn, (*volatile by_long)(long) = turn, (*volatile own)(int) = local;
int main(int n, char **) { Gear gear(n); return turn(n) + turn(long(n)) + local(n); }";
const LOCAL: &str = r#"#define INLINE __attribute__((always_inline))
volatile int sink;
namespace shop { namespace { struct Parser { INLINE void step() { sink = 1; } }; }
extern "C" inline INLINE void plain() { sink = 4; }
void serve() {
    [&]() INLINE { sink = 2; Parser().step(); }();
    [&]() INLINE { sink = 3; plain(); }();
} }
int main() { shop::serve(); }"#;
const GO: &str = r"package main

var sink, kept = 0, twice

func twice(n int) int {
	sink += n
	return sink * 2
}

func main() {
	println(twice(sink), kept(1))
}";

/// The identities that a name has, each with whether it was seen inlined.
type Functions = BTreeMap<String, BTreeSet<(String, bool)>>;

fn identity(symbol: &Symbol, folder: &Path) -> String {
    let file = Path::new(symbol.function_file().map_or("", |file| file));
    let file = file.strip_prefix(folder).unwrap_or(file).display();
    let linkage_name = symbol.linkage_name.as_deref().unwrap_or_default();
    format!("{linkage_name} {file}:{}", symbol.start_line).trim().into()
}

/// Builds `run` with `script`, and names each address of its code.
fn functions(script: &str) -> (Functions, Vec<String>) {
    let folder = tempfile::tempdir().unwrap();
    let folder = &folder.path().canonicalize().unwrap();
    for (name, text) in [
        ("shared.h", SHARED),
        ("body.h", "return n * 3 + rand();"),
        ("one/one.c", ONE),
        ("two/two.c", TWO),
        ("main.cc", CPP),
        ("local.cc", LOCAL),
        ("main.go", GO),
    ] {
        fs::create_dir_all(folder.join(name).parent().unwrap()).unwrap();
        fs::write(folder.join(name), text).unwrap();
    }
    let output = Command::new("sh").args(["-ec", script]).current_dir(folder).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));

    let path = folder.join("run");
    let elf = Arc::new(Elf::open(File::open(&path).unwrap()).unwrap());
    let text = elf.section(".text").unwrap();
    // A Go program's own code is the last.
    let queries: Vec<Query> = (text.size.saturating_sub(4096)..text.size)
        .map(|at| text.address + at)
        .map(|address| Query { frame: FrameId(0), address, is_return: false, function: None })
        .collect();
    let file = CodeFile { elf: Some(elf), path, build_id: None, root: None };
    let (debug_files, mut notes) = (DebugFiles::default(), Vec::new());
    let mut names = FileNames::open(&file, &debug_files, true, &mut notes);
    let mut all = Functions::new();
    for naming in names.name(&file, &debug_files, &queries) {
        for (depth, symbol) in naming.symbols.iter().enumerate() {
            let seen = (identity(symbol, folder), depth > 0);
            all.entry(symbol.function.to_string()).or_default().insert(seen);
        }
    }
    notes.extend(names.gap(&file));
    (all, notes)
}

#[track_caller]
fn assert_has(all: &Functions, name: &str, expected: &[(&str, bool)]) {
    let identities = all.get(name).unwrap_or_else(|| panic!("no {name} in {all:?}"));
    let found: Vec<_> =
        identities.iter().map(|(identity, inlined)| (&**identity, *inlined)).collect();
    assert_eq!(found, expected, "{name}");
}

fn c_program(flags: &str) -> String {
    format!(
        "for unit in one two; do (cd $unit; gcc -O2 {flags} -c $unit.c); done
         gcc -O2 {flags} one/one.o two/two.o -o run"
    )
}

#[test]
fn static_functions_differ_by_file_and_an_inline_one_is_never_split() {
    for flags in ["-gdwarf-4", "-gdwarf-5", "-g -gsplit-dwarf", "-g -flto"] {
        let (all, notes) = functions(&c_program(flags));
        assert_eq!(notes, [""; 0]);
        // The first has a cold part, and lines in another file.
        assert_has(&all, "step (one.c)", &[("one/one.c:3", false)]);
        assert_has(&all, "step (two.c)", &[("two/two.c:2", false)]);
        assert_has(&all, "twice", &[("shared.h:1", false), ("shared.h:1", true)]);
    }
}

#[test]
fn without_dwarf_the_symbol_table_tells_static_functions_and_overloads_apart() {
    let (all, _) = functions(&c_program(""));
    assert_has(&all, "step (one.c)", &[("one.c:0", false)]);
    assert_has(&all, "step (two.c)", &[("two.c:0", false)]);
    assert_has(&all, "twice", &[("one.c:0", false)]);
    assert_has(&all, "main", &[(":0", false)]);
    let (all, _) = functions("g++ -O2 main.cc -o run");
    assert_has(&all, "turn(int)", &[("_Z4turni :0", false)]);
    assert_has(&all, "turn(long)", &[("_Z4turnl :0", false)]);
}

#[test]
fn overloads_differ_by_linkage_name_and_none_is_split() {
    let (all, _) = functions("g++ -O2 -g -fkeep-inline-functions main.cc -o run");
    let both = |identity| [(identity, false), (identity, true)];
    assert_has(&all, "turn(int)", &both("_Z4turni main.cc:3"));
    assert_has(&all, "turn(long)", &both("_Z4turnl main.cc:4"));
    assert_has(&all, "local", &both("main.cc:5"));
    assert_has(&all, "Gear::Gear", &both("_ZN4GearC4Ei main.cc:2"));
}

#[test]
fn a_namesake_has_as_much_of_its_path_as_it_needs_and_not_the_folder_of_the_build() {
    let (all, _) = functions("cp two/two.c one.c; gcc -O2 -g -Ione one/one.c one.c -o run");
    assert_has(&all, "step (one/one.c)", &[("one/one.c:3", false)]);
    assert_has(&all, "step (one.c)", &[("one.c:2", false)]);
}

#[test]
fn a_static_function_differs_from_a_public_one_also_where_it_is_inlined() {
    let edits = "sed -i 's/^static //' one/one.c; sed -i s/noinline/always_inline/ two/two.c";
    let (all, _) = functions(&format!("{edits}; {}", c_program("-g")));
    assert_has(&all, "step", &[("one/one.c:3", false)]);
    assert_has(&all, "step (two.c)", &[("two/two.c:2", true)]);
}

#[test]
fn what_gcc_inlines_without_a_mangled_name_keeps_its_scopes() {
    for flags in ["-gdwarf-4", "-g -gsplit-dwarf", "-g -flto"] {
        let (all, _) = functions(&format!("g++ -O2 {flags} local.cc -o run"));
        for (name, identity) in [
            ("shop::(anonymous namespace)::Parser::step", "local.cc:3"),
            ("shop::serve::{lambda#1}::operator()", ":0"),
            ("shop::serve::{lambda#2}::operator()", ":0"),
            ("plain", "local.cc:4"),
        ] {
            assert_has(&all, name, &[(identity, true)]);
        }
    }
}

#[test]
fn only_a_unit_in_ada_has_its_names_read_as_ada() {
    for (language, name) in [("0xc", "shop__total"), ("0xd", "shop.total")] {
        let (all, _) = functions(&format!(
            "echo 'int shop__total() {{ return 1; }} int main() {{}}' | gcc -g -dA -S -xc - -o - |
             sed '/byte.* DW_AT_language/s/0x[0-9a-f]*/{language}/' | gcc -xassembler - -o run"
        ));
        assert!(all.contains_key(name), "{all:?}");
    }
}

#[test]
fn a_go_function_has_one_start_whether_inlined_or_not() {
    let (all, _) = functions("go build -ldflags='-s -w' -o run main.go");
    assert_has(&all, "main.twice", &[("main.go:5", false), ("main.go:5", true)]);
    assert_has(&all, "main.main", &[("main.go:10", false)]);
}

#[test]
fn each_loss_of_names_has_one_note_with_its_cause() {
    let junk = "yes | head -c 999 >junk; objcopy";
    let link =
        "objcopy --only-keep-debug run run.debug; objcopy -g --add-gnu-debuglink=run.debug run";
    let rebuilt = "gcc -g one/one.c two/two.c -o run.debug";
    for (flags, damage, cause) in [
        ("-g -gsplit-dwarf", "rm two/two.dwo".into(), "two/two.dwo is missing"),
        ("-g", format!("{junk} --update-section .debug_abbrev=junk run"), "DWARF is corrupt"),
        ("", format!("{junk} --add-section .gnu_debugdata=junk run"), "the .gnu_debugdata of"),
        ("", format!("{junk} --add-section .gopclntab=junk run"), "Go function table"),
        ("-g", format!("{junk} --add-section .gnu_debugaltlink=link run"), "supplement gone;"),
        ("-g", format!("{link}; {rebuilt}"), "it is of another build"),
        ("-g", format!("{link}; echo text >run.debug"), "not a little-endian ELF file"),
    ] {
        let script = format!("{}; printf 'gone\\0id' >link; {damage}", c_program(flags));
        let (all, notes) = functions(&script);
        assert!(all.contains_key("main"), "{damage}");
        assert!(matches!(&notes[..], [note] if note.contains(cause)), "{damage}: {notes:?}");
    }
}
