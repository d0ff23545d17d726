//! A Node or a JVM whose own data we cannot read, and the flags that make it describe its code.

use std::ffi::OsString;

use crate::model::{LoadBias, RuntimeAddress};
use crate::runtime::target::Target;
use crate::symbolize::CodeFile;

/// The variables from which each takes options, and the options that we want.
const OPTIONS: [(&str, &str); 2] = [
    ("NODE_OPTIONS", "--perf-basic-prof --interpreted-frames-native-stack"),
    (
        "JAVA_TOOL_OPTIONS",
        "-XX:+IgnoreUnrecognizedVMOptions -XX:+PreserveFramePointer \
         -XX:+UnlockDiagnosticVMOptions -XX:+DebugNonSafepoints -XX:+DumpPerfMapAtExit",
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
    Node,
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
            return Some(Self::Node);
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

    pub fn keeps_frame_pointers(self) -> bool {
        matches!(self, Self::Node | Self::HotSpot(FramePointers::Kept))
    }

    /// The flags whose lack has cost names or frames. Of a Node that runs, `runtime::v8` tells.
    pub fn advice(self, lacks_names: bool, is_live: bool) -> Option<&'static str> {
        match self {
            Self::Node => (lacks_names && !is_live).then_some(
                "JavaScript frames lack names; for an import, run node with --perf-basic-prof --interpreted-frames-native-stack",
            ),
            // Its code comes here only if `runtime::hotspot` cannot read it.
            Self::HotSpot(state) => (lacks_names || !matches!(state, FramePointers::Kept)).then_some(
                "a JVM's own tables did not explain its code, as with OpenJ9, an unknown HotSpot or an import; launch it with --jit-flags, or run it with -XX:+PreserveFramePointer and `jcmd PID Compiler.perfmap` before the recording ends",
            ),
        }
    }
}
