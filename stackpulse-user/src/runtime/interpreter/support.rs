//! An interpreter's file is either a build that we can read, or the cause of a note.

use std::any::Any;
use std::sync::Arc;

use crate::model::LoadBias;
use crate::runtime::interface::{FileFact, FileFacts, FrameSink, Instance, Mapped};
use crate::symbolize::CodeFile;
use crate::sys::worker::Unready;

const NATIVE_ONLY: &str = "so it shows native frames only";

type Fact<B> = Result<Arc<B>, Unsupported>;

/// What [`attach`] looks for. The error says what the file is, as "an alpha of CPython 3.16", and
/// `needs` what would do, as "Python frames need CPython 3.10 to 3.15".
pub fn fact<B: Any + Send + Sync>(
    file: &CodeFile,
    build: Result<B, String>,
    needs: &str,
) -> FileFact {
    let path = file.path.display();
    let note = |what| format!("{path} is {what}, {NATIVE_ONLY}; {needs}");
    let fact: Fact<B> = build.map(Arc::new).map_err(|what| Unsupported(note(what)));
    Arc::new(fact)
}

/// Whether a recording's note says that the file at `path` is an interpreter that we cannot read.
pub fn is_unsupported(note: &str, path: &str) -> bool {
    note.strip_prefix(path)
        .is_some_and(|rest| rest.starts_with(" is ") && rest.contains(NATIVE_ONLY))
}

/// The instance for a process that has mapped a file with a [`fact`] about a `B`.
pub fn attach<B: Any + Send + Sync, I: Instance + 'static>(
    mapped: Mapped<'_>,
    new: impl FnOnce(Arc<B>, LoadBias) -> I,
) -> Option<Box<dyn Instance>> {
    let Mapped::File { facts, bias, .. } = mapped else { return None };
    Some(match &*facts.get::<Fact<B>>()? {
        Ok(build) => Box::new(new(build.clone(), bias)),
        Err(unsupported) => Box::new(unsupported.clone()),
    })
}

/// The build of a file with a [`fact`] about a `B` that we can read.
pub fn build_in<B: Any + Send + Sync>(facts: &FileFacts) -> Option<Arc<B>> {
    facts.get::<Fact<B>>()?.as_ref().as_ref().ok().cloned()
}

/// An interpreter that we cannot read, and the note that says so.
#[derive(Clone)]
struct Unsupported(String);

impl Instance for Unsupported {
    fn fork(&mut self, _pid: u32, _time_ns: u64) -> Box<dyn Instance> {
        Box::new(self.clone())
    }

    fn flush(&mut self, _now_ns: u64, sink: &mut dyn FrameSink) {
        sink.tell(self.0.clone());
    }

    fn finish(&mut self, sink: &mut dyn FrameSink) -> Result<(), Unready> {
        self.flush(0, sink);
        Ok(())
    }
}
