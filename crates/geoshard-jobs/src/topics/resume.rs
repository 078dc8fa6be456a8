//! Reading the events that a topic has gained since the offsets that a lake has stored.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use geoshard_io::{JsonFormat, Location, Place, Rejected};
use geoshard_lake::{FeedEvent, FeedRows, Sent};
use geoshard_stream::{Checkpoint, Consumer, ConsumerOptions, EventOrder, Message, Topic};
use serde_json::Value;

use super::rows::{Made, RowMaker};
use crate::source::{Decoded, Source, fault_of};
use crate::{JobError, Result, options};

/// What the thread that reads the topic shares with the caller's.
struct Reading {
    consumer: Consumer,
    maker: RowMaker,
    order: EventOrder,
    /// For each event so far.
    is_delete: Vec<bool>,
}

impl Source {
    /// Reads from the `stored` entries, which are those of any topics, up to the topic's current end.
    ///
    /// The offsets have an entry for each topic that was read, which is equal to the stored one if nothing was. It
    /// can differ although there are no rows, as after a loss.
    pub(crate) fn topic_rows(
        &self,
        topic: &Topic,
        stored: &BTreeMap<String, Value>,
        maker: &RowMaker,
        rejected: &mut dyn FnMut(&[Rejected]) -> io::Result<()>,
    ) -> Result<FeedRows> {
        let resume_from = Some(Checkpoint::from_entries(stored)?);
        let consumer = self.consumer(topic, options!(ConsumerOptions { resume_from }))?;
        let reading = Reading {
            consumer,
            maker: maker.clone(),
            order: EventOrder::default(),
            is_delete: Vec::new(),
        };
        let reading = Arc::new(Mutex::new(reading));
        let (source, shared) = (self.clone(), reading.clone());
        let reader = self
            .read_events(topic, move |format, bytes| lock(&shared).next(&source, format, bytes))?;

        let mut left_out = Vec::new();
        let input = Location::rows_of(reader, &mut |records| {
            let mut records = records.to_vec();
            left_out.extend(records.iter_mut().filter_map(|record| record.place.row.take()));
            rejected(&records)
        });
        // Cancelling surfaces as the error of whichever step it met.
        let input = self.check_cancelled().and(input.map_err(JobError::from))?;

        left_out.sort_unstable();
        let mut reading = lock(&reading);
        let ranks = std::mem::take(&mut reading.order).ranks().into_iter();
        let events = ranks.zip(&reading.is_delete).map(|(rank, &is_delete)| FeedEvent {
            sent: Sent([0, 0, rank]),
            is_delete,
            is_completion: false,
        });
        let kept = (0..).zip(events).filter(|(event, _)| left_out.binary_search(event).is_err());
        let events = kept.map(|(_, event)| event).collect();
        Ok(FeedRows {
            input,
            offsets: reading.consumer.delivered().to_entries(),
            events,
            new_letters: None,
            landed_letters: Vec::new(),
        })
    }

    fn check_cancelled(&self) -> Result<()> {
        if self.observer.is_cancelled() { Err(JobError::Cancelled) } else { Ok(()) }
    }
}

impl Reading {
    /// The two topics of a migration have the same partitions and offsets, so a place also has its event's number
    /// as its `row`, until that has shown which event was rejected.
    fn next(
        &mut self,
        source: &Source,
        format: &JsonFormat,
        bytes: &mut Vec<u8>,
    ) -> io::Result<Option<Decoded>> {
        let take = |message: Message<'_>| {
            let made = self.maker.make(message, format, bytes);
            match made {
                Ok(Made::Nothing) => return Ok(None),
                Ok(Made::SameRow) | Err(_) => bytes.extend_from_slice(message.value()),
                Ok(_) => {}
            }
            let mut place = Place::in_topic(message.partition(), message.offset());
            place.row = Some(self.is_delete.len() as u64);
            self.order.add(message);
            self.is_delete.push(matches!(made, Ok(Made::Delete)));
            Ok(Some((place, fault_of(made)?)))
        };
        source.next_event(&mut self.consumer, take, || {
            source.check_cancelled().map_err(io::Error::other)
        })
    }
}

