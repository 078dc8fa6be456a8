//! Writes keyed records to the partitions of a topic, and reads them back in order.
//!
//! ```
//! use geoshard_core::{Plan, Record};
//! use geoshard_stream::{Envelopes, Keyer, Topic};
//!
//! # let folder = tempfile::tempdir()?;
//! let topic = Topic::at(folder.path().join("events"))?;
//! let mut producer = topic.producer(&Plan::default())?;
//!
//! let point = r#"{"type":"Point","coordinates":[-122.4194,37.7749]}"#;
//! let mut envelopes = Envelopes::default();
//! Keyer::new(producer.plan().clone()).add(&Record::parse(point.as_bytes())?, &mut envelopes)?;
//! producer.send(&envelopes)?;
//! producer.finish()?;
//!
//! let mut consumer = topic.consumer()?;
//! let message = consumer.next_message()?.expect("one was sent");
//! assert_eq!((message.partition(), message.value()), (3, point.as_bytes()));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod directory;
mod envelope;
mod error;
mod keyer;
mod topic;

pub use envelope::{Envelope, Envelopes};
pub use error::TopicError;
pub use keyer::Keyer;
pub use topic::{Consumer, Message, Producer, Topic};
