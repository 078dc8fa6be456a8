//! Opening a producer for a caller that has its records one at a time.

use std::ffi::OsStr;

use geoshard_core::{Plan, PlanOptions};
use geoshard_io::ReadOptions;
use geoshard_stream::{Producer, ProducerOptions};

use crate::formats::stored_format;
use crate::routing::EnvelopeOptions;
use crate::topics::TopicOptions;
use crate::{JobError, JsonRecords, Result};

/// What any producer takes.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct SendOptions {
    /// The event id and the covering. A new topic stores them, and what is left out is the topic's.
    pub envelopes: EnvelopeOptions,
    /// The largest message, with its key and headers. The default is 700 KiB.
    pub max_message_bytes: Option<usize>,
    /// Copy each event to the other partitions within this many metres. A new topic stores it, and with none the
    /// topic's is used.
    pub halo_m: Option<f64>,
}

impl SendOptions {
    pub(crate) fn producer_options(
        &self,
        topics: &TopicOptions,
        seed: Option<u64>,
    ) -> ProducerOptions {
        let usual = ProducerOptions::default().max_message_bytes;
        crate::options!(ProducerOptions {
            max_message_bytes: self.max_message_bytes.unwrap_or(usual),
            claim_store: topics.claims(),
            seed,
            id_fields: self.envelopes.id_paths(),
            cover: self.envelopes.cover,
            halo_m: self.halo_m,
        })
    }
}

/// A producer, and how to read its records. With no `plan` it takes the topic's, or for a new topic the
/// default. `columns` say where plain objects have their geometry, unless the topic has stored that.
///
/// # Errors
/// If the options are wrong or conflict with what the topic has stored, or it cannot be opened.
pub fn open_producer(
    address: impl AsRef<OsStr>,
    (plan, seed): (Option<Plan>, Option<u64>),
    columns: &ReadOptions,
    options: &SendOptions,
    topics: &TopicOptions,
) -> Result<(Producer, JsonRecords)> {
    let topic = topics.topic(address)?;
    let current = topic.current()?;
    let stored = current.stored_plan()?;
    let format = stored.as_ref().map(|_| stored_format(&current)).transpose()?.flatten();
    let plan = match plan.or(stored) {
        Some(plan) => plan,
        None => Plan::new(crate::options!(PlanOptions { partitions: topic.partitions()? }))
            .map_err(JobError::option)?,
    };
    let records = JsonRecords::new("the record", format.as_deref(), columns)?;
    // All that can be refused comes first, so that a mistake creates no topic.
    options.envelopes.keyer(plan.clone())?;
    Ok((topic.producer(&plan, &options.producer_options(topics, seed))?, records))
}
