//! Keeps the resident memory of a recorder near what it uses. glibc gives each thread a heap of its
//! own, so what one has freed is of no use to the others: <https://man7.org/linux/man-pages/man3/mallopt.3.html>.

/// Has large blocks go back to the kernel when they are freed. By default the first such block, a
/// compressed debug section for one, raises the threshold to its own size.
pub fn unmap_large_blocks() {
    #[cfg(target_env = "gnu")]
    // SAFETY: the call has no preconditions.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 128 << 10)
    };
}

/// Gives back the free pages, as after loading the BPF programs.
pub fn trim() {
    #[cfg(target_env = "gnu")]
    // SAFETY: the call has no preconditions.
    unsafe {
        libc::malloc_trim(0)
    };
}
