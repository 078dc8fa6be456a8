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
        decimals = read_up_to_eight_digits(bytes, end + 1, &mut mantissa);
        decimals += read_digits(bytes, end + 1 + decimals, &mut mantissa);
        if decimals == 0 {
            return None;
        }
        end += 1 + decimals;
    }
    if whole + decimals > 18 || matches!(bytes.get(end), Some(b'e' | b'E')) {
        return parse_in_full(bytes, end);
    }
    let size = match mantissa >> 53 {
        // Both operands are exact in an f64, so the one rounding of the division is the right one.
        0 => mantissa.cast_signed() as f64 / POWERS_OF_TEN[decimals],
        _ => divide_long(mantissa, POWERS_OF_TEN[decimals] as u64),
    };
    Some((f64::from_bits(size.to_bits() | u64::from(negative) << 63), end))
}

/// Both operands are under 2⁶⁰. The quotient is found to 62 or 63 bits, and a remainder sets its last
/// one, so the one rounding to 53 bits is the right one.
fn divide_long(dividend: u64, divisor: u64) -> f64 {
    let shift = 62 + dividend.leading_zeros() - divisor.leading_zeros();
    let (scaled, divisor) = (u128::from(dividend) << shift, u128::from(divisor));
    let quotient = scaled / divisor;
    let inexact = i64::from(quotient * divisor != scaled);
    (quotient as i64 | inexact) as f64 * f64::from_bits(u64::from(1023 - shift) << 52)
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

/// It has no branch on their count, which varies from number to number. It reads none from fewer than eight bytes.
#[inline(always)]
fn read_up_to_eight_digits(bytes: &[u8], from: usize, mantissa: &mut u64) -> usize {
    const EACH: u64 = u64::MAX / 255;
    const SCALES: [u64; 9] =
        [1, 10, 100, 1_000, 10_000, 100_000, 1_000_000, 10_000_000, 100_000_000];
    let word = match (bytes[from..].first_chunk(), bytes.last_chunk()) {
        (Some(&word), _) => u64::from_le_bytes(word),
        (None, Some(&last)) => {
            u64::from_le_bytes(last).unbounded_shr(8 * (from + 8 - bytes.len()) as u32)
        }
        (None, None) => return 0,
    };
    // Only a digit leaves a byte of at most 9, which alone stays under 16 when 6 is added. A carry can
    // spoil only the bytes after one that is no digit.
    let digits = word ^ (EACH * u64::from(b'0'));
    let count = ((digits | digits.wrapping_add(EACH * 6)) & (EACH * 0xf0)).trailing_zeros() / 8;
    // This drops what follows the digits, and puts zeros before them.
    let digits = digits.unbounded_shl(64 - 8 * count);
    let pairs = (digits * 10 + (digits >> 8)) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs * 100 + (pairs >> 16)) & 0x0000_ffff_0000_ffff;
    let eight = (fours & 0xffff) * 10_000 + (fours >> 32);
    *mantissa = mantissa.wrapping_mul(SCALES[count as usize]).wrapping_add(eight);
    count as usize
}

fn parse_in_full(bytes: &[u8], mut end: usize) -> Option<(f64, usize)> {
    if let Some(b'e' | b'E') = bytes.get(end) {
        end += 1 + usize::from(matches!(bytes.get(end + 1), Some(b'+' | b'-')));
        end += read_digits(bytes, end, &mut 0);
    }
    Some((str::from_utf8(&bytes[..end]).ok()?.parse().ok()?, end))
}
