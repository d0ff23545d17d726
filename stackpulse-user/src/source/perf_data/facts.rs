//! What a perf.data says about itself. Any of it may be missing.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use linux_perf_data::Feature;
use linux_perf_data::linux_perf_event_reader::AttrFlags;
use rustc_hash::FxHashMap;
use stackpulse_common::FromBytes;

use super::counter::Counter;
use super::error::Error;
use crate::model::{Arch, BuildId, until_nul};
use crate::source::records::{self, CpuMode, Record};
use crate::sys::{clock, procfs};

/// `PERF_RECORD_MISC_BUILD_ID_SIZE`, which is perf's own and not the kernel's.
const HAS_ID_LEN: u32 = 1 << 15;
const MAX_COUNTERS: usize = 10_000;
const MAX_BUILD_IDS: usize = 1 << 20;

#[derive(Default)]
pub struct Facts {
    pub host: Option<String>,
    /// The kernel's release.
    pub release: Option<String>,
    /// When the file was last written. A pipe has no such time.
    pub written_unix_ns: Option<u64>,
    pub(super) counters: Vec<Counter>,
    /// perf was killed, or the file has lost its end.
    pub(super) is_unfinished: bool,
    /// Its samples are in other files.
    pub(super) is_part_of_folder: bool,
    by_id: FxHashMap<u64, usize>,
    machine: Option<String>,
    /// `None` for a path that had several files, as in different containers.
    build_ids: FxHashMap<PathBuf, Option<BuildId>>,
    /// The wall clock and the samples' clock at one instant.
    clocks: Option<(u64, u64)>,
    last_sample_ns: Option<u64>,
}

/// The time of day of a recording.
#[derive(Clone, Copy)]
#[expect(clippy::struct_field_names, reason = "names carry their unit")]
pub struct WallClock {
    /// At `start_ns`. That and `end_ns` are on the samples' clock.
    unix_ns: u64,
    start_ns: u64,
    /// The end of a pipe is not known, and counts as its start.
    end_ns: u64,
}

impl WallClock {
    /// The latest time that the recording is known to have reached, if it has an event at `time_ns`.
    pub fn reached_unix_ns(self, time_ns: u64) -> u64 {
        self.unix_ns.saturating_add(time_ns.max(self.end_ns) - self.start_ns)
    }
}

impl Facts {
    pub(super) fn add_counter(&mut self, counter: Counter, mut ids: &[u8]) -> Result<(), Error> {
        if self.counters.len() == MAX_COUNTERS {
            return Err(Error::Damaged("list of events"));
        }
        let index = self.counters.len();
        self.by_id.extend(std::iter::from_fn(|| Some((u64::take(&mut ids)?, index))));
        self.counters.push(counter);
        Ok(())
    }

    /// Whether [`Self::add_feature`] has a use for it.
    pub(super) fn wants(feature: Feature) -> bool {
        use Feature as F;
        [F::BUILD_ID, F::HOSTNAME, F::OSRELEASE, F::ARCH, F::EVENT_DESC, F::SAMPLE_TIME]
            .contains(&feature)
            || [F::CLOCK_DATA, F::AUXTRACE, F::DIR_FORMAT].contains(&feature)
    }

    pub(super) fn add_feature(&mut self, feature: Feature, mut bytes: &[u8]) -> Result<(), Error> {
        let bytes = &mut bytes;
        match feature {
            Feature::AUXTRACE if !bytes.is_empty() => return Err(Error::HardwareTrace),
            Feature::DIR_FORMAT => self.is_part_of_folder = u64::take(bytes) > Some(0),
            Feature::HOSTNAME => self.host = take_text(bytes),
            Feature::OSRELEASE => self.release = take_text(bytes),
            Feature::ARCH => self.machine = take_text(bytes),
            Feature::EVENT_DESC => _ = self.add_names(bytes),
            Feature::BUILD_ID => {
                while let Some(record) = Record::take(bytes) {
                    self.add_build_id(&record);
                }
            }
            Feature::SAMPLE_TIME => self.last_sample_ns = u64::take(bytes).and(u64::take(bytes)),
            Feature::CLOCK_DATA => {
                self.clocks = u64::take(bytes).and(u64::take(bytes).zip(u64::take(bytes)));
            }
            _ => {}
        }
        Ok(())
    }

    fn add_names(&mut self, bytes: &mut &[u8]) -> Option<()> {
        let (_count, attributes_len) = (u32::take(bytes)?, u32::take(bytes)?);
        for counter in &mut self.counters {
            bytes.split_off(..attributes_len as usize)?;
            let ids = u32::take(bytes)?;
            counter.name = take_text(bytes)?;
            bytes.split_off(..8 * ids as usize)?;
        }
        Some(())
    }

    /// From a process id, 20 bytes of build ID, its length, padding and a path.
    pub(super) fn add_build_id(&mut self, record: &Record<'_>) {
        let Some((head, path)) = record.body.split_first_chunk::<28>() else { return };
        if record.cpu_mode() == CpuMode::Guest || self.build_ids.len() == MAX_BUILD_IDS {
            return;
        }
        // Before Linux 5.11 a short ID was only padded with zeros.
        let unpadded =
            4 * head[4..24].chunks(4).rposition(|it| it != [0; 4]).map_or(0, |at| at + 1);
        let has_len = record.has_flag(HAS_ID_LEN);
        let len = if has_len { usize::from(head[24]).min(20) } else { unpadded };
        if len > 0 {
            let id = BuildId(head[4..4 + len].into());
            let path = procfs::file_path(until_nul(path));
            self.build_ids.entry(path).or_insert(Some(id.clone())).take_if(|known| *known != id);
        }
    }

