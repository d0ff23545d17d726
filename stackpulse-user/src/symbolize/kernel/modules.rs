//! The modules that are loaded, and where.

use std::sync::{Arc, OnceLock};

use crate::elf::build_id_in;
use crate::model::{BuildId, RuntimeAddress};
use crate::sys::{clock, procfs};

const PATH: &str = "/proc/modules";
/// We learn the size of start-up code only from the module's file.
const MAX_INIT_LEN: u64 = 64 << 10;
/// Start-up code may lie anywhere, even below the base, so its offsets count from here.
const INIT_OFFSET: u64 = 1 << 30;

#[derive(Debug)]
pub struct LoadedModule {
    pub name: String,
    base: RuntimeAddress,
    /// Since Linux 6.4 this is the sum of parts that lie apart, so it only bounds the code.
    size: u64,
    is_loading: bool,
    pub seen_at_ns: u64,
    details: OnceLock<Details>,
}

#[derive(Debug, Default)]
pub struct Details {
    pub build_id: Option<BuildId>,
    /// Names and addresses. Without the privilege to see them, only that of `.text` is known.
    pub sections: Vec<(String, RuntimeAddress)>,
}

impl LoadedModule {
    /// From a line such as `zram 40960 2 user, Live 0xffffffffc03e4000 (OE)`.
    fn parse(line: &str, seen_at_ns: u64) -> Option<Self> {
        let [name, size, _, _, state, base, ..] = line.split(' ').collect::<Vec<&str>>()[..] else {
            return None;
        };
        let base = address(base)?;
        Some(Self {
            name: name.into(),
            base,
            size: size.parse().ok()?,
            is_loading: state == "Loading",
            seen_at_ns,
            details: OnceLock::new(),
        })
    }

    /// Reads sysfs on first use.
    pub fn details(&self) -> &Details {
        self.details.get_or_init(|| {
            let folder = format!("/sys/module/{}", self.name);
            let entries =
                std::fs::read_dir(format!("{folder}/sections")).into_iter().flatten().flatten();
            let section = |entry: std::fs::DirEntry| {
                Some((
                    entry.file_name().into_string().ok()?,
                    address(&procfs::text(entry.path()).ok()?)?,
                ))
            };
            // Start-up code is freed after loading, and its addresses soon belong to something else.
            let sections = entries
                .filter_map(section)
                .filter(|(name, _)| self.is_loading || !name.starts_with(".init"));
            let mut sections: Vec<(String, RuntimeAddress)> = sections.collect();
            if sections.is_empty() {
                sections.push((".text".into(), self.base));
            } else if !sections.iter().any(|&(_, address)| address - self.base < self.size) {
                // It was unloaded, and this is a later module of the same name.
                return Details::default();
            }
            Details { build_id: self.build_id_now(), sections }
        })
    }

    fn build_id_now(&self) -> Option<BuildId> {
        build_id_in(
            &std::fs::read(format!("/sys/module/{}/notes/.note.gnu.build-id", self.name)).ok()?,
        )
    }

    /// Whether another build has taken its name. That one is likely to have its addresses too.
    fn is_replaced(&self) -> bool {
        self.details.get().is_some_and(|details| details.build_id != self.build_id_now())
    }

    /// Where its start-up code is, while that runs.
    fn init_start(&self) -> Option<RuntimeAddress> {
        let sections = self.is_loading.then(|| &self.details().sections)?;
        sections.iter().find(|(name, _)| name == ".init.text").map(|&(_, start)| start)
    }

    /// Where its ranges of code start, and their greatest lengths.
    fn ranges(&self) -> impl Iterator<Item = (RuntimeAddress, u64)> {
        let init = self.init_start().map(|start| (start, MAX_INIT_LEN));
        init.into_iter().chain([(self.base, self.size)])
    }

    /// The offset of one of its addresses from its base.
    pub fn offset_of(&self, address: RuntimeAddress) -> u64 {
        let is_nearest =
            |init: &RuntimeAddress| *init <= address && address - *init < address - self.base;
        match self.init_start().filter(is_nearest) {
            Some(init) => INIT_OFFSET + (address - init),
            None => address - self.base,
        }
    }

