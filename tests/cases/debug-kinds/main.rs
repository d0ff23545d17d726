use std::hint::black_box;

#[inline(never)]
fn leaf() -> u64 {
    (0..200_000_000_u64).fold(0, |sum, turn| black_box(sum ^ turn))
}

#[inline(always)]
fn inlined_step() {
    black_box(leaf());
}

fn main() {
    inlined_step();
}
