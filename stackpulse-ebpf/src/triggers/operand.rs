//! Counts a probe's events by one of its arguments, which each site has in a place of its own.

use aya_ebpf::macros::uprobe;
use aya_ebpf::programs::ProbeContext;

use super::counted;
use crate::probe::Registers;

#[uprobe]
fn on_operand(context: ProbeContext) -> u32 {
    counted::filter(&context, || Registers::of(&context).operand());
    0
}

#[uprobe]
fn sample_operand(context: ProbeContext) -> u32 {
    counted::sample(&context, Registers::of(&context).operand(), |_| Some(()));
    0
}
