//! The fast path for a row on one line whose only quotes stand round whole cells. Its cells need no
//! unescaping, so they are slices of the text.

const WINDOW: usize = 64;

pub(super) struct Splitter<'a> {
    text: &'a str,
    delimiter: u8,
    window_start: usize,
    /// A bit for each delimiter, quote and line break in the window that has not been passed.
    marks: u64,
}

impl<'a> Splitter<'a> {
    pub(super) fn new(text: &'a str, delimiter: u8) -> Self {
        let mut splitter = Self { text, delimiter, window_start: 0, marks: 0 };
        splitter.mark(0);
        splitter
    }

    /// Makes `cells` the trimmed cells of the row at `start`, and gives where its line break is.
    /// Each call must start further on than the last row ended.
    #[inline]
    pub(super) fn split(&mut self, start: usize, cells: &mut Vec<&'a str>) -> Option<usize> {
        let end = self.try_split(start, cells);
        // After a stray quote, it may have passed marks of the next row.
        if end.is_none() {
            self.mark(start);
        }
        end
    }

    #[inline]
    fn try_split(&mut self, mut start: usize, cells: &mut Vec<&'a str>) -> Option<usize> {
        match start.checked_sub(self.window_start) {
            Some(passed @ ..WINDOW) => self.marks &= u64::MAX << passed,
            _ => self.mark(start),
        }
        let bytes = self.text.as_bytes();
        cells.clear();
        loop {
            let mut end = self.next_mark()?;
            let mut cell = start..end;
            if bytes[end] == b'"' {
                (end == start).then_some(())?;
                let closing = self.next_mark_that_is_no_delimiter()?;
                (cell, end) = (start + 1..closing, self.next_mark()?);
                (bytes[closing] == b'"' && end == closing + 1 && bytes[end] != b'"')
                    .then_some(())?;
            }
            cells.push(trim(&self.text[cell]));
            if bytes[end] != self.delimiter {
                return Some(end);
            }
            start = end + 1;
        }
    }

    fn next_mark_that_is_no_delimiter(&mut self) -> Option<usize> {
        let (bytes, delimiter) = (self.text.as_bytes(), self.delimiter);
        std::iter::from_fn(|| self.next_mark()).find(|&at| bytes[at] != delimiter)
    }

    #[inline(always)]
    fn next_mark(&mut self) -> Option<usize> {
        while self.marks == 0 {
            (self.window_start + WINDOW < self.text.len()).then_some(())?;
            self.mark(self.window_start + WINDOW);
        }
        let at = self.window_start + self.marks.trailing_zeros() as usize;
        self.marks &= self.marks - 1;
        Some(at)
    }

    /// It has no branch for each byte, so the compiler vectorises it.
    fn mark(&mut self, start: usize) {
        let (rest, mut padded) = (&self.text.as_bytes()[start..], [0; WINDOW]);
        let window = rest.first_chunk().unwrap_or_else(|| {
            padded[..rest.len()].copy_from_slice(rest);
            &padded
        });
        let mut flags = [0u8; WINDOW];
        for (flag, &byte) in flags.iter_mut().zip(window) {
            let is_break = (byte == b'\n') | (byte == b'\r');
            *flag = u8::from((byte == self.delimiter) | (byte == b'"') | is_break);
        }
        // The product gathers the lowest bit of each of eight bytes in its top byte.
        let gather =
            |eight: &[u8; 8]| u64::from_le_bytes(*eight).wrapping_mul(0x0102_0408_1020_4080) >> 56;
        let eights = flags.as_chunks().0.iter().enumerate();
        self.marks = eights.fold(0, |marks, (at, eight)| marks | gather(eight) << (8 * at));
        self.window_start = start;
    }
}

#[inline(always)]
fn trim(cell: &str) -> &str {
    match cell.as_bytes() {
        [b'!'..0x80, .., b'!'..0x80] => cell,
        _ => cell.trim(),
    }
}
