//! The hours, days, months and years that time keys are named after. All are in UTC.

use std::ops::Range;

use arrow_array::temporal_conversions::{SECONDS_IN_DAY, timestamp_s_to_datetime};
use arrow_array::types::Date32Type;
use arrow_cast::parse::Parser;
use arrow_schema::{DataType, TimeUnit};

const SECONDS_IN_HOUR: i64 = 3600;

/// The years 1 to 9999, which are those that ISO 8601 spells with four digits, in seconds since 1970.
const ISO_YEARS: Range<i64> = -62_135_596_800..253_402_300_800;

/// The shortest is the first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Period {
    Hour,
    Day,
    Month,
    Year,
}

impl Period {
    pub(crate) fn named(name: &str) -> Option<Self> {
        let all = [Self::Hour, Self::Day, Self::Month, Self::Year];
        all.into_iter().find(|period| period.name().eq_ignore_ascii_case(name))
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Hour => "hour",
            Self::Day => "day",
            Self::Month => "month",
            Self::Year => "year",
        }
    }

    /// The name of the one that holds an hour, which counts from 1970.
    pub(crate) fn spell(self, hour: i64) -> String {
        let seconds =
            Some(hour.saturating_mul(SECONDS_IN_HOUR)).filter(|at| ISO_YEARS.contains(at));
        let format = match self {
            Self::Hour => "%Y-%m-%dT%H",
            Self::Day => "%Y-%m-%d",
            Self::Month => "%Y-%m",
            Self::Year => "%Y",
        };
        match seconds.and_then(timestamp_s_to_datetime) {
            Some(time) => time.format(format).to_string(),
            None if hour < 0 => "before_0001".to_owned(),
            None => "after_9999".to_owned(),
        }
    }

    /// The seconds since 1970 of the one with this name.
    pub(crate) fn seconds(self, name: &str) -> Option<Range<i64>> {
        let midnight = |date: &str| Some(i64::from(Date32Type::parse(date)?) * SECONDS_IN_DAY);
        let days = |first: &str, last: Option<i64>| Some(midnight(first)?..last? + SECONDS_IN_DAY);
        let seconds = match self {
            Self::Hour => {
                let (date, hour) = name.split_once('T')?;
                let start = midnight(date)? + i64::from(hour.parse::<u8>().ok()?) * SECONDS_IN_HOUR;
                start..start + SECONDS_IN_HOUR
            }
            Self::Day => days(name, midnight(name))?,
            Self::Month => {
                let last = (28..=31).rev().find_map(|day| midnight(&format!("{name}-{day}")));
                days(&format!("{name}-01"), last)?
            }
            Self::Year => days(&format!("{name}-01-01"), midnight(&format!("{name}-12-31")))?,
        };
        // The parser also takes other spellings.
        (self.spell(seconds.start / SECONDS_IN_HOUR) == name).then_some(seconds)
    }
}

/// Turns the integers that a date or a timestamp is stored as into hours since 1970.
#[derive(Clone, Copy)]
pub(crate) enum Hours {
    FromDays,
    /// With the count in an hour.
    FromTicks(i64),
}

impl Hours {
    pub(crate) fn of(data_type: &DataType) -> Option<Self> {
        let in_a_second = match data_type {
            DataType::Date32 => return Some(Self::FromDays),
            DataType::Timestamp(TimeUnit::Second, _) => 1,
            DataType::Date64 | DataType::Timestamp(TimeUnit::Millisecond, _) => 1000,
            DataType::Timestamp(TimeUnit::Microsecond, _) => 1_000_000,
            DataType::Timestamp(TimeUnit::Nanosecond, _) => 1_000_000_000,
            _ => return None,
        };
        Some(Self::FromTicks(in_a_second * SECONDS_IN_HOUR))
    }

    #[inline]
    pub(crate) fn at(self, stored: i64) -> i64 {
        match self {
            Self::FromDays => stored * 24,
            Self::FromTicks(in_an_hour) => stored.div_euclid(in_an_hour),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Period::{Day, Hour, Month, Year};
    use super::*;

    #[test]
    fn a_name_gives_back_exactly_the_hours_that_have_it() {
        let (first, last) = (ISO_YEARS.start / 3600, ISO_YEARS.end / 3600 - 1);
        let hours = (-20_000..600_000).step_by(397).chain([first, -1, 0, last]);
        for (hour, period) in hours.flat_map(|at| [Hour, Day, Month, Year].map(|one| (at, one))) {
            let name = period.spell(hour);
            let Range { start, end } = period.seconds(&name).expect(&name);
            let has_name = |second: i64| period.spell(second.div_euclid(3600)) == name;
            assert_eq!([start - 1, start, end - 1, end].map(has_name), [false, true, true, false]);
        }
        assert_eq!(Hour.spell(-1), "1969-12-31T23");
        assert_eq!([i64::MIN, last + 1].map(|at| Day.spell(at)), ["before_0001", "after_9999"]);
        for name in ["2026-1-1", "20260101", "2026-02-30", "after_9999", "2026-01-01T00:00:00"] {
            assert_eq!(Day.seconds(name), None, "{name}");
        }
    }
}
