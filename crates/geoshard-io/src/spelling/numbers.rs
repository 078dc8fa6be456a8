//! How many digits a number has, and whether a double keeps them.

use arrow_schema::DataType;
use serde::{Deserialize, Serialize};

use super::Style;
use crate::non_finite::is_infinity;

/// A double gives back any number of this many digits.
const SAFE_DIGITS: usize = 15;

/// Programs print a double with up to this many, and do not all choose the same last one.
const PRINTED_DIGITS: usize = 17;

/// From this many whole digits on, a number is as likely an amount or a code as a printed double.
const LARGE_WHOLE: usize = 13;

/// The most digits that any of some numbers has, without the zeros at either end.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Digits {
    /// Before the point.
    pub(crate) whole: u16,
    /// After it.
    pub(crate) scale: u16,
    /// Whether a double would change one of the numbers.
    pub(crate) is_long: bool,
    #[serde(default)]
    pub(crate) style: Style,
}

/// What the numbers of a column of text have been.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct Numbers {
    pub(crate) digits: Digits,
    /// Whether one had a point or an exponent.
    pub(crate) has_fraction: bool,
    /// Whether one was an integer that 64 bits do not hold.
    pub(crate) has_huge: bool,
}

/// The value `0.DIGITS × 10^point`, whose digits neither start nor end with a zero.
#[derive(PartialEq)]
struct Decimal {
    is_negative: bool,
    digits: Vec<u8>,
    point: i64,
}

impl Decimal {
    fn parse(text: &str) -> Option<Self> {
        let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
        let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let mut digits = [whole.as_bytes(), fraction.as_bytes()].concat();
        if digits.is_empty() || !digits.iter().all(u8::is_ascii_digit) {
            return None;
        }
        let leading = digits.iter().take_while(|digit| **digit == b'0').count();
        digits.drain(..leading);
        digits.truncate(without_end_zeros(&digits));
        let point = whole.len() as i64 - leading as i64 + i64::from(exponent.parse::<i32>().ok()?);
        let point = if digits.is_empty() { 0 } else { point };
        Some(Self { is_negative: text.starts_with('-'), digits, point })
    }

    /// Whether the nearest double, printed with as many digits or with the fewest, gives it back.
    fn is_printed_double(&self, text: &str) -> bool {
        let Ok(double) = text.parse::<f64>() else { return false };
        let gives_it = |printed: String| Self::parse(&printed).as_ref() == Some(self);
        // A double has at most 767 digits.
        gives_it(format!("{double:.*e}", self.digits.len().clamp(1, 800) - 1))
            || gives_it(format!("{double:e}"))
    }
}

#[inline]
fn without_end_zeros(digits: &[u8]) -> usize {
    digits.iter().rposition(|digit| *digit != b'0').map_or(0, |last| last + 1)
}

/// The number times `10^scale`, if that is a whole number that 128 bits hold.
pub(crate) fn scaled(text: &str, scale: u8) -> Option<i128> {
    let Decimal { is_negative, digits, point } = Decimal::parse(text)?;
    let zeros = u32::try_from(point + i64::from(scale) - digits.len() as i64).ok()?;
    let add = |sum: i128, digit: &u8| sum.checked_mul(10)?.checked_add((digit - b'0').into());
    let size = digits.iter().try_fold(0, add)?.checked_mul(10i128.checked_pow(zeros)?)?;
    Some(if is_negative { -size } else { size })
}

impl Digits {
    /// The plain path, for any spelling of a number.
    pub(crate) fn of(text: &str) -> Self {
        let style = Style::of(text);
        // What is no finite number fits no decimal.
        let Some(number) = Decimal::parse(text).filter(|_| !is_infinity(text)) else {
            return Self { whole: u16::MAX, scale: 0, is_long: !is_infinity(text), style };
        };
        let (count, point) = (number.digits.len(), number.point);
        let is_usual = (-300..300).contains(&point)
            && (count <= SAFE_DIGITS
                || (count <= PRINTED_DIGITS
                    && (point < LARGE_WHOLE as i64 || text.contains(['e', 'E']))));
        let is_long = match text.contains(['.', 'e', 'E']) {
            true => !is_usual && !number.is_printed_double(text),
            false => !text.parse().is_ok_and(|whole: i64| whole.unsigned_abs() <= 1 << 53),
        };
        let size = |digits: i64| digits.clamp(0, u16::MAX.into()) as u16;
        Self { whole: size(point), scale: size(count as i64 - point), is_long, style }
    }

