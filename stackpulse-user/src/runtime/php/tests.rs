//! Damages a program that passes for PHP. Nothing may panic or hang.

use std::sync::Arc;

use stackpulse_tests::fixture;

use super::build::Build;
use crate::elf::Elf;
use crate::unwind::Table;

fn is_supported(bytes: Vec<u8>) -> Option<bool> {
    let elf = Arc::new(Elf::from_bytes(bytes).ok().filter(Build::is_likely)?);
    Some(Build::read(&elf, &elf, &Table::new(elf.clone())?)?.is_ok())
}

#[test]
fn a_damaged_engine_is_read_without_a_panic() {
    let program = std::fs::read(fixture::built("php").join("hostile")).unwrap();
    assert_eq!(is_supported(program.clone()), Some(true));
    let elf = Elf::from_bytes(program.clone()).unwrap();
    let names = [".dynamic", ".dynsym", ".eh_frame", ".gnu.hash", ".rodata", ".text"];
    let sections = names.map(|name| elf.section(name).unwrap());
    let ranges = sections.iter().map(|it| it.offset.0 as usize..(it.offset.0 + it.size) as usize);
    let ranges: Vec<_> = ranges.chain(std::iter::once(0..1024)).collect();
    let factor = std::env::var("STACKPULSE_MUTATIONS").map_or(1, |it| it.parse().unwrap());
    for seed in 0..500 * factor {
        let (mut rng, mut bytes) = (fastrand::Rng::with_seed(seed), program.clone());
        let range = rng.choice(&ranges).unwrap();
        for _ in 0..rng.usize(1..8) {
            let value = [0, u64::MAX, 1 << 63, rng.u64(..)][rng.usize(..4)];
            let place = bytes.iter_mut().skip(rng.usize(range.clone())).take(1 << rng.u8(..4));
            place.zip(value.to_le_bytes()).for_each(|(byte, new)| *byte = new);
        }
        assert!(std::panic::catch_unwind(|| is_supported(bytes)).is_ok(), "with seed {seed}");
    }
}
