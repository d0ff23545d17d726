//! The folders that a process imports from. What follows one in a file's path is the module's own
//! path, which is the same wherever the program is installed.
//!
//! They are those that `sys.path` starts with: <https://docs.python.org/3/library/sys_path_init.html>.

use std::path::{Component, Path, PathBuf};

use crate::runtime::target::Target;

const MAX_ROOTS: usize = 256;

/// The default is for a process that could not be read.
#[derive(Default)]
pub struct ImportRoots {
    /// The script's folder, and `PYTHONPATH`.
    stated: Vec<PathBuf>,
    /// `-m` imports from it, and so do most servers and test runners.
    working: Option<PathBuf>,
}

impl ImportRoots {
    /// `None` while `exec` has not put the arguments in place.
    pub fn read(target: &dyn Target) -> Option<Self> {
        let options = target.options("PYTHONPATH")?;
        let (arguments, variable) = options.rsplit_once('\0').unwrap_or((&options, ""));
        let working = target.real_path(Path::new(".")).ok()?;
        // The script keeps the path that it was given, and its neighbours get the real one.
        let spellings = |path: &str| {
            let real = target.real_path(Path::new(path)).ok();
            real.into_iter().flat_map(|real| [real, working.join(path)]).collect::<Vec<_>>()
        };
        let scripts = script(arguments.split('\0').skip(1)).map(spellings).unwrap_or_default();
        let mut stated: Vec<PathBuf> =
            scripts.iter().filter_map(|script| Some(script.parent()?.into())).collect();
        // A script can be a folder or an archive.
        stated.extend(scripts);
        let listed = variable.split(':').filter(|path| !path.is_empty());
        stated.extend(listed.take(MAX_ROOTS).flat_map(spellings));
        Some(Self { stated, working: Some(working) })
    }

    /// Such as `billing/views.py`. Of a file under no root, it is the name and one folder.
    pub fn module_path(&self, file: &str) -> String {
        let path = Path::new(file);
        let names = path.components().filter_map(|part| match part {
            Component::Normal(name) => name.to_str(),
            _ => None,
        });
        let names: Vec<&str> = names.collect();
        let below = |root: &PathBuf| {
            Some(path.strip_prefix(root).ok()?.components().count()).filter(|&len| len > 0)
        };
        // Everything is below `/`, where most services work.
        let working = self.working.as_ref().filter(|folder| folder.parent().is_some());
        let len = (names.windows(2).rev().skip(1).position(is_library).map(|above| above + 1))
            .or_else(|| path.is_relative().then_some(names.len()))
            .or_else(|| self.stated.iter().filter_map(below).min())
            .or_else(|| below(working?))
            .unwrap_or(if self.working.is_some() { 2 } else { 1 });
        names[names.len().saturating_sub(len)..].join("/")
    }
}

/// Whether two folders end the path of the standard library, or of installed packages.
fn is_library(folders: &[&str]) -> bool {
    match *folders {
        [_, "site-packages" | "dist-packages"] => true,
        ["lib" | "lib64", version] => version.starts_with("python3"),
        _ => false,
    }
}

/// The first argument that is no option: <https://docs.python.org/3/using/cmdline.html>.
fn script<'a>(mut arguments: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    loop {
        let argument = arguments.next()?;
        let Some(flags) = argument.strip_prefix('-') else { return Some(argument) };
        match flags.find(['c', 'm', 'W', 'X']).map(|at| &flags[at..]) {
            Some("W" | "X") => _ = arguments.next(),
            Some(rest) if rest.starts_with(['c', 'm']) => return None,
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_modules_path_has_its_packages_and_no_folder_of_the_deploy() {
        let stated = ["/srv/v1", "/srv/v1/vendor"].map(Into::into).into();
        let roots = ImportRoots { stated, working: Some("/srv".into()) };
        for (file, module) in [
            ("/srv/v1/./work.py", "work.py"),
            ("/srv/v1/shop/billing/views.py", "shop/billing/views.py"),
            ("/srv/v1/vendor/six.py", "six.py"),
            ("/srv/v1/.venv/lib/python3.12/site-packages/flask/app.py", "flask/app.py"),
            ("/usr/lib/python3/dist-packages/six.py", "six.py"),
            ("/usr/lib/python3.11/json/__init__.py", "json/__init__.py"),
            ("/srv/jobs.py", "jobs.py"),
            ("/opt/v2/search/views.py", "search/views.py"),
            ("<frozen os>", "<frozen os>"),
        ] {
            assert_eq!(roots.module_path(file), module);
        }
    }

    #[test]
    fn the_script_follows_the_options() {
        let lines = ["-IS -X perf -Wmodule a.py b", "-uX dev a.py", "-Bm http.server", "-cpass b"];
        assert_eq!(lines.map(|it| script(it.split(' '))), [Some("a.py"), Some("a.py"), None, None]);
    }
}