    /// The fast path, for `text` that is only a sign, `whole`, and a point with any `fraction`. `whole` is 0 or
    /// does not start with it. Numbers this short are those that [`of`](Self::of) takes without a test.
    #[inline]
    pub(crate) fn add_plain(&mut self, whole: &[u8], fraction: &[u8], text: &str) {
        let whole = if whole == b"0" { 0 } else { whole.len() };
        let scale = without_end_zeros(fraction);
        let most = if whole < LARGE_WHOLE { PRINTED_DIGITS } else { SAFE_DIGITS };
        if whole + scale <= most || (self.is_long && text.len() < 1000) {
            (self.whole, self.scale) = (self.whole.max(whole as u16), self.scale.max(scale as u16));
            self.style.add(fraction);
        } else {
            *self = self.union(Self::of(text));
        }
    }

    pub(crate) fn union(self, other: Self) -> Self {
        Self {
            whole: self.whole.max(other.whole),
            scale: self.scale.max(other.scale),
            is_long: self.is_long || other.is_long,
            style: self.style.union(other.style),
        }
    }
}

impl Numbers {
    /// Adds a number of JSON.
    #[inline]
    pub(crate) fn add(&mut self, text: &str) {
        let unsigned = text.strip_prefix('-').unwrap_or(text).as_bytes();
        let whole = unsigned.iter().take_while(|byte| byte.is_ascii_digit()).count();
        let (whole, rest) = unsigned.split_at(whole);
        match rest {
            [] => {
                self.has_huge |= whole.len() > 18 && text.parse::<i64>().is_err();
                self.digits.add_plain(whole, rest, text);
            }
            [b'.', fraction @ ..] if !fraction.iter().fold(false, |any, at| any | (*at > b'9')) => {
                self.digits.add_plain(whole, fraction, text);
            }
            _ => self.digits = self.digits.union(Digits::of(text)),
        }
        self.has_fraction |= !rest.is_empty();
    }

    pub(crate) fn union(self, other: Self) -> Self {
        Self {
            digits: self.digits.union(other.digits),
            has_fraction: self.has_fraction || other.has_fraction,
            has_huge: self.has_huge || other.has_huge,
        }
    }

    /// The kind of number. Its digits may yet call for a wider type.
    pub(crate) fn data_type(self) -> DataType {
        match self {
            Self { has_fraction: true, .. } => DataType::Float64,
            Self { has_huge: true, .. } => DataType::Decimal128(38, 0),
            _ => DataType::Int64,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_fast_path_counts_as_the_plain_one_does() {
        let mut random = fastrand::Rng::with_seed(16);
        for _ in 0..20_000 {
            let [whole, fraction] = [(); 2].map(|()| {
                String::from_iter(
                    (0..random.usize(..22)).map(|_| random.choice(['0', '0', '1', '9']).unwrap()),
                )
            });
            let whole = whole.parse::<u128>().unwrap_or(0);
            let text = format!("-{whole}.{fraction}");
            let (text, mut fast) = (text.trim_end_matches('.'), Numbers::default());
            fast.add(text);
            assert_eq!(fast.digits, Digits::of(text), "{text}");
        }
    }

    #[test]
    fn a_printed_double_is_not_long() {
        let mut random = fastrand::Rng::with_seed(17);
        for _ in 0..5000 {
            let double = random.f64() * 10f64.powi(random.i32(-20..20));
            for text in [format!("{double:?}"), format!("{double:.16e}"), format!("{double:.15}")] {
                assert!(!Digits::of(&text).is_long, "{text}");
            }
        }
        for text in ["0.12345678901234567890", "9007199254740993", "99999999999999.99", "1e-400"] {
            assert!(Digits::of(text).is_long, "{text}");
        }
    }

    #[test]
    fn scaling_never_rounds() {
        let found = ["-1.50", "15e-1", "0.0", "1.55", "1e40", "."].map(|text| scaled(text, 1));
        assert_eq!(found, [Some(-15), Some(15), Some(0), None, None, None]);
    }
}
