//! What a backend has yet to get, in a file that outlasts the agent.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::agent::ranges::Ranges;

/// Ends the range of the spools that are still to come.
const OPEN: u64 = u64::MAX;
/// No spool has a higher number.
const MAX_NUMBER: u64 = 1 << 62;
const MAX_URLS: usize = 8;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Cursor {
    /// The spools that were made while a backend was set, or were asked for. Whichever URL is set
    /// gets them.
    pub unsent: Ranges,
    /// Those of which the server took nothing. A server that is broken refuses all in the same way,
    /// so they wait until it has shown that it works, or until the next start.
    refused: Ranges,
    pub begun: Option<Progress>,
    /// The one in use comes first.
    urls: Vec<Url>,
}

/// How much of a spool is done.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Progress {
    pub number: u64,
    /// How many payloads release 0.1 has sent.
    pub payloads: usize,
    /// The entries of the others, counted through all of them.
    pub done: Ranges,
    /// Whether the server has taken any of it.
    pub has_accepted: bool,
    /// How many pieces have been cut from payloads.
    pub cuts: u64,
}

#[derive(Debug, Default, Serialize, Deserialize)]
struct Url {
    /// `None` in a file of release 0.1, which is taken to be about the next URL that is set.
    checksum: Option<u32>,
    done: Ranges,
}

impl Cursor {
    /// `None` if the text is damaged.
    pub fn parse(text: &str) -> Option<Self> {
        let cursor = serde_json::from_str(text).ok().or_else(|| Self::of_first_release(text));
        cursor.filter(|cursor| cursor.least_new_number() <= MAX_NUMBER)
    }

    /// The number of the first unsent spool, and how many of its requests are done. The file was
    /// empty until the first was.
    fn of_first_release(text: &str) -> Option<Self> {
        let (number, payloads) = text.lines().next().unwrap_or("0 0").split_once(' ')?;
        let (number, payloads) = (number.parse().ok()?, payloads.parse().ok()?);
        let mut cursor = Self { urls: vec![Url::default()], ..Self::default() };
        cursor.unsent.insert(0..OPEN);
        cursor.finish(0..number);
        let has_accepted = payloads > 0;
        cursor.begun = Some(Progress { number, payloads, has_accepted, ..Progress::default() });
        Some(cursor)
    }

    /// The numbers below are spoken for, even if their spools are gone.
    pub fn least_new_number(&self) -> u64 {
        let ranges = self
            .urls
            .iter()
            .flat_map(|url| url.done.iter())
            .chain(self.unsent.iter())
            .chain(self.refused.iter());
        let bounds = ranges.map(|range| if range.end == OPEN { range.start } else { range.end });
        let begun = self.begun.as_ref().map(|begun| begun.number.saturating_add(1));
        bounds.chain(begun).max().unwrap_or(0)
    }

    /// The spools from `next` on are made with no backend set.
    pub fn unset(&mut self, next: u64) {
        // That release left its file behind for good, so the backend may be long forgotten.
        let is_of_first_release = self.urls.first().is_some_and(|url| url.checksum.is_none());
        self.begun.take_if(|_| is_of_first_release);
        self.retry_refused();
        self.unsent.remove(if is_of_first_release { 0 } else { next }..OPEN);
    }

    /// Those from `next` on are made for this URL. Returns whether another was set before.
    pub fn set(&mut self, checksum: u32, next: u64) -> bool {
        let known = self.urls.iter().position(|it| it.checksum.is_none_or(|it| it == checksum));
        let is_change = !self.urls.is_empty() && known != Some(0);
        let url = known.map(|index| self.urls.remove(index)).unwrap_or_default();
        self.urls.insert(0, Url { checksum: Some(checksum), ..url });
        self.urls.truncate(MAX_URLS);
        self.retry_refused();
        self.unsent.insert(next..OPEN);
        is_change
    }

    /// The spools that the URL has not had, and gets only on request.
    pub fn history(&self) -> Ranges {
        let mut history = Ranges::default();
        history.insert(0..OPEN);
        let done = self.urls.iter().take(1).flat_map(|url| url.done.iter());
        done.chain(self.unsent.iter()).for_each(|range| history.remove(range));
        history
    }

    pub fn request_history(&mut self) {
        self.history().iter().for_each(|range| self.unsent.insert(range));
    }

    /// Where to go on: in the spool that was begun, or else in the oldest.
    pub fn position(&self) -> Progress {
        let number = self.unsent.iter().next().map_or(OPEN, |first| first.start);
        self.begun.clone().unwrap_or(Progress { number, ..Progress::default() })
    }

