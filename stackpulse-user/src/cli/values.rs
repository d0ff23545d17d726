//! Times and sizes as people type them.

use std::time::Duration;

/// `30s` or `1m 30s`; a bare number is seconds.
pub fn duration(text: &str) -> Result<Duration, String> {
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let duration = seconds
        .or_else(|| humantime::parse_duration(text).ok())
        .filter(|duration| !duration.is_zero());
    duration.ok_or_else(|| "write a time above zero, such as 500ms, 30s or 5m".into())
}

/// A number of bytes, with `K`, `M` or `G` for powers of 1,024.
pub fn size(text: &str) -> Result<u64, String> {
    let (number, unit) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let shift = match unit.trim().to_ascii_lowercase().trim_end_matches('b').trim_end_matches('i') {
        "" => Some(0),
        "k" => Some(10),
        "m" => Some(20),
        "g" => Some(30),
        _ => None,
    };
    let bytes = number
        .parse::<u64>()
        .ok()
        .zip(shift)
        .and_then(|(number, shift)| number.checked_mul(1 << shift));
    bytes.ok_or_else(|| "write a whole number of bytes, or one with K, M or G".into())
}

#[cfg(test)]
mod tests {
    #[test]
    fn sizes_are_read_as_people_write_them() {
        assert_eq!(
            ["512", "64K", "64 kB", "8MiB", "1g"].map(|text| super::size(text).unwrap()),
            [512, 1 << 16, 1 << 16, 8 << 20, 1 << 30]
        );
        assert!(
            ["", "M", "1.5M", "-1", "9999999999999G", "1T"]
                .iter()
                .all(|text| super::size(text).is_err())
        );
    }
}
