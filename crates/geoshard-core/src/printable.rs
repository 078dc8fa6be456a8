//! Making any message safe to show, whatever a user's text has put into it.

use std::fmt::Write;

const HIDDEN: &str = "***";

/// The names of URL parameters and settings whose values are secret end in one of these.
const SECRET_NAMES: [&str; 7] =
    ["password", "pass", "secret", "token", "signature", "sig", "credential"];

/// The message without the passwords of any URL or setting in it, and with its control characters
/// escaped, so that a terminal shows them and does not obey them. Newlines and tabs stay.
pub fn printable(message: &str) -> String {
    let mut out = String::with_capacity(message.len());
    for word in message.split_inclusive(char::is_whitespace) {
        for character in without_secret_values(&without_login(word)).chars() {
            let reorders = matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
            match reorders || (character.is_control() && !matches!(character, '\n' | '\t')) {
                true => _ = write!(out, "{}", character.escape_default()),
                false => out.push(character),
            }
        }
    }
    out
}

/// The `user:password` of a URL, however its password is spelled. A path may have lost a slash.
pub fn login_in(url: &str) -> Option<&str> {
    let (scheme, rest) = url.split_once(":/")?;
    let rest = rest.trim_start_matches('/');
    // A drive has one letter, and our own advice names the parts of an address.
    let letters = scheme.bytes().rev().take_while(u8::is_ascii_alphanumeric).count();
    if letters < 2 || rest.contains("host:port") {
        return None;
    }
    let authority = rest.split('/').next().unwrap_or_default();
    match rest.rsplit_once('@') {
        Some((login, _)) if authority.contains(':') => Some(login),
        // Azure's has a container there.
        Some(_) if scheme.contains("abfs") || scheme.contains("wasb") => None,
        Some(_) => authority.rsplit_once('@').map(|(login, _)| login),
        // A message may quote only the start of a long text, or a space may have ended the word.
        None => {
            let (_, port) =
                authority.rsplit_once(']').map_or(authority, |(_, end)| end).split_once(':')?;
            let is_port = |c: char| c.is_ascii_digit() || c.is_whitespace();
            let is_cut = authority.starts_with(':') || !port.chars().next().is_none_or(is_port);
            is_cut.then_some(authority.trim_end())
        }
    }
    .filter(|login| !login.is_empty())
}

fn without_login(word: &str) -> String {
    let Some((start, login)) = word.find(":/").zip(login_in(word)) else { return word.to_owned() };
    format!("{}{}", &word[..start], word[start..].replacen(login, HIDDEN, 1))
}

fn without_secret_values(word: &str) -> String {
    let hide = |pair: &str| {
        let is_secret = |&(at, _): &(usize, &str)| {
            let name = pair[..at].to_ascii_lowercase();
            let last = name.rsplit(|c: char| !c.is_ascii_alphanumeric()).next();
            // A bare `token=…` may be a lake's partition.
            let is_setting =
                word.contains('?') || name.ends_with("password") || name.contains("sasl.");
            is_setting && last.is_some_and(|last| SECRET_NAMES.contains(&last))
        };
        let Some((at, _)) = pair.match_indices('=').find(is_secret) else { return pair.to_owned() };
        let value =
            pair[at + 1..].trim_end_matches(|c: char| c.is_whitespace() || "&'\":".contains(c));
        match value.is_empty() {
            true => pair.to_owned(),
            false => format!("{}={HIDDEN}{}", &pair[..at], &pair[at + 1 + value.len()..]),
        }
    };
    match word.contains('?') {
        true => word.split_inclusive('&').map(hide).collect(),
        false => hide(word),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_hidden_and_escapes_are_shown() {
        for (message, shown) in [
            ("cannot read redis://:hunter2@h:1/a: gone", "cannot read redis://***@h:1/a: gone"),
            ("'rediss://me:a/b@c@h/a'", "'rediss://***@h/a'"),
            ("/tmp/redis:/:hunter2@h/a", "/tmp/redis:/***@h/a"),
            ("redis://hunter2@h/a", "redis://***@h/a"),
            ("\"redis://me:hunte\"…", "\"redis://***"),
            (
                "https://h/a?v=1&sig=x%2F&X-Amz-Signature=y: no",
                "https://h/a?v=1&sig=***&X-Amz-Signature=***: no",
            ),
            ("argument 'sasl.password=a&b' found", "argument 'sasl.password=***' found"),
            ("no column \u{1b}[2Ja\r\u{9b}\u{202e}", "no column \\u{1b}[2Ja\\r\\u{9b}\\u{202e}"),
        ] {
            assert_eq!(printable(message), shown);
        }
    }

    #[test]
    fn other_text_stays_as_it_is() {
        for message in [
            "redis://[user:password@]host:port/name[?db=N], or redis://:PASSWORD@host:port/name",
            "kafka://a:9092,b:9092/events: kafka://[::1]:9092/e, s3://bucket/me@2026/a.parquet",
            "abfss://lake@account.dfs.core.windows.net/a and C:/a:b@c",
            "amqp:// is not a kind: s3://bucket: no\n\tlake/token=7/São Paulo, password= is wrong",
        ] {
            assert_eq!(printable(message), message);
        }
    }
}
