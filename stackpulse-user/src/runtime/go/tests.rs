use std::fs::File;
use std::sync::Arc;

use stackpulse_tests::{Running, Session};

use super::goroutines::Goroutines;
use super::layout::Layout;
use crate::elf::Elf;
use crate::model::{ElfAddress, LoadBias, RuntimeAddress};
use crate::runtime::tampered::{Tampered, damage};
use crate::runtime::watcher::Watcher;

#[test]
fn a_goroutine_that_has_run_meanwhile_is_dropped_and_damage_is_no_panic() {
    let session = Session::with("goroutines");
    // `main`, and six in `queryDB`.
    let mut target = Running::start(&mut session.tool("./run workers 600 6"));
    session.wait_for_file("ready", &mut target);
    let elf = Arc::new(Elf::open(File::open(session.path("run")).unwrap()).unwrap());
    let layout = Layout::read(&elf, elf.go().unwrap()).unwrap();
    let bias = LoadBias::between(ElfAddress(0), RuntimeAddress(0));
    let mut watcher = Goroutines { elf, bias, max_stack: 1 << 20, reader: None };
    let untouched = Tampered::new(target.pid(), |_: &mut [u8]| {});
    stackpulse_tests::wait_until("all are parked", || {
        let stacks = watcher.read(&untouched).stacks;
        stacks.len() == 2 && stacks.iter().map(|it| it.1).sum::<u64>() == 7
    });

    // Each `g` is where it was, and says that it has stopped once more.
    let mut stops = 0_u8;
    let restless = Tampered::new(target.pid(), |g: &mut [u8]| {
        if g.len() == layout.len {
            stops = stops.wrapping_add(1);
            g[layout.stops] = stops;
        }
    });
    let reading = watcher.read(&restless);
    assert!(reading.stacks.is_empty() && reading.changed >= 7, "{:?}", reading.stacks);

    for seed in 0..200 {
        let reading = watcher.read(&Tampered::new(target.pid(), damage(seed)));
        assert!(reading.stacks.len() <= 512 && !reading.is_last);
    }
}
