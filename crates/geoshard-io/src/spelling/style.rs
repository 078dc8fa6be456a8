//! How a column's numbers were written, so that they can be written so again if the column becomes text.

use serde::{Deserialize, Serialize};

/// What some numbers had after their points.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Style {
    /// The fewest and the most digits.
    scales: Option<(u16, u16)>,
    /// As `2.50` and `2.00` are.
    is_padded: bool,
    /// As `2.0` has.
    has_point_zero: bool,
    has_exponent: bool,
}

impl Style {
    pub(super) fn of(text: &str) -> Self {
        let mut style = Self { has_exponent: text.contains(['e', 'E']), ..Self::default() };
        style.add(text.split_once('.').map_or("", |(_, fraction)| fraction).as_bytes());
        style
    }

    #[inline]
    pub(super) fn add(&mut self, fraction: &[u8]) {
        let scale = fraction.len().min(u16::MAX.into()) as u16;
        self.scales = Some(
            self.scales.map_or((scale, scale), |(least, most)| (least.min(scale), most.max(scale))),
        );
        let ends_in_zero = fraction.last() == Some(&b'0');
        self.is_padded |= ends_in_zero & (scale > 1);
        self.has_point_zero |= ends_in_zero & (scale == 1);
    }

    pub(super) fn union(self, other: Self) -> Self {
        let scales = self.scales.into_iter().chain(other.scales);
        Self {
            scales: scales.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))),
            is_padded: self.is_padded || other.is_padded,
            has_point_zero: self.has_point_zero || other.has_point_zero,
            has_exponent: self.has_exponent || other.has_exponent,
        }
    }

    /// Whether two of the numbers might differ only in their last zeros, as `1.10` and `1.1` do.
    pub(crate) fn may_have_twins(self) -> bool {
        self.is_padded && self.scales.is_some_and(|(least, most)| least < most)
    }

    /// The decimals that each number's shortest form must be padded to. `None` if no one rule gives all back.
    pub(crate) fn padding(self) -> Option<usize> {
        let (least, most) = self.scales.unwrap_or_default();
        match self {
            Self { has_exponent: true, .. } => None,
            Self { is_padded: false, has_point_zero: false, .. } => Some(0),
            _ if least == most || (!self.is_padded && least == 1) => Some(least.into()),
            _ => None,
        }
    }
}

/// A number's shortest form with at least this many decimals, and no exponent.
pub(crate) fn padded(shortest: &str, decimals: usize) -> String {
    let plain = shortest
        .parse::<f64>()
        .ok()
        .filter(|_| shortest.contains('e'))
        .map(|number| number.to_string());
    let plain = plain.as_deref().unwrap_or(shortest);
    let (whole, fraction) = plain.split_once('.').unwrap_or((plain, ""));
    if decimals == 0 { plain.to_owned() } else { format!("{whole}.{fraction:0<decimals$}") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_style_gives_every_number_back_or_says_that_it_cannot() {
        let (mut random, mut known) = (fastrand::Rng::with_seed(16), 0);
        let texts =
            ["2", "2.0", "2.5", "2.50", "2.00", "-0.25", "0.0000001", "1e-05", "12.125", "3.100"];
        for _ in 0..2000 {
            let column =
                Vec::from_iter((0..random.usize(1..4)).map(|_| random.choice(texts).unwrap()));
            let style =
                column.iter().map(|text| Style::of(text)).fold(Style::default(), Style::union);
            let Some(decimals) = style.padding() else { continue };
            for text in &column {
                let shortest = format!("{:?}", text.parse::<f64>().unwrap());
                assert_eq!(padded(shortest.trim_end_matches(".0"), decimals), *text, "{column:?}");
            }
            known += 1;
        }
        assert!(known > 800);
    }
}
