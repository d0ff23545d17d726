//! A script's name, and where its lines start. Its text is not kept.

use std::sync::Arc;

use percent_encoding::percent_decode_str;
use stackpulse_common::runtime::v8::SCRIPT_SOURCE;

use super::heap::{Characters, Heap};
use crate::runtime::memory::Memory;
use crate::runtime::source_map::{DATA_URL, Original, SourceMap, SourceMaps};
use crate::runtime::target::Target;

const NAME: u64 = 16;
/// Where the script starts in its file. The column follows it.
const FIRST_LINE: u64 = 24;
const MAX_NAME: u64 = 4096;
/// In characters. Beyond this a script has no lines, and no map that it holds itself.
const MAX_TEXT: u64 = 64 << 20;
const MAX_LINES: usize = 4 << 20;

pub struct Script {
    pub path: Arc<str>,
    /// In UTF-16 units. Empty if the text could not be read.
    line_starts: Box<[u32]>,
    first_line: i32,
    first_column: i32,
    map: Option<Arc<SourceMap>>,
}

impl Script {
    pub fn read(
        (heap, target): (&Heap<'_>, &dyn Target),
        script: u64,
        maps: &mut SourceMaps,
    ) -> Option<Self> {
        let url = heap.layout.version.script_url;
        for field in [NAME, url, url + 8] {
            heap.word(script, field).filter(|&it| it == 0 || heap.type_of(it).is_some())?;
        }
        let text =
            |offset| heap.text(heap.word(script, offset)?, MAX_NAME).filter(|it| !it.is_empty());
        let name = text(url).or_else(|| text(NAME)).unwrap_or_else(|| "<anonymous>".into());
        let path = match name.strip_prefix("file://") {
            Some(path) => percent_decode_str(path).decode_utf8_lossy().into(),
            None if name.starts_with("data:") => DATA_URL.into(),
            None => Arc::from(name),
        };
        // The text has a budget of its own.
        let memory = Memory::with_budget(target, 5 * MAX_TEXT as usize);
        let (own, source) =
            (Heap { memory, layout: heap.layout }, heap.word(script, SCRIPT_SOURCE)?);
        // During a collection, a string may have moved before the pointer to it is changed. That passes.
        let has_text = heap.is_string(source)? && !heap.is_hidden_text(source)?;
        let line_starts = if has_text { line_starts(&own, source)? } else { Box::default() };
        let len = if has_text { heap.string_len(source)? } else { 0 };
        let map_url = heap.word(script, url + 8).and_then(|url| own.text(url, MAX_TEXT));
        // A new script's text is a young object, and may have moved while it was read.
        (Memory::new(target).u64(script - 1 + SCRIPT_SOURCE)? == source).then_some(())?;
        Some(Self {
            map: map_url.and_then(|url| {
                maps.load(target, (&path, len), &format!("sourceMappingURL={url}"))
            }),
            path,
            line_starts,
            first_line: heap.smi(script, FIRST_LINE)?,
            first_column: heap.smi(script, FIRST_LINE + 8)?,
        })
    }

    pub fn bytes(&self) -> usize {
        // A map that is shared comes from a file, and is read only once.
        let own_map = self.map.as_ref().filter(|map| Arc::strong_count(map) == 1);
        size_of::<Self>()
            + size_of_val(&*self.line_starts)
            + self.path.len()
            + own_map.map_or(0, |map| map.bytes())
    }

    /// The line and the column of an offset in the text, both from 0.
    pub fn place(&self, offset: u32) -> Option<(u32, u32)> {
        let line = self.line_starts.partition_point(|&start| start <= offset).checked_sub(1)?;
        let indent = if line == 0 { self.first_column } else { 0 };
        let column = (offset - self.line_starts[line]).saturating_add_signed(indent);
        Some(((line as u32).saturating_add_signed(self.first_line), column))
    }

    /// What the script's source map says of an offset.
    pub fn original(&self, offset: u32) -> Option<Original> {
        let (line, column) = self.place(offset)?;
        self.map.as_ref()?.original(line, column)
    }
}

fn line_starts(heap: &Heap<'_>, source: u64) -> Option<Box<[u32]>> {
    let mut lines = Lines { starts: vec![0], len: 0, after_return: None };
    heap.each_piece(source, MAX_TEXT, |piece| match piece {
        Characters::Latin1(bytes) => lines.add(bytes.iter().copied().map(u16::from)),
        Characters::Utf16(pairs) => lines.add(pairs.iter().copied().map(u16::from_le_bytes)),
    })?;
    let is_whole = u64::from(lines.len) < MAX_TEXT && lines.starts.len() < MAX_LINES;
    Some(if is_whole { lines.starts.into() } else { Box::default() })
}

struct Lines {
    starts: Vec<u32>,
    len: u32,
    /// The offset that follows the last carriage return.
    after_return: Option<u32>,
}

impl Lines {
    /// <https://tc39.es/ecma262/#sec-line-terminators>
    fn add(&mut self, units: impl ExactSizeIterator<Item = u16>) {
        let start = self.len;
        self.len += units.len() as u32;
        let ends =
            (start..).zip(units).filter(|(_, unit)| matches!(unit, 10 | 13 | 0x2028 | 0x2029));
        for (offset, unit) in ends.take(MAX_LINES.saturating_sub(self.starts.len())) {
            if unit == 10 && self.after_return == Some(offset) {
                self.starts.pop();
            }
            self.after_return = (unit == 13).then_some(offset + 1);
            self.starts.push(offset + 1);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_end_as_the_language_says_wherever_the_text_is_split() {
        let text: Vec<u16> = "a\r\nb\rc\n\n😀\u{2028}d".encode_utf16().collect();
        for split in 0..text.len() {
            let mut lines = Lines { starts: vec![0], len: 0, after_return: None };
            [&text[..split], &text[split..]].iter().for_each(|it| lines.add(it.iter().copied()));
            assert_eq!(lines.starts, [0, 3, 5, 7, 8, 11]);
        }
    }
}
