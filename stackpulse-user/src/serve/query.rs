//! The parameters of a query. They have the names that they have in the page's URL.

use std::ops::Range;

use clap::ValueEnum;
use jiff::Timestamp;

use crate::export::Format;
use crate::profile::{Condition, Filter, Moment};

/// What a job is to do.
#[derive(Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Task {
    Index,
    Chart,
    Graph,
    Export,
}

/// In nanoseconds since 1970. An open end is 0 or `u64::MAX`.
pub type Window = Range<u64>;

/// What a graph of waits is of. The index knows only the first.
#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Show {
    All,
    HideIdle,
    Blame,
}

pub struct Query {
    pub stream: Option<String>,
    pub range: Window,
    /// The time to compare with.
    pub baseline: Option<Window>,
    pub conditions: Vec<Condition>,
    pub by: String,
    pub follow: Option<String>,
    pub show: Show,
    /// `None` for a spool.
    pub format: Option<Format>,
}

impl Query {
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut query = Self {
            stream: None,
            range: 0..u64::MAX,
            baseline: None,
            conditions: Vec::new(),
            by: "service".into(),
            follow: None,
            show: Show::All,
            format: Some(Format::Folded),
        };
        for (key, value) in form_urlencoded::parse(text.as_bytes()) {
            query.set(&key, &value).map_err(|problem| format!("{key}={value}: {problem}"))?;
        }
        Ok(query)
    }

    fn set(&mut self, key: &str, value: &str) -> Result<(), String> {
        match key {
            "stream" => self.stream = Some(value.into()),
            "range" => self.range = window(value)?,
            "baseline" => self.baseline = Some(window(value)?),
            "where" => self.conditions.push(value.parse().map_err(|it| format!("{it}"))?),
            "by" => self.by = value.strip_prefix("label:").unwrap_or(value).into(),
            "follow" => self.follow = Some(value.into()),
            "show" => {
                self.show = Show::from_str(value, true).or(Err("write hide-idle or blame"))?
            }
            "format" if value.eq_ignore_ascii_case("spool") => self.format = None,
            "format" => {
                let format = Format::from_str(value, true);
                self.format = Some(format.or(Err("name a format that `export --format` takes"))?);
            }
            "job" | "token" => {}
            _ => {
                return Err("use stream, range, baseline, where, by, follow, show or format".into());
            }
        }
        Ok(())
    }

    /// That of `export`, for this time.
    pub fn filter(&self, window: &Window) -> Filter {
        Filter {
            stream: self.stream.clone(),
            conditions: self.conditions.clone(),
            from: (window.start > 0).then(|| Moment::At(timestamp(window.start))),
            to: (window.end < u64::MAX).then(|| Moment::At(timestamp(window.end))),
            hide_idle: self.show == Show::HideIdle,
            blame: self.show == Show::Blame,
            ..Filter::default()
        }
    }

    pub fn file_name(&self) -> String {
        let name = if self.baseline.is_some() { "stackpulse-diff" } else { "stackpulse" };
        let start = (self.range.start > 0).then(|| timestamp(self.range.start));
        let start = start.map(|it| it.strftime("-%Y%m%dT%H%M%SZ").to_string()).unwrap_or_default();
        format!("{name}{start}{}", self.format.map_or(".spool", Format::ending))
    }
}

fn timestamp(unix_ns: u64) -> Timestamp {
    Timestamp::from_nanosecond(unix_ns.into()).unwrap_or_default()
}

fn window(text: &str) -> Result<Window, &'static str> {
    const EXPECTED: &str = "write FROM..TO, such as 2026-03-14T03:10:00Z..2026-03-14T03:15:00Z";
    let end = |text: &str, open| match text.trim() {
        "" => Ok(open),
        // The plus of an offset that was not escaped has become a space.
        text => match text.replace(' ', "+").parse().map(Moment::At).or_else(|_| text.parse()) {
            Ok(Moment::At(time)) => Ok(time.as_nanosecond().clamp(0, i64::MAX.into()) as u64),
            _ => Err(EXPECTED),
        },
    };
    let (from, to) = text.split_once("..").ok_or(EXPECTED)?;
    let window = end(from, 0)?..end(to, u64::MAX)?;
    if window.is_empty() {
        Err("the range is empty: FROM must be earlier than TO")
    } else {
        Ok(window)
    }
}