    pub(super) fn build_id(&self, path: &Path) -> Option<BuildId> {
        // perf lists the kernel under its image's path if it has found one.
        let image = || {
            let is_image = |name: &OsStr| name.as_bytes().starts_with(b"vmlinux");
            self.build_ids.iter().find(|(path, _)| path.file_name().is_some_and(is_image))
        };
        let is_kernel = path.as_os_str().as_bytes().starts_with(b"[kernel.kallsyms]");
        let found = if is_kernel {
            self.build_ids.get(Path::new("[kernel.kallsyms]")).or_else(|| Some(image()?.1))
        } else {
            self.build_ids.get(path)
        };
        found?.clone()
    }

    /// A file that has lost its features still shows its architecture in the registers that it asks for.
    pub fn arch(&self) -> Result<Arch, Error> {
        let masks = self.counters.iter().map(|counter| counter.attributes.sample_regs_user);
        match (self.machine.as_deref(), masks.max().unwrap_or(0)) {
            (Some("x86_64" | "i386" | "i486" | "i586" | "i686"), _) => Ok(Arch::X86_64),
            (Some("aarch64" | "arm64"), _) => Ok(Arch::Aarch64),
            (Some(other), _) => Err(Error::Architecture(other.into())),
            (None, 0) => Ok(Arch::HOST),
            (None, mask) => records::arch_of(mask)
                .ok_or_else(|| Error::Architecture("an unknown architecture".into())),
        }
    }

    /// Whether perf recorded what ran already, as with `-p` or `-a`. For a command of its own, it has
    /// the `exec` enable an event: see `evsel__config` in
    /// <https://github.com/torvalds/linux/blob/v6.12/tools/perf/util/evsel.c>.
    pub fn is_attached(&self) -> bool {
        !self.counters.iter().any(|it| it.attributes.flags.contains(AttrFlags::ENABLE_ON_EXEC))
    }

    pub fn has_build_ids(&self) -> bool {
        !self.build_ids.is_empty()
    }

    /// Only `perf record -k` records the time of day.
    pub fn wall_clock(&self) -> Option<WallClock> {
        let (unix_ns, start_ns) = self.clocks?;
        Some(WallClock {
            unix_ns,
            start_ns,
            end_ns: self.last_sample_ns.unwrap_or(0).max(start_ns),
        })
    }

    pub(super) fn event_ids(&self) -> Vec<u64> {
        self.by_id.keys().copied().collect()
    }

    /// The index of the event that has this id on some CPU or thread.
    pub(super) fn counter_of(&self, id: u64) -> Option<usize> {
        self.by_id.get(&id).copied()
    }

    /// The index of the event that made a record of the kernel's, and the record's time.
    pub(super) fn origin(&self, record: &Record<'_>) -> (usize, u64) {
        // perf puts the id in the same place for all events. What it makes up itself has the id 0.
        let id = (self.counters.len() > 1).then(|| self.counters[0].layout.id(record)).flatten();
        let index = id.and_then(|id| self.counter_of(id)).unwrap_or(0);
        (index, self.counters[index].layout.time_ns(record).unwrap_or(0))
    }

    /// The wall clock at a sample's time. Without `perf record -k` it is an estimate.
    pub fn unix_at(&self, time_ns: u64) -> u64 {
        let now = || clock::unix_at(clock::monotonic());
        let (unix_ns, own_ns) = self.clocks.unwrap_or_else(|| {
            (
                self.written_unix_ns.unwrap_or_else(now),
                self.last_sample_ns.unwrap_or(0).max(time_ns),
            )
        });
        unix_ns.saturating_add(time_ns).saturating_sub(own_ns)
    }
}

fn take_text(bytes: &mut &[u8]) -> Option<String> {
    let len = u32::take(bytes)? as usize;
    let text = until_nul(&bytes.split_off(..len)?[..len.min(1024)]);
    (!text.is_empty()).then(|| String::from_utf8_lossy(text).into())
}

#[cfg(test)]
mod tests {
    use linux_perf_data::linux_perf_event_reader::{AttrFlags, RecordType, SampleFormat};

    use super::*;

    #[test]
    fn stale_bytes_after_a_record_are_not_its_time() {
        let format = (SampleFormat::TID | SampleFormat::TIME).bits();
        let attributes = [64 << 32 | 1, 0, 1, format, 0, AttrFlags::SAMPLE_ID_ALL.bits(), 0, 0];
        let mut facts = Facts::default();
        let (counter, ids) = Counter::parse(object::pod::bytes_of_slice(&attributes)).unwrap();
        facts.add_counter(counter, ids).unwrap();
        let words = [0x1000, 64, u64::from(b'f'), 1, 12_345, u64::MAX, u64::MAX];
        let body = object::pod::bytes_of_slice(&words);
        assert_eq!(
            facts.origin(&Record { kind: RecordType::KSYMBOL.0, misc: 0, body }),
            (0, 12_345)
        );
    }
}
