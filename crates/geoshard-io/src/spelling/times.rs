//! Dates and times of ISO 8601, with hyphens and colons.

use arrow_schema::{DataType, TimeUnit};

const DAY: i64 = 86_400;

/// A date, or a date with a time of day.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Moment {
    /// Since 1970, in UTC if it has an offset.
    seconds: i64,
    nanoseconds: u32,
    has_time: bool,
    pub(crate) has_offset: bool,
}

/// What the dates and times of a column of text have been.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct Times {
    has_time: bool,
    has_local: bool,
    has_offset: bool,
    /// The most digits of a second.
    pub(crate) scale: u16,
}

/// The number that two digits make, if it is below `end`.
#[inline]
fn pair(tens: u8, ones: u8, end: i64) -> Option<i64> {
    let [tens, ones] = [tens, ones].map(|digit| digit.wrapping_sub(b'0'));
    Some(i64::from(tens) * 10 + i64::from(ones)).filter(|number| ones < 10 && *number < end)
}

/// Days since 1970, if there is such a date.
#[inline]
fn days(year: i64, month: i64, day: i64) -> Option<i64> {
    const BEFORE: [i64; 13] = [0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365];
    let is_leap = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
    let before = |month: i64| BEFORE[month as usize - 1] + i64::from(is_leap && month > 2);
    if year == 0 || month == 0 || day == 0 || before(month) + day > before(month + 1) {
        return None;
    }
    let years = year - 1;
    Some(years * 365 + years / 4 - years / 100 + years / 400 + before(month) + day - 719_163)
}

impl Moment {
    /// `None` for any other text, and for what a timestamp cannot hold, such as a leap second.
    #[inline]
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let &[y1, y2, y3, y4, b'-', m1, m2, b'-', d1, d2, ref rest @ ..] = text.as_bytes() else {
            return None;
        };
        let year = pair(y1, y2, 100)? * 100 + pair(y3, y4, 100)?;
        let mut seconds = DAY * days(year, pair(m1, m2, 13)?, pair(d1, d2, 32)?)?;
        let mut rest = match *rest {
            [] => {
                return Some(Self { seconds, nanoseconds: 0, has_time: false, has_offset: false });
            }
            [b'T' | b't' | b' ', h1, h2, b':', m1, m2, ref rest @ ..] => {
                seconds += pair(h1, h2, 24)? * 3600 + pair(m1, m2, 60)? * 60;
                rest
            }
            _ => return None,
        };
        let mut nanoseconds = 0;
        if let &[b':', s1, s2, ref after @ ..] = rest {
            (seconds, rest) = (seconds + pair(s1, s2, 60)?, after);
            if let [b'.' | b',', after @ ..] = rest {
                let count = after.iter().take_while(|byte| byte.is_ascii_digit()).count();
                let digits = Some(&after[..count]).filter(|_| (1..=9).contains(&count))?;
                let number = digits.iter().fold(0, |sum, at| sum * 10 + u32::from(at - b'0'));
                (nanoseconds, rest) = (number * 10u32.pow(9 - count as u32), &after[count..]);
            }
        }
        let offset = match *rest {
            [] | [b'Z' | b'z'] | [b' ', b'U', b'T', b'C'] => 0,
            [sign @ (b'+' | b'-'), h1, h2, ref minutes @ ..] => {
                let minutes = match *minutes {
                    [] => 0,
                    [b':', m1, m2] | [m1, m2] => pair(m1, m2, 60)?,
                    _ => return None,
                };
                (pair(h1, h2, 24)? * 3600 + minutes * 60) * if sign == b'-' { -1 } else { 1 }
            }
            _ => return None,
        };
        let has_offset = !rest.is_empty();
        Some(Self { seconds: seconds - offset, nanoseconds, has_time: true, has_offset })
    }

    /// Since 1970, if it is a local midnight.
    #[inline]
    pub(crate) fn days(self) -> Option<i32> {
        let is_date = !self.has_offset && self.seconds % DAY == 0 && self.nanoseconds == 0;
        is_date.then_some((self.seconds / DAY) as i32)
    }

    /// Without any finer digits.
    #[inline]
    pub(crate) fn in_microseconds(self) -> Self {
        Self { nanoseconds: self.nanoseconds / 1000 * 1000, ..self }
    }

    /// Since 1970, if so many ticks a second hold it exactly.
    #[inline]
    pub(crate) fn ticks(self, per_second: u32) -> Option<i64> {
        let whole = self.seconds.checked_mul(per_second.into())?;
        if self.nanoseconds == 0 {
            return Some(whole);
        }
        let tick = 1_000_000_000 / per_second;
        let fraction = self.nanoseconds.is_multiple_of(tick).then_some(self.nanoseconds / tick)?;
        whole.checked_add(fraction.into())
    }
}

impl Times {
    /// Of one value, if it is a date or a time.
    #[inline]
    pub(crate) fn of(text: &str) -> Option<Self> {
        let Moment { nanoseconds, has_time, has_offset, .. } = Moment::parse(text)?;
        let scale = match nanoseconds {
            0 => 0,
            _ if nanoseconds.is_multiple_of(1_000_000) => 3,
            _ if nanoseconds.is_multiple_of(1000) => 6,
            _ => 9,
        };
        Some(Self { has_time, has_local: !has_offset, has_offset, scale })
    }

    /// `None` if local times meet instants, since nothing says where the local ones were.
    #[inline]
    pub(crate) fn union(self, other: Self) -> Option<Self> {
        let both = Self {
            has_time: self.has_time || other.has_time,
            has_local: self.has_local || other.has_local,
            has_offset: self.has_offset || other.has_offset,
            scale: self.scale.max(other.scale),
        };
        (!(both.has_local && both.has_offset)).then_some(both)
    }

    /// The kind of time. Its digits may yet call for another type.
    pub(crate) fn data_type(self) -> DataType {
        match self.has_time {
            true => {
                DataType::Timestamp(TimeUnit::Microsecond, self.has_offset.then(|| "UTC".into()))
            }
            false => DataType::Date32,
        }
    }
}

#[cfg(test)]
mod tests {
    use arrow_cast::parse::string_to_timestamp_nanos;

    use super::*;

    #[test]
    fn it_agrees_with_arrows_parser() {
        let (mut random, mut valid) = (fastrand::Rng::with_seed(16), 0);
        for _ in 0..20_000 {
            let (year, month, day) = (random.u32(1700..2200), random.u32(..14), random.u32(..33));
            let (hour, minute, second) = (random.u32(..25), random.u32(..61), random.u32(..60));
            let fraction = random.choice(["", ".5", ".120", ".000001", ".123456789"]).unwrap();
            let zone = random.choice(["", "Z", "+05:30", "-0800", "+02"]).unwrap();
            let text = format!(
                "{year}-{month:02}-{day:02}T{hour:02}:{minute:02}:{second:02}{fraction}{zone}"
            );
            let found = Moment::parse(&text).and_then(|moment| moment.ticks(1_000_000_000));
            assert_eq!(found, string_to_timestamp_nanos(&text).ok(), "{text}");
            valid += usize::from(found.is_some());
        }
        assert!(valid > 10_000);
    }

    #[test]
    fn what_would_change_is_no_time() {
        let texts = ["0000-01-01", "2016-12-31T23:59:60Z", "2026-01-05T10", "2026-01-05Z"];
        for text in texts.into_iter().chain(["2026-01-05 10:00:00.1234567891", "2026-1-5"]) {
            assert_eq!(Moment::parse(text), None, "{text}");
        }
    }
}
