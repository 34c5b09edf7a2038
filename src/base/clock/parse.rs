//! Durations and times, as people type them. Libraries read them; this refuses what could mean two things.

use std::time::Duration;

use jiff::tz::TimeZone;
use jiff::{Span, SpanRelativeTo, Timestamp};
use regex_lite::Regex;

/// Any caller of the daemon can send a time.
const LENGTH_LIMIT: usize = 64;

/// For a timeout or a file, where a number alone is seconds, as in systemd's units. A month or a year has no one length.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    if let Ok(seconds) = text.parse::<u32>() {
        return Ok(Duration::from_secs(seconds.into()));
    }
    let parsed = text.trim().parse::<Span>().and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
    (parsed.ok().and_then(|signed| Duration::try_from(signed).ok()))
        .filter(|duration| duration.as_secs() <= u32::MAX.into())
        .ok_or_else(|| format!("{text:?} is not a duration such as 30s, 5m, 1h30m, 2d or 1w"))
}

/// For how long work takes, or how far to look back. Whoever types `2` may mean hours, and `03:00:00` may be a time of day.
pub fn parse_duration_with_unit(text: &str) -> Result<Duration, String> {
    match text.trim() {
        number if number.parse::<u32>().is_ok_and(|it| it > 0) => {
            Err(format!("{text:?} is ambiguous: give its unit, as in {number}s, {number}m or {number}h"))
        }
        clock if clock.contains(':') => {
            Err(format!("{text:?} is ambiguous: give a duration with units, such as 1h30m"))
        }
        text => parse_duration(text),
    }
}

/// A duration before `now`, or a time as `date --date` reads it. One with no offset is in UTC, as all output is.
pub fn parse_past_time(text: &str, now: Timestamp) -> Result<Timestamp, String> {
    let text = text.trim();
    let has = |pattern: &str| Regex::new(pattern).is_ok_and(|it| it.is_match(text));
    let ambiguous = |advice: &str| Err(format!("{text:?} is ambiguous: {advice}"));
    let unreadable =
        || format!("{text:?} is not a time such as 2h, 03:00, yesterday or \"2026-01-31 03:00\"; times are in UTC");
    if let Ok(ago) = parse_duration_with_unit(text.trim_start_matches('-').trim_end_matches(" ago")) {
        return now.checked_sub(ago).map_err(|_| unreadable());
    }
    // With `TZ=`, the library would open a file of the caller's choice.
    if text.is_empty() || text.len() > LENGTH_LIMIT || text.contains('=') {
        return Err(unreadable());
    }
    if has(r"^\d+$") {
        return ambiguous("write a duration as 2h, a date as 2026-01-31, and a Unix time after an @");
    }
    if has(r"(^|\s)\d\d?[-/.]\d") {
        return ambiguous("write the year first, as in 2026-01-31");
    }
    // As for journalctl, a day begins at midnight, and not at this hour.
    let today = now.to_zoned_datetime(TimeZone::UTC);
    let base = if has("(?i)day") { today.start_of_day().map_err(|_| unreadable())? } else { today };
    let parsed = parse_datetime::parse_datetime_at_date(base, text).ok().and_then(|it| it.into_zoned());
    match parsed.ok_or_else(unreadable)? {
        // CST and IST each name three zones, and any one letter names a zone too.
        time if !time.offset().is_zero() && !has(r"[+-][\d:]+$") => {
            ambiguous("give a duration such as 2h, or a time in UTC, or one with an offset such as +01:00")
        }
        time if time.timestamp() > now && !has(r"\d{4}") => {
            ambiguous(&format!("it is still to come, at {}. Give the day too", super::date(time.timestamp())))
        }
        time => Ok(time.timestamp()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn past(text: &str) -> Result<String, String> {
        parse_past_time(text, "2027-01-01T06:40:00Z".parse().unwrap()).map(|time| time.strftime("%F %R").to_string())
    }

    #[test]
    fn durations_are_read_as_people_write_them() {
        const DAY: u64 = 86_400_000;
        let short = [("0", 0), ("30s", 30_000), ("1m30s", 90_000), ("1min 30s", 90_000), ("250ms", 250)];
        let long = [("1.5h", 5_400_000), ("1d", DAY), ("1 day", DAY), (" 2d12h ", DAY * 5 / 2), ("1w", 7 * DAY)];
        for (text, millis) in short.into_iter().chain(long) {
            assert_eq!(parse_duration_with_unit(text), Ok(Duration::from_millis(millis)), "{text}");
        }
        for text in ["", "soon", "-5s", "2h ago", "9999999999999h", "1mo", "1M", "1y", "2", "1.5", "3:00", "03:00:00"] {
            assert!(parse_duration_with_unit(text).is_err(), "{text}");
        }
    }

    #[test]
    fn what_a_released_file_may_hold_keeps_its_meaning() {
        for (text, seconds) in [("420", 420), ("00:10:00", 600), ("PT5M", 300), ("720h", 2_592_000)] {
            assert_eq!(parse_duration(text), Ok(Duration::from_secs(seconds)), "{text}");
        }
    }

    #[test]
    fn times_are_read_as_people_write_them() {
        let cases: [(&str, &[&str]); 7] = [
            ("2027-01-01 06:40", &["now", "0s"]),
            ("2027-01-01 04:40", &["2h", "-2h", "2h ago", "2 hours", "2 hours ago"]),
            ("2026-12-31 06:40", &["1d", "1 day ago"]),
            ("2026-12-31 00:00", &["yesterday", "Yesterday", "2026-12-31", "last thursday"]),
            ("2027-01-01 00:00", &["today"]),
            ("2026-12-31 23:00", &["yesterday 23:00", "2027-01-01T00:00:00+01:00", "2026-12-31 18:00 -0500"]),
            (
                "2027-01-01 03:00",
                &[
                    "03:00",
                    "03:00:00",
                    "3am",
                    "2027-01-01 3:00",
                    "2027-01-01T03:00:00.25Z",
                    "Fri 2027-01-01 03:00:00 UTC",
                    "Jan 01 03:00:00",
                    "@1798772400",
                ],
            ),
        ];
        for (time, texts) in cases {
            texts.iter().for_each(|text| assert_eq!(past(text).as_deref(), Ok(time), "{text}"));
        }
    }

    #[test]
    fn a_time_with_two_meanings_is_refused() {
        let numbers = ["3", "20270102", "1798772400", "01/02/2027", "02.01.2027", "27-01-01"];
        for text in numbers.into_iter().chain(["03:00 CST", "2x", "23:00", "monday", "Dec 31"]) {
            assert!(past(text).is_err_and(|why| why.contains("is ambiguous")), "{text}: {:?}", past(text));
        }
        for text in ["", "soon", "25:00", "2027-02-30", "TZ=\"UTC\" 03:00", "99999999999 years ago"] {
            assert!(past(text).is_err_and(|why| why.contains("is not a time")), "{text}: {:?}", past(text));
        }
    }

    proptest::proptest! {
        #[test]
        fn no_time_panics(text in r"([0-9]{1,20}|[-+:./@T (,]|ago|last|next|days?|years?|sec|mon|jan|pm|utc|é){0,9}") {
            proptest::prop_assert!(past(&text).is_ok() || past(&text).is_err_and(|why| why.starts_with('"')));
        }
    }
}
