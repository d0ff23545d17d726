//! A question to the kernel's own table of symbols.

/// The kernel's longest name, with an offset, a size and a module's name.
pub const MAX_TEXT: usize = 640;

/// The only value of a mapped array.
#[repr(C)]
pub struct Lookup {
    /// The question.
    pub address: u64,
    /// The answer, as `printk` formats `%pS`: `name+0x1c/0x80 [module]`, or else the address.
    pub text: [u8; MAX_TEXT],
}
