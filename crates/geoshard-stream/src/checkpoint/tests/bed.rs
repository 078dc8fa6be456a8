//! Fresh topics of each kind, what an operator or another client may do to them, and a store of their events.

use std::collections::BTreeMap;
use std::fs;
use std::ops::Range;
use std::path::PathBuf;

use geoshard_core::{Plan, Record};
use serde_json::{Value, json};

use crate::backend::NewTopic;
use crate::wire::{Header, OwnedWire};
use crate::{
    Checkpoint, Consumer, ConsumerOptions, EventOrder, Polled, Problem, ProducerOptions, Topic,
};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Directory,
    #[cfg(feature = "kafka")]
    Kafka,
    #[cfg(feature = "redis")]
    Redis,
}

pub(super) struct Bed {
    pub(super) kind: Kind,
    pub(super) folder: tempfile::TempDir,
    prefix: String,
}

impl Bed {
    pub(super) fn new(kind: Kind) -> Self {
        let prefix = format!("t{:x}-", fastrand::u64(..));
        Self { kind, folder: tempfile::tempdir().unwrap(), prefix }
    }

    pub(super) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(self.prefix.clone() + name)
    }

    pub(super) fn topic(&self, name: &str) -> Topic {
        let topic = match self.kind {
            Kind::Directory => Topic::at(self.path(name)),
            #[cfg(feature = "kafka")]
            Kind::Kafka => {
                Topic::at(format!("kafka://{}/{}{name}", crate::test_server(19092), self.prefix))
            }
            #[cfg(feature = "redis")]
            Kind::Redis => {
                Topic::at(format!("redis://{}/{}{name}", crate::test_server(16379), self.prefix))
            }
        };
        topic.unwrap()
    }

    /// The same topic at another address.
    pub(super) fn alias(&self, name: &str) -> Topic {
        let address = self.topic(name).to_string();
        let other = match self.kind == Kind::Directory {
            true => format!("{address}/../{}{name}", self.prefix),
            false => address.replace("127.0.0.1", "localhost"),
        };
        Topic::at(other).unwrap()
    }

    /// Deletes what the docs say may be deleted after a migration.
    pub(super) fn delete_events(&self, name: &str) {
        let partitions = 0..self.topic(name).partitions().unwrap().unwrap();
        match self.kind {
            Kind::Directory => partitions.for_each(|partition| {
                fs::remove_file(self.path(name).join(format!("partition-{partition:04}.jsonl")))
                    .unwrap()
            }),
            #[cfg(feature = "kafka")]
            Kind::Kafka => {
                let (admin, whole) = (kafka_admin(), self.prefix.clone() + name);
                pollster::block_on(admin.delete_topics(&[&whole], &Default::default())).unwrap();
                eventually(|| self.topic(name).partitions().unwrap().is_none());
            }
            #[cfg(feature = "redis")]
            Kind::Redis => partitions.for_each(|n| self.redis("DEL", &format!("{name}:{n}"), &[])),
        }
    }

    pub(super) fn delete(&self, name: &str) {
        self.delete_events(name);
        match self.kind {
            Kind::Directory => fs::remove_dir_all(self.path(name)).unwrap(),
            #[cfg(feature = "kafka")]
            Kind::Kafka => {}
            #[cfg(feature = "redis")]
            Kind::Redis => self.redis("DEL", &format!("{name}:plan"), &[]),
        }
    }

    /// Makes it a topic as 0.1.0 created them. Kafka's id is the broker's, and stays.
    pub(super) fn remove_id(&self, name: &str) {
        match self.kind {
            Kind::Directory => fs::remove_dir_all(self.path(name).join("settings")).unwrap(),
            #[cfg(feature = "kafka")]
            Kind::Kafka => {}
            #[cfg(feature = "redis")]
            Kind::Redis => self.redis("DEL", &format!("{name}:settings"), &[]),
        }
    }

    /// Removes partition 0's messages before this offset.
    #[cfg(any(feature = "kafka", feature = "redis"))]
    pub(super) fn trim(&self, name: &str, before: u64) {
        match self.kind {
            Kind::Directory => unreachable!("a directory is never trimmed"),
            #[cfg(feature = "kafka")]
            Kind::Kafka => {
                let (mut list, whole) =
                    (rdkafka::TopicPartitionList::new(), self.prefix.clone() + name);
                list.add_partition_offset(&whole, 0, rdkafka::Offset::Offset(before as i64))
                    .unwrap();
                pollster::block_on(kafka_admin().delete_records(&list, &Default::default()))
                    .unwrap();
            }
            #[cfg(feature = "redis")]
            Kind::Redis => {
                let spans = self.topic(name).0.open_source(1, None).unwrap().spans().unwrap();
                let kept = (spans[0].end.offset - before).to_string();
                self.redis("XTRIM", &format!("{name}:0"), &["MAXLEN", &kept]);
            }
        }
    }

    #[cfg(feature = "kafka")]
    pub(super) fn grow(&self, name: &str, partitions: u32) {
        let (admin, whole) = (kafka_admin(), self.prefix.clone() + name);
        let more = rdkafka::admin::NewPartitions::new(&whole, partitions as usize);
        pollster::block_on(admin.create_partitions([&more], &Default::default())).unwrap();
        eventually(|| self.topic(name).partitions().unwrap() == Some(partitions));
    }

    #[cfg(feature = "redis")]
    pub(super) fn redis(&self, command: &str, key: &str, rest: &[&str]) {
        let mut client =
            redis::Client::open(format!("redis://{}", crate::test_server(16379))).unwrap();
        redis::cmd(command).arg(self.prefix.clone() + key).arg(rest).exec(&mut client).unwrap();
    }
}

