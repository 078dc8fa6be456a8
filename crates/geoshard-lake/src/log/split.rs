//! Where the statements of a script begin and end.

use crate::sql::MOST_STATEMENT_BYTES;

/// The length of the comment, quoted text or single byte at the start.
fn piece(text: &[u8]) -> usize {
    let through = |skip: usize, end: &[u8]| {
        memchr::memmem::find(&text[skip..], end).map_or(text.len(), |at| skip + at + end.len())
    };
    match text {
        [b'-', b'-', ..] => memchr::memchr(b'\n', text).unwrap_or(text.len()),
        [b'/', b'*', ..] => through(2, b"*/"),
        [b'\'' | b'"' | b'`', ..] => through(1, &text[..1]),
        [b'$', rest @ ..] => {
            let tag =
                rest.iter().take_while(|byte| byte.is_ascii_alphabetic() || **byte == b'_').count();
            if rest.get(tag) == Some(&b'$') { through(tag + 2, &text[..tag + 2]) } else { 1 }
        }
        _ => text
            .iter()
            .take_while(|byte| byte.is_ascii_alphanumeric() || **byte == b'_')
            .count()
            .max(1),
    }
}

/// The length of the blanks and semicolons at the start, or else of the comment there.
pub(super) fn blank_or_comment(text: &str) -> usize {
    let is_blank = |c: char| c.is_whitespace() || c == ';' || c == '\u{feff}';
    match text.as_bytes() {
        [b'-', b'-', ..] | [b'#', ..] | [b'/', b'/', ..] => text.find('\n').unwrap_or(text.len()),
        // A comment that never ends must not hide the rest of the log.
        [b'/', b'*', ..] if text[2..].contains("*/") => piece(text.as_bytes()),
        _ => text.len() - text.trim_start_matches(is_blank).len(),
    }
}

/// The length of the blanks, comments and semicolons before a statement.
pub(super) fn gap(text: &str) -> usize {
    let mut at = 0;
    while let length @ 1.. = blank_or_comment(&text[at..]) {
        at += length;
    }
    at
}

/// The length of the statement at the start. Without semicolons, a line that can only start
/// another query ends it.
pub(super) fn statement(text: &str) -> usize {
    if text.starts_with(['\\', '.']) {
        return text.find('\n').unwrap_or(text.len());
    }
    let is_in = |word: &[u8], words: &[&str]| {
        words.iter().any(|other| word.eq_ignore_ascii_case(other.as_bytes()))
    };
    let bytes = &text.as_bytes()[..text.ceil_char_boundary(MOST_STATEMENT_BYTES + 1)];
    let (mut at, mut depth, mut is_whole, mut last): (_, i32, _, &[u8]) = (0, 0, false, b"");
    while at < bytes.len() {
        let word = &bytes[at..at + piece(&bytes[at..])];
        match word {
            b";" => return at,
            b"(" => depth += 1,
            b")" => depth -= 1,
            _ if depth == 0 && is_in(word, &["select", "with", "copy"]) => {
                let goes_on = is_in(
                    last,
                    &["union", "all", "distinct", "except", "intersect", "minus", "name", "to"],
                );
                let is_option = is_in(word, &["with"]) && !starts_a_cte(&text[at..]);
                if is_whole && bytes[at - 1] == b'\n' && !goes_on && !is_option {
                    return at;
                }
                is_whole |= !is_in(word, &["with"]);
            }
            _ => {}
        }
        if word[0].is_ascii_graphic() && !word.starts_with(b"--") && !word.starts_with(b"/*") {
            last = word;
        }
        at += word.len();
    }
    match at < text.len() {
        true => at + line_end_after_semicolon(&text[at..]).unwrap_or(text.len() - at),
        false => at,
    }
}

fn starts_a_cte(text: &str) -> bool {
    let mut words = text.split_whitespace().skip(1).take(2);
    words
        .any(|word| ["recursive", "as", "as("].iter().any(|start| word.eq_ignore_ascii_case(start)))
}

/// Where to go on after a statement whose quotes do not close, so that it spoils no others.
pub(super) fn line_end_after_semicolon(text: &str) -> Option<usize> {
    let ends_line =
        |at: &usize| text[at + 1..].trim_start_matches([' ', '\t', '\r']).starts_with('\n');
    text.match_indices(';').map(|(at, _)| at).find(ends_line)
}

/// The statement with each `$n` outside quotes replaced by the nth value.
pub(super) fn bind(text: &str, values: &[&str]) -> String {
    let (bytes, mut bound, mut at, mut copied) = (text.as_bytes(), String::new(), 0, 0);
    while at < bytes.len() {
        let mut length = piece(&bytes[at..]);
        if bytes[at] == b'$' && length == 1 {
            length += bytes[at + 1..].iter().take_while(|byte| byte.is_ascii_digit()).count();
            let index =
                text[at + 1..at + length].parse::<usize>().ok().and_then(|n| n.checked_sub(1));
            if let Some(value) = index.and_then(|index| values.get(index)) {
                bound.extend([&text[copied..at], value]);
                copied = at + length;
            }
        }
        // Each use repeats its value, so a small entry could grow huge.
        if bound.len() > MOST_STATEMENT_BYTES {
            return text.to_owned();
        }
        at += length;
    }
    bound + &text[copied..]
}
