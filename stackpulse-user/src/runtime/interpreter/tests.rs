use std::sync::Arc;

use stackpulse_common::runtime::Kinds;
use stackpulse_common::runtime::interpreter::{self, ChainHead, Link, LinkFlags};

use super::chain::Chain;
use super::codes::Codes;
use super::{Description, Links, Role, Text};
use crate::model::{FrameId, FrameKind, RuntimeAddress, Symbol, Truncation};
use crate::runtime::interface::{FrameSink, Interleaved, Native, Outcome};
use crate::symbolize::{CodeFile, Query};

struct Function(String);

impl Description for Function {
    const IMAGE: &str = "[toy]";

    fn symbol(&self, _instruction: i32) -> Symbol {
        Symbol::named(&*self.0)
    }

    fn bytes(&self) -> usize {
        self.0.len()
    }
}

/// The name of each frame.
struct Names(Vec<String>);

impl FrameSink for Names {
    fn add(&mut self, _kind: FrameKind, _path: &str, _address: u64, _is_return: bool) -> FrameId {
        self.0.push("?".into());
        FrameId(self.0.len() as u32 - 1)
    }

    fn set_name(&mut self, frame: FrameId, symbol: Symbol, _offset: Option<u32>) {
        self.0[frame.0 as usize] = symbol.function.to_string();
    }

    fn look_up(&mut self, _file: &Arc<CodeFile>, _query: Query) {}

    fn tell(&mut self, _note: String) {}
}

/// What BPF would send for functions of one letter, from the leaf on. A capital is an entry, a digit
/// anchors the link before it in that native frame, and a full stop ends the chain, as does a plus, which
/// extends the last group. `x`, `y` and `z` come in the reverse order, and `X` is a destructor.
fn collected(chain: &str) -> Vec<u8> {
    let mut bytes = bytemuck::bytes_of(&ChainHead { runtime: Kinds::PYTHON, state: 0 }).to_vec();
    for part in chain.as_bytes().chunk_by(|_, next| next.is_ascii_digit()) {
        let mut flags = LinkFlags::FUNCTION | LinkFlags::DESCRIBED;
        flags.set(LinkFlags::ENTRY, part[0].is_ascii_uppercase());
        flags.set(LinkFlags::DESTRUCTOR, part[0] == b'X');
        flags.set(LinkFlags::OUTER_FIRST, b"xyz".contains(&part[0]));
        let flags = match part {
            b"." => LinkFlags::END,
            b"+" => LinkFlags::END | LinkFlags::EXTENDS_GROUP,
            _ => flags,
        };
        let anchor = part.get(1).map_or(0, |digit| 100 * u64::from(digit - b'0') + 50);
        bytes.extend(bytemuck::bytes_of(&Link {
            key: part[0].into(),
            anchor,
            flags,
            ..Link::default()
        }));
        if flags.contains(LinkFlags::DESCRIBED) {
            bytes.extend(bytemuck::bytes_of(&interpreter::Text { len: 1, unit: 1 }));
            bytes.extend(u64::from(part[0]).to_le_bytes());
        }
    }
    bytes
}

/// The frames that views show. Of the `natives`, `*` is the evaluator and `-` any other function.
fn woven(bytes: &[u8], natives: &str, unwound: Outcome, by_anchors: bool) -> (String, Outcome) {
    let mut names = Names(natives.chars().map(Into::into).collect());
    let role = |index: usize| {
        if natives[index..].starts_with('*') { Role::Evaluator } else { Role::Other }
    };
    let native = |index: usize| Native {
        frame: FrameId(index as u32),
        pc: RuntimeAddress(0),
        is_return: index > 0,
        is_generated: false,
        sp: 100 * index as u64,
    };
    let natives: Vec<Native> = (0..natives.len()).map(native).collect();
    let (mut chain, mut out, unwound) = (Chain::default(), Vec::new(), (&natives[..], unwound));
    let Some(links) = Links::of(Kinds::PYTHON, bytes) else { return (String::new(), unwound.1) };
    let describe =
        |_: &Link, [name]: [Text<'_>; 1]| Some(Function(name.bytes.escape_ascii().to_string()));
    chain.read(links, &mut Codes::new(Arc::default()), describe, &mut names);
    if by_anchors {
        chain.place_by_anchors(unwound, role);
    } else {
        chain.place_by_evaluators(unwound, role);
    }
    let outcome = chain.weave(unwound, role, &mut out);
    let shown = out.iter().filter_map(|frame| match frame {
        Interleaved::Frame(frame) => Some(&*names.0[frame.0 as usize]),
        Interleaved::Evaluator(_) => None,
    });
    (shown.collect(), outcome)
}

#[test]
fn each_group_stands_at_its_call() {
    let (cut, unreadable) = (Err(Truncation::StackLimit), Err(Truncation::Unreadable));
    for (chain, natives, unwound, by_anchors, expected) in [
        ("aB1C3.", "-*-*-", Ok(()), true, ("-aB-C-", Ok(()))),
        ("aB1C3.", "-----", Ok(()), true, ("-aB-C-", Ok(()))),
        ("aB1C7.", "-*--", cut, true, ("-aB--C", cut)),
        ("aB1c", "-*-*-", Ok(()), true, ("-aB-c", cut)),
        ("aBC.", "-*-*-", Ok(()), false, ("-aB-C-", Ok(()))),
        // The innermost call has no frame yet, or the innermost frame no call.
        ("C.", "*-*-", Ok(()), false, ("-C-", Ok(()))),
        ("BC.", "-*-", Ok(()), false, ("-C-", Ok(()))),
        ("aBC.", "-*-", cut, false, ("-aB-C", cut)),
        ("AzyxB.", "-*-*-", Ok(()), false, ("-A-xyzB-", Ok(()))),
        ("Azy", "-*-*-", Ok(()), false, ("-A-", cut)),
        ("XB.", "*-*-*-", Ok(()), false, ("X-*-B-", Ok(()))),
        ("XB.", "*-*-", Ok(()), false, ("X-B-", Ok(()))),
        ("aBcd+", "-*-", Ok(()), false, ("-aBcd-", Ok(()))),
        ("ABC.", "-*-", Ok(()), false, ("-ABC", unreadable)),
    ] {
        let (frames, outcome) = woven(&collected(chain), natives, unwound, by_anchors);
        assert_eq!((&*frames, outcome), expected, "{chain} in {natives}");
    }
}

#[test]
fn a_damaged_chain_is_read_without_a_panic_and_a_cut_one_is_marked() {
    let whole = collected("abC1dE3F4.");
    for seed in 0..4000 {
        let (mut rng, mut bytes) = (fastrand::Rng::with_seed(seed), whole.clone());
        for _ in 0..rng.usize(1..6) {
            bytes[rng.usize(..whole.len())] = rng.u8(..);
        }
        let _ = woven(&bytes, &"-*-**-"[..rng.usize(..=6)], Ok(()), rng.bool());
    }
    for len in size_of::<ChainHead>()..whole.len() {
        assert!(woven(&whole[..len], "-*-**-", Ok(()), true).1.is_err(), "{len}");
    }
}
