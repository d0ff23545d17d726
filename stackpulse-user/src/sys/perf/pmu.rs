//! The sources of perf events, as sysfs describes them:
//! <https://www.kernel.org/doc/Documentation/ABI/testing/sysfs-bus-event_source-devices-format>.

use std::fs;
use std::path::{Path, PathBuf};

use crate::sys::procfs;

pub const DEVICES: &str = "/sys/bus/event_source/devices";

#[derive(Clone, Debug)]
pub struct Pmu {
    pub name: String,
    /// Its `type`.
    pub kind: u32,
    /// Those that have it, if the machine may have several kinds of core.
    pub cpus: Option<Vec<u32>>,
    folder: PathBuf,
}

/// Where the value of a term goes: into these bits of this `config` word, the lowest first.
pub struct Format {
    pub word: usize,
    pub bits: u64,
}

impl Pmu {
    /// By name.
    pub fn all(devices: &Path) -> Vec<Self> {
        let read = |name: String| {
            let folder = devices.join(&name);
            let kind = procfs::text(folder.join("type")).ok()?.trim().parse().ok()?;
            let cpus = procfs::text(folder.join("cpus")).ok();
            let cpus = cpus.map(|list| procfs::cpu_list(list.trim()).unwrap_or_default());
            Some(Self { name, kind, cpus, folder })
        };
        files(devices).into_iter().filter_map(read).collect()
    }

    /// Whether it is a CPU's own counters.
    pub fn is_core(&self) -> bool {
        self.name == "cpu" || self.cpus.is_some()
    }

    /// Whether it counts for a whole socket or device, and so knows no thread.
    pub fn is_uncore(&self) -> bool {
        !self.is_core() && self.folder.join("cpumask").exists()
    }

    pub fn event_names(&self) -> Vec<String> {
        // The others, such as `NAME.unit`, describe an event.
        files(&self.folder.join("events")).into_iter().filter(|name| !name.contains('.')).collect()
    }

    /// The terms of a named event, such as `event=0x3c,umask=0x1`.
    pub fn event(&self, name: &str) -> Option<String> {
        let name = self.event_names().into_iter().find(|own| own.eq_ignore_ascii_case(name))?;
        procfs::text(self.folder.join("events").join(name)).ok()
    }

    pub fn term_names(&self) -> Vec<String> {
        let words = ["config", "config1", "config2"].map(String::from);
        files(&self.folder.join("format")).into_iter().chain(words).collect()
    }

    pub fn format(&self, term: &str) -> Option<Format> {
        let word = |name| ["config", "config1", "config2"].iter().position(|&own| own == name);
        if let Some(word) = word(term) {
            return Some(Format { word, bits: u64::MAX });
        }
        // Such as `config:0-7,32-35`.
        let text = procfs::text(self.folder.join("format").join(term)).ok()?;
        let (name, bits) = text.trim().split_once(':')?;
        let add = |all: u64, bit| Some(all | 1_u64.checked_shl(bit)?);
        Some(Format {
            word: word(name)?,
            bits: procfs::cpu_list(bits)?.into_iter().try_fold(0, add)?,
        })
    }
}

impl Format {
    /// Returns whether `value` fits.
    pub fn put(&self, mut value: u64, config: &mut [u64; 3]) -> bool {
        let word = &mut config[self.word];
        for bit in (0..64).filter(|bit| self.bits >> bit & 1 == 1) {
            *word = *word & !(1 << bit) | (value & 1) << bit;
            value >>= 1;
        }
        value == 0
    }
}

fn files(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut names: Vec<_> = entries.filter_map(|it| it.file_name().into_string().ok()).collect();
    names.sort();
    names
}
