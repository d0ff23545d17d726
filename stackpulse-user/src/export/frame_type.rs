//! OpenTelemetry's `profile.frame.type`: the interpreter or compiler of a frame.
//!
//! <https://opentelemetry.io/docs/specs/semconv/registry/attributes/profile/>

use std::path::Path;

use super::code::{Code, Function, Location};
use crate::model::Language;
use crate::profile::{Kind, Profile};

/// The programs and libraries that generate code, without `lib` and their versions.
const RUNTIMES: [(&str, &[&str]); 9] = [
    ("jvm", &["java", "jvm"]),
    ("v8js", &["node", "nodejs", "v", "deno", "chrome", "chromium", "electron"]),
    ("cpython", &["python"]),
    ("dotnet", &["dotnet", "coreclr"]),
    ("beam", &["beam"]),
    ("ruby", &["ruby"]),
    ("php", &["php"]),
    ("luajit", &["luajit"]),
    ("perl", &["perl"]),
];

/// For each location. A marker has none, nor has generated code of an unknown runtime.
pub fn of_locations(code: &Code<'_>, streams: &[Profile]) -> Vec<Option<&'static str>> {
    let outermost = |location: &Location| {
        location.lines.last().map(|&(function, _)| code.functions[function as usize])
    };
    let mut has_go = vec![false; code.images.len()];
    for location in &code.locations {
        if let Some((image, function)) = location.image.zip(outermost(location)) {
            has_go[image as usize] |= function.name.starts_with("runtime.");
        }
    }
    let types = code.locations.iter().map(|location| match location.kind {
        Kind::Kernel => Some("kernel"),
        Kind::Interpreted => {
            let (image, _) = code.images[location.image? as usize];
            Some(match Language::of_image(&image.path) {
                Some(Language::Java) => "jvm",
                Some(Language::JavaScript) => "v8js",
                Some(Language::Php) => "php",
                Some(Language::Ruby) => "ruby",
                Some(Language::Python) | None => "cpython",
            })
        }
        Kind::Native => {
            let has_go = location.image.is_some_and(|image| has_go[image as usize]);
            outermost(location).map(|function| language(function, has_go))
        }
        Kind::Jit | Kind::Marker | Kind::Unknown(_) => None,
    });
    let mut types: Vec<_> = types.collect();
    if code.locations.iter().any(|location| location.kind == Kind::Jit) {
        add_generated(code, streams, &mut types);
    }
    types
}

/// Generated code is of the runtime that is in its stack, or that is its process's program.
fn add_generated(code: &Code<'_>, streams: &[Profile], types: &mut [Option<&'static str>]) {
    let runtimes: Vec<_> = code.images.iter().map(|(image, _)| runtime(&image.path)).collect();
    for (stream, profile) in streams.iter().enumerate() {
        for entry in &profile.entries {
            let path: Vec<u32> = code.path(stream, entry.context.stack).collect();
            let mut nearest = runtime(&profile.thread(entry).executable);
            for index in path.into_iter().rev().map(|index| index as usize) {
                let Location { kind, image, .. } = code.locations[index];
                if kind == Kind::Jit {
                    types[index] = types[index].or(nearest);
                } else {
                    nearest = image.and_then(|image| runtimes[image as usize]).or(nearest);
                }
            }
        }
    }
}

fn runtime(path: &str) -> Option<&'static str> {
    let file = path.rsplit('/').next()?;
    let name = file.strip_prefix("lib").unwrap_or(file);
    let stem = name.split(|c: char| !c.is_ascii_alphabetic()).next()?;
    RUNTIMES.iter().find(|(_, names)| names.contains(&stem)).map(|&(runtime, _)| runtime)
}

/// `has_go` says that its file has Go's runtime.
fn language(Function { name, linkage_name, file, .. }: Function<'_>, has_go: bool) -> &'static str {
    // Rust's older mangling is that of C++, with a hash as the last part of the path.
    let has_hash = linkage_name
        .rsplit_once("17h")
        .is_some_and(|(_, rest)| rest.split_once('E').is_some_and(|(hash, _)| hash.len() == 16));
    match Path::new(file).extension().and_then(|ending| ending.to_str()) {
        Some("go") => "go",
        Some("rs") => "rust",
        None | Some("s") if has_go && name.contains('.') && !name.contains("+0x") => "go",
        None if has_hash || linkage_name.starts_with("_R") => "rust",
        _ => "native",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_function_without_lines_is_told_by_its_name() {
        for (name, linkage_name, has_go, expected) in [
            ("main.serve", "", true, "go"),
            ("x_cgo_init", "", true, "native"),
            ("shop.v2+0x1200", "", true, "native"),
            ("parse.cold", "", false, "native"),
            ("shop::run", "_ZN4shop3run17h0123456789abcdefE", false, "rust"),
            ("shop::run", "_RNvCs1_4shop3run", false, "rust"),
            ("shop::run", "_ZN4shop3runEv", false, "native"),
        ] {
            let function = Function { name, linkage_name, file: "", start_line: 0 };
            assert_eq!(language(function, has_go), expected, "{name} {linkage_name}");
        }
    }

    #[test]
    fn a_runtime_is_told_in_any_version() {
        let paths =
            ["/lib/libnode.so.108", "/v/libv8.so", "/bin/python3.12", "/sbin/php-fpm8.2", "/nodes"];
        let expected = [Some("v8js"), Some("v8js"), Some("cpython"), Some("php"), None];
        assert_eq!(paths.map(runtime), expected);
    }
}
