//! Stops real programs at many points, and compares our frames with those of elfutils.

use std::collections::HashSet;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashMap;
use rustix::process::{Pid, Signal, WaitOptions, kill_process, waitpid};

use super::{Code, Step, Table, walk};
use crate::elf::Elf;
use crate::model::{Abi, Region, RuntimeAddress, Span, UserContext};
use crate::sys::procfs;

/// How many different stacks a program must show.
const DISTINCT: usize = 30;
/// Stops gather at system calls, more so on some CPUs, so that may take many of them.
const MAX_STOPS: usize = 2000;

struct Target {
    child: Child,
    regions: Vec<Region>,
    files: FxHashMap<PathBuf, (Arc<Elf>, Table)>,
}

impl Drop for Target {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

impl Code for Target {
    type Frame = u64;

    fn at(
        &mut self,
        pc: RuntimeAddress,
        is_return: bool,
        _: &mut super::Machine<'_>,
    ) -> Option<(u64, Rc<Step>)> {
        let region = self.regions.iter().find(|it| (it.start..it.end).contains(&pc))?.clone();
        let len = region.size();
        if !self.files.contains_key(&region.path) {
            let elf = File::open(&region.path)
                .map_or_else(|_| Elf::from_bytes(self.read(region.start.0, len)), Elf::open);
            let elf = Arc::new(elf.ok()?);
            self.files.insert(region.path.clone(), (elf.clone(), Table::new(elf)?));
        }
        let (elf, table) = &self.files[&region.path];
        let bias = elf.bias(region.start, region.offset, len)?;
        Some((pc.0, table.compile(bias.to_elf(pc), is_return, &|| None).step.into()))
    }
}

impl Target {
    /// As much as is mapped.
    fn read(&self, address: u64, len: u64) -> Vec<u8> {
        let mut bytes = vec![0; len as usize];
        let memory = File::open(format!("/proc/{}/mem", self.child.id())).unwrap();
        let len = memory.read_at(&mut bytes, address).unwrap();
        bytes.truncate(len);
        bytes
    }

    /// The process must be stopped, and stays so.
    fn registers(&self) -> libc::user_regs_struct {
        let pid = self.child.id();
        // SAFETY: the structure holds only integers, and is what the request fills.
        unsafe {
            let mut registers = std::mem::zeroed::<libc::user_regs_struct>();
            assert_eq!(libc::ptrace(libc::PTRACE_SEIZE, pid, 0, 0), 0);
            libc::waitpid(pid as i32, std::ptr::null_mut(), 0);
            assert_eq!(libc::ptrace(libc::PTRACE_GETREGS, pid, 0, &raw mut registers), 0);
            libc::ptrace(libc::PTRACE_DETACH, pid, 0, 0);
            registers
        }
    }

    fn our_frames(&mut self) -> Vec<u64> {
        self.regions = procfs::regions(self.child.id()).unwrap().unwrap();
        let (r, mut registers) = (self.registers(), [0; _]);
        registers[..8].copy_from_slice(&[r.rax, r.rdx, r.rcx, r.rbx, r.rsi, r.rdi, r.rbp, r.rsp]);
        registers[8..16].copy_from_slice(&[r.r8, r.r9, r.r10, r.r11, r.r12, r.r13, r.r14, r.r15]);
        let stack = self.read(r.rsp - 128, 1 << 20);
        let context = UserContext {
            memory: &[Span { address: r.rsp - 128, bytes: &stack }],
            in_syscall: r.orig_rax != u64::MAX,
            ..UserContext::new(Abi::X86_64, r.rip, registers)
        };
        let mut frames = Vec::new();
        let (outcome, _) = walk(&context, self, |pc, _| frames.push(pc));
        assert_eq!(outcome, Ok(()), "after {frames:x?}");
        frames
    }

    /// `None` if they fall short.
    fn their_frames(&self) -> Option<Vec<u64>> {
        let mut eu_stack = Command::new("eu-stack");
        eu_stack.args(["-1", "-q", "-n0", "-p", &self.child.id().to_string()]);
        let output = eu_stack.env_remove("DEBUGINFOD_URLS").output().expect("elfutils");
        let address = |line: &str| u64::from_str_radix(line.split_once("0x")?.1.trim(), 16).ok();
        let frames = String::from_utf8_lossy(&output.stdout).lines().filter_map(address).collect();
        output.status.success().then_some(frames)
    }
}

fn compare(command: &mut Command) {
    let child = command.stdout(Stdio::null()).spawn().unwrap();
    let pid = Pid::from_child(&child);
    let mut target = Target { child, regions: Vec::new(), files: FxHashMap::default() };
    let mut compared = HashSet::new();
    for _ in 0..MAX_STOPS {
        std::thread::sleep(Duration::from_millis(10));
        kill_process(pid, Signal::STOP).unwrap();
        waitpid(Some(pid), WaitOptions::UNTRACED).unwrap();
        if let Some(theirs) = target.their_frames() {
            let ours = target.our_frames();
            assert_eq!(format!("{ours:x?}"), format!("{theirs:x?}"));
            compared.insert(ours);
        }
        if compared.len() == DISTINCT {
            return;
        }
        kill_process(pid, Signal::CONT).unwrap();
    }
    panic!("only {} distinct stacks", compared.len());
}

#[test]
fn frames_of_perl_equal_those_of_eu_stack() {
    let script = r"while (1) { @a = sort { $a cmp $b } map { sprintf '%x', rand 1e9 } 1..999; s/(\d)/$1$1/g for @a }";
    compare(Command::new("perl").args(["-e", script]));
}

#[test]
fn frames_of_gdb_equal_those_of_eu_stack() {
    let script = "python while True: gdb.execute('print (1 + 2.5) * sizeof(int)')";
    compare(Command::new("gdb").args(["-nx", "-batch", "-ex", script]));
}