fn lock(reading: &Mutex<Reading>) -> MutexGuard<'_, Reading> {
    reading.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use geoshard_core::{Plan, Record};
    use geoshard_io::Table;
    use geoshard_stream::ProducerOptions;

    use super::*;
    use crate::{InputOptions, Observer};

    fn produce(topic: &Topic, longitudes: std::ops::Range<u32>) {
        let mut producer = topic.producer(&Plan::default(), &ProducerOptions::default()).unwrap();
        for longitude in longitudes {
            let point = format!(r#"{{"type":"Point","coordinates":[{longitude},1]}}"#);
            producer.send_record(&Record::parse(point.as_bytes()).unwrap()).unwrap();
        }
        producer.flush().unwrap();
    }

    fn source(topic: &Topic, observer: impl Observer + 'static) -> Source {
        Source::new(&InputOptions::at(topic.to_string()), &(Arc::new(observer) as _))
    }

    #[test]
    fn each_run_has_the_new_rows_and_an_order_for_each_that_was_not_rejected() {
        let folder = tempfile::tempdir().unwrap();
        let (topic, mut stored) = (Topic::at(folder.path()).unwrap(), BTreeMap::new());
        for count in [30, 20] {
            produce(&topic, 0..count);
            let path = folder.path().join("partition-0000.jsonl");
            writeln!(std::fs::File::options().append(true).open(path).unwrap(), "[]").unwrap();
            let mut places = Vec::new();
            let mut rejected = |records: &[Rejected]| {
                places.extend(records.iter().map(|record| record.place));
                Ok(())
            };
            let rows = source(&topic, ())
                .topic_rows(&topic, &stored, &RowMaker::default(), &mut rejected)
                .unwrap();
            assert!(matches!(places[..], [Place { row: None, partition: Some(0), .. }]));
            let table = Table::open(&[rows.input], &mut |_| Ok(())).unwrap();
            assert_eq!((table.rows(), rows.events.len()), (count.into(), count as usize));

            // Rows come in the order of reading, and each event was sent after those to its west.
            let (mut longitudes, source) = (Vec::new(), source(&topic, ()));
            let resume_from = Some(Checkpoint::from_entries(&stored).unwrap());
            let mut consumer =
                source.consumer(&topic, options!(ConsumerOptions { resume_from })).unwrap();
            let note = |message: Message<'_>| {
                let value: Value = serde_json::from_slice(message.value()).unwrap();
                longitudes.extend(value["coordinates"][0].as_u64());
                Ok(None::<()>)
            };
            source.next_event(&mut consumer, note, || Ok(())).unwrap();
            let mut ranked =
                Vec::from_iter(rows.events.iter().map(|own| own.sent.0).zip(&longitudes));
            ranked.sort_unstable();
            assert!(!longitudes.is_sorted() && ranked.iter().map(|row| *row.1).eq(0..count.into()));
            stored.extend(rows.offsets);
        }
        let rows = source(&topic, ())
            .topic_rows(&topic, &stored, &RowMaker::default(), &mut |_| Ok(()))
            .unwrap();
        assert_eq!((rows.offsets, rows.events.len()), (stored, 0));
    }

    #[test]
    fn it_can_be_cancelled() {
        struct Cancelling;
        impl Observer for Cancelling {
            fn is_cancelled(&self) -> bool {
                true
            }
        }
        let folder = tempfile::tempdir().unwrap();
        let topic = Topic::at(folder.path()).unwrap();
        produce(&topic, 0..3);
        let rows = source(&topic, Cancelling).topic_rows(
            &topic,
            &BTreeMap::new(),
            &RowMaker::default(),
            &mut |_| Ok(()),
        );
        assert!(matches!(rows, Err(JobError::Cancelled)));
    }
}
