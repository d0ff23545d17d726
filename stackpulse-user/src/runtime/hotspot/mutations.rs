//! Damages what is read of a real JVM at random, then steps its code. Nothing may panic or hang.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};

use fastrand::Rng;
use rustc_hash::FxHashMap;

use super::{Instance, JvmLoader, Library, Location, ThreadIds, inspect};
use crate::elf::Elf;
use crate::model::{
    ElfAddress, FrameId, FrameKind, LoadBias, RuntimeAddress, Span, Symbol, UserContext,
};
use crate::runtime::interface::FrameSink;
use crate::runtime::target::{LocalTarget, Target};
use crate::symbolize::{CodeFile, Query};
use crate::sys::root::Root;
use crate::sys::worker::{Caller, Workers};
use crate::unwind::Machine;

const STACK: u64 = 0x7000_0000;

/// A JVM that asks for a password, and waits.
struct Java(Child);

impl Java {
    fn start() -> Self {
        let mut keytool = Command::new("keytool");
        keytool.args(["-J-Xbatch", "-genkeypair", "-keyalg", "RSA", "-keystore", "never-written"]);
        let mut java = Self(keytool.stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap());
        java.0.stderr.as_mut().unwrap().read_exact(&mut [0]).unwrap();
        java
    }
}

impl Drop for Java {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

/// Damages about one word in `rarity`, the same way each time that it is read.
struct Damaged {
    real: LocalTarget,
    /// The seed and the rarity.
    damage: Mutex<Option<(u64, u64)>>,
}

impl Target for Damaged {
    fn read(&self, address: u64, len: usize) -> Vec<u8> {
        let mut bytes = self.real.read(address, len);
        let Some((seed, rarity)) = *self.damage.lock().unwrap() else { return bytes };
        let mut rng = Rng::with_seed(seed ^ address);
        for _ in 0..(bytes.len() as u64 / 8 + rng.u64(..rarity)) / rarity {
            let value = [0, u64::MAX, 1 << 31, address, rng.u64(..16), rng.u64(..)][rng.usize(..6)];
            let (start, width) = (rng.usize(..=bytes.len()), 1 << rng.u8(..4));
            let place = bytes.iter_mut().skip(start - start % width).take(width);
            place.zip(value.to_le_bytes()).for_each(|(byte, new)| *byte = new);
        }
        bytes
    }

    fn own_pid(&self) -> u32 {
        self.real.own_pid()
    }

    fn open(&self, path: &Path) -> io::Result<File> {
        self.real.open(path)
    }

    fn options(&self, variable: &str) -> Option<String> {
        self.real.options(variable)
    }

    fn real_path(&self, path: &Path) -> io::Result<PathBuf> {
        self.real.real_path(path)
    }
}

#[derive(Default)]
struct Names(FxHashMap<Arc<str>, u32>);

impl FrameSink for Names {
    fn add(&mut self, _: FrameKind, _: &str, _: u64, _: bool) -> FrameId {
        FrameId(0)
    }

    fn set_name(&mut self, _: FrameId, symbol: Symbol, _: Option<u32>) {
        *self.0.entry(symbol.function).or_default() += 1;
    }

    fn look_up(&mut self, _: &Arc<CodeFile>, _: Query) {}

    fn tell(&mut self, _: String) {}
}

/// Its `libjvm.so`, and the start of each part of its code cache.
fn mappings(pid: u32) -> ((Arc<Library>, LoadBias), Vec<u64>) {
    let maps = std::fs::read_to_string(format!("/proc/{pid}/maps")).unwrap();
    let start = |line: &str| u64::from_str_radix(line.split('-').next().unwrap(), 16).unwrap();
    let line = maps.lines().find(|line| line.ends_with("/libjvm.so")).unwrap();
    let path = PathBuf::from(line.rsplit(' ').next().unwrap());
    let elf = Some(Arc::new(Elf::open(File::open(&path).unwrap()).unwrap()));
    let library = inspect(&CodeFile { elf, path, build_id: None, root: None }).unwrap();
    let bias = LoadBias::between(ElfAddress(0), RuntimeAddress(start(line)));
    let heaps = maps.lines().filter(|line| line.contains(" rwxp ")).map(start);
    ((library.downcast().unwrap(), bias), heaps.collect())
}

/// `STACKPULSE_MUTATIONS` multiplies the rounds.
#[test]
fn a_damaged_jvm() {
    let java = Java::start();
    let pid = java.0.id();
    let (library, heaps) = mappings(pid);
    let real = LocalTarget::live(pid, Root::at("/").unwrap().into()).unwrap();
    let target = Arc::new(Damaged { real, damage: Mutex::default() });
    let (abi, opened) = (library.0.abi, target.clone());
    let loader = JvmLoader {
        caller: Caller::new(Workers::inline()),
        open_target: Arc::new(move |_, _| Ok(opened.clone())),
        frames: std::rc::Rc::default(),
    };
    let tasks = std::fs::read_dir(format!("/proc/{pid}/task")).unwrap();
    let tids: Vec<u32> =
        tasks.map(|it| it.unwrap().file_name().to_str().unwrap().parse().unwrap()).collect();

    let factor = std::env::var("STACKPULSE_MUTATIONS").map_or(1, |it| it.parse().unwrap());
    for seed in 0..24 * factor {
        let (mut rng, mut names) = (Rng::with_seed(seed), Names::default());
        let damage = (seed > 0).then(|| (rng.u64(..), [20, 200, 2000][rng.usize(..3)]));
        // Damaged tables mostly end it all, so most rounds spare them.
        *target.damage.lock().unwrap() = damage.filter(|_| seed % 4 == 1);
        let mut jvm = loader.instance(ThreadIds { pid, tid: pid }, library.clone());
        jvm.advance(1).unwrap();
        *target.damage.lock().unwrap() = damage;

        let threads =
            tids.iter().filter_map(|&tid| jvm.thread_name(ThreadIds { pid, tid }, 1).unwrap());
        let threads: Vec<Arc<str>> = threads.collect();
        for _ in 0..100 {
            let methods: Vec<u64> =
                jvm.cache.reader.get().unwrap().methods.keys().copied().collect();
            let mut word = || match rng.u8(..4) {
                0 => heaps[rng.usize(..heaps.len())] + rng.u64(..256 << 10),
                1 => STACK + 8 * rng.u64(..64),
                2 => rng.choice(&methods).copied().unwrap_or(0),
                _ => rng.u64(..),
            };
            let stack: Vec<u8> = (0..64).flat_map(|_| word().to_le_bytes()).collect();
            let mut registers = std::array::from_fn(|_| word());
            registers[usize::from(abi.sp())] = STACK;
            let pc = heaps[rng.usize(..heaps.len())] + rng.u64(..256 << 10);
            let memory = &[Span { address: STACK, bytes: &stack }];
            let context = UserContext { memory, ..UserContext::new(abi, pc, registers) };
            let (pc, is_return) = (RuntimeAddress(pc), rng.bool());
            let at = Location {
                pc,
                is_return,
                is_generated: true,
                may_be_shared: false,
                tid: 1,
                time_ns: 1,
            };
            jvm.step(at, &mut Machine::new(&context), &mut Vec::new(), &mut names).unwrap();
        }
        if seed == 0 {
            assert!(threads.contains(&"Reference Handler".into()), "{threads:?}");
            assert!(names.0.keys().any(|name| name.starts_with("java.lang.")), "{:?}", names.0);
        }
    }
}
