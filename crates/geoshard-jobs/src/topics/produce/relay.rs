//! Feeds a producer from another topic.

use std::sync::Arc;

use geoshard_core::RecordFormat;
use geoshard_stream::{
    Consumer, ConsumerOptions, Keyer, Polled, Problem, Producer, StoredFormat, Topic,
};

use super::ProduceOptions;
use crate::formats::factory;
use crate::rejects::Rejects;
use crate::source::Source;
use crate::{Counts, JobError, JsonRecords, Notice, Result};

pub(super) struct Relay {
    consumer: Consumer,
    formats: StoredFormat,
    has_group: bool,
}

/// How messages are read and keyed while the input has this format.
struct Keying {
    format: Arc<dyn RecordFormat>,
    records: JsonRecords,
    keyer: Keyer,
    /// How many of its notes the observer has had.
    told: usize,
}

impl Keying {
    fn new(format: &Arc<dyn RecordFormat>, source: &Source, producer: &Producer) -> Result<Self> {
        let records =
            JsonRecords::new("the topic", Some(&format.description()), &source.options.read)?;
        let keyer = producer.keyer().with_format(records.format.clone());
        Ok(Self { format: format.clone(), records, keyer, told: 0 })
    }
}

impl Relay {
    pub(super) fn open(source: &Source, from: &Topic, options: &ProduceOptions) -> Result<Self> {
        let has_group = options.group.is_some();
        let consumer = from.consumer(&crate::options!(ConsumerOptions {
            group: options.group.clone(),
            until_end: options.until_end || !has_group,
            assembly: source.options.topics.assembly(&options.assembly),
        }))?;
        let factory = factory(&source.options.read, source.target_format.clone());
        let formats = StoredFormat::open(&from.current()?, Some(factory))?;
        Ok(Self { consumer, formats, has_group })
    }

    /// Commits only what the target has acknowledged.
    pub(super) fn run(
        mut self,
        source: &Source,
        mut rejects: Rejects,
        producer: &mut Producer,
    ) -> Result<Counts> {
        let (observer, mut counts, mut keying) =
            (&source.observer, Counts::default(), None::<Keying>);
        loop {
            let polled = self.consumer.poll()?;
            let is_due = matches!(polled, Polled::CommitDue);
            let is_last = observer.is_cancelled() || matches!(polled, Polled::End);
            match polled {
                Polled::Message(message) => {
                    counts.records += 1;
                    // The input may store its format only after the relay has begun.
                    let format = self.formats.of(message)?;
                    let Keying { keyer, records, .. } = match &mut keying {
                        Some(known) if Arc::ptr_eq(&known.format, format) => known,
                        other => other.insert(Keying::new(format, source, producer)?),
                    };
                    let made = records.converter.convert(message.value());
                    let record = made.as_ref().map_err(Clone::clone);
                    let record = record.map(|made| made.as_deref().unwrap_or(message.value()));
                    if let Some(letter) = producer.relay_as(message, record, keyer)? {
                        counts.rejected += 1;
                        observer.notice(Notice::RejectedMessage(&letter));
                        rejects.keep(&letter)?;
                    }
                }
                Polled::Problem(problem) => {
                    observer.notice(Notice::Problem(&problem));
                    counts.lost += u64::from(problem.is_loss());
                    if let Problem::DeadLetter(letter) = &problem {
                        rejects.keep(letter)?;
                    }
                }
                _ => producer.push()?,
            }
            if is_due || is_last {
                if let Some(Keying { records, told, .. }) = &mut keying {
                    let notes = records.notes.all();
                    let untold = &notes[std::mem::replace(told, notes.len())..];
                    untold.iter().for_each(|note| observer.notice(Notice::Note(note)));
                }
                producer.flush()?;
                self.consumer.commit()?;
            }
            if is_last {
                let is_cut_short = !self.has_group && observer.is_cancelled();
                return if is_cut_short { Err(JobError::Cancelled) } else { Ok(counts) };
            }
        }
    }
}
