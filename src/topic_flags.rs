//! The flags that reach a broker, and that carry large records.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use geoshard_io::{Location, Schemas};
use geoshard_jobs::options;
use geoshard_jobs::topics::{SideSettings, TopicOptions};
use geoshard_stream::{AssemblyOptions, BrokerOptions};

use crate::exit::usage;
use crate::values::{duration, location, size_in_memory};

#[derive(clap::Args)]
#[command(next_help_heading = "Topics")]
pub struct BrokerFlags {
    /// A librdkafka setting, as kcat takes it; it overrides -F, and ${env:NAME} stands for that variable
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

fn settings(flag: &str, texts: &[String]) -> Result<Vec<(String, String)>> {
    let settings = texts.iter().map(|text| TopicOptions::parse_setting(text));
    settings.collect::<Option<_>>().ok_or_else(|| usage(format!("{flag} takes NAME=VALUE")))
}

#[derive(clap::Args)]
#[command(next_help_heading = "Topics")]
pub struct SideFlags {
    /// As -X, for the input alone
    #[arg(long, value_name = "NAME=VALUE")]
    source_setting: Vec<String>,

    /// As -F, for the input alone
    #[arg(long, value_name = "FILE")]
    source_settings_file: Option<PathBuf>,

    /// As -X, for --to alone
    #[arg(long, value_name = "NAME=VALUE")]
    target_setting: Vec<String>,

    /// As -F, for --to alone
    #[arg(long, value_name = "FILE")]
    target_settings_file: Option<PathBuf>,
}

impl SideFlags {
    /// The source's and the target's.
    pub fn job(&self) -> Result<[SideSettings; 2]> {
        let side = |flag, texts, file: &Option<PathBuf>| {
            anyhow::Ok(options!(SideSettings {
                settings: settings(flag, texts)?,
                file: file.clone()
            }))
        };
        Ok([
            side("--source-setting", &self.source_setting, &self.source_settings_file)?,
            side("--target-setting", &self.target_setting, &self.target_settings_file)?,
        ])
    }
}

#[derive(clap::Args)]
pub struct SchemaFlags {
    /// Decode Avro, Protobuf and JSON Schema by this registry; GEOSHARD_SCHEMA_REGISTRY_AUTH may hold USER:PASSWORD
    #[arg(long, value_name = "URL", help_heading = "Topics")]
    schema_registry: Option<String>,

    /// Decode bare messages by this Avro schema or .proto file
    #[arg(long, value_name = "FILE", help_heading = "Topics")]
    schema: Option<PathBuf>,

    /// Their type, where that .proto file has several
    #[arg(long, value_name = "NAME", help_heading = "Topics")]
    schema_message: Option<String>,
}

impl SchemaFlags {
    pub fn job(&self) -> Result<Option<Schemas>> {
        let (registry, message) = (self.schema_registry.as_deref(), self.schema_message.as_deref());
        Ok(TopicOptions::parse_schemas(registry, self.schema.as_deref(), message)?)
    }
}

impl BrokerFlags {
    pub fn job(&self) -> Result<TopicOptions> {
        let mut broker = BrokerOptions::default();
        broker.timeout = self.timeout.unwrap_or(broker.timeout);
        broker.kafka = settings("-X", &self.settings)?;
        Ok(options!(TopicOptions { broker, settings_file: self.settings_file.clone() }))
    }
}

#[derive(clap::Args)]
pub struct ClaimFlags {
    /// The directory or object store URL for records with a part that no message can hold
    #[arg(long, value_name = "URL", value_parser = location(), help_heading = LARGE)]
    pub claim_store: Option<Location>,
}

const LARGE: &str = "Large records";

#[derive(clap::Args)]
pub struct TopicInputFlags {
    #[command(flatten)]
    pub broker: BrokerFlags,

    #[command(flatten)]
    pub claims: ClaimFlags,

    #[command(flatten)]
    schemas: SchemaFlags,
}

impl TopicInputFlags {
    pub fn job(&self) -> Result<TopicOptions> {
        let mut options = self.broker.job()?;
        options.claim_store.clone_from(&self.claims.claim_store);
        options.schemas = self.schemas.job()?;
        Ok(options)
    }
}

#[derive(clap::Args)]
pub struct MessageFlags {
    /// The largest message, with its key and headers; a larger event is chunked [default: 700KiB]
    #[arg(long, value_name = "SIZE", value_parser = size_in_memory, help_heading = LARGE)]
    pub max_message_bytes: Option<usize>,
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
}
