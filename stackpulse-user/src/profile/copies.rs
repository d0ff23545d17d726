//! Keeps one spool of each recording, so that a spool beside its copy does not count twice.

use std::cmp::Reverse;
use std::hash::{DefaultHasher, Hash, Hasher};

use rustc_hash::FxHashMap;

use super::error::Error;
use super::input::{Input, unreadable};
use crate::model::{FrameId, Header, Tables};
use crate::spool;

/// A folder that is given twice has thousands.
const MAX_NAMED: usize = 5;

/// What makes one copy better than another, the weightiest first.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Quality {
    /// A copy may be cut, or have been taken while the recording went on.
    samples: u64,
    named_frames: usize,
    /// Inlined ones included.
    source_lines: usize,
    functions: usize,
}

struct Contents {
    quality: Quality,
    /// Of the first samples.
    digest: u64,
}

/// Returns a message for each spool that it takes out. Only spools that share an id are read.
pub fn drop_copies(inputs: &mut Vec<Input>) -> Result<Vec<String>, Error> {
    // An import of format 1 has no id to share with a new one, but has its start.
    let imports = inputs.iter().map(|input| &input.header).filter(|it| events(it).is_some());
    let new_imports = imports.filter(|header| !has_derived_id(header));
    let by_start: FxHashMap<_, _> = new_imports.map(|it| (it.start_unix_ns, it.id)).collect();
    let mut by_id = FxHashMap::<_, Vec<usize>>::default();
    for (index, Input { header, .. }) in inputs.iter().enumerate() {
        let is_old_import = has_derived_id(header) && events(header).is_some();
        let new_id = by_start.get(&header.start_unix_ns).filter(|_| is_old_import);
        by_id.entry(*new_id.unwrap_or(&header.id)).or_default().push(index);
    }
    let mut replaced_by = vec![None; inputs.len()];
    for group in by_id.into_values().filter(|group| group.len() > 1) {
        let surveyed =
            group.into_iter().map(|index| Ok((index, survey(&inputs[index], u64::MAX)?)));
        let mut group: Vec<_> = surveyed.collect::<Result<_, Error>>()?;
        group.sort_by_key(|(_, contents)| Reverse(contents.quality));
        let mut kept: Vec<usize> = Vec::new();
        for (index, contents) in group {
            for &better in &kept {
                if is_copy((&inputs[index].header, &contents), &inputs[better])? {
                    replaced_by[index] = Some(better);
                    break;
                }
            }
            kept.extend(replaced_by[index].is_none().then_some(index));
        }
    }

    let mut pairs =
        inputs.iter().zip(&replaced_by).filter_map(|(copy, kept)| Some((copy, (*kept)?)));
    let named = pairs.by_ref().take(MAX_NAMED).map(|(copy, kept)| {
        let (copy, kept) = (copy.path.display(), inputs[kept].path.display());
        format!("{copy} is left out: it is the same recording as {kept}, and has no more to tell")
    });
    let mut messages: Vec<_> = named.collect();
    let more = pairs.count();
    messages.extend((more > 0).then(|| format!("{more} more copies are left out")));
    let mut replaced_by = replaced_by.into_iter();
    inputs.retain(|_| replaced_by.next().flatten().is_none());
    Ok(messages)
}

/// Whether `better`, which has the same id, holds all of these samples.
fn is_copy((header, contents): (&Header, &Contents), better: &Input) -> Result<bool, Error> {
    match (events(header), events(&better.header)) {
        (Some(own), Some(others)) if own != others => {
            Ok(format!(",{others},").contains(&format!(",{own},")))
        }
        (None, None) if !has_derived_id(header) => Ok(true),
        _ => Ok(survey(better, contents.quality.samples)?.digest == contents.digest),
    }
}

/// Those of a perf.data that an import has read, with commas between them.
fn events(header: &Header) -> Option<&str> {
    header.labels.iter().find(|(key, _)| key == "event").map(|(_, names)| &**names)
}

/// Format 1 has no id, so one is made from the header. Two recordings can share that, and only
/// their samples tell them from copies.
fn has_derived_id(header: &Header) -> bool {
    header.id.0 >> 64 == u128::from(header.start_unix_ns)
}

/// The digest covers up to `digested` samples.
fn survey(input: &Input, digested: u64) -> Result<Contents, Error> {
    let is_import = events(&input.header).is_some();
    let read = || -> Result<_, spool::Error> {
        let (mut reader, mut tables) = (input.reader()?, Tables::default());
        let (mut quality, mut hasher) = (Quality::default(), DefaultHasher::new());
        while let Some(mut batch) = reader.next_batch()? {
            tables.absorb(&mut batch);
            for (_, sample) in (quality.samples..digested).zip(&batch.samples) {
                let thread = &tables.threads[sample.thread.index()];
                (sample.time_ns, sample.weight, thread.pid, thread.tid).hash(&mut hasher);
                // How far an import unwinds depends on the files that it finds.
                (!is_import).then_some((sample.stack, thread)).hash(&mut hasher);
            }
            quality.samples += batch.samples.len() as u64;
        }
        for naming in (0..tables.frames.len() as u32).filter_map(|id| tables.naming(FrameId(id))) {
            quality.named_frames += 1;
            quality.source_lines += naming.symbols.iter().filter(|it| it.file.is_some()).count();
            quality.functions += naming.symbols.len();
        }
        Ok(Contents { quality, digest: hasher.finish() })
    };
    read().map_err(unreadable(&input.path))
}
