//! The libraries' messages, in the command's words.

use std::collections::HashSet;
use std::sync::LazyLock;

use clap::CommandFactory;

use crate::cli::Cli;

/// The fields of reports that hold geoshard's own sentences. Any other may be a user's text.
const SENTENCES: [&str; 5] = ["blockers", "fix", "message", "notes", "reason"];

/// Respells the sentences of a report, from its JSON with one value a line.
pub fn json_with_flags(pretty: &str) -> String {
    let mut field = "";
    let respelled = pretty.lines().map(|line| {
        // A string in a list has no name, and belongs to the field before it.
        let named = line.trim_start().strip_prefix('"').and_then(|rest| rest.split_once('"'));
        field = named.filter(|(_, rest)| rest.starts_with(':')).map_or(field, |(name, _)| name);
        (if SENTENCES.contains(&field) { with_flags(line) } else { line.to_owned() }) + "\n"
    });
    respelled.collect()
}

/// Spells each `` `name=` `` or `` `name=value` `` as its flag, if there is such a flag.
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
    static FLAGS: LazyLock<HashSet<String>> = LazyLock::new(|| flags_of(&Cli::command()));
    let flag = match name {
        "settings" => "-X".to_owned(),
        "settings_file" => "-F".to_owned(),
        "output" => "-o".to_owned(),
        _ => format!("--{}", FLAGS.get(&name.trim_end_matches('_').replace('_', "-"))?),
    };
    Some(if value.is_empty() { flag } else { format!("{flag} {value}") })
}

fn flags_of(command: &clap::Command) -> HashSet<String> {
    let own = command.get_arguments().filter_map(|argument| argument.get_long());
    own.map(String::from).chain(command.get_subcommands().flat_map(flags_of)).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_users_text_in_a_report_stays_as_it_is() {
        let report = serde_json::json!({ "notes": ["`by=x`", "`country=DE`"], "sql": "`by=x`" });
        let spelled = super::json_with_flags(&format!("{report:#}"));
        let expected = serde_json::json!({ "notes": ["--by x", "`country=DE`"], "sql": "`by=x`" });
        assert_eq!(spelled, format!("{expected:#}\n"));
    }

    #[test]
    fn only_options_are_respelled() {
        let message = "give `lon_column=`, `from_=` or `strategy=range`; run `geoshard key`, or `a`=`b` ` `output=`";
        let spelled =
            "give --lon-column, --from or --strategy range; run `geoshard key`, or `a`=`b` ` -o";
        assert_eq!(super::with_flags(message), spelled);
    }
}
