//! The core of the running kernel.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use super::kallsyms::Kallsyms;
use super::naming::Function;
use super::{kallsyms, kaslr, vmlinux};
use crate::model::{BuildId, RuntimeAddress};
use crate::sys::ksym::Resolver;

pub struct RunningKernel {
    pub build_id: Option<BuildId>,
    resolver: Option<Arc<Resolver>>,
    text: OnceLock<Option<Text>>,
}

/// Where the core's code is.
pub struct Text {
    /// From `_stext` on.
    pub range: Range<RuntimeAddress>,
    /// `/proc/kallsyms` shows us only zeros.
    pub is_hidden: bool,
}

impl RunningKernel {
    pub fn new(resolver: Option<Arc<Resolver>>) -> Self {
        Self { build_id: vmlinux::build_id(), resolver, text: OnceLock::new() }
    }

    /// Found on first use. `None` if the kernel tells us in no way.
    pub fn text(&self) -> Option<&Text> {
        let find = || {
            let Some(resolver) = &self.resolver else {
                return Some(match listed() {
                    Some(symbols) => Text { range: symbols.text(), is_hidden: false },
                    None => Text { range: kaslr::hidden_range()?, is_hidden: true },
                });
            };
            let visible = kallsyms::running_text();
            let start = visible.or_else(kaslr::hidden_text)?;
            let len = extent(|offset| resolver.function((start + offset).0).is_some());
            Some(Text { range: start..start + len, is_hidden: visible.is_none() })
        };
        self.text.get_or_init(find).as_ref()
    }

    /// The function at `address`, unless that is a module's. The resolver would answer even where the
    /// administrator has hidden the kernel's symbols, so there it is not asked.
    pub fn function(&self, address: RuntimeAddress) -> Option<Function> {
        self.text().filter(|text| !text.is_hidden)?;
        let Some(resolver) = &self.resolver else {
            // Code outside the core may have been replaced since the list was read.
            return listed().filter(|it| it.text().contains(&address))?.find(address, None);
        };
        let (name, start) = resolver.function(address.0)?;
        Some(Function { name, offset: address - RuntimeAddress(start) })
    }
}

/// Without BPF's resolver, all of `/proc/kallsyms`. It is read once, which takes a tenth of a second.
pub fn listed() -> Option<&'static Kallsyms> {
    static LISTED: OnceLock<Option<Kallsyms>> = OnceLock::new();
    LISTED.get_or_init(Kallsyms::of_running_kernel).as_ref()
}

/// The first offset from `_stext` that has no symbol. `_etext` is near the end of `/proc/kallsyms`,
/// and to read that far costs a hundred times as much as these few dozen questions.
///
/// The kernel names each byte of its text, and with `CONFIG_KALLSYMS_ALL` of its data too: see
/// `is_ksym_addr` in <https://github.com/torvalds/linux/blob/v6.1/include/linux/kallsyms.h>.
fn extent(has_symbol: impl Fn(u64) -> bool) -> u64 {
    // Longer steps could cross the gap after the image, and land in a BPF program.
    const STEP: u64 = 1 << 20;
    const MAX_STEPS: u64 = 1024;
    let steps = (1..MAX_STEPS).take_while(|step| has_symbol(step * STEP)).count() as u64;
    let (mut inside, mut outside) = (steps * STEP, (steps + 1) * STEP);
    while outside - inside > 1 {
        let middle = inside.midpoint(outside);
        *(if has_symbol(middle) { &mut inside } else { &mut outside }) = middle;
    }
    outside
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_text_ends_at_its_first_gap() {
        for len in [1, 0xf_ffff, 0x10_0000, 0x10_0001, 0x13f_bb20] {
            let has_symbol = |offset: u64| offset < len || offset >= len + (2 << 20);
            assert_eq!(super::extent(has_symbol), len);
        }
    }
}
