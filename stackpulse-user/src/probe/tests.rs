use std::sync::Arc;

use stackpulse_tests::{Session, succeed};

use super::code::Code;
use crate::source::bpf::probes::TargetFile;
use crate::symbolize::DebugFiles;

/// Each function, with its code. The labels `in_*` and `out_*` mark where its probes belong.
const FUNCTIONS: [(&str, &str); 12] = [
    ("plain", "endbr64; in_plain: push %rbx; mov $0xc3c3c3c3, %eax; pop %rbx; out_plain: ret"),
    ("with_data", "in_with_data: jmp 1f; .byte 0xc3, 0xc3, 0x48; 1: out_with_data: ret"),
    ("vector", "vpbroadcastb %esi, %ymm17; in_vector: xor %eax, %eax; out_vector: ret"),
    ("tail", "in_tail: test %edi, %edi; jne .Lcallee; out_tail: ret"),
    ("callee", ".Lcallee: nop; out_tail_2: ret"),
    ("thunk", "in_thunk: xor %eax, %eax; jmp .Lnameless"),
    ("computed", "in_computed: mov (%rdi), %rax; out_computed: jmp *8(%rax)"),
    ("cases", "in_cases: add %rdx, %rax; jmp *%rax; out_cases: ret; out_cases_2: ret"),
    ("unclear", "add %rdx, %rax; jmp *%rax; .byte 0x06, 0xc3"),
    ("overlapping", "je 1f + 1; 1: mov $0xc3c3c3c3, %eax; ret"),
    ("looping", "1: cmpl $0, (%rdi); jne 1b; ret"),
    ("locked", "lock xadd %esi, (%rdi); ret"),
];

fn library(session: &Session) -> Arc<TargetFile> {
    let function = |(name, code)| {
        format!(".type {name}, @function; {name}: {code}; .size {name}, . - {name}\n")
    };
    let rest = ".Lnameless: nop; out_thunk: ret; .byte 0xc3
                .data; .type in_data, @function; in_data: ret; .size in_data, 1\n";
    std::fs::write(session.path("a.s"), FUNCTIONS.map(function).concat() + rest).unwrap();
    succeed(&mut session.tool("gcc -shared -nostdlib a.s"));
    Arc::new(TargetFile::at(&session.path("a.out")).unwrap())
}

#[test]
fn probes_go_only_on_instructions_and_the_rest_is_refused() {
    let (session, debug_files) = (Session::empty(), DebugFiles::default());
    let file = library(&session);
    let code = Code::new(&file, &debug_files);
    let places = |name: &str| {
        let function = &code.functions(name)[0];
        let (entry, exits) = (code.entry(function)?, code.exits(function, &[])?);
        let exits = exits.returns.iter().chain(&exits.jumps).map(|place| place.address);
        Ok::<_, String>([entry].into_iter().chain(exits).collect::<Vec<_>>())
    };
    for name in ["plain", "with_data", "vector", "tail", "thunk", "computed", "cases"] {
        let labels = [format!("in_{name}"), format!("out_{name}"), format!("out_{name}_2")];
        let expected = file.elf.addresses_of(labels.each_ref().map(String::as_str));
        assert_eq!(places(name), Ok(expected.into_iter().flatten().collect()), "{name}");
    }
    for (name, reason) in [
        ("unclear", "cannot be told from data"),
        ("overlapping", "cannot be told from data"),
        ("looping", "starts with a loop"),
        ("locked", "cannot probe its first instruction"),
        ("in_data", "it is data"),
    ] {
        assert!(places(name).is_err_and(|it| it.contains(reason)), "{name}: {:?}", places(name));
    }
}

#[test]
fn no_code_makes_the_search_panic() {
    let (session, debug_files, mut rng) =
        (Session::empty(), DebugFiles::default(), fastrand::Rng::with_seed(25));
    let file = library(&session);
    let (text, bytes) = (file.elf.section(".text").unwrap(), std::fs::read(&file.path).unwrap());
    let mut accepted = 0;
    for _ in 0..100 {
        let mut damaged = bytes.clone();
        (0..8).for_each(|_| damaged[(text.offset.0 + rng.u64(..text.size)) as usize] = rng.u8(..));
        std::fs::write(session.path("damaged"), damaged).unwrap();
        let file = Arc::new(TargetFile::at(&session.path("damaged")).unwrap());
        let code = Code::new(&file, &debug_files);
        for function in code.functions_where(|_| true) {
            let exits =
                code.entry(&function).and_then(|_| code.exits(&function, &[])).unwrap_or_default();
            assert!(exits.returns.iter().chain(&exits.jumps).all(|it| text.holds(it.address)));
            accepted += exits.returns.len();
        }
    }
    assert!(accepted > 100);
}

mod full {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn the_places_in_libc_are_instructions_for_objdump_too() {
        let (path, debug_files) = ("/lib/x86_64-linux-gnu/libc.so.6", DebugFiles::default());
        let listing =
            succeed(&mut Session::empty().tool(&format!("objdump -d --no-show-raw-insn {path}")));
        let lines = listing.lines().filter_map(|line| line.trim().split_once(":\t"));
        let instructions: BTreeMap<u64, &str> = lines
            .map(|(address, text)| (u64::from_str_radix(address, 16).unwrap(), text))
            .collect();
        let file = Arc::new(TargetFile::at(path.as_ref()).unwrap());
        let code = Code::new(&file, &debug_files);
        let (functions, mut refused) = (
            code.functions_where(|name| !name.starts_with(b"_") && !name.contains(&b'.')),
            Vec::new(),
        );
        for function in &functions {
            let entry =
                code.entry(function).inspect(|it| assert!(instructions.contains_key(&it.0)));
            match entry.and_then(|_| code.exits(function, &[])) {
                Ok(exits) => {
                    assert!(
                        exits.returns.iter().all(|it| instructions[&it.address.0].contains("ret"))
                    );
                    assert!(
                        exits.jumps.iter().all(|it| instructions[&it.address.0].contains("jmp"))
                    );
                }
                Err(reason) => refused.push(format!("{}: {reason}", function.name)),
            }
        }
        assert!(refused.len() * 25 < functions.len(), "{refused:#?}");
    }
}
