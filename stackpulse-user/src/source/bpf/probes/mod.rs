//! Probes in the targets' code, for any trigger. A trigger says which programs they run, and its
//! [`Finder`] says where they go.
//!
//! Files can hang and planting waits for the kernel, so that is the work of a thread of its own.

mod breakpoints;
mod catalog;
mod file;
mod interface;
mod planter;
mod search;
mod traps;

use std::io::{Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use aya_obj::generated::bpf_prog_type::BPF_PROG_TYPE_KPROBE;
use stackpulse_common::probe::Offsets;

pub use file::TargetFile;
pub use interface::{Finder, Found, Handler, Outbox, Site, Switch};
pub use search::named as files_named;
pub use traps::Traps;

use super::error::{During, Error};
use super::samplers::Sampler;
use super::targets::Targets;
use crate::model::{Event, LossReason};
use crate::sys::btf::Btf;
use crate::sys::limits::{Priority, READER_NICENESS};
use interface::{Message, Request, SwitchState};
use planter::Planter;

const MAX_MESSAGES: usize = 4096;
const SWEEP_EVERY: Duration = Duration::from_secs(1);

/// Without a request it has no thread, and does nothing.
#[derive(Default)]
pub struct Probes {
    pub outbox: Outbox,
    traps: Option<Traps>,
    requests: Vec<Request>,
    sender: Option<SyncSender<Message>>,
    inbox: Option<Receiver<Message>>,
    execs: Option<SyncSender<(u32, u64)>>,
    flags: Arc<Flags>,
    /// Before the start with the processes to start in, and after the stop.
    planter: Option<(Planter, Vec<u32>)>,
    thread: Option<JoinHandle<Planter>>,
    /// Our end of the socket at which a command waits for its probes.
    gate: Option<Arc<UnixStream>>,
}

#[derive(Default)]
struct Flags {
    has_lost: AtomicBool,
    must_stop: AtomicBool,
}

impl Probes {
    pub fn add(&mut self, finder: Arc<dyn Finder>, handlers: Vec<Handler>) -> Switch {
        let sender = self.sender.get_or_insert_with(|| {
            let (sender, inbox) = sync_channel(MAX_MESSAGES);
            self.inbox = Some(inbox);
            sender
        });
        let state = Arc::new(SwitchState { is_wanted: true.into(), is_on: true.into() });
        self.requests.push(Request { finder, handlers, switch: state.clone() });
        Switch { state, inbox: sender.clone() }
    }

    /// Tells one trigger which targets have begun another program, and when.
    pub fn execs(&mut self) -> Receiver<(u32, u64)> {
        let (sender, execs) = sync_channel(MAX_MESSAGES);
        self.execs = Some(sender);
        execs
    }

    /// If there are probes, has the other `samplers` notice a thread that is on its way through one.
    pub(super) fn warn_samplers(&mut self, samplers: &mut [Sampler], btf: &Btf) -> Option<Traps> {
        self.sender.as_ref()?;
        let stepping = Offsets {
            task_utask: btf.offset("task_struct.utask")?,
            utask_vaddr: btf.offset("uprobe_task.vaddr")?,
            utask_xol_vaddr: btf.offset("uprobe_task.xol_vaddr")?,
        };
        let others =
            samplers.iter_mut().filter(|it| it.program.kind.kind != BPF_PROG_TYPE_KPROBE as u32);
        others.for_each(|sampler| sampler.config.stepping = stepping);
        Some(self.traps.insert(Traps::default()).clone())
    }

    /// Finds the probes' places, for the targets that run and for the `program` of one that will.
    pub(super) fn prepare(
        &mut self,
        targets: &Arc<Targets>,
        pids: &[u32],
        program: Option<&Path>,
    ) -> Result<(), Error> {
        if self.requests.is_empty() {
            return Ok(());
        }
        let requests = std::mem::take(&mut self.requests);
        let mut planter = Planter::new(
            requests,
            targets.clone(),
            self.outbox.clone(),
            self.traps.take().unwrap_or_default(),
        )
        .map_err(Error::Probe)?;
        planter.prepare(pids, program).map_err(Error::Probe)?;
        self.planter = Some((planter, pids.into()));
        if program.is_some() {
            self.gate = Some(targets.hold_next_command().during("create a socket")?.into());
        }
        Ok(())
    }

    /// When it returns, the targets that ran before have their probes.
    pub(super) fn start(&mut self) -> Result<(), Error> {
        let Some(((mut planter, pids), inbox)) = self.planter.take().zip(self.inbox.take()) else {
            return Ok(());
        };
        planter.start(&pids).map_err(Error::Probe)?;
        let (gate, flags) = (self.gate.clone(), self.flags.clone());
        let work = move || {
            // A busy target must not keep its probes for longer than they are wanted.
            let _priority = Priority::raise(READER_NICENESS);
            gate.inspect(|gate| admit(gate, &mut planter));
            follow(&mut planter, &inbox, &flags);
            planter
        };
        let thread = std::thread::Builder::new().name("planter".into()).spawn(work);
        self.thread = Some(thread.during("start a thread")?);
        Ok(())
    }

    /// Takes note of the sideband's new `events`, and adds those of the outbox.
    pub(super) fn exchange(
        &self,
        now_ns: u64,
        targets: &Targets,
        events: &mut Vec<(u64, Event)>,
        known: usize,
    ) {
        let Some(sender) = &self.sender else { return };
        for (time_ns, event) in &events[known..] {
            let message = match *event {
                Event::Fork { pid, tid, .. } if pid == tid && targets.contains(pid) => {
                    Message::Process(pid)
                }
                Event::Exec { pid, .. } if targets.contains(pid) => {
                    let _ = self.execs.as_ref().map(|execs| execs.try_send((pid, *time_ns)));
                    Message::Process(pid)
                }
                Event::Map { pid, tid, ref region }
                    if region.file.inode != 0 && targets.contains(pid) =>
                {
                    Message::Map { tid, region: region.clone() }
                }
                Event::Lost { reason: LossReason::Sideband, .. } => {
                    self.flags.has_lost.store(true, SeqCst);
                    continue;
                }
                _ => continue,
            };
            self.flags.has_lost.fetch_or(sender.try_send(message).is_err(), SeqCst);
        }
        events.extend(self.outbox.take().into_iter().map(|event| (now_ns, event)));
    }

    /// When it returns, no breakpoint is left.
    pub(super) fn stop(&mut self) -> Result<(), Error> {
        let Some(thread) = self.thread.take() else { return Ok(()) };
        self.flags.must_stop.store(true, SeqCst);
        self.gate.take().inspect(|gate| drop(gate.shutdown(Shutdown::Both)));
        self.sender.as_ref().inspect(|sender| drop(sender.try_send(Message::Wake)));
        let planter = thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        self.planter.insert((planter, Vec::new())).0.stop().map_err(Error::Probe)
    }
}

impl Drop for Probes {
    fn drop(&mut self) {
        let _ = self.stop();
    }
}

/// Plants the probes for a command that waits before its `exec`, and lets it go on.
fn admit(mut gate: &UnixStream, planter: &mut Planter) {
    let mut pid = [0; 4];
    if gate.read_exact(&mut pid).is_ok() {
        let outcome = planter.plant_in(u32::from_ne_bytes(pid), true);
        planter.tolerate(outcome);
        let _ = gate.write_all(&[0]);
    }
}

fn follow(planter: &mut Planter, inbox: &Receiver<Message>, flags: &Flags) {
    let mut swept = Instant::now();
    while !flags.must_stop.load(SeqCst) {
        let first = inbox.recv_timeout(SWEEP_EVERY.saturating_sub(swept.elapsed()));
        first
            .into_iter()
            .chain(inbox.try_iter().take(MAX_MESSAGES))
            .for_each(|it| planter.handle(it));
        if swept.elapsed() >= SWEEP_EVERY {
            planter.sweep(flags.has_lost.swap(false, SeqCst));
            swept = Instant::now();
        }
        planter.catch_up();
    }
}
