use std::fs::File;
use std::sync::Arc;

use stackpulse_tests::{Session, python};

use super::{Asyncio, Build};
use crate::elf::Elf;
use crate::runtime::tampered::{Tampered, damage};
use crate::runtime::watcher::Watcher;

#[test]
fn a_task_that_has_gone_on_meanwhile_is_dropped_and_damage_is_no_panic() {
    let session = Session::with("python");
    let target = python::start(&session, "/usr/bin/python3 tasks.py kinds");
    // Debian's is always loaded at the addresses in its file.
    let elf = Elf::open(File::open("/usr/bin/python3").unwrap()).unwrap();
    let build = Build::read(&elf, &elf).unwrap().unwrap();
    let runtime = build.runtime.0;
    let mut watcher = Asyncio::new(build.into(), runtime, Arc::default());
    let reading = watcher.read(&Tampered::new(target.pid(), |_: &mut [u8]| {}));
    assert_eq!((reading.stacks.len(), reading.changed), (7, 0));

    // Only the check reads single words.
    let restless = Tampered::new(target.pid(), |bytes: &mut [u8]| {
        if let [first, _, _, _, _, _, _, _] = bytes {
            *first ^= 2;
        }
    });
    let reading = watcher.read(&restless);
    assert_eq!((reading.stacks.len(), reading.changed), (0, 7));

    for seed in 0..200 {
        let reading = watcher.read(&Tampered::new(target.pid(), damage(seed)));
        assert!(reading.stacks.len() <= 512 && !reading.is_last);
    }
}
