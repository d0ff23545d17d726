//! Finding names: by a pattern, and by their likeness to a wrong one.

use regex::{Regex, RegexBuilder};

const MAX_NEAR: usize = 5;
/// No name is longer, and the distance takes the product of two lengths.
const MAX_LEN: usize = 256;

/// Up to five of `names` that `wrong` may have meant, the likeliest first: those that are a few
/// typos away, also without their prefix, and those that hold it.
pub fn near<'a>(wrong: &str, names: impl IntoIterator<Item = &'a str>) -> Vec<&'a str> {
    let plain = |name: &str| name.to_lowercase().replace('_', "-");
    let wrong = plain(wrong);
    let last = |name: &str| name.rfind(':').map_or(0, |colon| colon + 1);
    let wrong_end = &wrong[last(&wrong)..];
    let typos = |wrong: &str, name: &str| {
        let most = (wrong.len() / 4).clamp(1, 3);
        let may_be = wrong.len() <= MAX_LEN && wrong.len().abs_diff(name.len()) <= most;
        may_be.then(|| strsim::osa_distance(wrong, name)).filter(|&typos| typos <= most)
    };
    let rank = |name: &'a str| {
        let own = plain(name);
        let end = &own[last(&own)..];
        let holds = wrong_end.len() >= 3 && end.contains(wrong_end);
        let typos = typos(&wrong, &own).into_iter().chain(typos(wrong_end, end)).min();
        Some((
            typos.or(holds.then_some(4))?,
            !own.starts_with(&wrong[..last(&wrong)]),
            name.len(),
            name,
        ))
    };
    let mut ranked: Vec<_> = names.into_iter().filter_map(rank).collect();
    ranked.sort_unstable();
    ranked.into_iter().take(MAX_NEAR).map(|(.., name)| name).collect()
}

/// Ends a message that says that there is no `wrong`.
pub fn hint(wrong: &str, names: &[String]) -> String {
    match &near(wrong, names.iter().map(String::as_str))[..] {
        [] => "; `stackpulse-user list` shows what there is".into(),
        [only] => format!("; did you mean {only}?"),
        [others @ .., last] => format!("; did you mean {} or {last}?", others.join(", ")),
    }
}

/// A name with `*` and `?`, in any letter case.
pub struct Pattern(Option<Regex>);

impl Pattern {
    pub fn has_wildcards(text: &str) -> bool {
        text.contains(['*', '?'])
    }

    /// Matches whole names.
    pub fn whole(text: &str) -> Self {
        let expression = regex::escape(text).replace(r"\*", ".*").replace(r"\?", ".");
        // It fails only for a text that is far longer than any name.
        Self(RegexBuilder::new(&format!("^{expression}$")).case_insensitive(true).build().ok())
    }

    /// Matches any part of a name.
    pub fn part(text: &str) -> Self {
        Self::whole(&format!("*{text}*"))
    }

    pub fn matches(&self, name: &str) -> bool {
        self.0.as_ref().is_some_and(|regex| regex.is_match(name))
    }
}
