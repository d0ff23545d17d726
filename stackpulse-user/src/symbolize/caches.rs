//! The folders in which perf and debuginfod clients keep files by build ID.

use std::env;
use std::path::PathBuf;

use crate::model::BuildId;

/// perf's entry for a build ID. It holds `elf`, `vdso` or `kallsyms`.
pub fn perf_cache(id: &BuildId) -> Option<PathBuf> {
    let chosen = env::var_os("PERF_BUILDID_DIR").map(PathBuf::from);
    let cache = chosen.or_else(|| Some(env::home_dir()?.join(".debug")))?;
    let hex = id.to_string();
    let (head, tail) = hex.split_at_checked(2)?;
    Some(cache.join(".build-id").join(head).join(tail))
}

/// Where the debug file with that ID is, if it has been fetched.
pub fn debuginfod_cache(id: &BuildId) -> Option<PathBuf> {
    let usual = || {
        let caches = env::var_os("XDG_CACHE_HOME").map(PathBuf::from);
        Some(caches.or_else(|| Some(env::home_dir()?.join(".cache")))?.join("debuginfod_client"))
    };
    let cache = env::var_os("DEBUGINFOD_CACHE_PATH").map(PathBuf::from).or_else(usual)?;
    Some(cache.join(format!("{id}/debuginfo")))
}
