//! The parser of either kind of file.

use super::index::Code;
use super::jitdump::JitDump;
use super::perf_map::PerfMap;
use super::record::{Item, Kind, Record, text};

#[derive(Clone)]
pub enum Parser {
    PerfMap(PerfMap),
    JitDump(JitDump),
}

impl Parser {
    /// Takes an item from the start of `bytes`, unless that is not yet whole.
    pub fn next<'a>(&mut self, bytes: &mut &'a [u8]) -> Option<Item<'a>> {
        match self {
            Self::PerfMap(parser) => parser.next(bytes),
            Self::JitDump(parser) => parser.next(bytes),
        }
    }

    /// Whether the next item depends on none before it, but the file's header.
    pub fn is_between_records(&self) -> bool {
        match self {
            Self::PerfMap(parser) => parser.is_between_records(),
            Self::JitDump(parser) => parser.is_between_records(),
        }
    }

    /// One for the start of the file.
    pub fn rewound(&self) -> Self {
        match self {
            Self::PerfMap(_) => Self::PerfMap(PerfMap::default()),
            Self::JitDump(_) => Self::JitDump(JitDump::default()),
        }
    }

    /// One for any place between two records of the same file.
    pub fn resumed(&self) -> Self {
        match self {
            Self::PerfMap(_) => self.rewound(),
            Self::JitDump(parser) => Self::JitDump(parser.resumed()),
        }
    }

    /// `None` for a move.
    pub fn code(&self, record: Record<'_>) -> Option<Code> {
        let Kind::Load { name, lines, eh_frame } = record.kind else { return None };
        Some(match self {
            Self::PerfMap(_) => Code::Function { name: text(name), lines: None, unwinding: None },
            Self::JitDump(parser) => parser.code(&record.range, text(name), lines, eh_frame),
        })
    }
}
