//! Follows brackets and quotes to find where a JSON value ends, in as many pieces as it arrives in.

use super::{RS, ends_line, line_end};

pub(super) enum Event {
    /// The value ends just before the offset.
    Complete,
    /// The byte at the offset cannot belong to the value, and may start the next.
    Broken,
    /// A member of the outermost object is an array, which opens just before the offset.
    ArrayMember,
}

#[derive(Clone, Copy)]
pub(super) struct Extent {
    depth: usize,
    deepest: usize,
    /// One bit a level, the innermost lowest: set for an array.
    arrays: u64,
    in_string: bool,
    escaped: bool,
    /// The last byte outside strings that is not white space.
    previous: u8,
}

impl Extent {
    /// For a value that starts with a bracket, and is broken if it nests deeper than `deepest`.
    pub(super) fn new(deepest: usize) -> Self {
        Self { depth: 0, deepest, arrays: 0, in_string: false, escaped: false, previous: b':' }
    }

    /// For text that is complete at the end of its line.
    pub(super) fn to_line_end() -> Self {
        Self::new(0)
    }

    /// Reads on from `at` to the next event, or to the end of `bytes`.
    pub(super) fn feed(&mut self, bytes: &[u8], at: &mut usize) -> Option<Event> {
        if self.deepest == 0 {
            let end = line_end(bytes, *at);
            *at = end.unwrap_or(bytes.len());
            return end.map(|_| Event::Complete);
        }
        let mut offset = *at;
        let event = self.scan(bytes, &mut offset);
        *at = offset;
        event
    }

    #[inline(always)]
    fn scan(&mut self, bytes: &[u8], at: &mut usize) -> Option<Event> {
        loop {
            while self.in_string {
                let byte = *bytes.get(*at)?;
                if byte < b' ' && ends_line(byte) {
                    return Some(Event::Broken);
                }
                self.in_string = byte != b'"' || self.escaped;
                self.escaped = byte == b'\\' && !self.escaped;
                *at += 1;
            }
            let byte = *bytes.get(*at)?;
            let mut event = None;
            match byte {
                // A quote where no string can start is a stray one, and must not invert all the rest.
                b'"' => self.in_string = matches!(self.previous, b'{' | b'[' | b',' | b':'),
                b'{' if !self.awaits_value() => return Some(Event::Broken),
                b'{' | b'[' if self.depth == self.deepest => return Some(Event::Broken),
                b'{' | b'[' => {
                    event = (byte == b'[' && self.depth == 1 && self.previous == b':')
                        .then_some(Event::ArrayMember);
                    // Past 64 levels the outer bits are lost. They become arrays, which break nothing.
                    self.arrays = self.arrays << 1 | u64::from(byte == b'[');
                    self.depth += 1;
                }
                b'}' | b']' => {
                    self.arrays = self.arrays >> 1 | 1 << 63;
                    self.depth = self.depth.saturating_sub(1);
                    event = (self.depth == 0).then_some(Event::Complete);
                }
                RS => return Some(Event::Broken),
                _ => {}
            }
            if byte > b' ' {
                self.previous = byte;
            }
            *at += 1;
            if event.is_some() {
                return event;
            }
        }
    }

    fn awaits_value(&self) -> bool {
        matches!(self.previous, b':' | b'[') || (self.previous == b',' && self.arrays & 1 == 1)
    }
}
