//! `object_store` reads no profile of AWS's. Where its other tools would use one, it would go on to the
//! machine's own role, and so act as someone else.

use std::env;
use std::path::PathBuf;

/// What gives a profile an identity of its own.
const IDENTITIES: [&str; 5] =
    ["aws_access_key_id", "role_arn", "sso_", "credential_process", "login_session"];

/// Fails where AWS's own tools would take their identity from a profile.
pub(super) fn check() -> Result<(), String> {
    let set = |name| env::var(name).ok().filter(|value| !value.is_empty());
    let is_anonymous = set("AWS_SKIP_SIGNATURE").is_some_and(|value| {
        ["1", "true", "on", "yes", "y"].iter().any(|yes| value.eq_ignore_ascii_case(yes))
    });
    if is_anonymous || set("AWS_ACCESS_KEY_ID").is_some() {
        return Ok(());
    }
    let advice = "and geoshard reads no profiles. Put its keys in the environment, as with \
                  eval \"$(aws configure export-credentials --format env)\", and set AWS_REGION";
    if let Some(variable) =
        ["AWS_PROFILE", "AWS_DEFAULT_PROFILE"].into_iter().find(|name| set(name).is_some())
    {
        return Err(format!("{variable} is set, {advice}"));
    }
    for (variable, name) in
        [("AWS_SHARED_CREDENTIALS_FILE", "credentials"), ("AWS_CONFIG_FILE", "config")]
    {
        let path = set(variable)
            .map(PathBuf::from)
            .or_else(|| Some(env::home_dir()?.join(".aws").join(name)));
        if let Some(path) = path.filter(|_| set("AWS_WEB_IDENTITY_TOKEN_FILE").is_none())
            && std::fs::read_to_string(&path).is_ok_and(|text| has_default_identity(&text))
        {
            let path = path.display();
            return Err(format!(
                "{path} has a default profile, {advice}. For the machine's own role, set {variable}=/dev/null"
            ));
        }
    }
    Ok(())
}

fn has_default_identity(text: &str) -> bool {
    let is_default =
        |line: &str| line.starts_with("[default]") || line.starts_with("[profile default]");
    let section = text.lines().map(str::trim).skip_while(|line| !is_default(line)).skip(1);
    section
        .take_while(|line| !line.starts_with('['))
        .any(|line| IDENTITIES.iter().any(|key| line.starts_with(key)))
}
