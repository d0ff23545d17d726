//! The kernel of a perf.data, which need not be the one that runs.
//!
//! perf describes it with made-up mapping records: see `__perf_event__synthesize_kernel_mmap` in
//! <https://github.com/torvalds/linux/blob/v6.1/tools/perf/util/synthetic-events.c>.

use std::ops::Range;
use std::path::PathBuf;

use crate::model::{BuildId, Region, RuntimeAddress};

const CORE: &str = "[kernel.kallsyms]";
/// An old perf lets a mapping reach to the end of memory. No image is longer than this.
const MAX_LEN: u64 = 256 << 20;

/// The user's source of symbols.
#[derive(Clone)]
pub enum KernelFile {
    /// A copy of `/proc/kallsyms`, or a `System.map`.
    List(PathBuf),
    Vmlinux(PathBuf),
}

#[derive(Clone)]
pub struct RecordedKernel {
    pub release: Option<String>,
    pub file: Option<KernelFile>,
    /// `None` if perf could not see it.
    pub core: Option<RecordedCore>,
}

impl RecordedKernel {
    pub fn build_id(&self) -> Option<&BuildId> {
        self.core.as_ref()?.build_id.as_ref()
    }
}

#[derive(Clone)]
pub struct RecordedCore {
    /// The symbol at the start of `range`: `_text` or `_stext`.
    pub start_symbol: String,
    pub range: Range<RuntimeAddress>,
    pub build_id: Option<BuildId>,
}

impl RecordedCore {
    /// The path is `[kernel.kallsyms]SYMBOL`, and that symbol's address stands in for the offset.
    pub fn of(region: &Region) -> Option<Self> {
        Some(Self {
            start_symbol: region.path.to_str()?.strip_prefix(CORE)?.into(),
            range: visible_range(RuntimeAddress(region.offset.0), region.end)?,
            build_id: region.file.build_id.clone(),
        })
    }
}

pub struct RecordedModule {
    pub name: String,
    pub range: Range<RuntimeAddress>,
    pub build_id: Option<BuildId>,
}

impl RecordedModule {
    /// The path is like `[zram]` or `/lib/modules/6.1/kernel/dm-mod.ko.xz`.
    pub fn of(region: &Region) -> Option<Self> {
        let name = region.path.file_name()?.to_str().filter(|name| !name.starts_with(CORE))?;
        let bare = name.strip_prefix('[').and_then(|name| name.strip_suffix(']'));
        Some(Self {
            name: bare.or_else(|| Some(name.split_once(".ko")?.0))?.replace('-', "_"),
            range: visible_range(region.start, region.end)?,
            build_id: region.file.build_id.clone(),
        })
    }
}

/// An address that was hidden from perf is 0.
fn visible_range(start: RuntimeAddress, end: RuntimeAddress) -> Option<Range<RuntimeAddress>> {
    (start.0 != 0).then(|| start..start + (end - start).min(MAX_LEN))
}