    /// The reverse of [`Self::offset_of`].
    pub fn address_of(&self, offset: u64) -> RuntimeAddress {
        match self.init_start().zip(offset.checked_sub(INIT_OFFSET)) {
            Some((init, beyond)) => init + beyond,
            None => self.base + offset,
        }
    }
}

/// `None` for an address that is masked.
fn address(text: &str) -> Option<RuntimeAddress> {
    u64::from_str_radix(text.strip_prefix("0x")?, 16)
        .ok()
        .filter(|&address| address >> 63 == 1)
        .map(RuntimeAddress)
}

#[derive(Default)]
pub struct Modules(Vec<Arc<LoadedModule>>);

impl Modules {
    /// Reads `/proc/modules`, which a kernel without modules does not have.
    pub fn of_running_kernel() -> Self {
        let mut modules = Self::default();
        modules.update(&procfs::text(PATH).unwrap_or_default(), clock::monotonic());
        modules
    }

    pub fn refresh(&mut self) {
        let now = clock::monotonic();
        self.update(&procfs::text(PATH).unwrap_or_default(), now);
        // A module that came while we watch may go just as soon.
        for module in self.0.iter().filter(|module| module.seen_at_ns == now) {
            module.details();
        }
    }

    fn update(&mut self, list: &str, now: u64) {
        let known = std::mem::take(&mut self.0);
        let key = |module: &LoadedModule| {
            (module.name.clone(), module.base, module.size, module.is_loading)
        };
        for module in list.lines().filter_map(|line| LoadedModule::parse(line, now)) {
            self.0.push(
                known
                    .iter()
                    .find(|old| key(old) == key(&module) && !old.is_replaced())
                    .cloned()
                    .unwrap_or_else(|| Arc::new(module)),
            );
        }
    }

    /// Where a module starts, unless it is another build than `id`.
    pub fn base_of(&self, name: &str, id: Option<&BuildId>) -> Option<RuntimeAddress> {
        let module = self.0.iter().find(|module| module.name == name)?;
        (id.is_none() || module.build_id_now().as_ref() == id).then_some(module.base)
    }

    /// The module whose code starts nearest below `address`, if it can reach that far.
    pub fn find(&self, address: RuntimeAddress) -> Option<&Arc<LoadedModule>> {
        let ranges =
            self.0.iter().flat_map(|module| module.ranges().map(move |range| (range, module)));
        let ((start, len), module) =
            ranges.filter(|((start, _), _)| *start <= address).max_by_key(|(range, _)| *range)?;
        (address - start < len).then_some(module)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn start_up_code_has_offsets_of_its_own() {
        let base = RuntimeAddress(0xffff_ffff_c000_8000);
        for init in [base - 0x4000, base + 0x1000, base + 0x10_0000] {
            let module =
                LoadedModule::parse(&format!("new 8192 0 - Loading {base:#x}"), 0).unwrap();
            let sections = vec![(".init.text".into(), init)];
            module.details.set(Details { build_id: None, sections }).unwrap();
            let (addresses, offsets) = ([base + 0x10, init + 0x20], [0x10, 0x4000_0020]);
            assert_eq!(addresses.map(|address| module.offset_of(address)), offsets);
            assert_eq!(offsets.map(|offset| module.address_of(offset)), addresses);
        }
    }

    #[test]
    fn the_nearest_base_wins_and_masked_modules_are_left_out() {
        let list = "wide 65536 0 - Live 0xffffffffc0000000\n\
                    inner 4096 1 wide, Live 0xffffffffc0002000 (OE)\n\
                    masked 4096 0 - Live 0x0000000000000000\n\
                    garbage\n";
        let mut modules = Modules::default();
        modules.update(list, 0);
        let name =
            |address: u64| modules.find(RuntimeAddress(address)).map(|module| module.name.as_str());
        assert_eq!(
            [0xffff_ffff_c000_1fff, 0xffff_ffff_c000_2000].map(name),
            [Some("wide"), Some("inner")]
        );
        assert_eq!([0xffff_ffff_c000_3000, 0xffff_ffff_8100_0000, 16].map(name), [None; 3]);
    }
}
