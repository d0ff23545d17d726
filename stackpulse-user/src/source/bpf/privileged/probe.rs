//! A trigger whose program can be interrupted and preempted: a uprobe on a function of the test.

use std::hint::black_box;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::sync::{Mutex, MutexGuard};

use aya_obj::generated::bpf_prog_type::BPF_PROG_TYPE_KPROBE;
use perf_event_open_sys::bindings::{PERF_FLAG_FD_CLOEXEC, perf_event_attr};
use perf_event_open_sys::{ioctls, perf_event_open};

use crate::model::{RawSample, UserStack};
use crate::source::bpf::Error;
use crate::source::bpf::object::Hook;
use crate::source::bpf::parse::SampleMeta;
use crate::source::bpf::rings::Record;
use crate::source::bpf::triggers::{Context, Loaded, Needs, Output, Setup, Trigger};
use crate::sys::procfs;
use crate::sys::sync::lock;

/// Several pages, so that the program spends most of its time in the middle of a record.
type Pattern = [u64; 2000];
/// DWARF's numbers for the registers of the first two arguments.
const ARGUMENTS: [usize; 2] = if cfg!(target_arch = "x86_64") { [5, 4] } else { [0, 1] };

/// Tests that share a process share the probed function, so they take turns.
static IN_USE: Mutex<()> = Mutex::new(());

#[inline(never)]
extern "C" fn probed(token: u64, pattern: &Pattern) {
    black_box((token, pattern));
}

/// Fires the probe once, with `token` in a register and all over the stack.
#[inline(never)]
pub fn fire(token: u64) {
    let pattern: Pattern = [token; _];
    black_box(probed as extern "C" fn(_, &_))(token, &pattern);
}

/// The token of one of the probe's samples, which must be whole.
pub fn token_of(sample: &RawSample<'_>) -> u64 {
    let UserStack::Copied(context) = sample.user else { panic!("a sample has no stack") };
    assert_eq!((sample.pid, context.pc), (std::process::id(), probed as *const () as u64));
    let [token, address] = ARGUMENTS.map(|number| context.registers[number]);
    let [span] = context.memory else { panic!("a stack is in {} parts", context.memory.len()) };
    let pattern = &span.bytes[(address - span.address) as usize..][..size_of::<Pattern>()];
    assert!(pattern == bytemuck::bytes_of::<Pattern>(&[token; _]), "sample {token:#x} is torn");
    token
}

pub struct Probe;

impl Trigger for Probe {
    fn needs(&self) -> Needs {
        Needs { context: Context::Any, period_ns: 1_000_000, peak_rate: 1000, scans_threads: false }
    }

    fn load(&self, setup: &mut Setup<'_>) -> Result<Box<dyn Loaded>, Error> {
        let hook = Hook::Any(BPF_PROG_TYPE_KPROBE);
        let program = setup.load_with_sampler("on_event", "sample_event", hook)?;
        Ok(Box::new(LoadedProbe { program, event: None, _turn: lock(&IN_USE) }))
    }
}

struct LoadedProbe {
    program: OwnedFd,
    event: Option<OwnedFd>,
    _turn: MutexGuard<'static, ()>,
}

impl Loaded for LoadedProbe {
    fn start(&mut self) -> Result<(), Error> {
        let address = probed as *const () as u64;
        let regions = procfs::regions(std::process::id()).unwrap().unwrap();
        let region = regions.iter().find(|it| (it.start.0..it.end.0).contains(&address)).unwrap();
        let pmu = procfs::text("/sys/bus/event_source/devices/uprobe/type").unwrap();
        let mut attr = perf_event_attr::default();
        (attr.type_, attr.size) = (pmu.trim().parse().unwrap(), size_of_val(&attr) as u32);
        attr.uprobe_path = c"/proc/self/exe".as_ptr() as u64;
        attr.probe_offset = address - region.start.0 + region.offset.0;
        // SAFETY: `attr` is initialized and tells its own size. The event is for this process alone.
        let fd = unsafe { perf_event_open(&raw mut attr, 0, -1, -1, PERF_FLAG_FD_CLOEXEC.into()) };
        assert!(fd >= 0, "cannot open a uprobe: {}", io::Error::last_os_error());
        // SAFETY: the descriptor is new.
        self.event = Some(unsafe { OwnedFd::from_raw_fd(fd) });
        // SAFETY: the request takes a descriptor.
        assert_eq!(unsafe { ioctls::SET_BPF(fd, self.program.as_raw_fd() as u32) }, 0);
        Ok(())
    }

    fn stop(&mut self) {
        self.event = None;
    }

    fn read(&mut self, Record { time_ns, cpu, bytes, .. }: Record<'_>, output: &mut Output<'_>) {
        output.sample(bytes, SampleMeta::running(time_ns, cpu.unwrap(), 1));
    }
}
