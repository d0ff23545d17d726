//! Where V8 keeps what we read. A build publishes some of that for debuggers, as `v8dbg_*` integers:
//! <https://github.com/v8/v8/blob/main/tools/gen-postmortem-metadata.py>. The rest is in [`VERSIONS`].
//!
//! | Node | V8 | What has changed |
//! |---|---|---|
//! | 18 | 10.2 | Instructions follow a `Code` |
//! | 20 | 11.3 | They follow an `InstructionStream`, which points to their `Code` |
//! | 22 | 12.4 | The fields of `Code` and of bytecode have moved |
//! | 24 | 13.6 | A scope's flags are a plain word, and its place in the script has a fixed slot |
//! | 26 | 14.6 | A position table has two flags below each offset, and Maglev's code has such a table |

use rustc_hash::FxHashMap;
use stackpulse_common::runtime::v8::V8;

/// What is not published, or not by all versions.
#[derive(Clone, Copy)]
pub struct Version {
    pub number: (u32, u32),
    /// The fields of code are in the header before its instructions.
    pub has_fields_in_header: bool,
    /// Of `Code`. Baseline code has its bytecode in place of deoptimization data, and a table of
    /// bytecode offsets in place of source positions.
    pub code_deoptimization: u64,
    pub code_positions: u64,
    pub code_flags: u64,
    /// The length of the metadata follows it.
    pub code_len: u64,
    pub regexp_kind: u32,
    /// Indexes the deoptimization data. The function's own index, the inlining positions and the
    /// start of the exits follow at fixed distances.
    pub literals: u64,
    pub bytecode_positions: u64,
    /// Of `Script`. The URL of the source map follows it.
    pub script_url: u64,
    pub has_fixed_scope_position: bool,
    pub has_position_flags: bool,
}

const NODE_18: Version = Version {
    number: (10, 2),
    has_fields_in_header: true,
    code_deoptimization: 16,
    code_positions: 24,
    code_flags: 48,
    code_len: 40,
    regexp_kind: 3,
    literals: 2,
    bytecode_positions: 32,
    script_url: 104,
    has_fixed_scope_position: false,
    has_position_flags: false,
};
const NODE_20: Version = Version {
    number: (11, 3),
    has_fields_in_header: false,
    code_len: 56,
    script_url: 112,
    ..NODE_18
};
const NODE_22: Version = Version {
    number: (12, 4),
    code_deoptimization: 8,
    code_positions: 16,
    code_len: 52,
    bytecode_positions: 24,
    ..NODE_20
};
const NODE_24: Version = Version {
    number: (13, 6),
    code_flags: 52,
    code_len: 56,
    literals: 3,
    has_fixed_scope_position: true,
    ..NODE_22
};
const NODE_26: Version =
    Version { number: (14, 6), regexp_kind: 4, has_position_flags: true, ..NODE_24 };

pub const VERSIONS: [Version; 5] = [NODE_18, NODE_20, NODE_22, NODE_24, NODE_26];

/// The instance types of objects.
#[derive(Clone, Copy, Default)]
pub struct Types {
    pub bytecode: u16,
    pub code: u16,
    /// Of the object that instructions follow.
    pub code_header: u16,
    pub debug_info: u16,
    pub interpreter_data: u16,
    pub scope_info: u16,
    pub script: u16,
    pub shared: u16,
}

#[derive(Clone, Copy)]
pub struct Layout {
    pub version: Version,
    pub types: Types,
    pub bpf: V8,
    pub shared_name: u64,
    pub bytecode_start: u64,
    pub code_header_len: u64,
    /// Maglev's is the next, and TurboFan's the one after.
    pub baseline_kind: u32,
    /// The marker of a WebAssembly function's frame, and a bit for the type of each related frame.
    pub wasm_frame: u64,
    pub wasm_frames: u64,
}

/// The published integers, by their names without the prefix.
pub type Published = FxHashMap<Box<str>, u32>;

/// The published names that [`Layout::new`] needs, without the C++ type that some end in.
pub fn wanted_name(symbol: &str) -> Option<&str> {
    let name = symbol.strip_prefix("v8dbg_")?;
    let parts = match name.split_once('_').map_or(name, |(kind, _)| kind) {
        "class" => 2,
        "type" | "frametype" | "TaggedSize" | "CodeKindBaseline" => 1,
        _ => return None,
    };
    Some(name.match_indices("__").nth(parts - 1).map_or(name, |(end, _)| &name[..end]))
}

impl Layout {
    pub fn new(version: Version, published: &Published) -> Option<Self> {
        let get = |name: &str| published.get(name).copied();
        let offset = |name: &str| get(&format!("class_{name}")).filter(|it| (8..256).contains(it));
        let of_type = |name: &str| u16::try_from(get(&format!("type_{name}"))?).ok();
        let shared_name = offset("SharedFunctionInfo__name_or_scope_info")?;
        let wasm = |name: &str, number: u32| {
            1_u64
                .checked_shl(number)
                .filter(|_| name.starts_with("frametype") && name.contains("Wasm"))
        };
        Some(Self {
            version,
            types: Types {
                bytecode: of_type("BytecodeArray")?,
                code: of_type("Code")?,
                code_header: of_type("InstructionStream").or(of_type("Code"))?,
                debug_info: of_type("DebugInfo")?,
                interpreter_data: of_type("InterpreterData")?,
                scope_info: of_type("ScopeInfo")?,
                script: of_type("Script")?,
                shared: of_type("SharedFunctionInfo")?,
            },
            bpf: V8 {
                function_shared: offset("JSFunction__shared")?,
                shared_script: shared_name + 16,
            },
            shared_name: shared_name.into(),
            bytecode_start: offset("BytecodeArray__data")?.into(),
            code_header_len: offset("InstructionStream__instruction_start")
                .or(offset("Code__instruction_start"))?
                .into(),
            baseline_kind: get("CodeKindBaseline")?,
            wasm_frame: 2 * u64::from(get("frametype_WasmFrame")?),
            wasm_frames: published
                .iter()
                .filter_map(|(name, &number)| wasm(name, number))
                .fold(0, |all, bit| all | bit),
        })
    }

    /// Whether a frame with this `marker` runs WebAssembly, or leads into it or out of it.
    pub fn is_wasm(&self, marker: u64) -> bool {
        is_marker(marker) && self.wasm_frames >> (marker / 2) & 1 == 1
    }
}

/// A frame that is not a function's has twice its type in place of a context.
pub fn is_marker(word: u64) -> bool {
    (2..128).contains(&word) && word.is_multiple_of(2)
}
