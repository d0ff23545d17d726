//! Takes the kernel's run-time addresses out of what is read, so that no view, export, push or copy
//! can pass them on.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::model::{Frame, FrameKind, Header, PageNumbers};

/// Format 1 does not tell where an image began, so its addresses cannot become offsets. Their
/// stand-ins count from here, which no offset reaches.
const FIRST_STAND_IN: u64 = 0x7000_0000;

static IN_TEXT: LazyLock<Regex> =
    LazyLock::new(|| Regex::new("(?i-u)(?:0x)?(ffff[0-9a-f]{12})").expect("a valid pattern"));

pub(super) fn hide_in_frames(frames: &mut [Frame], pages: &mut PageNumbers) {
    for frame in frames {
        if let Frame::Code { kind: FrameKind::Kernel, address, is_return, .. } = frame
            && *address >> 63 == 1
        {
            // A call can be the last instruction of its page.
            let after = u64::from(*is_return);
            *address = FIRST_STAND_IN + pages.stand_in(*address - after) + after;
        }
    }
}

/// perf names a breakpoint after its address, as in `mem:0xffffffff81000000:x`.
pub fn hide_in_event_names(header: &mut Header) {
    let streams = header.streams.iter_mut().flat_map(|stream| {
        let attributes = stream.attributes.iter_mut().map(|(_, value)| value);
        [&mut stream.name, &mut stream.unit].into_iter().chain(attributes)
    });
    let events = header.labels.iter_mut().filter(|(key, _)| key == "event").map(|(_, it)| it);
    let mut pages = PageNumbers::default();
    for text in streams.chain(events).filter(|text| text.to_ascii_lowercase().contains("ffff")) {
        let hidden = IN_TEXT.replace_all(text, |found: &Captures<'_>| {
            let address = u64::from_str_radix(&found[1], 16).unwrap_or_default();
            format!("kernel+{:#x}", FIRST_STAND_IN + pages.stand_in(address))
        });
        *text = hidden.into_owned();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Arch, ImageId, RecordingId, Stream};

    #[test]
    fn frames_stay_apart_and_read_the_same_wherever_the_kernel_was() {
        let frame = |(address, is_return): (u64, bool)| {
            let (kind, image) = (FrameKind::Kernel, ImageId(0));
            Frame::Code { kind, image, address, is_return, tier: None }
        };
        for text in [0xffff_ffff_8100_0000, 0xffff_ffff_b3e0_0000, 0xffff_8000_0801_0000] {
            let places = [(0x9123, false), (0x20_9123, false), (0xa000, true)];
            let mut frames = places.map(|(offset, is_return)| frame((text + offset, is_return)));
            hide_in_frames(&mut frames, &mut PageNumbers::default());
            let expected = [(0x7000_1123, false), (0x7000_2123, false), (0x7000_2000, true)];
            assert_eq!(frames, expected.map(frame));
            // A copy has the stand-ins already.
            hide_in_frames(&mut frames, &mut PageNumbers::default());
            assert_eq!(frames, expected.map(frame));
        }
    }

    #[test]
    fn a_breakpoints_name_loses_its_address() {
        let header = |names: [&str; 3]| Header {
            id: RecordingId(1),
            arch: Arch::HOST,
            start_unix_ns: 0,
            streams: names.map(|name| Stream::of_perf_event(name, 1)).into(),
            labels: vec![("event".into(), names.join(","))],
        };
        let mut found =
            header(["mem:0xFFFFFFFF81234560:x", "breakpoint-ffffffff81634560", "mem:0x40ffff"]);
        hide_in_event_names(&mut found);
        let expected = ["mem:kernel+0x70001560:x", "breakpoint-kernel+0x70002560", "mem:0x40ffff"];
        assert_eq!(found, header(expected));
    }
}
