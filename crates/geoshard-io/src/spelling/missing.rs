//! What R, pandas, databases and spreadsheets write where a number is missing.

const WORDS: [&str; 11] =
    ["NA", "N/A", "NULL", "\\N", "NaN", "-NaN", "NaT", "None", "<NA>", "#NA", "#NV"];

/// Among numbers, times or booleans it is a null. Among text it is text, as Namibia's `NA` is.
#[inline]
pub fn is_missing(text: &str) -> bool {
    match text.as_bytes() {
        [] => true,
        [b'0'..=b'9', ..] => false,
        // A spreadsheet's error, in any language: #DIV/0!, #NAME?, #WERT!, #N/A.
        [b'#', .., b'!' | b'?'] | [b'#', b'N', b'/', _] => {
            text.len() <= 16 && !text.contains(char::is_lowercase)
        }
        [b'E', b'r', b'r', b':', b'5', _, _] => true,
        _ => text.len() <= 4 && WORDS.iter().any(|word| text.eq_ignore_ascii_case(word)),
    }
}
