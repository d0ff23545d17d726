//! speedscope's JSON: for each thread in each stream, its samples in time order.
//!
//! <https://github.com/jlfwong/speedscope/blob/main/src/lib/file-format-spec.ts>

use std::io::{self, Write};

use serde_json::{Value, json};

use super::title::{title, track_name};
use super::values::is_size;
use crate::model::printable;
use crate::profile::{Interner, Profile, Tree};

/// How much text of stacks is kept to be written again.
const CACHE_LEN: usize = 128 << 20;

pub fn write(streams: &[Profile], out: &mut impl Write) -> io::Result<()> {
    let (mut frames, mut tree) = (Interner::default(), Tree::default());
    let ends = streams.iter().map(|profile| {
        profile.graft(&mut tree, |_, line| {
            Some(frames.intern((profile.function(line).name.clone(), line.file.clone())))
        })
    });
    let ends: Vec<_> = ends.collect();
    let frames = frames.iter().map(|(name, file)| {
        let mut frame = json!({ "name": printable(name) });
        if let Some(file) = file {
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

    let mut texts = StackTexts { tree: &tree, cache: vec![None; tree.len()], room: CACHE_LEN };
    let sampled = streams.iter().zip(&ends).filter(|(profile, _)| !profile.entries.is_empty());
    write_list(out, &sampled.collect::<Vec<_>>(), |out, &(profile, ends)| {
        let unit = match &profile.measure {
            measure if measure.is_time() || is_size(measure) => &measure.unit,
            _ => "none",
        };
        let runs = runs(profile, ends);
        let threads = profile.sum_by(|entry| Some(entry.context.thread));
        write_list(out, &threads, |out, &(index, total)| {
            let (thread, runs) = (&profile.threads[index as usize], &runs[index as usize]);
            write!(
                out,
                r#"{{"type":"sampled","name":{},"unit":"{unit}","startValue":0,"endValue":{},"samples":["#,
                json!(track_name(streams, profile, &format!("{} ({})", thread.name, thread.tid))),
                total.weight,
            )?;
            write_list(out, runs, |out, &(stack, _)| texts.write(stack, out))?;
            out.write_all(br#"],"weights":["#)?;
            write_list(out, runs, |out, (_, weight)| Ok(serde_json::to_writer(out, weight)?))?;
            out.write_all(b"]}")
        })
    })?;
    out.write_all(b"]}\n")
}

/// For each thread, its stacks and their weights in time order. Repeats of a stack are summed.
fn runs(profile: &Profile, ends: &[Option<u32>]) -> Vec<Vec<(u32, u64)>> {
    let mut runs = vec![Vec::<(u32, u64)>::new(); profile.threads.len()];
    for event in &profile.timeline.events {
        let context = profile.entries[event.entry as usize].context;
        let runs = &mut runs[context.thread as usize];
        match (runs.last_mut(), ends[context.stack as usize]) {
            (Some((last, sum)), Some(stack)) if *last == stack => {
                *sum = sum.saturating_add(event.weight);
            }
            (_, stack) => runs.extend(stack.map(|stack| (stack, event.weight))),
        }
    }
    runs
}

fn write_list<T, W: Write>(
    out: &mut W,
    items: &[T],
    mut write: impl FnMut(&mut W, &T) -> io::Result<()>,
) -> io::Result<()> {
    items.iter().enumerate().try_for_each(|(index, item)| {
        if index > 0 {
            out.write_all(b",")?;
        }
        write(out, item)
    })
}

/// The format spells out the whole stack of every sample.
struct StackTexts<'a> {
    tree: &'a Tree<u32>,
    cache: Vec<Option<Box<[u8]>>>,
    room: usize,
}

impl StackTexts<'_> {
    fn write(&mut self, stack: u32, out: &mut impl Write) -> io::Result<()> {
        if let Some(text) = &self.cache[stack as usize] {
            return out.write_all(text);
        }
        let mut frames: Vec<u32> = self.tree.path(stack).collect();
        frames.reverse();
        let text = serde_json::to_vec(&frames)?;
        out.write_all(&text)?;
        if let Some(room) = self.room.checked_sub(text.len()) {
            (self.room, self.cache[stack as usize]) = (room, Some(text.into()));
        }
        Ok(())
    }
}
