//! The header's section, in both directions.

use super::layout::MAX_LABELS;
use super::varint::{Cursor, Malformed, Put};
use crate::model::{Arch, Header, Mode, RecordingId, Stream};

pub fn encode(header: &Header) -> Vec<u8> {
    let mut body = Vec::new();
    body.bytes(&header.id.0.to_be_bytes());
    body.number(header.arch.code());
    body.number(header.start_unix_ns);
    body.bytes(&encode_pairs(&header.labels));
    body.number(header.streams.len() as u64);
    for stream in &header.streams {
        body.text(&stream.name);
        body.text(&stream.unit);
        body.number(stream.period);
        body.bytes(&encode_pairs(&stream.attributes));
    }
    body
}

pub fn decode(mut body: Cursor<'_>) -> Result<Header, Malformed> {
    let mut header = Header {
        id: RecordingId(u128::from_be_bytes(body.bytes()?.try_into().map_err(|_| Malformed)?)),
        arch: Arch::from_code(body.number()?).ok_or(Malformed)?,
        start_unix_ns: body.number()?,
        labels: decode_pairs(Cursor(body.bytes()?))?,
        streams: Vec::new(),
    };
    let count = u16::try_from(body.number()?).ok().filter(|&count| count > 0).ok_or(Malformed)?;
    for _ in 0..count {
        let stream = Stream::new(body.text()?, body.text()?, body.number()?);
        header.streams.push(Stream { attributes: decode_pairs(Cursor(body.bytes()?))?, ..stream });
    }
    Ok(header)
}

/// Format 1 has a mode in place of streams, and no id.
pub fn decode_v1(mut body: Cursor<'_>) -> Result<Header, Malformed> {
    let checksum = crc32fast::hash(body.0);
    let modes = [Mode::Cpu, Mode::Wall, Mode::OffCpu];
    let mode = *modes.get(body.number()? as usize).ok_or(Malformed)?;
    let arch = Arch::from_code(body.number()?).ok_or(Malformed)?;
    let (start_unix_ns, period) = (body.number()?, body.number()?);
    let stream = match body.text()? {
        Stream::NANOSECONDS => Stream::of_mode(mode, period),
        event => Stream::of_perf_event(event, period),
    };
    let id = RecordingId(u128::from(start_unix_ns) << 64 | u128::from(checksum));
    Ok(Header { id, arch, start_unix_ns, streams: vec![stream], labels: decode_pairs(body)? })
}

fn encode_pairs(pairs: &[(String, String)]) -> Vec<u8> {
    let mut bytes = Vec::new();
    for (key, value) in pairs {
        bytes.text(key);
        bytes.text(value);
    }
    bytes
}

fn decode_pairs(mut bytes: Cursor<'_>) -> Result<Vec<(String, String)>, Malformed> {
    let mut pairs = Vec::new();
    while !bytes.is_empty() {
        if pairs.len() == MAX_LABELS {
            return Err(Malformed);
        }
        pairs.push((bytes.text()?.into(), bytes.text()?.into()));
    }
    Ok(pairs)
}
