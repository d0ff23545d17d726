//! Functions, by identities that no move changes.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::heap::Heap;
use super::positions::{Position, PositionTable};
use super::script::Script;
use crate::model::Symbol;
use crate::runtime::source_map::SourceMaps;
use crate::runtime::target::Target;

const MAX_NAME: u64 = 512;
/// The caches are emptied long before this, but only between samples.
const MAX_BYTES: usize = 256 << 20;
/// Before Node 22, a function that a debugger watches holds its script through a `DebugInfo`.
const DEBUG_INFO_SCRIPT: u64 = 24;
/// A function that starts beyond this column is in minified code, and has namesakes on its line.
const MINIFIED_COLUMN: u32 = 500;

/// <https://github.com/v8/v8/blob/main/src/objects/scope-info.tq>
mod scope {
    pub const FLAGS: u64 = 8;
    pub const LOCAL_COUNT: u64 = 24;
    /// With this many locals, one table stands for their names.
    pub const MAX_INLINED_NAMES: u64 = 75;
    pub const HAS_CLASS_VARIABLE: u32 = 1 << 10;
    pub const HAS_NAME: u32 = 3 << 12;
    pub const HAS_INFERRED_NAME: u32 = 1 << 14;
}

/// Identities are only unique within an isolate, which in Node has one thread to itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Key {
    pub tid: u32,
    pub identity: u64,
}

pub struct Function {
    pub key: Key,
    /// With the line at which it starts.
    symbol: Symbol,
    /// A builtin has none.
    script: Option<Arc<Script>>,
    /// Its lines are those of the script's source map.
    is_mapped: bool,
    /// For its bytecode.
    pub positions: PositionTable,
}

impl Function {
    pub fn name(&self) -> &Arc<str> {
        &self.symbol.function
    }

    /// Where it is not known, the line at which the function starts.
    pub fn line(&self, position: Position) -> u32 {
        let find = || {
            let (script, offset) = (self.script.as_ref()?, position.script_offset()?);
            if self.is_mapped {
                let original = script.original(offset)?;
                (Some(original.file) == self.symbol.file).then_some(original.line)
            } else {
                script.place(offset).map(|(line, _)| line.saturating_add(1))
            }
        };
        find().unwrap_or(self.symbol.start_line)
    }

    pub fn symbol(&self, line: u32) -> Symbol {
        Symbol { line, ..self.symbol.clone() }
    }
}

/// Those of one process that samples have needed.
#[derive(Default)]
pub struct Functions {
    all: FxHashMap<Key, Arc<Function>>,
    scripts: FxHashMap<Key, Arc<Script>>,
    maps: SourceMaps,
    pub bytes: usize,
}

impl Functions {
    pub fn get(&self, key: Key) -> Option<&Arc<Function>> {
        self.all.get(&key)
    }

