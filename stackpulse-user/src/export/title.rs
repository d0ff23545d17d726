//! What a file of several streams, and each track in it, is called.

use crate::model::printable;
use crate::profile::Profile;

/// `redis-server (CPU time, off-CPU time)`.
pub fn title(streams: &[Profile]) -> String {
    let measures: Vec<_> = streams.iter().map(|profile| profile.measure.title()).collect();
    printable(&format!("{} ({})", streams[0].title(), measures.join(", "))).into()
}

/// The thread's name, and the stream's if there are several.
pub fn track_name(streams: &[Profile], profile: &Profile, thread: &str) -> String {
    match streams {
        [_] => printable(thread).into(),
        _ => printable(&format!("{thread} [{}]", profile.measure.name)).into(),
    }
}