#[cfg(feature = "kafka")]
fn kafka_admin() -> rdkafka::admin::AdminClient<rdkafka::client::DefaultClientContext> {
    rdkafka::ClientConfig::new()
        .set("bootstrap.servers", crate::test_server(19092))
        .create()
        .unwrap()
}

#[cfg(feature = "kafka")]
fn eventually(is_done: impl Fn() -> bool) {
    for _ in 0..600 {
        if is_done() {
            return;
        }
        std::thread::sleep(std::time::Duration::from_millis(50));
    }
    panic!("the broker did not follow");
}

pub(super) fn plan(partitions: u32) -> Plan {
    let mut plan: Value = serde_json::from_str(&Plan::default().to_json()).unwrap();
    plan.as_object_mut().unwrap().remove("id");
    plan["partitions"] = partitions.into();
    Plan::from_json(&plan.to_string()).unwrap()
}

/// Every seventh is chunked.
fn event(number: u64) -> String {
    let point = |n: u64| json!([(number % 23) as f64 * 15.0 - 170.0, 1.0 + n as f64 / 1024.0]);
    let points = Vec::from_iter((0..if number % 7 == 6 { 200 } else { 1 }).map(point));
    let geometry = json!({ "type": "MultiPoint", "coordinates": points });
    json!({ "type": "Feature", "geometry": geometry, "properties": { "n": number } }).to_string()
}

/// With the topic's plan, or else one of this many partitions.
pub(super) fn produce(topic: &Topic, partitions: u32, numbers: Range<u64>) {
    let plan = topic.current().unwrap().stored_plan().unwrap().unwrap_or_else(|| plan(partitions));
    let options = ProducerOptions { max_message_bytes: 2048, ..ProducerOptions::default() };
    let mut producer = topic.producer(&plan, &options).unwrap();
    for text in numbers.map(event) {
        producer.send_record(&Record::parse(text.as_bytes()).unwrap()).unwrap();
    }
    producer.flush().unwrap();
}

