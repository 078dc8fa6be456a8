//! Writes keyed records to the partitions of a topic, and reads them back in order, at least once.
//!
//! A [`Topic`] is a directory, a Kafka topic or a set of Redis streams.
//!
//! ```
//! use geoshard_core::{Plan, Record};
//! use geoshard_stream::{ConsumerOptions, Polled, ProducerOptions, Topic};
//!
//! # let folder = tempfile::tempdir()?;
//! # let address = folder.path().join("events");
//! let topic = Topic::at(address)?;
//! let mut producer = topic.producer(&Plan::default(), &ProducerOptions::default())?;
//! let point = br#"{"type":"Point","coordinates":[-122.4194,37.7749]}"#;
//! producer.send_record(&Record::parse(point)?)?;
//! producer.flush()?;
//!
//! let mut options = ConsumerOptions::default();
//! (options.group, options.until_end) = (Some("mapper".into()), true);
//! let mut consumer = topic.consumer(&options)?;
//! let mut seen = Vec::new();
//! loop {
//!     match consumer.poll()? {
//!         Polled::Message(message) => seen.push((message.partition(), message.value().to_vec())),
//!         Polled::Problem(problem) => eprintln!("{problem}"),
//!         // Make your own output durable first.
//!         Polled::CommitDue => consumer.commit()?,
//!         Polled::End => break,
//!         _ => {}
//!     }
//! }
//! assert_eq!(seen, [(3, point.to_vec())]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # Other tasks
//!
//! - Key on many threads: [`Keyer`] and [`Producer::send`].
//! - Key again what is in another topic: [`Producer::relay`].
//! - Store offsets with your own output, and take each event exactly once: [`Checkpoint`].
//! - See just across a partition's border: [`ProducerOptions::halo_m`] and [`ConsumerOptions::with_halo`].
//! - See skew and lag: [`Watcher`]. Change a live topic's plan: [`Migrator`].
//! - List and replay what was rejected: [`DeadLetters`].
//! - Carry large records over a transport of your own: [`Chunker`] and [`Assembler`].

mod assembler;
mod backend;
mod carried;
mod checkpoint;
mod chunker;
mod claims;
mod consumer;
mod dead_letters;
mod directory;
mod envelope;
pub mod error;
mod event_order;
mod held;
#[cfg(feature = "kafka")]
mod kafka;
mod keyer;
mod letter;
mod message;
mod migration;
mod producer;
#[cfg(feature = "redis")]
mod redis;
mod row_memory;
mod sending_order;
mod settings;
mod slices;
mod stored_format;
mod topic;
mod watch;
mod wire;

pub use assembler::{Assembled, Assembler, AssemblyOptions};
pub use checkpoint::Checkpoint;
pub use chunker::Chunker;
pub use claims::ClaimStore;
pub use consumer::{Consumer, ConsumerOptions, Polled, Problem, Reassignment};
pub use dead_letters::{DeadLetters, Replayed};
pub use envelope::{Envelope, Envelopes};
pub use error::TopicError;
pub use event_order::EventOrder;
pub use held::HeldMessages;
pub use keyer::Keyer;
pub use letter::DeadLetter;
pub use message::Message;
pub use migration::{
    GroupStatus, MigrationStatus, Migrator, Phase, ProducerStatus, StraySource, Strays,
};
pub use producer::{Producer, ProducerOptions, UnconfirmedChanges};
pub use sending_order::SendingOrder;
pub use settings::{EnvelopeSettings, RecordSettings};
pub use stored_format::{FormatFactory, StoredFormat};
pub use topic::{BrokerOptions, TokenSource, Topic};
pub use watch::{
    BusyCell, PartitionState, PartitionView, View, Warning, WarningKind, WatchOptions, Watcher,
};

/// Where `scripts/brokers` has the broker whose port is usually this one.
#[cfg(all(test, any(feature = "kafka", feature = "redis")))]
fn test_server(usual_port: u16) -> String {
    let shift = std::env::var("GEOSHARD_PORT_SHIFT").map_or(0, |shift| shift.parse().unwrap());
    format!("127.0.0.1:{}", usual_port + shift)
}
