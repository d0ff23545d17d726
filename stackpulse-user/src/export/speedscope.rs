//! speedscope's JSON: for each thread, its samples in time order.

use std::io::{self, Write};

use serde_json::{Value, json};

use crate::model::printable;
use crate::profile::{Interner, Profile, Tree};

/// How much text of stacks is kept to be written again.
const CACHE_LEN: usize = 128 << 20;

pub fn write(profile: &Profile, out: &mut impl Write) -> io::Result<()> {
    let (mut frames, mut tree) = (Interner::default(), Tree::default());
    let ends =
        profile.graft(&mut tree, |_, line| Some(frames.intern((line.function, line.file.clone()))));
    let frames = frames.iter().map(|(function, file)| {
        let mut frame = json!({ "name": printable(&profile.functions[*function as usize].name) });
        if let Some(file) = file {
            frame["file"] = printable(file).into();
        }
        frame
    });
    write!(
        out,
        r#"{{"$schema":"https://www.speedscope.app/file-format-schema.json","exporter":"stackpulse","name":{},"shared":{{"frames":{}}},"profiles":["#,
        json!(printable(&format!("{} ({})", profile.title(), profile.measure))),
        frames.collect::<Value>(),
    )?;

    // For each thread, its runs of one stack.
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

    let unit = if profile.measure.is_time() { "nanoseconds" } else { "none" };
    let mut texts = StackTexts { tree: &tree, cache: vec![None; tree.len()], room: CACHE_LEN };
    let threads = profile.sum_by(|entry| Some(entry.context.thread));
    write_list(out, &threads, |out, &(index, total)| {
        let (thread, runs) = (&profile.threads[index as usize], &runs[index as usize]);
        write!(
            out,
            r#"{{"type":"sampled","name":{},"unit":"{unit}","startValue":0,"endValue":{},"samples":["#,
            json!(format!("{} ({})", printable(&thread.name), thread.tid)),
            total.weight,
        )?;
        write_list(out, runs, |out, &(stack, _)| texts.write(stack, out))?;
        out.write_all(br#"],"weights":["#)?;
        write_list(out, runs, |out, (_, weight)| Ok(serde_json::to_writer(out, weight)?))?;
        out.write_all(b"]}")
    })?;
    out.write_all(b"]}\n")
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
