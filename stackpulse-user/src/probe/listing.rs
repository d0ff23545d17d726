//! The functions and USDT probes of a file, as the user can name them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::code::Code;
use super::name::is_fragment;
use super::operand;
use crate::source::bpf::probes::TargetFile;
use crate::source::events::Listed;
use crate::symbolize::DebugFiles;
use crate::symbolize::demangle::{demangle, original};

pub const FUNCTION: &str = "uprobe";
pub const USDT: &str = "usdt";

pub(super) fn function_names(code: &Code<'_>) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    code.each_symbol(|symbol| {
        let name = String::from_utf8_lossy(symbol.name);
        names.extend((!is_fragment(&name)).then(|| demangle(original(&name))));
    });
    names
}

/// Each as `provider:name`, with the number of its arguments.
pub(super) fn usdt_names(file: &TargetFile) -> BTreeMap<String, usize> {
    let notes = file.elf.usdt_notes().into_iter();
    notes
        .map(|it| (format!("{}:{}", it.provider, it.name), operand::split(&it.arguments).len()))
        .collect()
}

/// The events of `kind`, which is [`FUNCTION`] or [`USDT`], whose own names pass `test`.
pub fn listed(
    file: &Arc<TargetFile>,
    kind: &'static str,
    debug_files: &DebugFiles,
    test: &dyn Fn(&str) -> bool,
) -> Vec<Listed> {
    let names = match kind {
        USDT => usdt_names(file),
        _ => function_names(&Code::new(file, debug_files))
            .into_iter()
            .map(|name| (name, 0))
            .collect(),
    };
    let each = names.into_iter().filter(|(name, _)| test(name)).map(|(name, arguments)| Listed {
        fields: (0..arguments).map(|number| format!("arg{number}")).collect(),
        ..Listed::new(format!("{kind}:{}:{name}", file.path.display()), kind)
    });
    each.collect()
}
