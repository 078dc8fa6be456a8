//! SQL's units of time, for `date_trunc` and intervals. Times are seconds since 1970.

use chrono::{DateTime, Datelike, Months, NaiveDate, NaiveTime};

const DAY: f64 = 86_400.0;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Unit {
    Seconds(f64),
    Months(u32),
}

impl Unit {
    pub(crate) const DAY: Self = Self::Seconds(DAY);

    pub(super) fn named(name: &str) -> Option<Self> {
        Some(match name.to_lowercase().trim_end_matches('s') {
            "second" => Self::Seconds(1.0),
            "minute" => Self::Seconds(60.0),
            "hour" => Self::Seconds(3600.0),
            "day" => Self::DAY,
            "week" => Self::Seconds(7.0 * DAY),
            "month" => Self::Months(1),
            "quarter" => Self::Months(3),
            "year" => Self::Months(12),
            _ => return None,
        })
    }

    /// The start of the one that holds `time`.
    pub(crate) fn truncate(self, time: f64) -> Option<f64> {
        match self {
            // Weeks start on Mondays, as 5 January 1970 was.
            Self::Seconds(length) => Some(time - (time - 4.0 * DAY).rem_euclid(length)),
            Self::Months(months) => {
                let date = DateTime::from_timestamp(time.floor() as i64, 0)?;
                let first =
                    NaiveDate::from_ymd_opt(date.year(), date.month0() / months * months + 1, 1)?;
                Some(first.and_time(NaiveTime::MIN).and_utc().timestamp() as f64)
            }
        }
    }

    pub(crate) fn add(self, time: f64, count: i32) -> Option<f64> {
        match self {
            Self::Seconds(length) => Some(time + f64::from(count) * length),
            Self::Months(months) => {
                let start = DateTime::from_timestamp(time.floor() as i64, 0)?;
                let months = Months::new(months.checked_mul(count.unsigned_abs())?);
                let end = if count < 0 {
                    start.checked_sub_months(months)
                } else {
                    start.checked_add_months(months)
                };
                Some(time + (end? - start).num_seconds() as f64)
            }
        }
    }
}
