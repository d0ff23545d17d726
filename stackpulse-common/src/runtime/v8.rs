//! V8. Its frames are on the native stack, but each only points to a closure, which the collector may
//! move or free within milliseconds. So BPF looks through that pointer at the sample's instant, and
//! adds a [`chunk::V8`](crate::record::chunk::V8) of [`Activation`]s.
#![expect(clippy::inline_always, reason = "BPF calls these, and has little stack for calls")]

use bytemuck::{Pod, Zeroable};

/// In a `Script`, the same in all versions.
pub const SCRIPT_SOURCE: u64 = 8;
/// In a `Script`, the same in all versions.
pub const SCRIPT_ID: u64 = 64;
/// How far before an address [`Activation::code`] starts, so that it holds the target of a call.
pub const CODE_LEAD: u64 = 4;

/// How far below the stack pointer a frame's record is, once its function is about to return.
pub const RECORD_BELOW_RETURN: u64 =
    if cfg!(any(target_arch = "aarch64", bpf_target_arch = "aarch64")) { 16 } else { 8 };

/// A V8 in a process.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
pub struct V8 {
    /// The offset of a `JSFunction`'s pointer to its `SharedFunctionInfo`.
    pub function_shared: u32,
    /// In that, the offset of [`SharedWords`].
    pub shared_script: u32,
}

/// What looks like the frame of a function. Only unwinding can tell whether it is one.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
pub struct Activation {
    /// 0 for a function that the leaf may be entering or leaving, and that so has no frame.
    pub fp: u64,
    /// Where the function is.
    pub pc: u64,
    /// The instructions around `pc`, which tell that code from other code that has had the address.
    pub code: u64,
    /// The tagged pointer to the `SharedFunctionInfo`. The first activation, which is there for the
    /// leaf's `code`, may have 0.
    pub shared: u64,
    /// [`SharedWords::identity`].
    pub identity: u64,
}

/// The state of the walk.
#[repr(C)]
pub struct Walk {
    /// The next frame.
    pub fp: u64,
    /// Where that frame's function is.
    pub pc: u64,
    /// The stack below this has been dealt with.
    pub floor: u64,
    /// The stack ends here at the latest.
    pub top: u64,
    /// What the register for a callee's closure holds.
    pub callee: u64,
    /// The last frame's script.
    pub script: u64,
    /// Its [`script_identity`].
    pub script_identity: u64,
    /// How many more activations the record has room for.
    pub room: u64,
    /// Not 0 once the chain of frame pointers has ended.
    pub is_searching: u64,
}

/// Whether `word` can be a tagged pointer to an object.
#[inline(always)]
#[must_use]
pub fn is_object(word: u64) -> bool {
    word & 0xffff_0000_0000_0007 == 1 && word > 0xffff
}

#[inline(always)]
fn mix(hash: u64, word: u64) -> u64 {
    (hash.rotate_left(29) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

/// A hash of a script's id and of its text's length. `read` gives the word at an address.
#[inline(always)]
pub fn script_identity(script: u64, read: impl Fn(u64) -> u64) -> u64 {
    let field = |object: u64, offset: u64| read(object.wrapping_add(offset - 1));
    // A string's hash, which is computed late, shares a word with its length.
    let length = field(field(script, SCRIPT_SOURCE), 8) >> 32;
    mix(mix(0, field(script, SCRIPT_ID)), length)
}

/// Three words of a `SharedFunctionInfo`: its script, its counts of parameters with the offset of
/// its first token, and its flags with its number within the script.
#[derive(Clone, Copy)]
pub struct SharedWords(pub [u64; 3]);

impl SharedWords {
    /// A builtin function has none.
    #[inline(always)]
    #[must_use]
    pub fn script(self) -> Option<u64> {
        (self.0[2] >> 32 != u32::MAX.into()).then_some(self.0[0])
    }

    /// Tells a function from all others of its isolate, and stays the same when objects move.
    /// `owner` is the [`script_identity`], or without a script the address.
    #[inline(always)]
    #[must_use]
    pub fn identity(self, owner: u64) -> u64 {
        // The last two bytes of the counts change while the function lives.
        let hash = mix(mix(owner, self.0[1] << 16), self.0[2] >> 32);
        hash << 1 | u64::from(self.script().is_some())
    }
}

/// Whether the function with that [`SharedWords::identity`] is written in JavaScript.
#[must_use]
pub fn has_script(identity: u64) -> bool {
    identity & 1 == 1
}
