//! Finds the loop in which a function spends its time.

use std::ops::RangeInclusive;

use super::decode::Flow;
use super::disassembly::Disassembly;

/// How many jumps back are checked, the heaviest first. Each check walks the code in between.
const MAX_CHECKED: usize = 256;

/// The indexes of its first instruction and of its jump back. Of nested loops it is the innermost
/// that has most of the outermost's weight. `None` unless that is a tenth of all `weights`.
pub fn hottest(code: &Disassembly, weights: &[u64]) -> Option<RangeInclusive<usize>> {
    let mut before = vec![0];
    for &weight in weights {
        before.push(before[before.len() - 1] + u128::from(weight));
    }
    let weight = |span: &RangeInclusive<usize>| before[span.end() + 1] - before[*span.start()];
    let back = (0..weights.len()).filter_map(|last| Some(code.jump(last)?..=last));
    let mut spans: Vec<_> = back.filter(|span| !span.is_empty() && weight(span) > 0).collect();
    spans.sort_by_key(|span| (std::cmp::Reverse(weight(span)), span.end() - span.start()));
    spans.truncate(MAX_CHECKED);
    spans.retain(|span| is_loop(code, span));
    let most = weight(spans.first()?);
    let heavy = spans.into_iter().filter(|span| 3 * weight(span) >= 2 * most);
    heavy
        .min_by_key(|span| span.end() - span.start())
        .filter(|_| 10 * most >= before[weights.len()])
}

/// A jump back may as well lead to a shared epilogue. In a loop, the code leads to the jump again.
fn is_loop(code: &Disassembly, span: &RangeInclusive<usize>) -> bool {
    let (first, last) = (*span.start(), *span.end());
    let (mut is_reached, mut pending) = (vec![false; last - first + 1], vec![first]);
    while let Some(index) = pending.pop() {
        if !span.contains(&index) || std::mem::replace(&mut is_reached[index - first], true) {
            continue;
        }
        let instruction = &code.instructions[index];
        match instruction.flow {
            _ if index == last => return true,
            // A `switch` may go anywhere.
            Flow::Jump if instruction.target.is_none() => return true,
            Flow::Jump | Flow::Return => {}
            Flow::Next | Flow::Call | Flow::Branch => pending.push(index + 1),
        }
        pending.extend(code.jump(index));
    }
    false
}

#[cfg(test)]
mod tests {
    use super::super::decode::decode;
    use super::*;
    use crate::model::{Abi, ElfAddress};

    fn hottest_of(code: &[u8], weights: &[u64]) -> Option<RangeInclusive<usize>> {
        let instructions = decode(Abi::X86_64, code, ElfAddress(0x1000), false);
        hottest(&Disassembly { instructions, labels: Vec::new(), symbols: Vec::new() }, weights)
    }

    /// `nop`, then a loop of two `nop`s around one of a third, and `ret`.
    const NESTED: [u8; 9] = [0x90, 0x90, 0x90, 0x75, 0xfd, 0x90, 0x75, 0xf9, 0xc3];

    #[test]
    fn the_inner_loop_counts_if_it_has_most_of_the_time() {
        assert_eq!(hottest_of(&NESTED, &[0, 1, 8, 0, 1, 0, 0]), Some(2..=3));
        assert_eq!(hottest_of(&NESTED, &[0, 5, 4, 0, 1, 0, 0]), Some(1..=5));
        assert_eq!(hottest_of(&NESTED, &[99, 0, 1, 0, 0, 0, 0]), None);
    }

    #[test]
    fn a_jump_back_to_an_epilogue_is_no_loop() {
        // `jne` over `ret`, `nop`, and `jmp` back to the `ret`.
        assert_eq!(hottest_of(&[0x75, 0x01, 0xc3, 0x90, 0xeb, 0xfc], &[0, 1, 9, 1]), None);
    }
}
