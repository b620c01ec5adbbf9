//! Five-field crontab schedules, in UTC.
//!
//! The `cron` crate differs from crontab: it wants seconds, counts weekdays from Sunday = 1,
//! and needs both day fields to match where crontab takes either.

use chrono::DateTime;
use slowhound_model::text::units::Parsed;
use slowhound_os::clock::MINUTE;

const EXPECTED: &str = "a crontab schedule such as \"*/15 * * * *\"";
const WEEKDAYS: [&str; 7] = ["sun", "mon", "tue", "wed", "thu", "fri", "sat"];

/// It fires whenever one of these does. With none, every quarter of an hour.
#[derive(Default)]
pub struct Schedule(Vec<cron::Schedule>);

impl Schedule {
    pub fn parse(text: &str) -> Parsed<Self> {
        let expressions = match text.split_whitespace().collect::<Vec<_>>()[..] {
            ["@midnight"] => vec!["@daily".to_owned()],
            [shorthand] if shorthand.starts_with('@') => vec![shorthand.to_owned()],
            [minute, hour, day, month, weekday] => {
                let either = !day.starts_with('*') && !weekday.starts_with('*');
                let weekday = weekday_names(weekday).ok_or(EXPECTED)?;
                let days = if either {
                    vec![(day, "*"), ("*", &*weekday)]
                } else {
                    vec![(day, &*weekday)]
                };
                let expression =
                    |(day, weekday)| format!("0 {minute} {hour} {day} {month} {weekday}");
                days.into_iter().map(expression).collect()
            }
            _ => return Err(EXPECTED),
        };
        let schedules =
            expressions.iter().map(|expression| expression.parse().map_err(|_| EXPECTED));
        let schedule = Self(schedules.collect::<Parsed<_>>()?);
        schedule.next_after(0).map(|_| schedule).ok_or("a date that exists")
    }

    /// In seconds since 1970. None if it never fires again.
    pub fn next_after(&self, seconds: i64) -> Option<i64> {
        if self.0.is_empty() {
            return Some(seconds + 15 * MINUTE);
        }
        let time = DateTime::from_timestamp(seconds, 0)?;
        self.0.iter().filter_map(|schedule| Some(schedule.after(&time).next()?.timestamp())).min()
    }
}

fn weekday_names(field: &str) -> Option<String> {
    let day = |text: &str| {
        let named = WEEKDAYS.iter().position(|name| text.eq_ignore_ascii_case(name));
        named.or(text.parse().ok().filter(|&number| number <= 7))
    };
    let mut names = Vec::new();
    for item in field.split(',') {
        let (range, step) = item.split_once('/').unwrap_or((item, "1"));
        let (first, last) = match range.split_once('-') {
            _ if range == "*" => (0, 6),
            Some((first, last)) if last.eq_ignore_ascii_case("sun") => (day(first)?, 7),
            Some((first, last)) => (day(first)?, day(last)?),
            None => (day(range)?, day(range)?),
        };
        let step = step.parse().ok().filter(|&step| step > 0)?;
        names.extend((first..=last).step_by(step).map(|number| WEEKDAYS[number % 7]));
    }
    (!names.is_empty()).then(|| names.join(","))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// From noon on Friday, 2 January 2026.
    fn next(schedule: &str) -> String {
        slowhound_model::text::format::time(
            Schedule::parse(schedule).unwrap().next_after(1_767_355_200).unwrap(),
        )
    }

    #[test]
    fn fields_mean_what_they_mean_to_crontab() {
        assert_eq!(next("*/15 * * * *"), "2026-01-02 12:15");
        assert_eq!(next("0 6 * * 1-5"), "2026-01-05 06:00");
        assert_eq!(next("0 6 * * 0"), "2026-01-04 06:00");
        assert_eq!(next("0 6 * * 7"), "2026-01-04 06:00");
        assert_eq!(next("0 6 3 * mon"), "2026-01-03 06:00");
        assert!(Schedule::parse("0 0 31 2 *").is_err());
        assert_eq!(next("@daily"), "2026-01-03 00:00");
        assert!(Schedule::parse("0 0 6 * * *").is_err() && Schedule::parse("61 * * * *").is_err());
    }
}
