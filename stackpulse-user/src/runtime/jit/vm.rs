//! Node and the JVM, which describe their code only when flags tell them to.

use std::ffi::OsString;

use crate::model::{LoadBias, RuntimeAddress};
use crate::runtime::target::Target;
use crate::symbolize::CodeFile;

const NODE_FRAMES: &str = "--interpreted-frames-native-stack";
/// The variables from which each takes options, and the options that we want.
const OPTIONS: [(&str, &str); 2] = [
    ("NODE_OPTIONS", "--perf-basic-prof --interpreted-frames-native-stack"),
    (
        "JAVA_TOOL_OPTIONS",
        "-XX:+IgnoreUnrecognizedVMOptions -XX:+PreserveFramePointer \
         -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit",
    ),
];

/// The variables that make Node and the JVM show their frames. The user's own options come last.
pub fn naming_environment() -> [(&'static str, OsString); 2] {
    OPTIONS.map(|(variable, options)| {
        let mut value = OsString::from(options);
        if let Some(own) = std::env::var_os(variable) {
            value.extend([" ".into(), own]);
        }
        (variable, value)
    })
}

#[derive(Clone, Copy)]
pub enum Vm {
    Node {
        /// Its interpreter runs all functions in one piece of code.
        hides_interpreted: bool,
    },
    HotSpot(FramePointers),
}

#[derive(Clone, Copy)]
pub enum FramePointers {
    /// The address of the flag, which is set before any code is generated.
    FlagAt(RuntimeAddress),
    Kept,
    Omitted,
    Unknown,
}

impl Vm {
    pub fn detect(file: &CodeFile, bias: LoadBias, target: &dyn Target) -> Option<Self> {
        let name = file.path.file_name()?.to_str()?;
        if matches!(name, "node" | "nodejs") || name.starts_with("libnode.so") {
            let lacks = |options: String| !options.replace('_', "-").contains(NODE_FRAMES);
            return Some(Self::Node {
                hides_interpreted: target.options(OPTIONS[0].0).is_some_and(lacks),
            });
        }
        let elf = file.elf.as_ref().filter(|_| name == "libjvm.so")?;
        let is_asked = |options: String| options.contains("+PreserveFramePointer");
        Some(Self::HotSpot(match target.options(OPTIONS[1].0).map(is_asked) {
            Some(true) => FramePointers::Kept,
            // Options may also come from files, so only the JVM can say.
            _ => elf.addresses_of(["PreserveFramePointer"])[0]
                .map_or(FramePointers::Unknown, |flag| {
                    FramePointers::FlagAt(bias.to_runtime(flag))
                }),
        }))
    }

    /// If so, the register still points to some frame at times, and would lead past those between.
    pub fn omits_frame_pointers(&mut self, target: &dyn Target) -> bool {
        if let Self::HotSpot(state) = self
            && let FramePointers::FlagAt(address) = *state
        {
            *state = match target.read(address.0, 1)[..] {
                [0] => FramePointers::Omitted,
                [_] => FramePointers::Kept,
                _ => FramePointers::Unknown,
            };
        }
        matches!(self, Self::HotSpot(FramePointers::Omitted))
    }

    /// The flags whose lack has cost names or frames.
    pub fn advice(self, lacks_names: bool) -> impl Iterator<Item = &'static str> {
        let notes = match self {
            Self::Node { hides_interpreted } => [
                (
                    lacks_names,
                    "JavaScript frames lack names; run node with --perf-basic-prof, or launch it with --jit-flags",
                ),
                (
                    hides_interpreted,
                    "interpreted JavaScript functions all look alike; run node with --interpreted-frames-native-stack, or launch it with --jit-flags",
                ),
            ],
            Self::HotSpot(frame_pointers) => [
                (
                    lacks_names,
                    "Java frames lack names; run `jcmd PID Compiler.perfmap` before the recording ends, or launch java with --jit-flags",
                ),
                (
                    !matches!(frame_pointers, FramePointers::Kept),
                    "Java stacks lack frames; run java with -XX:+PreserveFramePointer, or launch it with --jit-flags",
                ),
            ],
        };
        notes.into_iter().filter_map(|(applies, note)| applies.then_some(note))
    }
}
