//! Which image holds each run-time address of the kernel.

use std::sync::Arc;

use super::image::KernelImage;
use super::kallsyms::HIDDEN_CURE;
use super::modules::Modules;
use super::naming::Function;
use super::recorded::{KernelFile, RecordedCore, RecordedKernel, RecordedModule};
use super::running::RunningKernel;
use crate::model::{ElfAddress, Region, RuntimeAddress};
use crate::sys::ksym::Resolver;

const MAX_RECORDED_MODULES: usize = 10_000;

pub enum KernelLayout {
    Running(Arc<RunningKernel>, Modules),
    Recorded(Arc<RecordedKernel>, Vec<Arc<RecordedModule>>),
}

impl KernelLayout {
    pub fn running(resolver: Option<Arc<Resolver>>) -> Self {
        Self::Running(Arc::new(RunningKernel::new(resolver)), Modules::of_running_kernel())
    }

    /// That of a perf.data, which is empty until [`Self::add_mapping`] fills it.
    pub fn recorded(release: Option<String>, file: Option<KernelFile>) -> Self {
        Self::Recorded(Arc::new(RecordedKernel { release, file, core: None }), Vec::new())
    }

    pub fn add_mapping(&mut self, region: &Region) {
        let Self::Recorded(kernel, modules) = self else { return };
        if let Some(core) = RecordedCore::of(region).filter(|_| kernel.core.is_none()) {
            Arc::make_mut(kernel).core = Some(core);
        } else if modules.len() < MAX_RECORDED_MODULES {
            modules.extend(RecordedModule::of(region).map(Arc::new));
        }
    }

    pub fn refresh_modules(&mut self) {
        if let Self::Running(_, modules) = self {
            modules.refresh();
        }
    }

    pub fn is_in_loaded_module(&self, address: RuntimeAddress) -> bool {
        matches!(self, Self::Running(_, modules) if modules.find(address).is_some())
    }

    /// The image at `address`, and the offset in it.
    pub fn locate(&self, address: RuntimeAddress) -> Option<(KernelImage, ElfAddress)> {
        let (image, offset) = match self {
            Self::Running(kernel, modules) => {
                if let Some(module) = modules.find(address) {
                    (KernelImage::Module(module.clone()), module.offset_of(address))
                } else {
                    let text = kernel.text().filter(|text| text.range.contains(&address))?;
                    (KernelImage::Core(kernel.clone()), address - text.range.start)
                }
            }
            Self::Recorded(kernel, modules) => {
                let core = kernel.core.as_ref().filter(|core| core.range.contains(&address));
                // A module's length is the sum of parts that lie apart, so ranges can overlap.
                let module = modules
                    .iter()
                    .filter(|module| module.range.contains(&address))
                    .max_by_key(|module| module.range.start)
                    .filter(|module| core.is_none_or(|core| core.range.start < module.range.start));
                match module {
                    Some(module) => (
                        KernelImage::RecordedModule(kernel.clone(), module.clone()),
                        address - module.range.start,
                    ),
                    None => {
                        (KernelImage::RecordedCore(kernel.clone()), address - core?.range.start)
                    }
                }
            }
        };
        Some((image, ElfAddress(offset)))
    }

    /// The BPF program or trampoline at an address that is in no image.
    pub fn generated_function(&self, address: RuntimeAddress) -> Option<Function> {
        let Self::Running(kernel, _) = self else { return None };
        kernel.function(address)
    }

    /// A note for the user, if not even the core's place is known.
    pub fn problem(&self) -> Option<String> {
        match self {
            Self::Running(kernel, _) => kernel.text().is_none().then(|| {
                format!(
                    "/proc/kallsyms hides its addresses, so kernel frames have no names; {HIDDEN_CURE}"
                )
            }),
            Self::Recorded(kernel, _) => kernel.core.is_none().then(|| {
                "kernel frames have no names: perf could not see where the kernel was; \
                 record as root, or set kernel.kptr_restrict to 0"
                    .into()
            }),
        }
    }
}
