//! A method, a block or any other piece of Ruby code, named as backtraces name it from 3.4 on.

use std::sync::Arc;

use stackpulse_common::runtime::interpreter::Link;
use stackpulse_common::runtime::ruby::{Layout, SINGLETON};

use super::lines::Lines;
use crate::model::{Language, Symbol};
use crate::runtime::interpreter::{Description, Text};

pub struct Code {
    name: Arc<str>,
    /// A method in C has none.
    file: Option<Arc<str>>,
    first_line: u32,
    lines: Lines,
}

impl Code {
    pub fn new(link: &Link, texts: [Text<'_>; 5], layout: &Layout) -> Option<Self> {
        // A page of the target may be absent now, and there for the next sample.
        if texts.iter().any(|text| text.unit == 0) || texts[0].bytes.is_empty() {
            return None;
        }
        let [label, class, file, entries, index] = texts.map(|text| text.bytes);
        let [label, class, file] = [label, class, file].map(String::from_utf8_lossy);
        let in_c = link.anchor != 0;
        Some(Self {
            name: qualified(&label, in_c, &class, link.detail == SINGLETON).into(),
            file: (!in_c).then(|| file.into()),
            first_line: link.first_line,
            lines: Lines::new(entries, layout.line_size.into(), index),
        })
    }
}

/// Puts the class before the method's name, which ends the label: `block in Shop#sell`.
fn qualified(label: &str, in_c: bool, class: &str, is_singleton: bool) -> String {
    // An anonymous class has no path, or one with its address.
    if class.is_empty() || class.starts_with('#') {
        return label.into();
    }
    let start = label.rfind(" in ").filter(|_| !in_c).map_or(0, |at| at + " in ".len());
    let (blocks, method) = label.split_at(start);
    format!("{blocks}{class}{}{method}", if is_singleton { '.' } else { '#' })
}

impl Description for Code {
    const IMAGE: &str = Language::Ruby.image();

    fn symbol(&self, instruction: i32) -> Symbol {
        let line = usize::try_from(instruction).ok().and_then(|place| self.lines.at(place));
        Symbol {
            file: self.file.clone(),
            line: line.unwrap_or(0),
            start_line: self.first_line,
            ..Symbol::named(self.name.clone())
        }
    }

    fn bytes(&self) -> usize {
        self.name.len() + self.file.as_ref().map_or(0, |file| file.len()) + self.lines.bytes()
    }
}
