//! Times as people type them.

use std::ops::Range;
use std::str::FromStr;
use std::time::Duration;

use jiff::civil::{Date, DateTime, Time};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};

const HOUR_NS: u64 = 3_600_000_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Moment {
    /// Since the start of the earliest recording.
    Offset(Duration),
    /// Before the end of the latest one.
    BeforeEnd(Duration),
    /// On the local clock, on the day that fits the recordings.
    Clock(Time),
    At(Timestamp),
}

#[derive(Debug, thiserror::Error)]
#[error(
    "expected a time such as 2.5s, -5m, 03:10, '10m ago', 'yesterday 14:00' or 2026-03-14T03:10:00Z"
)]
pub struct BadMoment;

impl FromStr for Moment {
    type Err = BadMoment;

    fn from_str(text: &str) -> Result<Self, BadMoment> {
        let (typed, text) = (text.trim(), &*text.trim().to_ascii_lowercase());
        let duration = |text: &str| match text.parse() {
            Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
            Err(_) => humantime::parse_duration(text).ok(),
        };
        let age = || match text {
            "now" => Some(Duration::ZERO),
            _ => duration(text.strip_suffix("ago").or(text.strip_prefix("now-"))?.trim()),
        };
        let ago = || Timestamp::now().checked_sub(age()?).ok();
        let local = || TimeZone::system().to_timestamp(typed.parse::<DateTime>().ok()?).ok();
        let clock =
            |text| ["%H:%M", "%H:%M:%S%.f"].iter().find_map(|it| Time::strptime(it, text).ok());
        let on_day = || {
            let (day, time) = text.split_once(' ').unwrap_or((text, "00:00"));
            let days_ago = ["today", "yesterday"].iter().position(|&it| it == day)? as i64;
            let date = today().checked_sub(days_ago.days()).ok()?;
            TimeZone::system().to_timestamp(date.to_datetime(clock(time.trim())?)).ok()
        };
        let at = || ago().or_else(on_day).or_else(|| typed.parse().ok()).or_else(local);
        (text.strip_prefix('-').and_then(duration).map(Self::BeforeEnd))
            .or_else(|| duration(text).map(Self::Offset))
            .or_else(|| clock(text).map(Self::Clock))
            .or_else(|| at().map(Self::At))
            .ok_or(BadMoment)
    }
}

fn today() -> Date {
    TimeZone::system().to_datetime(Timestamp::now()).date()
}

/// When the first and the last of some recordings start, and when all have ended.
#[derive(Clone, Copy)]
pub struct Extent {
    pub first: u64,
    pub last: u64,
    /// Only needed for [`Moment::BeforeEnd`].
    pub end: u64,
}

/// The range in nanoseconds since 1970.
pub fn resolve(
    (from, to): (Option<Moment>, Option<Moment>),
    Extent { first, last, end }: Extent,
    (now, zone): (Timestamp, &TimeZone),
) -> Range<u64> {
    // A header does not say when its recording ends, so the last is given up to an hour.
    let last = clamp(now.as_nanosecond()).clamp(last, last.saturating_add(HOUR_NS));
    let resolve = |moment| match moment {
        Moment::Offset(offset) => first.saturating_add(clamp(offset.as_nanos() as i128)),
        Moment::BeforeEnd(length) => end.saturating_sub(clamp(length.as_nanos() as i128)),
        Moment::At(time) => clamp(time.as_nanosecond()),
        Moment::Clock(time) => occurrences(time, last, zone)
            .min_by_key(|&at| first.saturating_sub(at).max(at.saturating_sub(last)))
            .unwrap_or(first),
    };
    let start = from.map_or(0, resolve);
    let end = match to {
        Some(Moment::Clock(time)) if from.is_some() => {
            occurrences(time, start, zone).filter(|&at| at >= start).min()
        }
        to => to.map(resolve),
    };
    start..end.unwrap_or(u64::MAX)
}

/// When the clock shows `time` on the days around `near`, the latest first.
fn occurrences(time: Time, near: u64, zone: &TimeZone) -> impl Iterator<Item = u64> {
    [1, 0, -1].into_iter().filter_map(move |days| {
        let day = zone.to_datetime(Timestamp::from_nanosecond(near.into()).ok()?).date();
        let at = zone.to_timestamp(day.checked_add(days.days()).ok()?.to_datetime(time)).ok()?;
        Some(clamp(at.as_nanosecond()))
    })
}

fn clamp(nanoseconds: i128) -> u64 {
    nanoseconds.clamp(0, u64::MAX.into()) as u64
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(text: &str) -> u64 {
        clamp(format!("2026-03-{text}Z").parse::<Timestamp>().unwrap().as_nanosecond())
    }

    fn range(from: &str, to: &str, first: &str, last: &str) -> Range<u64> {
        let moments = (Some(from.parse().unwrap()), Some(to.parse().unwrap()));
        resolve(
            moments,
            Extent { first: at(first), last: at(last), end: at(last) },
            ("2026-03-20T02:30Z".parse().unwrap(), &TimeZone::UTC),
        )
    }

    #[test]
    fn a_clock_time_is_not_in_the_future_of_a_history_that_is_being_written() {
        assert_eq!(range("03:10", "03:15", "13T12:00", "20T02:29").start, at("19T03:10"));
    }

    #[test]
    fn a_clock_time_means_its_latest_occurrence_in_the_recordings() {
        let week = |from, to| range(from, to, "07T12:00", "14T09:00");
        assert_eq!(week("03:10", "3:15"), at("14T03:10")..at("14T03:15"));
        assert_eq!(week("23:50", "00:10:30"), at("13T23:50")..at("14T00:10:30"));
        assert_eq!(week("09:00:20", "11:00"), at("14T09:00:20")..at("14T11:00"));
    }

    #[test]
    fn a_clock_time_outside_the_recordings_means_the_nearest() {
        assert_eq!(range("03:10", "03:15", "14T03:11", "14T03:11").start, at("14T03:10"));
        assert_eq!(range("01:00", "02:00", "14T22:00", "14T22:00").start, at("15T01:00"));
    }

    #[test]
    fn yesterday_starts_at_the_local_midnight() {
        for (text, clock) in [("yesterday", "00:00"), (" Yesterday 14:05", "14:05")] {
            let before = today();
            let Ok(Moment::At(then)) = text.parse() else { panic!("{text}") };
            let then = TimeZone::system().to_datetime(then);
            assert!([before, today()].contains(&then.date().tomorrow().unwrap()));
            assert_eq!(then.strftime("%H:%M").to_string(), clock);
        }
    }

    #[test]
    fn offsets_dates_and_ages_are_understood() {
        let range = range("2.5s", "2026-03-14T05:00:00+01:00", "14T03:00", "14T03:30");
        assert_eq!(range, at("14T03:00:02.5")..at("14T04:00"));
        let Ok(Moment::At(then)) = "10m ago".parse() else { panic!() };
        assert_eq!(Timestamp::now().duration_since(then).as_mins(), 10);
        assert!(matches!("now".parse(), Ok(Moment::At(now)) if now > then));
        assert!(
            ["soon", "25:00", "-", "today 25:00", "ago", ""]
                .iter()
                .all(|it| it.parse::<Moment>().is_err())
        );
    }
}
