//! From a position on a face's hexagon lattice to H3 digits, four levels at a time.
//!
//! Positions are `(i, j)` along axes 120° apart. One level scales the lattice by √7 and turns it;
//! the next turns it back. So four levels scale it by exactly 49, and their digits depend only on
//! the position modulo 49.

/// What four levels do to a position modulo 49.
#[derive(Clone, Copy)]
struct FourLevels {
    digits: u16,
    /// The ancestor's position, less the quotient by 49.
    carry: [i8; 2],
}

static TABLE: [FourLevels; 49 * 49] = {
    let mut table = [FourLevels { digits: 0, carry: [0, 0] }; 49 * 49];
    let mut entry = 0;
    while entry < table.len() {
        let (mut i, mut j) = ((entry / 49) as i32, (entry % 49) as i32);
        let mut level = 0;
        while level < 4 {
            let digit;
            (i, j, digit) = parent(i, j, level % 2 == 1);
            table[entry].digits |= digit << (3 * level);
            level += 1;
        }
        table[entry].carry = [i as i8, j as i8];
        entry += 1;
    }
    table
};

/// The step from a centre child to the child with each digit.
const STEPS: [(i32, i32); 7] = [(0, 0), (-1, -1), (0, 1), (-1, 0), (1, 0), (0, -1), (1, 1)];

/// The parent of a cell, and the cell's digit. Exactly one step leads back to a centre child.
const fn parent(i: i32, j: i32, odd_resolution: bool) -> (i32, i32, u16) {
    let mut digit = 0;
    loop {
        let (i, j) = (i - STEPS[digit].0, j - STEPS[digit].1);
        let (i, j) = if odd_resolution { (3 * i - j, i + 2 * j) } else { (2 * i + j, 3 * j - i) };
        if i % 7 == 0 && j % 7 == 0 {
            return (i / 7, j / 7, digit as u16);
        }
        digit += 1;
    }
}

/// The base cell's position, each part from -2 to 2, and the 45 bits of digits in the face's axes.
#[inline(always)]
pub(super) fn climb(i: i32, j: i32, resolution: u8) -> ((i32, i32), u64) {
    // Go down through centre children, whose digit is 0, to a multiple of four levels.
    let (i, j) = if resolution % 2 == 1 { (3 * i - j, i + 2 * j) } else { (i, j) };
    let scale = if matches!(resolution % 4, 1 | 2) { 7 } else { 1 };
    let rounds = u32::from(resolution.div_ceil(4));
    // Three base cells of offset keep the divisions unsigned.
    let offset = [3, 3 * 49, 3 * 49 * 49, 3 * 49 * 49 * 49, 3 * 49 * 49 * 49 * 49][rounds as usize];
    let (mut i, mut j) = ((i * scale + offset) as u32, (j * scale + offset) as u32);
    let mut digits = 0;
    for _ in 0..rounds {
        let entry = TABLE[(i % 49 * 49 + j % 49) as usize];
        digits = digits >> 12 | u64::from(entry.digits) << 36;
        i = (i / 49).wrapping_add_signed(entry.carry[0].into());
        j = (j / 49).wrapping_add_signed(entry.carry[1].into());
    }
    ((i as i32 - 3, j as i32 - 3), digits >> 3)
}

/// The first digit that is not 0, or 0 if they all are.
#[inline(always)]
pub(super) fn leading(digits: u64) -> usize {
    (digits >> ((digits | 1).ilog2() / 3 * 3)) as usize
}

/// Turns every digit by one of the six multiples of 60°.
///
/// A digit's bits are its three axes. So a third of a turn cycles them, and a half turn flips
/// them in every digit but 0.
#[inline(always)]
pub(super) fn turn(digits: u64, thirds: u8, half: bool) -> u64 {
    const LOW_BITS: u64 = 0o111_111_111_111_111;
    let wrapped = LOW_BITS * ((1 << thirds) - 1);
    let cycled = (digits << thirds & !wrapped | digits >> (3 - thirds) & wrapped) & (LOW_BITS * 7);
    let not_zero = (digits | digits >> 1 | digits >> 2) & LOW_BITS;
    cycled ^ (not_zero * 7 * u64::from(half))
}
