//! How to reach topics.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use geoshard_io::Location;
use geoshard_stream::{AssemblyOptions, BrokerOptions, ClaimStore, Topic};

use super::claims::Store;
use crate::{JobError, Result};

const LARGEST_SETTINGS_FILE: usize = 1 << 20;

/// How to reach every topic that a workflow names.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct TopicOptions {
    /// Its Kafka settings override those of the file.
    pub broker: BrokerOptions,
    /// A file of librdkafka settings, one `NAME=VALUE` a line.
    pub settings_file: Option<PathBuf>,
    /// Where records lie that have a part which no message can hold.
    pub claim_store: Option<Location>,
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
        Topic::with_options(address, &options).map_err(JobError::option)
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
