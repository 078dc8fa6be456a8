//! How to reach topics.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use geoshard_io::{ClientCredentials, Location, Schemas};
use geoshard_stream::{AssemblyOptions, BrokerOptions, ClaimStore, TokenSource, Topic};

use super::claims::Store;
use crate::{JobError, Result};

const LARGEST_SETTINGS_FILE: usize = 1 << 20;

/// How to reach every topic that a workflow names.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct TopicOptions {
    /// Its Kafka settings override those of the file. In either, `${env:NAME}` stands for that variable.
    pub broker: BrokerOptions,
    /// A file of librdkafka settings, one `NAME=VALUE` a line.
    pub settings_file: Option<PathBuf>,
    /// Where records lie that have a part which no message can hold.
    pub claim_store: Option<Location>,
    /// What messages in Avro, Protobuf or JSON Schema are decoded by.
    pub schemas: Option<Schemas>,
}

/// Kafka settings for one side of a relay. They override those for both.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct SideSettings {
    /// Names and values, which override the file's.
    pub settings: Vec<(String, String)>,
    /// One `NAME=VALUE` a line.
    pub file: Option<PathBuf>,
}

impl TopicOptions {
    /// The topic at an address. It need not exist yet, and nothing is contacted.
    ///
    /// # Errors
    /// If the address or a setting is wrong.
    pub fn topic(&self, address: impl AsRef<OsStr>) -> Result<Topic> {
        let mut options = self.broker.clone();
        let from_file = self.settings_file.as_deref().map(read_settings).transpose()?;
        options.kafka.splice(..0, from_file.unwrap_or_default());
        for (_, value) in &mut options.kafka {
            *value = with_variables(value)?;
        }
        options.tokens = take_oauth(&mut options.kafka)?.or(options.tokens);
        Topic::with_options(address, &options).map_err(JobError::option)
    }

    pub(crate) fn with_side(&self, side: &SideSettings) -> Result<Self> {
        let (mut options, from_file) =
            (self.clone(), side.file.as_deref().map(read_settings).transpose()?);
        options.broker.kafka.extend(from_file.into_iter().flatten().chain(side.settings.clone()));
        Ok(options)
    }

    /// A registry's URL, or a schema's file with any name of its Protobuf type.
    ///
    /// # Errors
    /// If both are given, or either is wrong.
    pub fn parse_schemas(
        registry: Option<&str>,
        file: Option<&Path>,
        message: Option<&str>,
    ) -> Result<Option<Schemas>> {
        match (registry, file, message) {
            (None, None, None) => Ok(None),
            (Some(url), None, None) => Schemas::registry(url).map(Some),
            (None, Some(path), _) => Schemas::file(path, message).map(Some),
            _ => Err("give either `schema_registry=`, or `schema=` with any `schema_message=`"
                .to_owned()),
        }
        .map_err(JobError::Option)
    }

    /// As [`topic`](Self::topic), if the address is a broker's, or a directory that is a topic now.
    pub(crate) fn existing(&self, address: &OsStr) -> Result<Option<Topic>> {
        Topic::is_at(address).then(|| self.topic(address)).transpose()
    }

    /// The claim store, as producers and consumers take it.
    pub fn claims(&self) -> Option<Arc<dyn ClaimStore>> {
        self.claim_store.clone().map(|location| Arc::new(Store(location)) as _)
    }

    /// The options with this claim store, unless they have their own.
    pub fn assembly(&self, options: &AssemblyOptions) -> AssemblyOptions {
        let mut options = options.clone();
        options.claim_store = options.claim_store.or_else(|| self.claims());
        options
    }

    /// A name and a value, from `NAME=VALUE`.
    pub fn parse_setting(text: &str) -> Option<(String, String)> {
        let (name, value) = text.split_once('=')?;
        Some((name.trim().to_owned(), value.trim().to_owned()))
            .filter(|(name, _)| !name.contains(' '))
    }
}

/// As Kafka's own `EnvVarConfigProvider` spells them.
fn with_variables(value: &str) -> Result<String> {
    let Some((before, (name, after))) =
        value.split_once("${env:").and_then(|(before, rest)| Some((before, rest.split_once('}')?)))
    else {
        return Ok(value.to_owned());
    };
    let unset = |_| {
        JobError::Option(format!(
            "a Kafka setting needs the environment variable {name:?}, which is not set"
        ))
    };
    Ok([before, &std::env::var(name).map_err(unset)?, &with_variables(after)?].concat())
}

/// Takes out librdkafka's settings for OAuth, for which it would need libcurl.
fn take_oauth(settings: &mut Vec<(String, String)>) -> Result<Option<TokenSource>> {
    let names = ["token.endpoint.url", "client.id", "client.secret", "scope", "method"];
    let [endpoint, id, secret, scope, method] = names.map(|name| {
        let own =
            settings.extract_if(.., |(own, _)| own.strip_prefix("sasl.oauthbearer.") == Some(name));
        own.last().map(|(_, value)| value)
    });
    match (endpoint, id, secret) {
        (Some(endpoint), Some(id), Some(secret)) => {
            let credentials = ClientCredentials::new(&endpoint, &id, &secret, scope.as_deref());
            Ok(Some(Arc::new(move || credentials.token())))
        }
        (None, None, None) if method.is_none_or(|method| method == "default") => Ok(None),
        _ => Err(JobError::option(
            "OAuth needs sasl.oauthbearer.token.endpoint.url, sasl.oauthbearer.client.id and sasl.oauthbearer.client.secret",
        )),
    }
}

/// No message repeats the text, which may be a password.
fn read_settings(path: &Path) -> Result<Vec<(String, String)>> {
    let text = geoshard_io::read_text(path, LARGEST_SETTINGS_FILE)?.replace("\r\n", "\n");
    let lines = (1..).zip(text.split(['\n', '\r']).map(str::trim));
    let setting = |(number, line): (u32, &str)| {
        let wrong =
            || JobError::Option(format!("{}: line {number} is not NAME=VALUE", path.display()));
        TopicOptions::parse_setting(line).ok_or_else(wrong)
    };
    lines.filter(|(_, line)| !line.is_empty() && !line.starts_with('#')).map(setting).collect()
}
