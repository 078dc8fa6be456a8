//! The flags that name a command's input, and say how to pass over it.

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::Result;
use geoshard_jobs::{InputOptions, RunOptions, options};

use crate::format_flags::RecordFlags;
use crate::topic_flags::TopicInputFlags;

#[derive(clap::Args)]
pub struct InputFlags {
    /// A file of GeoJSON, JSON lines, CSV, Parquet, GeoPackage, Shapefile, FlatGeobuf or OSM PBF, a zip, directory or quoted glob of those, a URL, a topic, or - for standard input
    input: OsString,

    #[command(flatten)]
    pub run: RunFlags,

    #[command(flatten)]
    pub format: RecordFlags,

    #[command(flatten)]
    pub topics: TopicInputFlags,
}

#[derive(clap::Args)]
pub struct RunFlags {
    /// Keep each rejected record's bytes and reason in this file, as JSON lines
    #[arg(long, value_name = "FILE")]
    rejects: Option<PathBuf>,

    /// Threads to use; the output is the same for any number [default: one a core]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
}

impl RunFlags {
    pub fn job(&self) -> RunOptions {
        let threads = self.threads.and_then(|count| NonZeroUsize::new(count.into()));
        options!(RunOptions { rejects: self.rejects.clone(), threads })
    }
}

impl InputFlags {
    pub fn job(&self) -> Result<InputOptions> {
        Ok(options!(InputOptions {
            address: self.input.clone(),
            read: self.format.options(),
            topics: self.topics.job()?,
            run: self.run.job(),
        }))
    }
}
