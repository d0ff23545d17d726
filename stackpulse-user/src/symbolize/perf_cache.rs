//! The folder in which perf keeps a copy of each file that it has sampled.

use std::env;
use std::path::PathBuf;

use crate::model::BuildId;

/// The entry for a build ID. It holds `elf`, `vdso` or `kallsyms`.
pub fn perf_cache(id: &BuildId) -> Option<PathBuf> {
    let chosen = env::var_os("PERF_BUILDID_DIR").map(PathBuf::from);
    let cache = chosen.or_else(|| Some(env::home_dir()?.join(".debug")))?;
    let hex = id.to_string();
    let (head, tail) = hex.split_at_checked(2)?;
    Some(cache.join(".build-id").join(head).join(tail))
}
