//! A topic where a command takes an input.

use std::ffi::OsStr;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::Result;
use geoshard_io::{Place, Reader};
use geoshard_stream::{ConsumerOptions, Message, Polled, Problem, Topic};

use crate::exit::tell;
use crate::topic_flags::{BrokerFlags, ClaimFlags};

#[derive(clap::Args)]
pub struct TopicInputFlags {
    #[command(flatten)]
    pub broker: BrokerFlags,

    #[command(flatten)]
    pub claims: ClaimFlags,

    #[arg(skip)]
    losses: Arc<AtomicU64>,
}

impl TopicInputFlags {
    pub fn job(&self) -> Result<geoshard_jobs::topics::TopicOptions> {
        let mut options = self.broker.job()?;
        options.claim_store.clone_from(&self.claims.claim_store);
        Ok(options)
    }

    pub fn topic(&self, address: &OsStr) -> Result<Option<Topic>> {
        Topic::is_at(address).then(|| self.broker.topic(address)).transpose()
    }

    /// Reads whole events up to the topic's current end.
    pub fn reader(&self, topic: &Topic) -> Result<Reader> {
        self.reader_of_last(topic, None, |_| ())
    }

    /// As [`reader`](Self::reader), from about `last` messages before the end. `note` sees each event.
    pub fn reader_of_last(
        &self,
        topic: &Topic,
        last: Option<u64>,
        mut note: impl FnMut(Message<'_>) + Send + 'static,
    ) -> Result<Reader> {
        let mut options = ConsumerOptions::default();
        (options.until_end, options.last) = (true, last);
        options.assembly.claim_store = self.claims.store();
        let (mut consumer, losses) = (topic.consumer(&options)?, self.losses.clone());
        losses.store(0, Ordering::Relaxed);
        Ok(Reader::from_messages(topic.to_string(), move |bytes| {
            loop {
                match consumer.poll().map_err(io::Error::other)? {
                    Polled::Message(message) => {
                        note(message);
                        bytes.extend_from_slice(message.value());
                        return Ok(Some(Place::in_topic(message.partition(), message.offset())));
                    }
                    Polled::Problem(problem) => {
                        _ = losses.fetch_add(report(&problem), Ordering::Relaxed)
                    }
                    Polled::End => return Ok(None),
                    _ => {}
                }
            }
        }))
    }

    /// How often the last reader had to go past something.
    pub fn losses(&self) -> u64 {
        self.losses.load(Ordering::Relaxed)
    }
}

/// Tells the user, and gives 1 for a loss and 0 for a mere note.
pub fn report(problem: &Problem) -> u64 {
    let label = match problem {
        Problem::DeadLetter(_) => "dead letter",
        _ if problem.is_loss() => "lost",
        _ => "note",
    };
    tell(format!("{label}: {problem}"));
    problem.is_loss().into()
}
