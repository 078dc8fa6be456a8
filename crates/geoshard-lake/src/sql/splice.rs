//! Replaces predicates in a statement, and leaves the rest of its text as it was typed.

use sqlparser::tokenizer::{Location, Token, TokenWithSpan};

use super::dialect::{Flavour, tokens};

/// Each change is a predicate and what takes its place, once for each place where it stands. `None`
/// if the statement has it in other places too, since those may mean another table.
pub(crate) fn splice(text: &str, changes: &[(String, String)]) -> Option<String> {
    let dialect = Flavour::Generic.dialect();
    let (all, mut spans) = (tokens(text, dialect).ok()?, Vec::new());
    for change @ (old, new) in changes {
        let wanted = tokens(old, dialect).ok()?;
        let matches = Vec::from_iter((0..=all.len().checked_sub(wanted.len())?).filter(|&at| {
            all[at..].iter().zip(&wanted).all(|(a, b)| is_same(a, b))
                && (at == 0 || all[at - 1].token != Token::Period)
        }));
        if matches.len() != changes.iter().filter(|other| *other == change).count() {
            return None;
        }
        for at in matches {
            let (first, last) = (&all[at], &all[at + wanted.len() - 1]);
            spans.push((offset(text, first.span.start)?, offset(text, last.span.end)?, new));
        }
    }
    spans.sort();
    spans.dedup();
    let (mut spliced, mut done) = (String::new(), 0);
    for (start, end, new) in spans {
        spliced.extend([text.get(done..start)?, new]);
        done = end;
    }
    Some(spliced + &text[done..])
}

fn is_same(a: &TokenWithSpan, b: &TokenWithSpan) -> bool {
    match (&a.token, &b.token) {
        (Token::Word(a), Token::Word(b)) => a.value.eq_ignore_ascii_case(&b.value),
        (a, b) => a == b,
    }
}

fn offset(text: &str, location: Location) -> Option<usize> {
    let line: usize =
        text.split_inclusive('\n').take(location.line as usize - 1).map(str::len).sum();
    let mut starts = text[line..].char_indices().map(|(at, _)| line + at).chain([text.len()]);
    starts.nth(location.column as usize - 1)
}
