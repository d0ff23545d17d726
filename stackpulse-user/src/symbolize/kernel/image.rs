//! The kernel's core, or one of its modules.

use std::sync::Arc;

use super::modules::LoadedModule;
use super::recorded::{RecordedKernel, RecordedModule};
use super::running::RunningKernel;
use crate::model::BuildId;

#[derive(Clone)]
pub enum KernelImage {
    Core(Arc<RunningKernel>),
    Module(Arc<LoadedModule>),
    /// These two are those of a perf.data.
    RecordedCore(Arc<RecordedKernel>),
    RecordedModule(Arc<RecordedKernel>, Arc<RecordedModule>),
}

impl KernelImage {
    /// `kernel`, or the module's name.
    pub fn name(&self) -> &str {
        match self {
            Self::Core(_) | Self::RecordedCore(_) => "kernel",
            Self::Module(module) => &module.name,
            Self::RecordedModule(_, module) => &module.name,
        }
    }

    pub fn build_id(&self) -> Option<&BuildId> {
        match self {
            Self::Core(kernel) => kernel.build_id.as_ref(),
            Self::Module(module) => module.details().build_id.as_ref(),
            Self::RecordedCore(kernel) => kernel.build_id(),
            Self::RecordedModule(_, module) => module.build_id.as_ref(),
        }
    }

    /// Tells images apart while they live.
    pub fn key(&self) -> usize {
        match self {
            Self::Core(kernel) => Arc::as_ptr(kernel) as usize,
            Self::Module(module) => Arc::as_ptr(module) as usize,
            Self::RecordedCore(kernel) => Arc::as_ptr(kernel) as usize,
            Self::RecordedModule(_, module) => Arc::as_ptr(module) as usize,
        }
    }
}
