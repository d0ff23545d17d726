//! Finds the sites of a function or a USDT probe that the user has named.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::code::{Code, Function};
use super::listing::{function_names, usdt_names};
use super::operand;
use crate::model::printable;
use crate::source::bpf::probes::{Finder, Found, Site, TargetFile};
use crate::source::bpf::triggers::Calls;
use crate::source::events::{self, near};
use crate::symbolize::DebugFiles;
use crate::symbolize::demangle::original;

pub struct NamedFinder {
    /// As it was typed.
    pub event: String,
    pub file: Option<PathBuf>,
    pub subject: Subject,
    /// The number of the argument to add up.
    pub argument: Option<usize>,
    pub debug_files: Arc<DebugFiles>,
    /// Processes of any root can become targets, so a path need not exist yet.
    pub expects_containers: bool,
    /// The recording is of no use without it.
    pub is_essential: bool,
}

pub enum Subject {
    Entry(String),
    Calls(String),
    Usdt { provider: String, name: String },
}

impl NamedFinder {
    fn refusal(&self, problem: String) -> String {
        events::Error { name: self.event.clone(), problem }.to_string()
    }

    fn is_meant(&self, file: &TargetFile) -> bool {
        self.file.as_ref().is_none_or(|name| file.is_named(name))
    }

    /// Its kind, and its name.
    fn what(&self) -> (&str, String) {
        match &self.subject {
            Subject::Entry(name) | Subject::Calls(name) => ("function", name.clone()),
            Subject::Usdt { provider, name } => ("USDT probe", format!("{provider}:{name}")),
        }
    }

    fn entry(&self, code: &Code<'_>, function: &Function) -> Result<Site, String> {
        let site = code.place(code.entry(function)?).site(Calls::ENTRY);
        let Some(number) = self.argument else { return Ok(site) };
        let suffix = &function.name[original(&function.name).len()..];
        if suffix.contains(".isra") || suffix.contains(".constprop") {
            return Err("the compiler has changed its arguments, so none can be added up".into());
        }
        let (abi, is_go) = (site.file.elf.abi, code.is_go(function.address));
        let operand = abi.and_then(|abi| operand::of_argument(abi, is_go, number));
        Ok(Site {
            cookie: bytemuck::cast(operand.ok_or("that argument is not in a register")?),
            ..site
        })
    }

    fn add(
        &self,
        code: &Code<'_>,
        function: &Function,
        known: &[Arc<TargetFile>],
        found: &mut Found,
    ) -> Result<(), String> {
        found.sites.push(self.entry(code, function)?);
        let Subject::Calls(name) = &self.subject else { return Ok(()) };
        let exits = code
            .exits(function, known)
            .map_err(|it| format!("{it}; -e uprobe: can count its calls"))?;
        found.sites.extend(exits.returns.iter().chain(&exits.jumps).map(|it| it.site(Calls::EXIT)));
        if exits.cuts_calls_short {
            found.notes.push(format!(
                "{name} can end in a jump to a function that is not known in advance, and such a call \
                 is timed only up to the jump; give --calls that function, or a caller"
            ));
        }
        Ok(())
    }

    fn near_names(&self, files: &[&Arc<TargetFile>]) -> String {
        let (_, wrong) = self.what();
        let of_file = |file: &&Arc<TargetFile>| {
            let names = match self.subject {
                Subject::Usdt { .. } => usdt_names(file).into_keys().collect(),
                _ => function_names(&Code::new(file, &self.debug_files)),
            };
            near(&wrong, names.iter().map(String::as_str))
                .into_iter()
                .map(String::from)
                .collect::<Vec<_>>()
        };
        let mut names: Vec<String> = files.iter().flat_map(of_file).collect();
        names.sort();
        names.dedup();
        if names.is_empty() { String::new() } else { events::hint(&wrong, &names) }
    }
}

impl Finder for NamedFinder {
    fn find(&self, file: &Arc<TargetFile>, known: &[Arc<TargetFile>]) -> Result<Found, String> {
        let mut found = Found::default();
        if !self.is_meant(file) {
            return Ok(found);
        }
        let code = Code::new(file, &self.debug_files);
        let refusal = |what: &str, reason| {
            self.refusal(format!("{what} in {}: {reason}", file.path.display()))
        };
        match &self.subject {
            Subject::Entry(name) | Subject::Calls(name) => {
                for function in code.functions(name) {
                    self.add(&code, &function, known, &mut found)
                        .map_err(|it| refusal(&function.name, it))?;
                }
            }
            Subject::Usdt { provider, name } => {
                for usdt in code.usdt(provider, name) {
                    let operand = self.argument.map(|number| usdt.argument(number)).transpose();
                    let cookie = operand.map_err(|it| refusal(name, it))?.map_or(0, bytemuck::cast);
                    found.sites.push(Site { cookie, ..usdt.site(0) });
                }
            }
        }
        Ok(found)
    }

    fn explain_absence(&self, known: &[Arc<TargetFile>]) -> Result<Option<String>, String> {
        let files: Vec<_> = known.iter().filter(|it| self.is_meant(it)).collect();
        let (kind, name) = self.what();
        let near = self.near_names(&files);
        let waiting = |what: String| {
            Ok(Some(printable(&format!("{what}; waiting for one to be loaded")).into()))
        };
        let problem = match (&self.file, files.first()) {
            (Some(_), Some(file)) => {
                let cure = match self.subject {
                    _ if !near.is_empty() => &near,
                    Subject::Usdt { .. } => "; `stackpulse-user list --file` shows what it has",
                    _ => {
                        "; it may be inlined, or need a debug file: `stackpulse-user list --file` shows what there is"
                    }
                };
                format!("{} has no {kind} {name}{cure}", file.path.display())
            }
            (Some(path), None) if path.components().count() > 1 && !self.expects_containers => {
                let cause =
                    TargetFile::at(path).err().map(|error| error.to_string()).unwrap_or_default();
                format!("cannot read {}: {cause}; name a program or a library", path.display())
            }
            (Some(path), None) => {
                return waiting(format!("no file of the target is called {} yet", path.display()));
            }
            (None, _) if near.is_empty() => {
                return waiting(format!("no file of the target has the {kind} {name} yet"));
            }
            (None, _) => format!(
                "the target has no {kind} {name}{near} If a file that it loads later has, put that file's name and a colon in front"
            ),
        };
        Err(self.refusal(problem))
    }

    fn conclude_absence(&self) -> Result<Option<String>, String> {
        let (kind, name) = self.what();
        let problem = self.refusal(format!(
            "the target never loaded a file that has the {kind} {name}; `stackpulse-user list --pid` shows what it has"
        ));
        if self.is_essential { Err(problem) } else { Ok(Some(problem)) }
    }

    fn file_name(&self) -> Option<&Path> {
        self.file.as_deref()
    }
}
