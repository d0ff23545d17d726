//! The processes that `--pid` names.

use std::ffi::OsStr;
use std::path::Path;

use anyhow::ensure;

use crate::model::Thread;
use crate::profile::listed;
use crate::sys::procfs;

#[derive(Clone)]
pub enum Wanted {
    Id(u32),
    Name(String),
}

pub fn wanted(text: &str) -> Result<Wanted, String> {
    let text = text.trim();
    if text.contains(|c: char| !c.is_ascii_digit() && !c.is_whitespace() && c != '-') {
        return Ok(Wanted::Name(text.into()));
    }
    let problem =
        |_| "write ids or names with commas between them, as `pgrep -d, NAME` does".into();
    text.parse().map(Wanted::Id).map_err(problem)
}

/// A name stands for all the processes that have it now.
pub fn find(wanted: &[Wanted]) -> anyhow::Result<Vec<u32>> {
    let mut pids = Vec::new();
    for one in wanted {
        match one {
            Wanted::Id(pid) => pids.push(*pid),
            Wanted::Name(name) => {
                let mut found = procfs::processes();
                found.retain(|&pid| pid != std::process::id() && has_name(pid, name));
                ensure!(
                    !found.is_empty(),
                    "no process is named {name}; `pgrep -af {name}` lists those with that in their command line"
                );
                if found.len() > 1 {
                    let ids = listed(found.iter().map(u32::to_string));
                    log::info!("{} processes are named {name}: {ids}", found.len());
                }
                pids.extend(found);
            }
        }
    }
    Ok(pids)
}

/// Whether that is all of its name, or the name or the path of its executable.
fn has_name(pid: u32, name: &str) -> bool {
    let own = procfs::text(format!("/proc/{pid}/comm")).unwrap_or_default();
    let is_named =
        |path: &Path| path == Path::new(name) || path.file_name() == Some(OsStr::new(name));
    // A script's name is its interpreter's first argument.
    let was_started_so =
        || procfs::arguments(pid).iter().take(2).any(|word| is_named(Path::new(word)));
    own == name
        || procfs::executable(pid).is_some_and(|path| is_named(&path))
        || own.len() == Thread::MAX_NAME && name.starts_with(&own) && was_started_so()
}
