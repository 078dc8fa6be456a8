//! The flags that reach a broker, and that carry large records.

use std::ffi::OsStr;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use geoshard_io::Location;
use geoshard_jobs::options;
use geoshard_jobs::topics::TopicOptions;
use geoshard_stream::{AssemblyOptions, BrokerOptions, ClaimStore, ProducerOptions, Topic};

use crate::exit::usage;
use crate::values::{duration, location, size_in_memory};

const LARGEST_SETTINGS_FILE: usize = 1 << 20;

#[derive(clap::Args)]
#[command(next_help_heading = "Topics")]
pub struct BrokerFlags {
    /// A librdkafka setting, as kcat takes it; it overrides -F
    #[arg(short = 'X', value_name = "NAME=VALUE")]
    settings: Vec<String>,

    /// A file of librdkafka settings, one NAME=VALUE a line
    #[arg(short = 'F', value_name = "FILE")]
    settings_file: Option<PathBuf>,

    /// Fail when a broker has not answered for this long [default: 30s]
    #[arg(long, value_name = "TIME", value_parser = duration)]
    timeout: Option<Duration>,

    #[command(flatten)]
    _end: EndOfHeading,
}

#[derive(clap::Args, Default)]
pub struct RiskFlags {
    /// Go ahead although the broker may not keep the topic, or does not show its settings or groups
    #[arg(long, help_heading = "Topics")]
    pub accept_risk: bool,
}

// A heading lasts until the next, so a command's own flags would otherwise be listed under this one.
#[derive(clap::Args)]
#[command(next_help_heading = None::<&str>)]
struct EndOfHeading {}

impl BrokerFlags {
    pub fn job(&self) -> Result<TopicOptions> {
        let mut broker = BrokerOptions::default();
        broker.timeout = self.timeout.unwrap_or(broker.timeout);
        let settings = self.settings.iter().map(|text| TopicOptions::parse_setting(text));
        broker.kafka =
            settings.collect::<Option<_>>().ok_or_else(|| usage("-X takes NAME=VALUE"))?;
        Ok(options!(TopicOptions { broker, settings_file: self.settings_file.clone() }))
    }

    pub fn topic(&self, address: &OsStr) -> Result<Topic> {
        self.topic_at_risk(address, &RiskFlags::default())
    }

    pub fn topic_at_risk(&self, address: &OsStr, risk: &RiskFlags) -> Result<Topic> {
        let mut options = BrokerOptions::default();
        options.accept_risk = risk.accept_risk;
        options.timeout = self.timeout.unwrap_or(options.timeout);
        // No message repeats the text, which may be a password.
        if let Some(path) = &self.settings_file {
            let text = geoshard_io::read_text(path, LARGEST_SETTINGS_FILE)?.replace("\r\n", "\n");
            for (number, line) in (1..).zip(text.split(['\n', '\r']).map(str::trim)) {
                if !line.is_empty() && !line.starts_with('#') {
                    let wrong =
                        || usage(format!("{}: line {number} is not NAME=VALUE", path.display()));
                    options.kafka.push(setting(line).ok_or_else(wrong)?);
                }
            }
        }
        for text in &self.settings {
            options.kafka.push(setting(text).ok_or_else(|| usage("-X takes NAME=VALUE"))?);
        }
        Topic::with_options(address, &options).map_err(usage)
    }

    pub fn path(&self) -> Option<&Path> {
        self.settings_file.as_deref()
    }
}

fn setting(text: &str) -> Option<(String, String)> {
    let (name, value) = text.split_once('=')?;
    Some((name.trim().to_owned(), value.trim().to_owned())).filter(|(name, _)| !name.contains(' '))
}

#[derive(clap::Args)]
pub struct ClaimFlags {
    /// The directory or object store URL for records with a part that no message can hold
    #[arg(long, value_name = "URL", value_parser = location(), help_heading = LARGE)]
    pub claim_store: Option<Location>,
}

const LARGE: &str = "Large records";

impl ClaimFlags {
    pub fn store(&self) -> Option<Arc<dyn ClaimStore>> {
        self.claim_store.clone().map(|location| Arc::new(Store(location)) as _)
    }
}

struct Store(Location);

impl ClaimStore for Store {
    fn put(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        let Some(folder) = self.0.local_path() else { return self.0.join(name).write(bytes) };
        // Two producers may store one record at once, so each has a draft of its own.
        std::fs::create_dir_all(folder)?;
        let mut draft = crate::files::draft_in(folder)?;
        draft.write_all(bytes)?;
        draft.as_file().sync_all()?;
        self.0.join(name).move_in(draft.path())
    }

    fn get(&self, name: &str) -> io::Result<Option<Vec<u8>>> {
        // A mistyped store must not look like records that are lost.
        self.0.local_path().map(Path::metadata).transpose()?;
        self.0.join(name).read().map_err(io::Error::other)
    }
}

#[derive(clap::Args)]
pub struct MessageFlags {
    /// The largest message, with its key and headers; a larger event is chunked [default: 700KiB]
    #[arg(long, value_name = "SIZE", value_parser = size_in_memory, help_heading = LARGE)]
    pub max_message_bytes: Option<usize>,
}

impl MessageFlags {
    pub fn options(&self, claims: &ClaimFlags) -> ProducerOptions {
        let mut options = ProducerOptions::default();
        options.max_message_bytes = self.max_message_bytes.unwrap_or(options.max_message_bytes);
        options.claim_store = claims.store();
        options
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = LARGE)]
pub struct AssemblyFlags {
    /// Give up an event whose next chunk has not come for this long [default: 120s]
    #[arg(long, value_name = "TIME", value_parser = duration)]
    reassembly_timeout: Option<Duration>,

    /// The most to hold of unfinished events; past it the stalest is given up [default: 512MiB]
    #[arg(long, value_name = "SIZE", value_parser = size_in_memory)]
    max_held_bytes: Option<usize>,
}

impl AssemblyFlags {
    /// A workflow adds the claim store.
    pub fn job(&self) -> AssemblyOptions {
        let mut options = AssemblyOptions::default();
        options.timeout = self.reassembly_timeout.unwrap_or(options.timeout);
        options.max_held_bytes = self.max_held_bytes.unwrap_or(options.max_held_bytes);
        options
    }

    pub fn options(&self, claims: &ClaimFlags) -> AssemblyOptions {
        let mut options = AssemblyOptions::default();
        options.timeout = self.reassembly_timeout.unwrap_or(options.timeout);
        options.max_held_bytes = self.max_held_bytes.unwrap_or(options.max_held_bytes);
        options.claim_store = claims.store();
        options
    }
}
