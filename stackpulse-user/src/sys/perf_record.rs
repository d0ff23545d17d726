//! Where a perf record really ends.

use perf_event_open_sys::bindings as abi;

/// A record's `body` up to the end of its trailer, which holds its time and is `trailer_len` long.
///
/// The kernel lengthens three kinds of records by one trailer for each listener that it has served
/// before. So while another profiler runs, they end in whatever the ring held earlier.
pub fn trimmed(kind: u32, body: &[u8], trailer_len: usize) -> &[u8] {
    let end = fields_len(kind, body).map(|len| len.next_multiple_of(8) + trailer_len);
    end.and_then(|end| body.get(..end)).unwrap_or(body)
}

fn fields_len(kind: u32, body: &[u8]) -> Option<usize> {
    let len_at = |at: usize| Some(usize::from(u16::from_ne_bytes(*body.get(at..)?.first_chunk()?)));
    match kind {
        abi::PERF_RECORD_KSYMBOL => Some(17 + body.get(16..)?.iter().position(|&it| it == 0)?),
        abi::PERF_RECORD_BPF_EVENT => Some(16),
        abi::PERF_RECORD_TEXT_POKE => Some(12 + len_at(8)? + len_at(10)?),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_follows_the_trailer_is_cut() {
        let poke = [&[1; 8][..], &3u16.to_ne_bytes(), &2u16.to_ne_bytes(), &[0; 12]].concat();
        for (kind, fields) in [
            (abi::PERF_RECORD_KSYMBOL, [&[0; 16][..], b"seven_7\0"].concat()),
            (abi::PERF_RECORD_KSYMBOL, [&[0; 16][..], b"eight__8", &[0; 8]].concat()),
            (abi::PERF_RECORD_BPF_EVENT, vec![1; 16]),
            (abi::PERF_RECORD_TEXT_POKE, poke),
        ] {
            let body = [&fields[..], &[7; 16], &[9; 32]].concat();
            for len in 0..=body.len() {
                assert_eq!(trimmed(kind, &body[..len], 16).len(), len.min(fields.len() + 16));
            }
            assert_eq!(trimmed(abi::PERF_RECORD_MMAP2, &body, 16), body);
        }
    }
}
