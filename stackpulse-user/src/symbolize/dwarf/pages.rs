//! One section, of which a large one is read a page at a time.

use std::cell::{OnceCell, RefCell};
use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use crate::elf::{self, Elf, Section};
use crate::symbolize::section_cache::{Entry, PAGE};
use crate::sys::budget::{self, Use};

/// Up to this size, one read of all costs less than a few of pages.
const MAX_WHOLE: u64 = 64 << 10;
/// The budget is asked for this many pages at once.
const GRANT: usize = 128;

pub enum Contents {
    Whole(Vec<u8>),
    Paged(Box<Pages>),
}

pub struct Pages {
    elf: Arc<Elf>,
    section: Section,
    len: usize,
    inflated: Option<Inflated>,
    table: Vec<OnceCell<Vec<u8>>>,
    /// The numbers of the pages that are in the table.
    held: RefCell<Vec<usize>>,
    /// The first reason for which a page could not be read.
    failure: RefCell<Option<elf::Error>>,
}

/// Where the pages of a compressed section come from.
struct Inflated {
    entry: Entry,
    /// It is open only while pages are held, since a recording may have thousands of files.
    file: OnceCell<Option<File>>,
    /// All of the contents, once the entry has failed or is gone. To make it again could push out another
    /// that is in use, and so on without end.
    whole: OnceCell<Option<Vec<u8>>>,
}

impl Contents {
    /// `None` for a section that must be read whole. `cache` is where a compressed one is inflated.
    pub fn paged(elf: &Arc<Elf>, section: &Section, cache: Option<&Path>) -> Option<Self> {
        let len = Some(elf.plain_len(section)).filter(|&len| len > MAX_WHOLE)? as usize;
        let mut inflated = None;
        if !elf.has_verbatim(section) {
            let entry = Entry::of(cache?, elf, section)?;
            let tell = |error: &_| log::debug!("{} is not cached: {error}", section.name);
            let file = entry.open().or_else(|| entry.make(elf, section).inspect_err(tell).ok())?;
            let file = Some(file).into();
            inflated = Some(Inflated { entry, file, whole: OnceCell::new() });
        }
        Some(Self::Paged(Box::new(Pages {
            elf: elf.clone(),
            section: section.clone(),
            len,
            inflated,
            table: vec![OnceCell::new(); len.div_ceil(PAGE)],
            held: RefCell::default(),
            failure: RefCell::default(),
        })))
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Whole(bytes) => bytes.len(),
            Self::Paged(pages) => pages.len,
        }
    }

    /// At least one of the bytes from `offset` on, which is below [`Self::len`].
    pub fn from(&self, offset: usize) -> Option<&[u8]> {
        match self {
            Self::Whole(bytes) => bytes.get(offset..),
            Self::Paged(pages) => pages.get(offset / PAGE)?.get(offset % PAGE..),
        }
    }

    /// Fills `buffer` from `offset` on, and holds no page for that. `last` is the caller's own page.
    pub fn peek(&self, offset: usize, buffer: &mut [u8], last: &mut LastPage) -> Option<()> {
        for (at, byte) in (offset..).zip(buffer) {
            *byte = match self {
                Self::Whole(bytes) => *bytes.get(at)?,
                Self::Paged(pages) if at < pages.len => {
                    if last.0.as_ref().is_none_or(|(number, _)| *number != at / PAGE) {
                        last.0 = Some((at / PAGE, pages.read(at / PAGE)?));
                    }
                    last.0.as_ref()?.1[at % PAGE]
                }
                Self::Paged(_) => return None,
            };
        }
        Some(())
    }

    /// The memory that it holds for good, and that which [`Self::release`] frees.
    pub fn bytes(&self) -> (usize, usize) {
        match self {
            Self::Whole(bytes) => (bytes.len(), 0),
            Self::Paged(pages) => {
                let whole = pages.inflated.as_ref().and_then(|it| it.whole.get()?.as_ref());
                let lasting = size_of_val(&pages.table[..]) + whole.map_or(0, Vec::len);
                (lasting, pages.held.borrow().len() * PAGE)
            }
        }
    }

    /// Drops the pages.
    pub fn release(&mut self) {
        let Self::Paged(pages) = self else { return };
        pages.held.get_mut().drain(..).for_each(|number| drop(pages.table[number].take()));
        if let Some(inflated) = &mut pages.inflated {
            inflated.file.take();
        }
    }

    /// Why a read has failed since the last call.
    pub fn take_failure(&self) -> Option<elf::Error> {
        if let Self::Paged(pages) = self { pages.failure.take() } else { None }
    }
}

/// For [`Contents::peek`].
#[derive(Default)]
pub struct LastPage(Option<(usize, Vec<u8>)>);

impl Pages {
    fn get(&self, number: usize) -> Option<&[u8]> {
        let cell = self.table.get(number)?;
        if cell.get().is_none() {
            let mut held = self.held.borrow_mut();
            if held.len() % GRANT == GRANT - 1 && !budget::grants(Use::Lines, GRANT * PAGE) {
                return self.noting(Err(elf::Error::OverBudget));
            }
            cell.set(self.read(number)?).ok()?;
            held.push(number);
        }
        cell.get().map(Vec::as_slice)
    }

    fn read(&self, number: usize) -> Option<Vec<u8>> {
        let Self { elf, section, .. } = self;
        let range = number * PAGE..self.len.min((number + 1) * PAGE);
        let Some(Inflated { entry, file, whole }) = &self.inflated else {
            return self.noting(elf.part_of(section, range.start as u64..range.end as u64));
        };
        if whole.get().is_none()
            && let Some(file) = file.get_or_init(|| entry.open())
            && let Some(page) = entry.page(file, number)
        {
            return Some(page);
        }
        if whole.get().is_none() && !budget::grants(Use::Lines, self.len) {
            return self.noting(Err(elf::Error::OverBudget));
        }
        let whole = whole.get_or_init(|| self.noting(elf.contents(section)));
        let page = whole.as_ref().and_then(|whole| whole.get(range));
        self.noting(page.map(Vec::from).ok_or(elf::Error::Corrupt("compressed data")))
    }

    fn noting<T>(&self, result: elf::Result<T>) -> Option<T> {
        result.map_err(|error| self.failure.replace(self.failure.take().or(Some(error)))).ok()
    }
}
