//! `annotate`: a function's instructions, with their shares.

use std::io;
use std::path::{Path, PathBuf};

use super::code::CodeArgs;
use super::filter::SampleArgs;
use super::load::{InputArgs, load, sources};
use super::output;
use super::report::row_limit;
use crate::annotate::{Annotator, Unlisted};
use crate::profile::{Detail, Filter, Frames, Function, Kind, Profile, load_sources};
use crate::report::{Annotation, NamedFunction, SourceListing, Style, View};

#[derive(clap::Args)]
#[group(id = "annotate")]
pub struct Args {
    /// A name, a line or a regex [default: the hottest function]
    function: Option<String>,
    #[command(flatten)]
    input: InputArgs,
    /// The same as FUNCTION
    #[arg(short, long, value_name = "FUNCTION")]
    symbol: Option<String>,
    /// Also list the stretches of a long function that have no samples
    #[arg(long)]
    full: bool,
    /// List this many of its copies, such as those that are inlined; 0 lists all [default: 3, and all in JSON]
    #[arg(short = 'n', long, value_name = "COUNT")]
    limit: Option<usize>,
    /// Write JSON
    #[arg(long)]
    json: bool,
    /// perf needs it for what we always do
    #[arg(long = "stdio", hide = true)]
    _stdio: bool,
    #[command(flatten)]
    code: CodeArgs,
    #[command(flatten)]
    filter: SampleArgs,
}

impl Args {
    pub fn run(mut self) -> anyhow::Result<()> {
        let (pattern, paths) = self.function_and_spools();
        let (profile, function) = &find(&paths, self.filter.into(), pattern.as_deref())?;
        let mut annotator = Annotator::new(&self.code.settings());
        let limit = row_limit(self.limit.or((!self.json).then_some(3)), self.json);
        let view: Box<dyn View> =
            match Annotation::new(profile, function, &mut annotator, (limit, self.full)) {
                Ok(annotation) => Box::new(annotation),
                Err(cause @ Unlisted::Generated) => {
                    log::info!("{} is shown by its lines: {cause}.", function.name);
                    Box::new(SourceListing::new(profile, function, &mut annotator)?)
                }
                Err(problem) => return Err(problem.into()),
            };
        output::write_to(None, |out| {
            if self.json {
                output::json(&view.to_json(), out)
            } else {
                view.write(Style::of(&io::stdout()), out)
            }
        })
    }

    /// The other readers take the spool first, so that order is understood too.
    fn function_and_spools(&mut self) -> (Option<String>, Vec<PathBuf>) {
        let (spools, mut function) = (&mut self.input.spools, self.symbol.take());
        if let Some(first) = self.function.take() {
            let is_recording = [".spool", ".data"].iter().any(|it| first.ends_with(it));
            let is_last =
                || Path::new(&first).exists() && spools.last().is_some_and(|it| !it.exists());
            if function.is_none() && is_last() {
                function = spools.pop().map(|name| name.to_string_lossy().into());
            }
            if function.is_some() || (is_recording && Path::new(&first).exists()) {
                spools.insert(0, first.into());
            } else {
                function = Some(first);
            }
        }
        (function, self.input.paths())
    }
}

fn find(
    paths: &[PathBuf],
    filter: Filter,
    pattern: Option<&str>,
) -> anyhow::Result<(Profile, NamedFunction)> {
    let profile = load(paths, &filter, Detail::Totals)?;
    let found = pattern
        .map_or_else(|| NamedFunction::hottest(&profile), |it| NamedFunction::find(&profile, it));
    let is_interpreted = |function: &Function| function.kind == Kind::Interpreted;
    let is_found =
        found.as_ref().is_ok_and(|it| is_interpreted(&profile.functions[it.ids[0] as usize]));
    if is_found || filter.frames != Frames::Mixed || !profile.functions.iter().any(is_interpreted) {
        return Ok((profile, found?));
    }
    // It may be one of the interpreter's own, of which other views hide most samples or all.
    let name = found.ok().map(|it| it.name);
    let filter = Filter { frames: Frames::All, ..filter };
    let profile = load_sources(sources(paths)?.0, &filter, Detail::Totals)?;
    let found = NamedFunction::find(&profile, name.as_deref().or(pattern).unwrap_or_default())?;
    Ok((profile, found))
}
