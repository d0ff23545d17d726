//! The runs on one side of a comparison.

use super::copies::drop_copies;
use super::error::Error;
use super::folder::list;
use super::input::{Input, Source, unreadable};

/// A source for each run. That is each recording, but an agent's folder is one run, however often
/// it rotated. A copy is no run: it would pass for one that did not vary at all.
pub fn split_runs(sources: Vec<Source>, warnings: &mut Vec<String>) -> Result<Vec<Source>, Error> {
    let (mut runs, mut others) = (Vec::new(), Vec::new());
    for source in sources {
        let path = &source.path;
        let is_history = path.is_dir() && !list(path).map_err(unreadable(path))?.0.is_empty();
        if is_history { &mut runs } else { &mut others }.push(source);
    }
    if !others.is_empty() {
        let (mut inputs, _) = Input::find(others, |_| 0..u64::MAX, warnings)?;
        warnings.extend(drop_copies(&mut inputs)?);
        runs.extend(inputs.into_iter().map(|Input { path, file, .. }| Source { path, file }));
    }
    Ok(runs)
}
