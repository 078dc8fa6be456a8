//! JSON numbers, rounded exactly as the standard library rounds them.

const POWERS_OF_TEN: [f64; 18] = [
    1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16,
    1e17,
];

/// The number at the start of `bytes`, and its length.
#[inline(always)]
pub(super) fn parse(bytes: &[u8]) -> Option<(f64, usize)> {
    let negative = bytes.first() == Some(&b'-');
    let start = usize::from(negative);
    let mut mantissa = 0;
    let whole = read_digits(bytes, start, &mut mantissa);
    if whole == 0 || (whole > 1 && bytes[start] == b'0') {
        return None;
    }
    let (mut end, mut decimals) = (start + whole, 0);
    if bytes.get(end) == Some(&b'.') {
        decimals = read_digits(bytes, end + 1, &mut mantissa);
        if decimals == 0 {
            return None;
        }
        end += 1 + decimals;
    }
    if whole + decimals > 18 || mantissa >> 53 != 0 || matches!(bytes.get(end), Some(b'e' | b'E')) {
        return parse_in_full(bytes, end);
    }
    // Both operands are exact in an f64, so the one rounding of the division is the right one.
    let size = mantissa.cast_signed() as f64 / POWERS_OF_TEN[decimals];
    Some((f64::from_bits(size.to_bits() | u64::from(negative) << 63), end))
}

#[inline(always)]
fn read_digits(bytes: &[u8], from: usize, mantissa: &mut u64) -> usize {
    let mut at = from;
    while let Some(digit @ 0..10) = bytes.get(at).map(|byte| byte.wrapping_sub(b'0')) {
        *mantissa = mantissa.wrapping_mul(10).wrapping_add(u64::from(digit));
        at += 1;
    }
    at - from
}

fn parse_in_full(bytes: &[u8], mut end: usize) -> Option<(f64, usize)> {
    if let Some(b'e' | b'E') = bytes.get(end) {
        end += 1 + usize::from(matches!(bytes.get(end + 1), Some(b'+' | b'-')));
        end += read_digits(bytes, end, &mut 0);
    }
    Some((str::from_utf8(&bytes[..end]).ok()?.parse().ok()?, end))
}