    /// These spools are sent, given up or gone.
    pub fn finish(&mut self, numbers: Range<u64>) {
        self.begun.take_if(|begun| numbers.contains(&begun.number));
        self.unsent.remove(numbers.clone());
        if let Some(url) = self.urls.first_mut() {
            url.done.insert(numbers);
        }
    }

    /// Unless the server has a part of it, the spool can still go out on request.
    pub fn give_up(&mut self, number: u64) {
        match self.begun.take() {
            Some(begun) if begun.has_accepted => self.finish(number..number + 1),
            _ => self.unsent.remove(number..number + 1),
        }
    }

    pub fn set_aside(&mut self, number: u64) {
        self.give_up(number);
        self.refused.insert(number..number + 1);
    }

    /// Makes the spools that were set aside unsent again, and returns them.
    pub fn retry_refused(&mut self) -> Ranges {
        self.unsent = self.kept();
        std::mem::take(&mut self.refused)
    }

    /// The spools that age must not delete.
    pub fn kept(&self) -> Ranges {
        self.unsent.iter().chain(self.refused.iter()).collect::<Vec<_>>().into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn restart(cursor: &Cursor) -> Cursor {
        Cursor::parse(&format!("{}   \n", serde_json::json!(cursor))).unwrap()
    }

    fn ranges(set: &Ranges) -> Vec<(u64, u64)> {
        set.iter().map(|range| (range.start, range.end)).collect()
    }

    #[test]
    fn each_url_gets_the_backlog_and_on_request_what_else_it_lacks() {
        let mut cursor = Cursor::default();
        assert!(!cursor.set(1, 10));
        cursor.finish(10..15);
        cursor.unset(20);
        let mut cursor = restart(&cursor);
        assert!(cursor.set(2, 30));
        assert_eq!(ranges(&cursor.unsent), [(15, 20), (30, OPEN)]);
        assert_eq!(ranges(&cursor.history()), [(0, 15), (20, 30)]);
        cursor.finish(15..20);

        let mut cursor = restart(&cursor);
        assert!(cursor.set(1, 40));
        cursor.request_history();
        assert_eq!(ranges(&cursor.unsent), [(0, 10), (15, OPEN)]);
    }

    #[test]
    fn a_file_of_the_first_release_goes_on_where_it_was() {
        let mut cursor = Cursor::parse("00000000000000000007 00000000000000000002\n").unwrap();
        assert!(!cursor.set(1, 9));
        let mut cursor = restart(&cursor);
        cursor.request_history();
        assert!(matches!(cursor.position(), Progress { number: 7, payloads: 2, .. }));
        assert_eq!((ranges(&cursor.unsent), cursor.least_new_number()), (vec![(7, OPEN)], 8));
        assert_eq!(ranges(&Cursor::parse("").unwrap().unsent), [(0, OPEN)]);
    }

    #[test]
    fn a_forgotten_backend_of_the_first_release_keeps_nothing_and_gets_nothing_unasked() {
        let mut cursor = Cursor::parse("7 2").unwrap();
        cursor.unset(50);
        assert_eq!(ranges(&cursor.kept()), []);
        cursor.set(1, 60);
        assert_eq!((cursor.position().number, ranges(&cursor.history())), (60, vec![(7, 60)]));
    }

    #[test]
    fn a_spool_that_was_given_up_goes_out_on_request_unless_a_part_has() {
        let mut cursor = Cursor::default();
        cursor.set(1, 0);
        cursor.give_up(0);
        cursor.begun = Some(Progress { number: 1, has_accepted: true, ..Progress::default() });
        cursor.give_up(1);
        assert_eq!((cursor.position().number, ranges(&cursor.history())), (2, vec![(0, 1)]));
    }

    #[test]
    fn damage_is_told_and_never_panics() {
        let mut cursor = Cursor::parse("7 2").unwrap();
        cursor.set(1, 9);
        let (text, mut rng) = (serde_json::json!(cursor).to_string(), fastrand::Rng::with_seed(16));
        for damaged in [&text[..text.len() - 1], "\0\0\0", "18446744073709551615 0"] {
            assert!(Cursor::parse(damaged).is_none(), "{damaged}");
        }
        for _ in 0..2000 {
            let (mut text, at) = (text.clone(), rng.usize(..text.len()));
            text.replace_range(at..=at, &rng.digit(10).to_string().repeat(rng.usize(..20)));
            if let Some(mut cursor) = Cursor::parse(&text) {
                cursor.set(1, cursor.least_new_number());
                assert!(cursor.position().number <= MAX_NUMBER, "{text}");
            }
        }
    }
}