    /// The function that is at `shared` now.
    pub fn read(
        &mut self,
        (heap, target): (&Heap<'_>, &dyn Target),
        tid: u32,
        shared: u64,
    ) -> Option<Arc<Function>> {
        let key = Key { tid, identity: heap.identity(shared)? };
        if let Some(known) = self.get(key) {
            return Some(known.clone());
        }
        (self.bytes < MAX_BYTES).then_some(())?;
        let words = heap.shared_words(shared)?;
        let is_top_level = words.0[2] >> 32 == 0;
        let (name, start) =
            if is_top_level { (String::new(), 0) } else { declaration(heap, shared)? };
        let script = match words.script() {
            Some(script) => Some(self.script((heap, target), tid, script)?),
            None => None,
        };
        let (symbol, is_mapped) = match &script {
            Some(script) => symbol(script, name, start),
            None => (Symbol::named(name), false),
        };
        let version = &heap.layout.version;
        let table =
            heap.bytecode_of(shared).and_then(|it| heap.word(it, version.bytecode_positions));
        let bytes = table.and_then(|table| heap.byte_array(table)).unwrap_or_default();
        self.bytes += 2 * size_of::<Function>() + symbol.function.len() + bytes.len();
        let positions = PositionTable { bytes, has_flags: version.has_position_flags };
        let function = Arc::new(Function { key, symbol, script, is_mapped, positions });
        Some(self.all.entry(key).or_insert(function).clone())
    }

    fn script(
        &mut self,
        (heap, target): (&Heap<'_>, &dyn Target),
        tid: u32,
        mut script: u64,
    ) -> Option<Arc<Script>> {
        if heap.type_of(script)? == heap.layout.types.debug_info {
            script = heap.word(script, DEBUG_INFO_SCRIPT)?;
        }
        heap.checked(script, heap.layout.types.script)?;
        let key = Key { tid, identity: heap.script_identity(script) };
        if !self.scripts.contains_key(&key) {
            let script = Script::read((heap, target), script, &mut self.maps)?;
            self.bytes += script.bytes();
            self.scripts.insert(key, Arc::new(script));
        }
        self.scripts.get(&key).cloned()
    }
}

/// A function's name as DevTools shows it, and the offset of its parameters in its script.
fn declaration(heap: &Heap<'_>, shared: u64) -> Option<(String, u32)> {
    let scope = heap.word(shared, heap.layout.shared_name)?;
    if heap.checked(scope, heap.layout.types.scope_info).is_none() {
        // A function that has run has a scope, unless it is a builtin.
        let is_builtin = heap.shared_words(shared)?.script().is_none();
        return is_builtin.then(|| (heap.text(scope, MAX_NAME).unwrap_or_default(), 0));
    }
    let is_fixed = heap.layout.version.has_fixed_scope_position;
    let flags = heap.u32(scope, scope::FLAGS + if is_fixed { 0 } else { 4 })?;
    let count = u64::try_from(heap.smi(scope, scope::LOCAL_COUNT)?).ok()?;
    let names = if count < scope::MAX_INLINED_NAMES { count } else { 1 };
    let mut next = scope::LOCAL_COUNT + 8 * (if is_fixed { 3 } else { 1 } + names + count);
    let mut optional = |flag: u32, words: u64| {
        (flags & flag != 0).then(|| {
            let start = next;
            next += 8 * words;
            start
        })
    };
    optional(scope::HAS_CLASS_VARIABLE, 1);
    let slots = [optional(scope::HAS_NAME, 2), optional(scope::HAS_INFERRED_NAME, 1)];
    let mut name = String::new();
    for slot in slots.into_iter().flatten() {
        let word = heap.word(scope, slot)?;
        // A slot without a name holds 0 or `undefined`. What has no type has moved.
        if name.is_empty() && word != 0 && heap.is_string(word)? {
            name = heap.text(word, MAX_NAME)?;
        }
    }
    let start = heap.smi(scope, if is_fixed { scope::LOCAL_COUNT + 8 } else { next })?;
    Some((name, start.max(0) as u32))
}

/// With whether it comes from a source map.
fn symbol(script: &Script, mut name: String, start: u32) -> (Symbol, bool) {
    let (place, original) = (script.place(start), script.original(start));
    let (line, column) =
        place.map_or((0, start), |(line, column)| (line.saturating_add(1), column));
    let start_line = original.as_ref().map_or(line, |original| original.line);
    let name_start = start.saturating_sub(name.encode_utf16().count() as u32);
    let renamed = script.original(name_start).and_then(|it| it.name).filter(|_| !name.is_empty());
    let column = column.saturating_add(1);
    if let Some(renamed) = renamed {
        name = renamed.chars().take(MAX_NAME as usize).collect();
    } else if name.is_empty() {
        name = format!("(anonymous:{start_line}:{column})");
    } else if column > MINIFIED_COLUMN && original.is_none() {
        name = format!("{name}:{line}:{column}");
    }
    let is_mapped = original.is_some();
    let file = Some(original.map_or_else(|| script.path.clone(), |original| original.file));
    (Symbol { file, line: start_line, start_line, ..Symbol::named(name) }, is_mapped)
}
