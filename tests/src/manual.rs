//! The manual's pages, and the commands that they show.

use std::fmt;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

/// The checkout.
pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("a workspace")
}

/// The README, the changelog and all of `docs`.
pub fn pages() -> Vec<Page> {
    let mut paths = vec!["README.md".into(), "CHANGELOG.md".into()];
    add_pages(Path::new("docs"), &mut paths);
    paths.into_iter().map(Page::read).collect()
}

fn add_pages(folder: &Path, paths: &mut Vec<PathBuf>) {
    let entries = fs::read_dir(root().join(folder)).expect("a folder of pages");
    let mut found: Vec<_> = entries.flatten().map(|it| folder.join(it.file_name())).collect();
    found.sort();
    for path in found {
        if root().join(&path).is_dir() {
            add_pages(&path, paths);
        } else if path.extension().is_some_and(|it| it == "md") {
            paths.push(path);
        }
    }
}

/// A file of Markdown.
pub struct Page {
    /// From [`root`].
    pub path: PathBuf,
    /// All that is outside its code blocks.
    pub prose: String,
    /// The lines of its code blocks that a user would type.
    typed: Vec<String>,
}

impl Page {
    /// The page at this path from [`root`].
    pub fn read(path: impl Into<PathBuf>) -> Self {
        let path = path.into();
        let text = fs::read_to_string(root().join(&path));
        Self::parse(&text.unwrap_or_else(|error| panic!("{}: {error}", path.display())), path)
    }

    fn parse(text: &str, path: PathBuf) -> Self {
        let (mut prose, mut typed, mut language) = (String::new(), Vec::new(), None);
        for line in text.replace("\\\n", " ").lines() {
            match (line.trim_start().strip_prefix("```"), language) {
                (Some(name), None) => language = Some(name),
                (Some(_), Some(_)) => language = None,
                (None, Some("sh")) => typed.push(line.into()),
                (None, Some(_)) => typed.extend(line.strip_prefix("$ ").map(Into::into)),
                // A block can also be made by indenting it.
                (None, None) if line.starts_with("    ") && prose.ends_with("\n\n") => {
                    typed.push(line.into());
                }
                (None, None) => prose.extend([line, "\n"]),
            }
        }
        Self { path, prose, typed }
    }

    /// The calls of `program`, such as `cargo xtask`, in its code blocks.
    pub fn commands(&self, program: &str) -> Vec<Call> {
        self.typed.iter().flat_map(|line| self.calls(line, program)).collect()
    }

    /// Those within its sentences, without their `[OPTIONAL]` parts. They may lack what is required.
    pub fn mentions(&self, program: &str) -> Vec<Call> {
        let mut calls: Vec<_> = self.spans().flat_map(|span| self.calls(&span, program)).collect();
        calls.iter_mut().for_each(|call| call.arguments.retain(|word| !word.starts_with('[')));
        calls
    }

    /// What its sentences have in backticks.
    pub fn spans(&self) -> impl Iterator<Item = String> {
        static SPAN: LazyLock<Regex> = LazyLock::new(|| regex("``(.+?)``|`([^`]+)`"));
        SPAN.captures_iter(&self.prose).map(|found| found.extract::<1>().1[0].replace('\n', " "))
    }

    fn calls(&self, line: &str, program: &str) -> Vec<Call> {
        static WORD: LazyLock<Regex> = LazyLock::new(|| regex(r#"(?:'[^']*'|"[^"]*"|[^\s'"])+"#));
        let words = WORD.find_iter(line).map(|it| it.as_str());
        let words: Vec<_> = words.take_while(|word| !word.starts_with('#')).collect();
        let program: Vec<_> = program.split(' ').collect();
        let call = |words: &[&str]| {
            // A word after an option, as in `cargo doc -p stackpulse-user`, is that option's value.
            let is_start = |at: &usize| {
                words[*at..].starts_with(&program)
                    && (*at == 0 || !["-p", "--path"].contains(&words[at - 1]))
            };
            let rest = &words[(0..words.len()).find(is_start)? + program.len()..];
            let arguments = rest.iter().map(|word| word.replace(['\'', '"'], "")).collect();
            Some(Call { page: self.path.clone(), arguments })
        };
        words.split(|word| ["|", "&&", ">"].contains(word)).filter_map(call).collect()
    }
}

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("a valid pattern")
}

/// One call of a program.
pub struct Call {
    page: PathBuf,
    /// As a shell would split them.
    pub arguments: Vec<String>,
}

impl Call {
    /// Whether this is one of its arguments.
    pub fn has(&self, argument: &str) -> bool {
        self.arguments.iter().any(|it| it == argument)
    }

    /// Its arguments, with the second of each pair in place of the first.
    pub fn with(&self, stand_ins: &[(&str, &str)]) -> Vec<String> {
        let replaced = |word: &String| {
            stand_ins.iter().find(|it| it.0 == word).map_or_else(|| word.clone(), |it| it.1.into())
        };
        self.arguments.iter().map(replaced).collect()
    }
}

impl fmt::Display for Call {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}: `{}`", self.page.display(), self.arguments.join(" "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PAGE: &str = "\
Run `sudo tool list [PATTERN]`, or ``a`b``, but not `cargo doc -p tool`.

```sh
sudo -E tool one --from '10m ago' \\
    -p \"$(pgrep -f x)\"   # tool in a comment
other | tool two - > file
```

```text
$ tool three
tool in its output
```

    tool four
";

    #[test]
    fn calls_are_found_in_each_kind_of_block_and_in_sentences() {
        let page = Page::parse(PAGE, "page.md".into());
        let joined = |calls: Vec<Call>| -> Vec<_> {
            calls.iter().map(|call| call.arguments.join("|")).collect()
        };
        let commands = ["one|--from|10m ago|-p|$(pgrep -f x)", "two|-", "three", "four"];
        assert_eq!(joined(page.commands("tool")), commands);
        assert_eq!(joined(page.mentions("tool")), ["list"]);
        assert_eq!(page.spans().nth(1).unwrap(), "a`b");
    }
}
