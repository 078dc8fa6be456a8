//! The libraries' messages, in the command's words.

/// Spells each `` `name=` `` or `` `name=value` `` as its flag.
pub fn with_flags(message: &str) -> String {
    let mut out = String::with_capacity(message.len());
    let mut rest = message;
    while let Some((before, after)) = rest.split_once('`') {
        out.push_str(before);
        match after.split_once('`').and_then(|(inside, after)| Some((flag(inside)?, after))) {
            Some((flag, after)) => (out, rest) = (out + &flag, after),
            None => (out, rest) = (out + "`", after),
        }
    }
    out + rest
}

fn flag(option: &str) -> Option<String> {
    let (name, value) = option.split_once('=')?;
    let is_name =
        !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_');
    let flag = match name {
        _ if !is_name => return None,
        "settings" => "-X".to_owned(),
        "settings_file" => "-F".to_owned(),
        "output" => "-o".to_owned(),
        _ => format!("--{}", name.trim_end_matches('_').replace('_', "-")),
    };
    Some(if value.is_empty() { flag } else { format!("{flag} {value}") })
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_options_are_respelled() {
        let message = "give `lon_column=`, `from_=` or `strategy=range`; run `geoshard key`, or `a`=`b` ` `output=`";
        let spelled =
            "give --lon-column, --from or --strategy range; run `geoshard key`, or `a`=`b` ` -o";
        assert_eq!(super::with_flags(message), spelled);
    }
}
