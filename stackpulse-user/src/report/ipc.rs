//! Instructions per cycle, from a recording that has both counters.

use rustc_hash::FxHashMap;

use super::by::By;
use super::rows::{Name, Places, rows};
use crate::profile::{Profile, Total};

/// With fewer samples of either counter, chance alone moves the ratio by a third.
const MIN_SAMPLES: u64 = 20;

/// The first two streams that count cycles and instructions with the same modifiers.
pub fn ipc_streams(names: &[String]) -> Option<[&String; 2]> {
    names.iter().find_map(|cycles| {
        let wanted = cycles.replacen("cpu-cycles", "cycles", 1);
        let is_cycles = wanted.split([':', '/']).any(|part| part == "cycles");
        let wanted = wanted.replacen("cycles", "instructions", 1);
        Some([cycles, names.iter().find(|&name| is_cycles && *name == wanted)?])
    })
}

pub struct Ipc {
    pub whole: Option<f64>,
    /// In the row's own code, and with all that it calls.
    rows: FxHashMap<Vec<Name>, [Option<f64>; 2]>,
}

impl Ipc {
    /// `None` unless [`ipc_streams`] are among `streams`.
    pub fn new(streams: &[Profile], by: &By) -> Option<Self> {
        let named = |name: &String| streams.iter().find(|it| it.measure.name == *name);
        let [cycles, instructions] = ipc_streams(&streams.first()?.facts.streams)?.map(named);
        let (cycles, instructions) = (cycles?, instructions?);
        let of_cycles = rows(cycles, by, Places::All).into_iter();
        let of_cycles: FxHashMap<_, _> = of_cycles.map(|it| (it.key, (it.own, it.total))).collect();
        let rows = rows(instructions, by, Places::All).into_iter().filter_map(|row| {
            let &(own, total) = of_cycles.get(&row.key)?;
            Some((row.key, [ratio(row.own, own), ratio(row.total, total)]))
        });
        Some(Self { whole: ratio(instructions.total(), cycles.total()), rows: rows.collect() })
    }

    pub fn of(&self, key: &[Name]) -> [Option<f64>; 2] {
        self.rows.get(key).copied().unwrap_or_default()
    }

    pub fn text(ratio: Option<f64>) -> String {
        ratio.map_or("-".into(), |ratio| format!("{ratio:.2}"))
    }
}

fn ratio(instructions: Total, cycles: Total) -> Option<f64> {
    (instructions.samples.min(cycles.samples) >= MIN_SAMPLES).then(|| instructions.share_of(cycles))
}
