use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Barrier, LazyLock};
use std::thread::{park, sleep, spawn};
use std::time::{Duration, Instant};

#[cfg(feature = "parking_lot")]
use parking_lot::{Mutex, RwLock};
#[cfg(not(feature = "parking_lot"))]
use std::sync::{Mutex, RwLock};

static TABLE: Mutex<()> = Mutex::new(());
static LOG: Mutex<()> = Mutex::new(());
static INDEX: RwLock<()> = RwLock::new(());
static ASKED: [AtomicU64; 4] = [const { AtomicU64::new(0) }; 4];
static CAUSED: [AtomicU64; 4] = [const { AtomicU64::new(0) }; 4];
static RELEASED: AtomicU64 = AtomicU64::new(0);

fn now() -> u64 {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed().as_micros() as u64 + 1
}

fn hold(own: usize, microseconds: u64) {
    ASKED[own].store(0, SeqCst);
    sleep(Duration::from_micros(microseconds));
    let (waiters, time) = (ASKED.each_ref().map(|it| it.load(SeqCst)), now());
    let released = RELEASED.swap(time, SeqCst);
    for since in waiters.into_iter().filter(|&it| it > 0) {
        CAUSED[own].fetch_add(time - since.max(released), SeqCst);
    }
}

#[inline(never)]
fn rebuild(is_mutex: bool) {
    let guards = (is_mutex.then(|| TABLE.lock()), (!is_mutex).then(|| INDEX.write()));
    hold(0, 20000);
    drop(guards);
    std::hint::black_box(());
}

#[inline(never)]
fn lookup(own: usize, is_mutex: bool) {
    let guards = (is_mutex.then(|| TABLE.lock()), (!is_mutex).then(|| INDEX.write()));
    hold(own, 1500);
    drop(guards);
    std::hint::black_box(());
}

fn deadlock() -> ! {
    static ALL: Barrier = Barrier::new(3);
    for (first, second) in [(&TABLE, &LOG), (&LOG, &TABLE)] {
        spawn(move || drop((first.lock(), ALL.wait(), second.lock())));
    }
    ALL.wait();
    std::fs::write("ready", "").unwrap();
    loop {
        park();
    }
}

fn main() {
    let arguments: Vec<String> = std::env::args().collect();
    let is_mutex = arguments[1] == "mutex";
    let Ok(seconds) = arguments[2].parse::<f64>() else { deadlock() };
    spawn(|| (0..).for_each(|_: u64| sleep(Duration::from_millis(30))));
    spawn(|| {
        let (_sender, jobs) = std::sync::mpsc::channel::<()>();
        jobs.recv()
    });
    let work = move |own: usize| {
        while (now() as f64) < seconds * 1e6 {
            ASKED[own].store(now(), SeqCst);
            if own == 0 { rebuild(is_mutex) } else { lookup(own, is_mutex) }
            sleep(Duration::from_micros(300));
        }
    };
    for thread in [0, 1, 2, 3].map(|own| spawn(move || work(own))) {
        thread.join().unwrap();
    }
    let caused = CAUSED.each_ref().map(|it| it.load(SeqCst) as f64);
    println!("{}", caused[0] / caused.iter().sum::<f64>());
    std::io::stdin().lines().next();
}
