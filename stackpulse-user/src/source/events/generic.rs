//! The events that have one name on every machine. Their numbers are those of `linux/perf_event.h`.

use perf_event_open_sys::bindings::{PERF_TYPE_HARDWARE, PERF_TYPE_HW_CACHE, PERF_TYPE_SOFTWARE};

/// The first name of each is the one that is listed.
const SOFTWARE: [(&[&str], u64); 10] = [
    (&["cpu-clock"], 0),
    (&["task-clock"], 1),
    (&["page-faults", "faults"], 2),
    (&["context-switches", "cs"], 3),
    (&["cpu-migrations", "migrations"], 4),
    (&["minor-faults"], 5),
    (&["major-faults"], 6),
    (&["alignment-faults"], 7),
    (&["emulation-faults"], 8),
    (&["cgroup-switches"], 11),
];

/// In the order of their numbers, as are the next two.
const HARDWARE: [&[&str]; 10] = [
    &["cycles", "cpu-cycles"],
    &["instructions"],
    &["cache-references"],
    &["cache-misses"],
    &["branches", "branch-instructions"],
    &["branch-misses"],
    &["bus-cycles"],
    &["stalled-cycles-frontend", "idle-cycles-frontend"],
    &["stalled-cycles-backend", "idle-cycles-backend"],
    &["ref-cycles"],
];
const CACHES: [&str; 7] = ["L1-dcache", "L1-icache", "LLC", "dTLB", "iTLB", "branch", "node"];
/// Each as accesses, and as misses.
const OPERATIONS: [[&str; 2]; 3] =
    [["loads", "load-misses"], ["stores", "store-misses"], ["prefetches", "prefetch-misses"]];

#[derive(Clone, Debug)]
pub struct Generic {
    pub names: Vec<String>,
    pub kind: u32,
    pub config: u64,
}

impl Generic {
    pub fn all() -> Vec<Self> {
        let named = |names: &[&str], kind, config| Self {
            names: names.iter().map(|&name| name.into()).collect(),
            kind,
            config,
        };
        let software = SOFTWARE.map(|(names, config)| named(names, PERF_TYPE_SOFTWARE, config));
        let mut all = Vec::from(software);
        all.extend((0..).zip(HARDWARE).map(|(config, it)| named(it, PERF_TYPE_HARDWARE, config)));
        for (id, cache) in (0..).zip(CACHES) {
            for (operation, results) in (0..).zip(OPERATIONS) {
                for (result, suffix) in (0..).zip(results) {
                    let config = id | operation << 8 | result << 16;
                    all.push(named(&[&format!("{cache}-{suffix}")], PERF_TYPE_HW_CACHE, config));
                }
            }
        }
        all
    }

    /// In any letter case. The name comes back as the table spells it.
    pub fn find(name: &str) -> Option<(String, Self)> {
        Self::all().into_iter().find_map(|event| {
            Some((event.names.iter().find(|own| own.eq_ignore_ascii_case(name))?.clone(), event))
        })
    }

    pub fn is_software(&self) -> bool {
        self.kind == PERF_TYPE_SOFTWARE
    }

    pub fn is_clock(&self) -> bool {
        self.is_software() && self.config < 2
    }
}
