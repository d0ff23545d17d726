//! A search for the kernel's run-time addresses, in every form that our files could give them.

use std::fs;
use std::ops::Range;
use std::path::Path;

use regex::bytes::Regex;

use crate::{Session, succeed};

/// Where x86-64 and AArch64 kernels put their code. Above it are only small negative numbers.
pub const KERNEL: Range<u64> = 0xffff_8000_0000_0000..0xffff_ffff_ff00_0000;

/// Those in a spool: in the addresses of its frames, and anywhere else in its blocks.
pub fn in_spool(path: &Path) -> Vec<u64> {
    const FRAMES: u64 = 4;
    let bytes = fs::read(path).expect("a spool");
    let (mut blocks, mut found) = (&bytes[12..], Vec::new());
    while let Some(head) = blocks.split_off(..20) {
        let len = u32::from_le_bytes(*head[4..].first_chunk().expect("a length"));
        let data = blocks.split_off(..len as usize).expect("a whole block");
        let plain = zstd::decode_all(data).expect("zstd");
        found.extend(in_bytes(&plain));
        let mut sections = &plain[..];
        while let Some(tag) = number(&mut sections) {
            let mut body = counted(&mut sections);
            if tag == FRAMES {
                number(&mut body);
                let [_kinds, _images, mut steps] = [(); 3].map(|()| counted(&mut body));
                let mut address = 0_u64;
                while let Some(step) = number(&mut steps) {
                    address = address.wrapping_add(step >> 1 ^ (step & 1).wrapping_neg());
                    found.extend(KERNEL.contains(&address).then_some(address));
                }
            }
        }
    }
    found
}

/// Fails if an export, a view or a copy of the session's `spool` has one.
#[track_caller]
pub fn assert_none_comes_out(session: &Session, spool: &str) {
    let views = ["info --json", "report --by address --json", "report --by address"];
    for view in views {
        assert_none(&in_bytes(session.run(&format!("{view} {spool}")).as_bytes()), view);
    }
    for ending in ["folded", "html", "svg", "pb.gz", "json", "speedscope.json", "otlp"] {
        session.run(&format!("export {spool} -o out.{ending}"));
        // The guests' zcat has no -f.
        succeed(&mut session.shell(&format!("zcat <out.{ending} >plain || cp out.{ending} plain")));
        assert_none(&in_bytes(&fs::read(session.path("plain")).expect("a file")), ending);
    }
    // The Firefox Profiler takes 32 bits of an address, and those would tell enough.
    let firefox = fs::read(session.path("out.json")).expect("a file");
    let tables = Regex::new(r#""address":\[[^\]]*"#).expect("a valid pattern");
    for table in tables.find_iter(&firefox) {
        let text = String::from_utf8_lossy(table.as_bytes());
        let mut addresses = text.split(['[', ',']).filter_map(|it| it.parse::<i64>().ok());
        assert!(addresses.all(|address| address < 1 << 31), "{text}");
    }
    session.run(&format!("symbolize {spool} --no-lines -o copy.spool"));
    assert_none_in_spool(session, "copy.spool");
}

/// Fails if the session's `spool` itself has one.
#[track_caller]
pub fn assert_none_in_spool(session: &Session, spool: &str) {
    assert_none(&in_spool(&session.path(spool)), spool);
}

#[track_caller]
fn assert_none(found: &[u64], place: &str) {
    assert!(found.is_empty(), "{place} has {found:x?}");
}

/// Those written in hex, in decimal, or as a varint at any place.
fn in_bytes(bytes: &[u8]) -> Vec<u64> {
    let written = |pattern: &str, radix: u32| {
        let regex = Regex::new(pattern).expect("a valid pattern");
        let texts = regex.find_iter(bytes).flat_map(|it| str::from_utf8(it.as_bytes()));
        texts.flat_map(|text| u64::from_str_radix(text, radix)).collect::<Vec<_>>()
    };
    let varints = (0..bytes.len()).filter_map(|start| number(&mut &bytes[start..]));
    // Within a longer row of digits it would be a chance part of an id.
    let texts = [written("(?i-u)[0-9a-f]{16,}", 16), written("[0-9]{20,}", 10)].concat();
    varints.chain(texts).filter(|number| KERNEL.contains(number)).collect()
}

fn number(bytes: &mut &[u8]) -> Option<u64> {
    let len = bytes.iter().take(10).position(|&byte| byte < 0x80)? + 1;
    let digits = bytes.split_off(..len)?.iter().rev();
    Some(digits.fold(0, |number, &byte| number << 7 | u64::from(byte & 0x7f)))
}

/// A column at the end of its section may be left out.
fn counted<'a>(bytes: &mut &'a [u8]) -> &'a [u8] {
    let len = number(bytes).unwrap_or(0);
    bytes.split_off(..len as usize).expect("a whole section")
}
