//! How events are spelled, which is as perf does: <https://man7.org/linux/man-pages/man1/perf-list.1.html>.
//!
//! ```text
//! NAME[:MODIFIERS]    NAME/TERMS/[MODIFIERS]    PMU/TERMS/[MODIFIERS]    SYSTEM:TRACEPOINT[/TERMS/]
//! kprobe:FUNCTION[/TERMS/]    uprobe:[PATH:]FUNCTION[/TERMS/]    usdt:[PATH:]PROVIDER:NAME[/TERMS/]
//! calls:[PATH:]FUNCTION[/TERMS/]
//! ```

use crate::sys::perf::event::Levels;

/// All that perf has, so that none is taken for a tracepoint's name.
const MODIFIERS: &str = "ukhpPGHISDWebRX";
const PROBES: [&str; 4] = ["kprobe:", "uprobe:", "usdt:", "calls:"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Spelling<'a> {
    /// All before the terms and the modifiers.
    pub head: &'a str,
    pub subject: Subject<'a>,
    /// Keys and values.
    pub terms: Vec<(&'a str, Option<&'a str>)>,
    pub modifiers: &'a str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subject<'a> {
    /// An event's or a PMU's.
    Name(&'a str),
    Tracepoint,
    KernelFunction(&'a str),
    Function {
        path: Option<&'a str>,
        function: &'a str,
    },
    Calls {
        path: Option<&'a str>,
        function: &'a str,
    },
    Usdt {
        path: Option<&'a str>,
        provider: &'a str,
        name: &'a str,
    },
}

fn is_probe(text: &str) -> bool {
    PROBES.iter().any(|prefix| text.starts_with(prefix))
}

/// The events of a list. A group's braces are dropped, and its modifiers go to each member.
pub fn split(list: &str) -> Vec<String> {
    let members = |piece: &str| match piece.strip_prefix('{').and_then(|it| it.rsplit_once('}')) {
        Some((group, modifiers)) => {
            pieces(group).into_iter().map(|member| format!("{member}{modifiers}")).collect()
        }
        None => vec![piece.to_owned()],
    };
    pieces(list).into_iter().flat_map(members).collect()
}

/// Cuts at the commas that are not among terms, nor in the brackets of a group or a function's name.
fn pieces(list: &str) -> Vec<&str> {
    let (mut pieces, mut start, mut depth) = (Vec::new(), 0, 0_usize);
    for (at, character) in list.char_indices() {
        match character {
            '{' | '<' | '(' | '[' => depth += 1,
            '}' | '>' | ')' | ']' => depth = depth.saturating_sub(1),
            ',' if depth == 0 && !ends_in_terms(list[start..at].trim()) => {
                pieces.push(list[start..at].trim());
                start = at + 1;
            }
            _ => {}
        }
    }
    pieces.push(list[start..].trim());
    pieces
}

fn ends_in_terms(text: &str) -> bool {
    if is_probe(text) {
        text.rsplit_once('/').is_some_and(|(_, last)| are_terms(last))
    } else {
        text.matches('/').count() % 2 == 1
    }
}

/// A path has slashes too.
fn are_terms(text: &str) -> bool {
    text.split_once('=').is_some_and(|(key, _)| key.bytes().all(|byte| byte.is_ascii_lowercase()))
}

pub fn parse(text: &str) -> Result<Spelling<'_>, String> {
    let (head, terms, modifiers) = if is_probe(text) {
        let parts = text.strip_suffix('/').and_then(|open| open.rsplit_once('/'));
        let (head, terms) = parts.filter(|(_, terms)| are_terms(terms)).unwrap_or((text, ""));
        (head, terms, "")
    } else if let Some((head, rest)) = text.split_once('/') {
        let (terms, modifiers) = rest.split_once('/').ok_or("its terms must end with a /")?;
        (head, terms, modifiers.trim_start_matches(':'))
    } else {
        let are_modifiers = |text: &str| text.chars().all(|letter| MODIFIERS.contains(letter));
        let parts = text.rsplit_once(':').filter(|(_, last)| are_modifiers(last));
        let (head, modifiers) = parts.unwrap_or((text, ""));
        (head, "", modifiers)
    };
    Ok(Spelling { head, subject: subject(head)?, terms: terms_of(terms), modifiers })
}

pub fn terms_of(text: &str) -> Vec<(&str, Option<&str>)> {
    let terms = text.split(',').map(str::trim).filter(|term| !term.is_empty());
    terms
        .map(|term| term.split_once('=').map_or((term, None), |(key, value)| (key, Some(value))))
        .collect()
}

fn subject(head: &str) -> Result<Subject<'_>, String> {
    let Some((prefix, rest)) = head.split_once(':') else {
        return if head.is_empty() {
            Err("it has no name; `stackpulse-user list` shows the names".into())
        } else {
            Ok(Subject::Name(head))
        };
    };
    let parts = at_single_colons(rest);
    let form = |form| Err(format!("write it as {form}"));
    match (prefix, if parts.contains(&"") { &[] } else { &parts[..] }) {
        ("kprobe", &[function]) => Ok(Subject::KernelFunction(function)),
        ("kprobe", _) => form("kprobe:FUNCTION"),
        ("uprobe", &[function]) => Ok(Subject::Function { path: None, function }),
        ("uprobe", &[path, ..]) => {
            Ok(Subject::Function { path: Some(path), function: &rest[path.len() + 1..] })
        }
        ("uprobe", _) => form("uprobe:PATH:FUNCTION"),
        ("calls", &[function]) => Ok(Subject::Calls { path: None, function }),
        ("calls", &[path, ..]) => Ok(Subject::Calls { path: Some(path), function: &rest[path.len() + 1..] }),
        ("calls", _) => form("--calls [PATH:]FUNCTION"),
        ("usdt", &[provider, name]) => Ok(Subject::Usdt { path: None, provider, name }),
        ("usdt", &[path, provider, name]) => Ok(Subject::Usdt { path: Some(path), provider, name }),
        ("usdt", _) => form("usdt:PATH:PROVIDER:NAME"),
        ("kretprobe" | "uretprobe", _) => {
            Err("a return probe hides a caller, and can crash a program; probe the function's entry, or time it with --calls".into())
        }
        ("mem", _) => Err("breakpoints on memory are not supported".into()),
        (_, &[_]) => Ok(Subject::Tracepoint),
        _ => form("SYSTEM:TRACEPOINT, kprobe:FUNCTION, uprobe:PATH:FUNCTION or usdt:PATH:PROVIDER:NAME"),
    }
}

/// `::` belongs to a function's name.
fn at_single_colons(text: &str) -> Vec<&str> {
    let is_single = |&at: &usize| !text[..at].ends_with(':') && !text[at + 1..].starts_with(':');
    let ends = text.match_indices(':').map(|(at, _)| at).filter(is_single).chain([text.len()]);
    let mut start = 0;
    ends.map(|end| &text[std::mem::replace(&mut start, end + 1)..end]).collect()
}

impl<'a> Spelling<'a> {
    /// Removes a term, and returns its value.
    pub fn take_term(&mut self, key: &str) -> Result<Option<&'a str>, String> {
        let last = self.terms.extract_if(.., |(own, _)| *own == key).last();
        let value = last.map(|(_, value)| value.filter(|value| !value.is_empty()));
        value.map(|value| value.ok_or_else(|| format!("write {key}=VALUE"))).transpose()
    }

    /// `p` asks for a precise address. A stack can only be unwound from where the interrupt came.
    pub fn levels(&self) -> Result<Levels, String> {
        if let Some(letter) = self.modifiers.chars().find(|&letter| !"ukhpPH".contains(letter)) {
            return Err(format!("the modifier {letter} is not supported; u, k, h, p, P and H are"));
        }
        let [user, kernel, hypervisor] = ['u', 'k', 'h'].map(|it| self.modifiers.contains(it));
        Ok(if user || kernel || hypervisor {
            Levels { user, kernel, hypervisor }
        } else {
            Levels::ALL
        })
    }
}

pub fn number(text: &str) -> Result<u64, String> {
    let parsed = match text.strip_prefix("0x").or(text.strip_prefix("0X")) {
        Some(digits) => u64::from_str_radix(digits, 16),
        None => text.parse(),
    };
    parsed.map_err(|_| format!("{text} is no whole number"))
}
