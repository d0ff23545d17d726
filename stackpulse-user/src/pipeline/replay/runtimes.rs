//! Runtimes whose frames are not the native ones.

use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use stackpulse_common::runtime::Kinds;
use stackpulse_common::runtime::interpreter::{ChainHead, Link, LinkFlags, Text};

use super::player::{Player, ReplayHost};
use super::trace::{Instant, Trace};
use crate::model::{ElfAddress, FrameId, FrameKind, LoadBias, Symbol};
use crate::runtime::interface::{
    FileFact, FrameSink, Instance, Loader, Location, Mapped, Runtime, ThreadIds,
};
use crate::symbolize::CodeFile;
use crate::sys::worker::Unready;
use crate::unwind::{Machine, Step, Table};

const RBX: u8 = 3;
const NAME_LASTS_NS: u64 = 3_000_000_000;

/// The runtime of the scene `machine`, whose method `N` has the method `N + 10` inlined into it.
const TOY: Runtime = Runtime { inspect, start: |_| Some(Box::new(ToyLoader)) };

struct ToyFile {
    interpreter: Range<ElfAddress>,
    table: Table,
}

fn inspect(file: &CodeFile) -> Option<FileFact> {
    let elf = file.elf.clone()?;
    let start = elf.addresses_of(["run_method"])[0]?;
    let interpreter = start..start + elf.symbol(start)?.size?;
    Some(Arc::new(ToyFile { interpreter, table: Table::new(elf)? }))
}

struct ToyLoader;

impl Loader for ToyLoader {
    fn attach(&self, _by: ThreadIds, mapped: Mapped<'_>) -> Option<Box<dyn Instance>> {
        let Mapped::File { facts, bias, .. } = mapped else { return None };
        Some(Box::new(Toy(facts.get()?, bias)))
    }
}

struct Toy(Arc<ToyFile>, LoadBias);

impl Instance for Toy {
    fn fork(&mut self, _pid: u32, _time_ns: u64) -> Box<dyn Instance> {
        Box::new(Self(self.0.clone(), self.1))
    }

    fn names_threads(&self) -> bool {
        true
    }

    /// It has none at first, then one, then another, and none when it has ended.
    fn thread_name(&mut self, _: ThreadIds, time_ns: u64) -> Result<Option<Arc<str>>, Unready> {
        let names = [None, Some("a name of more than 15 bytes"), Some("renamed"), None];
        Ok(names[(time_ns / NAME_LASTS_NS) as usize].map(Arc::from))
    }

    fn step(
        &mut self,
        at: Location,
        machine: &mut Machine<'_>,
        out: &mut Vec<FrameId>,
        sink: &mut dyn FrameSink,
    ) -> Result<Option<Rc<Step>>, Unready> {
        let address = self.1.to_elf(at.pc);
        if !(at.is_return && self.0.interpreter.contains(&address)) {
            return Ok(None);
        }
        let method = machine.get(RBX).unwrap();
        for method in [method + 10, method] {
            let frame = sink.add(FrameKind::Interpreted, "[toy]", method, false);
            sink.set_name(frame, Symbol::named(format!("method{method}")), None);
            out.push(frame);
        }
        Ok(Some(Rc::new(self.0.table.compile(address, true, &|| None).step)))
    }
}

/// The first instant of the deepest call.
fn deepest(trace: &Trace) -> &Instant {
    trace.instants.iter().rev().max_by_key(|instant| instant.calls.len()).unwrap()
}

#[test]
fn a_step_reads_the_copy_and_gives_several_frames_for_one_address() {
    let trace = Trace::record("machine", "-O2 -DMACHINE");
    let mut host = ReplayHost::new(&trace);
    host.runtimes = &[TOY];
    let mut player = Player::on(host, &trace);
    player.exec(1, &trace);
    player.sample(1, deepest(&trace), &[]);
    let stack = &player.end().stacks[0];
    let expected = ["main", "machine", "method2", "method12", "method1", "method11", "callee"];
    assert!(stack.truncation.is_none() && stack.names().ends_with(&expected), "{stack:?}");
}

#[test]
fn a_thread_has_its_runtimes_name_and_a_new_id_only_with_a_new_name() {
    let trace = Trace::record("machine", "-O2 -DMACHINE");
    let mut host = ReplayHost::new(&trace);
    host.runtimes = &[TOY];
    let mut player = Player::on(host, &trace);
    player.exec(1, &trace);
    for turn in 0..8 {
        player.time_ns = 1000 + turn * NAME_LASTS_NS / 2;
        player.sample(1, deepest(&trace), &[]);
    }
    let stacks = player.end().stacks;
    let mut threads: Vec<_> = stacks.iter().map(|it| (it.thread.0, &*it.thread_name)).collect();
    threads.dedup();
    assert_eq!(threads, [(0, ""), (1, "a name of more than 15 bytes"), (2, "renamed")]);
}

/// What BPF sends for a frame that it has not described before.
fn python_frame(name: &str, flags: LinkFlags, anchor: u64) -> Vec<u8> {
    let (key, flags) = (name.len() as u64, flags | LinkFlags::FUNCTION | LinkFlags::DESCRIBED);
    let link = Link { key, anchor, first_line: 1, flags, ..Link::default() };
    let mut bytes = bytemuck::bytes_of(&link).to_vec();
    for text in [name, "app.py", ""] {
        bytes.extend(bytemuck::bytes_of(&Text { len: text.len() as u32, unit: 1 }));
        bytes.extend(text.bytes());
        bytes.resize(bytes.len().next_multiple_of(8), 0);
    }
    bytes
}

#[test]
fn python_frames_stand_where_their_evaluator_was_called() {
    let trace = Trace::record("python", "-O2 -DPYTHON");
    let instant = deepest(&trace);
    // The word below a return address belongs to the frame that was called.
    let [outer, inner] = [0, 3].map(|call| instant.calls[call].1 - 8);
    let end = Link { flags: LinkFlags::END, ..Link::default() };
    let collected = [
        bytemuck::bytes_of(&ChainHead { runtime: Kinds::PYTHON, state: 0 }).into(),
        python_frame("key", LinkFlags::ENTRY, inner),
        python_frame("order", LinkFlags::empty(), 0),
        python_frame("<module>", LinkFlags::ENTRY, outer),
        bytemuck::bytes_of(&end).into(),
    ];
    let mut player = Player::new(&trace);
    player.exec(1, &trace);
    player.sample(1, instant, &collected.concat());
    let stack = &player.end().stacks[0];
    let expected = ["main", "python", "<module>", "order", "builtin_sorted", "key", "callee"];
    assert!(stack.truncation.is_none() && stack.names().ends_with(&expected), "{stack:?}");
}
