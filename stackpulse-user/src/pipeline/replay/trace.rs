//! Records a child with ptrace, and works out its true stacks from its calls and returns alone.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

use tempfile::TempDir;

use crate::model::{REGISTERS, Region};
use crate::process::Class;
use crate::sys::procfs;

/// A function may use this much below the stack pointer.
const RED_ZONE: u64 = 128;
const LONGEST_INSTRUCTION: u64 = 15;

/// The thread before one instruction.
pub struct Instant {
    pub pc: u64,
    /// By DWARF number.
    pub registers: [u64; REGISTERS],
    /// Its address and its bytes.
    pub stack: (u64, Vec<u8>),
    /// The calls in progress since the first mark, the innermost last: each one's return address, and
    /// where on the stack that is.
    pub calls: Vec<(u64, u64)>,
}

pub struct Trace {
    /// Holds the program, and the files that it wrote.
    pub folder: TempDir,
    pub regions: Vec<Region>,
    /// The bytes of its generated code, by address.
    pub memory: Vec<(u64, Vec<u8>)>,
    pub instants: Vec<Instant>,
}

impl Trace {
    /// `scene` is a function of `programs.c`, and the name of the program.
    pub fn record(scene: &str, flags: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("programs.c"), include_str!("programs.c")).unwrap();
        let build = format!("gcc {flags} -DSCENE={scene} -Wl,-z,lazy programs.c -o {scene}");
        stackpulse_tests::succeed(Command::new("sh").args(["-c", &build]).current_dir(&folder));

        let mut command = Command::new(folder.path().join(scene));
        let be_traced = || {
            // SAFETY: this request takes no pointer.
            unsafe { libc::ptrace(libc::PTRACE_TRACEME, 0, 0_usize, 0_usize) };
            Ok(())
        };
        // SAFETY: the function makes one system call.
        let mut child = unsafe { command.pre_exec(be_traced) }
            .env_clear()
            .current_dir(&folder)
            .spawn()
            .unwrap();
        let tracee = Tracee(child.id());
        tracee.wait();
        tracee.resume(libc::PTRACE_CONT);

        let regions = procfs::regions(tracee.0).unwrap().unwrap();
        let file = File::open(format!("/proc/{}/mem", tracee.0)).unwrap();
        let read = |address: u64, end: u64| {
            let mut bytes = vec![0; (end - address) as usize];
            file.read_exact_at(&mut bytes, address).unwrap();
            (address, bytes)
        };
        let generated = regions.iter().filter(|region| Class::of(region) == Class::Jit);
        let memory = generated.map(|region| read(region.start.0, region.end.0)).collect();
        let instants = tracee.step_to_mark(&read);
        child.kill().and(child.wait()).unwrap();
        Self { folder, regions, memory, instants }
    }
}

struct Tracee(u32);

impl Tracee {
    fn step_to_mark(&self, read: &dyn Fn(u64, u64) -> (u64, Vec<u8>)) -> Vec<Instant> {
        // Field 28 is `startstack`: https://man7.org/linux/man-pages/man5/proc_pid_stat.5.html
        let top = procfs::stat(self.0, 28).unwrap();
        let mut instants: Vec<Instant> = Vec::new();
        loop {
            let (pc, registers) = self.registers();
            if read(pc, pc + 1).1 == [0xcc] {
                return instants;
            }
            let (sp, last) = (registers[7], instants.last());
            let mut calls = last.map(|last| last.calls.clone()).unwrap_or_default();
            calls.retain(|&(_, slot)| slot >= sp);
            let pushed = u64::from_le_bytes(read(sp, sp + 8).1.try_into().unwrap());
            let follows =
                |last: &Instant| (1..=LONGEST_INSTRUCTION).contains(&pushed.wrapping_sub(last.pc));
            if last.is_some_and(|last| last.registers[7] == sp + 8 && follows(last)) {
                calls.push((pushed, sp));
            }
            instants.push(Instant { pc, registers, stack: read(sp - RED_ZONE, top), calls });
            self.resume(libc::PTRACE_SINGLESTEP);
        }
    }

    fn registers(&self) -> (u64, [u64; REGISTERS]) {
        // SAFETY: it holds only integers.
        let mut r: libc::user_regs_struct = unsafe { std::mem::zeroed() };
        // SAFETY: the request fills exactly that struct.
        let result = unsafe { libc::ptrace(libc::PTRACE_GETREGS, self.0, 0_usize, &raw mut r) };
        assert_eq!(result, 0);
        let mut registers = [0; REGISTERS];
        registers[..8].copy_from_slice(&[r.rax, r.rdx, r.rcx, r.rbx, r.rsi, r.rdi, r.rbp, r.rsp]);
        registers[8..16].copy_from_slice(&[r.r8, r.r9, r.r10, r.r11, r.r12, r.r13, r.r14, r.r15]);
        (r.rip, registers)
    }

    fn resume(&self, request: libc::c_uint) {
        // SAFETY: these requests take no pointer.
        assert_eq!(unsafe { libc::ptrace(request, self.0, 0_usize, 0_usize) }, 0);
        self.wait();
    }

    fn wait(&self) {
        let mut status = 0;
        // SAFETY: the pointer is to a local.
        unsafe { libc::waitpid(self.0 as i32, &raw mut status, 0) };
        assert!(libc::WIFSTOPPED(status) && libc::WSTOPSIG(status) == libc::SIGTRAP, "{status:#x}");
    }
}