/// The messages that a producer would send for one event.
pub(super) fn messages(number: u64) -> Vec<OwnedWire> {
    let scratch = Bed::new(Kind::Directory);
    let topic = scratch.topic("scratch");
    produce(&topic, 1, number..number + 1);
    let options = ConsumerOptions { parts: true, until_end: true, ..ConsumerOptions::default() };
    let (mut consumer, mut found) = (topic.consumer(&options).unwrap(), Vec::new());
    let id = format!("{number:016x}-0");
    while let Polled::Message(message) = consumer.poll().unwrap() {
        let value = str::from_utf8(message.value()).unwrap();
        let value = value.replace(message.delivery_id().unwrap(), &id);
        let mut wire = message.received.wire.borrow();
        wire.value = value.as_bytes();
        wire.set(Header::DeliveryId, Some(id.as_bytes()));
        found.push(OwnedWire::from(&wire));
    }
    found
}

/// Appends messages as they are, to partition 0.
pub(super) fn inject(topic: &Topic, messages: &[OwnedWire]) {
    let plan = topic.stored_plan().unwrap().unwrap();
    let new = NewTopic { message_bytes: 1 << 20, envelopes: Default::default() };
    let mut sink = topic.0.open_sink(&plan, &new).unwrap();
    for message in messages {
        let mut wire = message.borrow();
        wire.set(Header::PlanId, Some(plan.id().as_str().as_bytes()));
        sink.send(0, &wire, true).unwrap();
    }
    sink.flush().unwrap();
}

/// Keeps events together with their checkpoint, as a lake does.
#[derive(Default)]
pub(super) struct Store {
    pub(super) entries: BTreeMap<String, Value>,
    pub(super) events: Vec<u64>,
}

/// What one run added.
#[derive(Debug, Default)]
pub(super) struct Run {
    /// In the order that they were sent.
    pub(super) events: Vec<u64>,
    pub(super) problems: Vec<Problem>,
}

impl Run {
    pub(super) fn losses(&self) -> Vec<&Problem> {
        self.problems.iter().filter(|problem| problem.is_loss()).collect()
    }

    #[track_caller]
    pub(super) fn has_only(&self, events: Range<u64>) {
        assert!(self.events.iter().copied().eq(events) && self.problems.is_empty(), "{self:?}");
    }
}

impl Store {
    pub(super) fn open(&self, topic: &Topic, until_end: bool) -> Consumer {
        let resume_from = Some(Checkpoint::from_entries(&self.entries).unwrap());
        topic.consumer(&ConsumerOptions { resume_from, until_end, ..Default::default() }).unwrap()
    }

    pub(super) fn read(&mut self, topic: &Topic) -> Run {
        self.take(&mut self.open(topic, true), usize::MAX)
    }

    /// Takes events until it has `most`, or the end, and stores a checkpoint.
    pub(super) fn take(&mut self, consumer: &mut Consumer, most: usize) -> Run {
        let (mut run, mut order, mut idle) = (Run::default(), EventOrder::default(), 0);
        while run.events.len() < most {
            match consumer.poll().unwrap() {
                Polled::Message(message) => {
                    order.add(message);
                    let value: Value = serde_json::from_slice(message.value()).unwrap();
                    run.events.push(value["properties"]["n"].as_u64().unwrap());
                }
                Polled::Problem(problem) => run.problems.push(problem),
                Polled::End => break,
                _ => idle += 1,
            }
            assert!(idle < 2000, "it waits for ever after {run:?}");
        }
        let mut ranked = Vec::from_iter(order.ranks().into_iter().zip(run.events));
        ranked.sort_unstable();
        run.events = ranked.into_iter().map(|(_, event)| event).collect();
        self.events.extend(&run.events);
        // Through text, as it is stored.
        let text = serde_json::to_string(&consumer.delivered().to_entries()).unwrap();
        self.entries.extend(serde_json::from_str::<BTreeMap<_, _>>(&text).unwrap());
        run
    }
}
