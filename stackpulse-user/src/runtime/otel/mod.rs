//! OpenTelemetry's contexts. They add no frame, but say which service a process is, and in which
//! span each thread. BPF copies a thread's record, and the process's context names its attributes.

mod process;

use std::sync::Arc;

use stackpulse_common::FromBytes;
use stackpulse_common::runtime::Kinds;
use stackpulse_common::runtime::interpreter::ThreadLocal;
use stackpulse_common::runtime::otel::SpanHead;

use super::interface::{
    BpfSettings, Environment, FileFact, Instance, Label, Loader, Mapped, Runtime, ThreadIds,
};
use super::interpreter::ThreadVariable;
use super::target::OpenTarget;
use crate::model::{SpanIds, UserContext};
use crate::symbolize::CodeFile;
use crate::sys::clock;
use crate::sys::worker::{Caller, Lane, Task, Unready};
pub use process::ProcessContext;

pub const RUNTIME: Runtime = Runtime { inspect, start };

pub const THREAD_VARIABLE: &str = "otel_thread_ctx_v1";
/// A key that the process does not name is asked for again at this interval.
const ASK_AGAIN_NS: u64 = 1_000_000_000;

struct Publisher(ThreadVariable);

fn inspect(file: &CodeFile) -> Option<FileFact> {
    let elf = file.elf.as_deref().filter(|elf| elf.segment(object::elf::PT_TLS).is_some())?;
    let [offset] = elf.may_export(THREAD_VARIABLE).then(|| elf.addresses_of([THREAD_VARIABLE]))?;
    Some(Arc::new(Publisher(ThreadVariable::new(elf, offset?.0)?)))
}

#[expect(clippy::unnecessary_wraps, reason = "every runtime has this signature")]
fn start(environment: &Environment<'_>) -> Option<Box<dyn Loader>> {
    Some(Box::new(Tools {
        caller: environment.caller.clone(),
        open: environment.open_target.clone(),
    }))
}

#[derive(Clone)]
struct Tools {
    caller: Caller,
    open: OpenTarget,
}

impl Tools {
    fn instance(&self, pid: u32, variable: ThreadLocal) -> Box<dyn Instance> {
        let (context, asked_ns, reading) = Default::default();
        Box::new(Spans { tools: self.clone(), pid, variable, context, asked_ns, reading })
    }
}

impl Loader for Tools {
    fn attach(&self, by: ThreadIds, mapped: Mapped<'_>) -> Option<Box<dyn Instance>> {
        let Mapped::File { facts, bias, .. } = mapped else { return None };
        Some(self.instance(by.pid, facts.get::<Publisher>()?.0.loaded(bias)))
    }
}

struct Spans {
    tools: Tools,
    pid: u32,
    variable: ThreadLocal,
    context: ProcessContext,
    /// By the highest index that was then unknown, when the context was last read.
    asked_ns: Option<(u8, u64)>,
    reading: Option<Task<Option<ProcessContext>>>,
}

impl Spans {
    /// A process adds keys as it meets them.
    fn learn_key(&mut self, index: u8) -> Result<(), Unready> {
        let now_ns = clock::monotonic();
        let read = match Caller::collect(&mut self.reading)? {
            Some(read) => read,
            None if self
                .asked_ns
                .is_some_and(|(asked, at_ns)| index <= asked && now_ns < at_ns + ASK_AGAIN_NS) =>
            {
                return Ok(());
            }
            None => {
                let (open, pid) = (self.tools.open.clone(), self.pid);
                let known = Some(self.context.address).filter(|&address| address != 0);
                let read = move || ProcessContext::read(&*open(pid, pid).ok()?, known);
                self.tools.caller.call(&mut self.reading, Lane::Process(pid), read)?
            }
        };
        self.asked_ns = Some((index, now_ns));
        if let Some(context) = read {
            self.context = context;
        }
        Ok(())
    }
}

/// Each key's index, and its value.
fn attributes(mut bytes: &[u8]) -> impl Iterator<Item = (u8, &[u8])> {
    std::iter::from_fn(move || {
        let [index, len] = <[u8; 2]>::take(&mut bytes)?;
        Some((index, bytes.split_off(..usize::from(len))?))
    })
}

impl Instance for Spans {
    fn fork(&mut self, pid: u32, _time_ns: u64) -> Box<dyn Instance> {
        self.tools.instance(pid, self.variable)
    }

    fn configure(&self, settings: &mut BpfSettings) {
        settings.kinds |= Kinds::OTEL;
        settings.otel = self.variable;
    }

    fn labels(&mut self, context: &UserContext<'_>, out: &mut Vec<Label>) -> Result<(), Unready> {
        let mut bytes = context.span;
        let Some(head) = SpanHead::take(&mut bytes).filter(|head| head.valid == 1) else {
            return Ok(());
        };
        let bytes = bytes.get(..head.attributes_len.into()).unwrap_or_default();
        let highest = attributes(bytes).map(|(index, _)| index).max();
        if let Some(index) = highest.filter(|&index| usize::from(index) >= self.context.keys.len())
        {
            self.learn_key(index)?;
        }
        out.extend(attributes(bytes).filter_map(|(index, value)| {
            let key = self.context.keys.get(usize::from(index))?;
            Some((key.clone(), String::from_utf8_lossy(value).into()))
        }));
        if head.trace_id != [0; 16] {
            let ids = SpanIds { trace: head.trace_id, span: head.span_id };
            out.extend(ids.labels().map(|(key, id)| (key.into(), id.into())));
        }
        Ok(())
    }

    /// Keys can only be named while the process lives.
    fn is_urgent(&self) -> bool {
        self.asked_ns.is_none()
    }
}
