//! Does what leak.c does.

use std::hint::black_box;

#[inline(never)]
fn churn(size: usize) -> Vec<u8> {
    black_box(Vec::with_capacity(size))
}

#[inline(never)]
fn cache() -> Box<[u64; 100]> {
    black_box(Box::new([1; 100]))
}

#[inline(never)]
fn once() -> Vec<u8> {
    black_box(vec![0; 64 << 20])
}

#[inline(never)]
fn leak() {
    black_box(Box::leak(Box::new([2_u64; 100])));
}

fn main() {
    let (mut cached, mut large) = (vec![None; 16], None);
    std::fs::write("ready", "").unwrap();
    for turn in 0_usize.. {
        (0..20_000).for_each(|it| _ = black_box(it));
        (32..130).for_each(|size| drop(churn(10 * size)));
        cached[turn % 16] = Some(cache());
        leak();
        if large.is_none() && turn % 64 == 0 && std::fs::exists("go").unwrap() {
            large = Some(once());
        }
    }
}
