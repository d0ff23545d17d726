//! The folders in which other tools keep files by build ID.

use std::env;
use std::path::PathBuf;

use crate::model::BuildId;

/// The path in a variable. An empty one would mean the working folder, and counts as unset.
pub fn path_variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

/// perf's entry for a build ID. It holds `elf`, `vdso` or `kallsyms`.
pub fn perf_cache(id: &BuildId) -> Option<PathBuf> {
    let chosen = path_variable("PERF_BUILDID_DIR");
    let cache = chosen.or_else(|| Some(env::home_dir()?.join(".debug")))?;
    let hex = id.to_string();
    let (head, tail) = hex.split_at_checked(2)?;
    Some(cache.join(".build-id").join(head).join(tail))
}
