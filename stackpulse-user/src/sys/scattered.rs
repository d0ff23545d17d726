//! Many pieces of another process in one call:
//! <https://man7.org/linux/man-pages/man2/process_vm_readv.2.html>.

/// The kernel's `UIO_MAXIOV`.
const MAX_PIECES: usize = 1024;

/// The words at the first few of `addresses`. It stops at one that cannot be read.
pub fn read(pid: u32, addresses: &[u64]) -> Vec<u64> {
    let bytes = joined(pid, addresses.iter().map(|&address| (address, 8)));
    bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect()
}

/// The same for ranges, each an address and a length.
pub fn read_ranges(pid: u32, ranges: &[(u64, usize)]) -> Vec<Vec<u8>> {
    let mut bytes = &joined(pid, ranges.iter().copied())[..];
    ranges
        .iter()
        .take(MAX_PIECES)
        .map_while(|&(_, len)| bytes.split_off(..len).map(Into::into))
        .collect()
}

fn joined(pid: u32, ranges: impl Iterator<Item = (u64, usize)>) -> Vec<u8> {
    let piece = |(address, iov_len)| libc::iovec { iov_base: address as *mut _, iov_len };
    let remote: Vec<libc::iovec> = ranges.take(MAX_PIECES).map(piece).collect();
    let mut bytes = vec![0_u8; remote.iter().map(|piece| piece.iov_len).sum()];
    let local = libc::iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len: bytes.len() };
    let count = remote.len() as _;
    // SAFETY: the kernel writes only to `bytes`, within its length. `remote` is not of our memory.
    let read =
        unsafe { libc::process_vm_readv(pid as _, &raw const local, 1, remote.as_ptr(), count, 0) };
    bytes.truncate(read.max(0) as usize);
    bytes
}

#[cfg(test)]
mod tests {
    #[test]
    fn reading_stops_at_the_first_bad_address() {
        let words = [3_u64, 5];
        let [first, second] = words.each_ref().map(|word| std::ptr::from_ref(word) as u64);
        assert_eq!(super::read(std::process::id(), &[second, first, 8, first]), [5, 3]);
    }
}
