//! The parts of a spool, and its name.

use super::START;

/// The name under which an agent keeps a spool that starts at this time.
#[must_use]
pub fn rotated_name(number: u64, unix_seconds: u64) -> String {
    format!("stackpulse-{number:08}-{}.spool", rfc_3339(unix_seconds).replace(['-', ':'], ""))
}

/// In UTC.
#[must_use]
pub fn rfc_3339(unix_seconds: u64) -> String {
    jiff::Timestamp::from_second(unix_seconds as i64).unwrap_or_default().to_string()
}

/// The section of format 2, for a recording that starts `delay` seconds after [`START`].
pub fn header(delay: u64, streams: &[&str], labels: &[(&str, &str)], period: u64) -> Vec<u8> {
    let pairs = |pairs: &[(&str, &str)]| {
        let texts = pairs.iter().flat_map(|(key, value)| [key, value]);
        counted(&texts.flat_map(|text| counted(text.as_bytes())).collect::<Vec<_>>())
    };
    let start = numbers([0, (START + delay) * 1_000_000_000]);
    let id = counted(&u128::from(delay).to_be_bytes());
    let mut body = [id, start, pairs(labels), numbers([streams.len() as u64])].concat();
    for &name in streams {
        let (unit, attributes): (_, &[_]) = match name {
            "cpu" => ("nanoseconds", &[("title", "CPU time"), ("counts", "samples")]),
            "off-cpu" => ("nanoseconds", &[("title", "off-CPU time"), ("waits", "yes")]),
            "wall" => ("nanoseconds", &[("waits", "yes"), ("wakers", "yes")]),
            "allocated" => ("bytes", &[("title", "allocated memory"), ("objects", "yes")]),
            "live" => ("bytes", &[("title", "live memory"), ("objects", "yes"), ("live", "yes")]),
            "calls:handle" => ("nanoseconds", &[("calls", "handle")]),
            "cycles" | "instructions" => ("events", &[("event", name)]),
            _ => ("bytes", &[]),
        };
        let [name, unit] = [name, unit].map(|text| counted(text.as_bytes()));
        body.extend([name, unit, numbers([period]), pairs(attributes)].concat());
    }
    section(12, &body)
}

/// Of `data` that decompresses to `length` bytes.
pub fn block(data: &[u8], length: usize) -> Vec<u8> {
    let lengths = [data.len() as u32, length as u32, crc32fast::hash(data)];
    let head = [b"\xf5BLK", lengths.map(u32::to_le_bytes).as_flattened()].concat();
    [&head[..], &crc32fast::hash(&head).to_le_bytes(), data].concat()
}

pub fn numbers(values: impl IntoIterator<Item = u64>) -> Vec<u8> {
    let mut bytes = Vec::new();
    for mut value in values {
        while value >= 0x80 {
            bytes.push(value as u8 | 0x80);
            value >>= 7;
        }
        bytes.push(value as u8);
    }
    bytes
}

pub fn zigzag(previous: u64, value: u64) -> u64 {
    let step = value.wrapping_sub(previous) as i64;
    ((step << 1) ^ (step >> 63)) as u64
}

pub fn counted(bytes: &[u8]) -> Vec<u8> {
    [&numbers([bytes.len() as u64]), bytes].concat()
}

pub fn columns<const N: usize>(columns: [impl IntoIterator<Item = u64>; N]) -> Vec<u8> {
    columns.map(|column| counted(&numbers(column))).concat()
}

pub fn section(tag: u64, body: &[u8]) -> Vec<u8> {
    [numbers([tag]), counted(body)].concat()
}
