//! Integers whose width is known only at run time.

/// The little-endian number of `size` bytes, at most 8, at `offset`.
pub fn number(bytes: &[u8], offset: usize, size: usize) -> Option<u64> {
    let mut word = [0; 8];
    word[..size].copy_from_slice(bytes.get(offset..)?.get(..size)?);
    Some(u64::from_le_bytes(word))
}
