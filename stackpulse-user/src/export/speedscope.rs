//! speedscope's JSON: for each thread in each stream, its samples in time order.
//!
//! <https://github.com/jlfwong/speedscope/blob/main/src/lib/file-format-spec.ts>

use std::io::{self, Write};

use rustc_hash::FxHashMap;
use serde_json::{Value, json};

use super::title::{title, track_name};
use super::values::is_size;
use crate::model::printable;
use crate::profile::{Interner, Profile, Tree};

/// How much text of stacks is kept to be written again.
const CACHE_LEN: usize = 32 << 20;

pub fn write(streams: &[Profile], out: &mut impl Write) -> io::Result<()> {
    let (mut frames, mut tree) = (Interner::default(), Tree::default());
    let ends = streams.iter().map(|profile| {
        profile.graft(&mut tree, |_, line| {
            let function = profile.function(line);
            Some(frames.intern((&*function.name, line.file.clone(), profile.library(function))))
        })
    });
    let ends: Vec<_> = ends.collect();
    let frames = frames.iter().map(|(name, file, library)| {
        let mut frame = json!({ "name": printable(name) });
        if let Some(file) = file.as_deref().or((!library.is_empty()).then_some(library)) {
            frame["file"] = printable(file).into();
        }
        frame
    });
    write!(
        out,
        r#"{{"$schema":"https://www.speedscope.app/file-format-schema.json","exporter":"stackpulse","name":{},"shared":{{"frames":{}}},"profiles":["#,
        json!(title(streams)),
        frames.collect::<Value>(),
    )?;

    let mut texts = StackTexts { tree: &tree, cache: FxHashMap::default(), room: CACHE_LEN };
    let sampled = streams.iter().zip(&ends).filter(|(profile, _)| !profile.entries.is_empty());
    write_list(out, sampled, |out, (profile, ends)| {
        let unit = match &profile.measure {
            measure if measure.is_time() || is_size(measure) => &measure.unit,
            _ => "none",
        };
        let threads = profile.sum_by(|entry| Some(entry.context.thread));
        write_list(out, threads, |out, (index, total)| {
            let (thread, threads) = (&profile.threads[index as usize], [index]);
            let runs = runs(profile, &threads, ends);
            write!(
                out,
                r#"{{"type":"sampled","name":{},"unit":"{unit}","startValue":0,"endValue":{},"samples":["#,
                json!(track_name(streams, profile, &format!("{} ({})", thread.name, thread.tid))),
                total.weight,
            )?;
            write_list(out, runs.clone(), |out, (stack, _)| texts.write(stack, out))?;
            out.write_all(br#"],"weights":["#)?;
            write_list(out, runs, |out, (_, weight)| Ok(serde_json::to_writer(out, &weight)?))?;
            out.write_all(b"]}")
        })
    })?;
    out.write_all(b"]}\n")
}

/// The threads' stacks and their weights in time order. Repeats of a stack are summed.
fn runs(
    profile: &Profile,
    threads: &[u32],
    ends: &[Option<u32>],
) -> impl Iterator<Item = (u32, u64)> + Clone {
    let samples = profile.timeline.samples(threads).filter_map(|event| {
        Some((ends[profile.entries[event.entry as usize].context.stack as usize]?, event.weight))
    });
    let mut samples = samples.peekable();
    std::iter::from_fn(move || {
        let (stack, mut sum) = samples.next()?;
        while let Some((_, weight)) = samples.next_if(|next| next.0 == stack) {
            sum = sum.saturating_add(weight);
        }
        Some((stack, sum))
    })
}

fn write_list<T, W: Write>(
    out: &mut W,
    items: impl IntoIterator<Item = T>,
    mut write: impl FnMut(&mut W, T) -> io::Result<()>,
) -> io::Result<()> {
    items.into_iter().enumerate().try_for_each(|(index, item)| {
        if index > 0 {
            out.write_all(b",")?;
        }
        write(out, item)
    })
}

/// The format spells out the whole stack of every sample.
struct StackTexts<'a> {
    tree: &'a Tree<u32>,
    cache: FxHashMap<u32, Box<[u8]>>,
    room: usize,
}

impl StackTexts<'_> {
    fn write(&mut self, stack: u32, out: &mut impl Write) -> io::Result<()> {
        if let Some(text) = self.cache.get(&stack) {
            return out.write_all(text);
        }
        let mut frames: Vec<u32> = self.tree.path(stack).collect();
        frames.reverse();
        let text = serde_json::to_vec(&frames)?;
        out.write_all(&text)?;
        if let Some(room) = self.room.checked_sub(text.len()) {
            self.room = room;
            self.cache.insert(stack, text.into());
        }
        Ok(())
    }
}
