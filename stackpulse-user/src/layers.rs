//! Checks that imports run one way, as `docs/architecture.md` says. Test code is free of the rule.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use regex::Regex;

/// A module imports only from the rows above its own, which also rules out cycles.
const LAYERS: &[&[&str]] = &[
    &["model"],
    &["sys"],
    &["elf"],
    &["source"],
    &["spool", "process"],
    &["unwind", "symbolize"],
    &["probe"],
    &["runtime"],
    &["pipeline"],
    &["record", "import"],
    &["profile"],
    &["annotate"],
    &["report"],
    &["export"],
    &["tui", "agent", "serve", "api"],
    &["cli"],
];
/// The modules in which no file may lead back to itself. A `mod.rs` leads to each of its children.
const ACYCLIC: [&str; 7] = [
    "elf",
    "runtime::jit",
    "source::perf",
    "source::perf_data",
    "source::records",
    "symbolize",
    "unwind",
];

/// For each file, as `elf::go` or `elf`, those that it names.
type Imports = BTreeMap<String, BTreeSet<String>>;

fn read_sources(folder: &Path, module: &str, sources: &mut BTreeMap<String, String>) {
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        let name = match path.file_stem().unwrap().to_str().unwrap() {
            "tests" | "mutations" | "replay" | "layers" | "lib" | "main" => continue,
            "mod" => module.into(),
            stem => format!("{module}::{stem}").trim_start_matches(':').to_owned(),
        };
        if path.is_dir() {
            read_sources(&path, &name, sources);
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            sources.insert(name, fs::read_to_string(path).unwrap());
        }
    }
}

fn imports(sources: &BTreeMap<String, String>) -> Imports {
    let [ignored, group, path] = [
        r"//.*|(?s:#\[cfg\(test\)\]\s*mod \w+ \{.*)",
        r"((?:\w+::)+)\{([^{}]*)\}",
        r"\b(?:crate|super)(?:::\w+)+",
    ]
    .map(|pattern| Regex::new(pattern).unwrap());
    let named_by = |(module, text): (&String, &String)| {
        let mut text = ignored.replace_all(text, "").into_owned();
        // From `a::{b, c}` to `a::b, a::c`, the innermost first.
        while let Some(found) = group.captures(&text) {
            let each = found[2].split(',').map(|item| format!("{}{}", &found[1], item.trim()));
            text = text.replace(&found[0], &each.collect::<Vec<_>>().join(","));
        }
        let file_of = |path: regex::Match<'_>| {
            let mut parts: Vec<&str> = module.split("::").collect();
            for part in path.as_str().split("::") {
                match part {
                    "crate" => parts.clear(),
                    "super" => _ = parts.pop(),
                    part => parts.push(part),
                }
            }
            (1..=parts.len())
                .map(|len| parts[..len].join("::"))
                .rfind(|it| sources.contains_key(it))
        };
        let children = sources.keys().filter(|other| is_within(other, module)).cloned();
        let named = path.find_iter(&text).filter_map(file_of).chain(children);
        (module.clone(), named.filter(|other| other != module).collect())
    };
    sources.iter().map(named_by).collect()
}

fn is_within(file: &str, module: &str) -> bool {
    file.strip_prefix(module).is_some_and(|rest| rest.is_empty() || rest.starts_with("::"))
}

fn against_the_layers(imports: &Imports) -> Vec<String> {
    let place = |file: &str| {
        let top = file.split("::").next().unwrap();
        let row = LAYERS.iter().position(|row| row.contains(&top));
        (top.to_owned(), row.unwrap_or_else(|| panic!("give {top} a layer")))
    };
    let pairs = imports.iter().flat_map(|(from, all)| all.iter().map(move |to| (from, to)));
    let wrong = pairs.filter(|(from, to)| place(from) != place(to) && place(from).1 <= place(to).1);
    wrong.map(|(from, to)| format!("{from} imports {to}")).collect()
}

/// The files of `module` that are in a cycle, or between two.
fn in_cycles<'a>(imports: &'a Imports, module: &str) -> Vec<&'a String> {
    let mut left: Vec<&String> = imports.keys().filter(|file| is_within(file, module)).collect();
    assert!(!left.is_empty(), "{module} is gone");
    while let Some(end) = left.iter().position(|&file| {
        left.iter().all(|&other| !imports[file].contains(other))
            || left.iter().all(|&other| !imports[other].contains(file))
    }) {
        left.remove(end);
    }
    left
}

#[test]
fn imports_run_one_way() {
    let mut sources = BTreeMap::new();
    read_sources(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), "", &mut sources);
    let imports = imports(&sources);
    assert_eq!(against_the_layers(&imports), [""; 0]);
    for module in ACYCLIC {
        assert_eq!(in_cycles(&imports, module), [""; 0], "these import each other");
    }
}

#[test]
fn a_wrong_import_is_found() {
    let sources = [
        ("cli", "use crate::elf::Elf;"),
        ("elf", ""),
        ("elf::child", "use super::{Elf, leaf::{self, Leaf}};"),
        ("elf::leaf", "fn f() { crate::cli::main() } // super::Elf"),
    ];
    let imports = imports(&sources.map(|(file, text)| (file.into(), text.into())).into());
    assert_eq!(against_the_layers(&imports), ["elf::leaf imports cli"]);
    assert_eq!(in_cycles(&imports, "elf"), ["elf", "elf::child"]);
}
