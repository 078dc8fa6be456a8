//! Runs that resume from a checkpoint, on each kind of topic. The brokers are those of `scripts/brokers start`.

mod bed;
mod model;

use std::fs;

use bed::{Bed, Kind, Store, inject, messages, plan, produce};
use serde_json::json;

use crate::wire::{CLAIM, Header, Wire};
use crate::{Checkpoint, Problem, Topic};

macro_rules! suite {
    ($(#[$skip:meta])? $kind:ident) => {
        suite!($(#[$skip])? $kind: a_topic_is_the_same_at_any_address_and_another_when_made_again);
        suite!($(#[$skip])? $kind: a_topic_that_is_made_again_under_a_follower_is_read_once);
        suite!($(#[$skip])? $kind: copies_come_from_the_new_topic_once_the_old_is_deleted);
        suite!($(#[$skip])? $kind: an_old_topic_that_was_deleted_unread_is_one_loss);
        suite!($(#[$skip])? $kind: a_follower_outlives_the_old_topic);
        suite!($(#[$skip])? $kind: the_new_topic_may_be_read_before_the_old);
    };
    ($(#[$skip:meta])? $kind:ident: $case:ident) => {
        #[test]
        $(#[$skip])?
        fn $case() {
            super::$case(super::Kind::$kind);
        }
    };
}

mod directory {
    suite!(Directory);
    suite!(Directory: random_steps_deliver_each_event_once);
}

#[cfg(feature = "kafka")]
mod kafka {
    suite!(
        #[ignore = "needs `scripts/brokers start`"]
        Kafka
    );
    suite!(#[ignore = "needs `scripts/brokers start`"] Kafka: random_steps_deliver_each_event_once);
    suite!(#[ignore = "needs `scripts/brokers start`"] Kafka: a_trim_is_one_loss);
}

#[cfg(feature = "redis")]
mod redis {
    suite!(
        #[ignore = "needs `scripts/brokers start`"]
        Redis
    );
    suite!(#[ignore = "needs `scripts/brokers start`"] Redis: random_steps_deliver_each_event_once);
    suite!(#[ignore = "needs `scripts/brokers start`"] Redis: a_trim_is_one_loss);
}

fn random_steps_deliver_each_event_once(kind: Kind) {
    let usual = if kind == Kind::Directory { 8 } else { 2 };
    let seeds = std::env::var("GEOSHARD_SEEDS").map_or(usual, |seeds| seeds.parse().unwrap());
    std::thread::scope(|scope| {
        // Most of the time goes to waiting.
        for first in 0..4 {
            scope.spawn(move || {
                (first..seeds).step_by(4).for_each(|seed| model::run(kind, seed, 25))
            });
        }
    });
}

fn a_topic_is_the_same_at_any_address_and_another_when_made_again(kind: Kind) {
    for has_id in [true, false] {
        let (bed, mut store) = (Bed::new(kind), Store::default());
        let create = |events| {
            produce(&bed.topic("a"), 3, events);
            (!has_id).then(|| bed.remove_id("a"));
        };
        create(0..30);
        store.read(&bed.topic("a")).has_only(0..30);
        let entries = store.entries.clone();
        store.read(&bed.alias("a")).has_only(0..0);
        assert_eq!(store.entries, entries);
        produce(&bed.topic("a"), 3, 30..40);
        store.read(&bed.alias("a")).has_only(30..40);
        assert!(store.entries.keys().eq(entries.keys()));

        bed.delete("a");
        create(100..200);
        let run = store.read(&bed.topic("a"));
        assert!(matches!(run.problems[..], [Problem::Replaced { .. }]), "{run:?}");
        assert!(run.losses().is_empty() && run.events.into_iter().eq(100..200));
        store.read(&bed.topic("a")).has_only(0..0);
        assert_eq!(store.entries.len(), 2);
    }
}

fn a_topic_that_is_made_again_under_a_follower_is_read_once(kind: Kind) {
    let (bed, mut store) = (Bed::new(kind), Store::default());
    produce(&bed.topic("a"), 3, 0..30);
    let mut follower = store.open(&bed.topic("a"), false);
    store.take(&mut follower, 30).has_only(0..30);
    bed.delete("a");
    produce(&bed.topic("a"), 3, 30..35);
    let run = store.take(&mut follower, 5);
    assert!(!run.losses().is_empty() && run.events.into_iter().eq(30..35));
    produce(&bed.topic("a"), 3, 35..60);
    assert!(store.read(&bed.topic("a")).events.into_iter().eq(35..60));
    store.read(&bed.topic("a")).has_only(0..0);
}

fn copies_come_from_the_new_topic_once_the_old_is_deleted(kind: Kind) {
    let (bed, mut store) = (Bed::new(kind), Store::default());
    let (old, new) = (bed.topic("old"), bed.topic("new"));
    produce(&old, 3, 0..10);
    old.migrator().start(&new, &plan(2)).unwrap();
    produce(&old, 3, 10..30);
    store.read(&old).has_only(0..30);
    produce(&old, 3, 30..50);
    old.migrator().finish(true).unwrap();
    produce(&old, 3, 50..60);
    bed.delete_events("old");
    store.read(&new).has_only(30..60);
    let entries = store.entries.clone();
    store.read(&old).has_only(0..0);
    assert_eq!((entries.len(), entries), (2, store.entries));
}

fn an_old_topic_that_was_deleted_unread_is_one_loss(kind: Kind) {
    let (bed, mut store) = (Bed::new(kind), Store::default());
    let (old, new) = (bed.topic("old"), bed.topic("new"));
    produce(&old, 3, 0..10);
    store.read(&old).has_only(0..10);
    produce(&old, 3, 10..20);
    old.migrator().start(&new, &plan(2)).unwrap();
    produce(&old, 3, 20..30);
    old.migrator().finish(true).unwrap();
    bed.delete_events("old");
    let run = store.read(&new);
    assert!(matches!(run.losses()[..], [Problem::DeletedUnread { .. }]), "{run:?}");
    assert!(run.events.into_iter().eq(20..30));
    store.read(&old).has_only(0..0);
}

fn a_follower_outlives_the_old_topic(kind: Kind) {
    let (bed, mut store) = (Bed::new(kind), Store::default());
    let (old, new) = (bed.topic("old"), bed.topic("new"));
    produce(&old, 3, 0..10);
    let mut follower = store.open(&old, false);
    old.migrator().start(&new, &plan(2)).unwrap();
    produce(&old, 3, 10..30);
    store.take(&mut follower, 30).has_only(0..30);
    old.migrator().finish(true).unwrap();
    produce(&old, 3, 30..40);
    store.take(&mut follower, 10).has_only(30..40);
    bed.delete_events("old");
    produce(&old, 3, 40..50);
    store.take(&mut follower, 10).has_only(40..50);
    store.read(&new).has_only(0..0);
}

fn the_new_topic_may_be_read_before_the_old(kind: Kind) {
    let (bed, mut store) = (Bed::new(kind), Store::default());
    let (old, new) = (bed.topic("old"), bed.topic("new"));
    produce(&old, 3, 0..10);
    old.migrator().start(&new, &plan(2)).unwrap();
    produce(&old, 3, 10..30);
    store.read(&new).has_only(10..30);
    old.migrator().abort(false).unwrap();
    produce(&old, 3, 30..40);
    assert!(matches!(store.read(&new).problems[..], [Problem::Moved { .. }]));
    assert!(store.read(&old).events.into_iter().eq((0..10).chain(30..40)));
}

#[cfg(any(feature = "kafka", feature = "redis"))]
fn a_trim_is_one_loss(kind: Kind) {
    let (bed, mut store) = (Bed::new(kind), Store::default());
    let topic = bed.topic("a");
    let mut loses = |wanted: u64, events: std::ops::Range<u64>| {
        let run = store.read(&topic);
        let counts = run.losses().into_iter().map(|loss| match loss {
            Problem::Trimmed { count, .. } => *count,
            other => panic!("{other}"),
        });
        assert!(counts.sum::<u64>() == wanted && run.events.iter().copied().eq(events), "{run:?}");
        assert!(store.read(&topic).losses().is_empty());
    };
    produce(&topic, 1, 0..6);
    bed.trim("a", 2);
    loses(0, 2..6);
    produce(&topic, 1, 7..13);
    bed.trim("a", 9);
    loses(3, 10..13);
    produce(&topic, 1, 14..16);
    bed.trim("a", 14);
    loses(2, 0..0);
    // Of the messages after an unfinished event's first chunk, none is lost.
    inject(&topic, &messages(20)[..1]);
    produce(&topic, 1, 21..24);
    loses(0, 21..24);
    bed.trim("a", 17);
    loses(1, 0..0);
}

#[cfg(feature = "kafka")]
#[test]
#[ignore = "needs `scripts/brokers start`"]
fn kafka_partitions_that_were_added_are_read_from_their_start() {
    use rdkafka::producer::{BaseProducer, BaseRecord, Producer};

    let (bed, mut store) = (Bed::new(Kind::Kafka), Store::default());
    produce(&bed.topic("a"), 2, 0..10);
    store.read(&bed.topic("a")).has_only(0..10);
    let entries = store.entries.clone();
    bed.grow("a", 4);
    store.read(&bed.topic("a")).has_only(0..0);
    assert_eq!(store.entries, entries);

    let address = bed.topic("a").to_string();
    let (server, name) = address["kafka://".len()..].split_once('/').unwrap();
    let other: BaseProducer =
        rdkafka::ClientConfig::new().set("bootstrap.servers", server).create().unwrap();
    let record = BaseRecord::<str, _>::to(name).partition(3).payload(r#"{"properties":{"n":10}}"#);
    other.send(record).unwrap();
    other.flush(std::time::Duration::from_secs(60)).unwrap();
    store.read(&bed.topic("a")).has_only(10..11);
    store.read(&bed.topic("a")).has_only(0..0);

    // As if the entry were from before the broker gave its topics ids.
    store.entries.values_mut().for_each(|entry| entry["id"] = json!(null));
    produce(&bed.topic("a"), 2, 11..20);
    store.read(&bed.topic("a")).has_only(11..20);
    assert_eq!(store.entries.len(), 1);
}

#[cfg(feature = "redis")]
#[test]
#[ignore = "needs `scripts/brokers start`"]
fn an_evicted_redis_stream_is_one_loss() {
    let (bed, mut store) = (Bed::new(Kind::Redis), Store::default());
    produce(&bed.topic("a"), 1, 0..5);
    store.read(&bed.topic("a")).has_only(0..5);
    bed.redis("DEL", "a:0", &[]);
    produce(&bed.topic("a"), 1, 5..30);
    let run = store.read(&bed.topic("a"));
    assert!(matches!(run.losses()[..], [Problem::Rewound { .. }]), "{run:?}");
    assert!(run.events.into_iter().eq(5..30));
    store.read(&bed.topic("a")).has_only(0..0);
}

#[test]
fn a_truncation_is_one_loss_even_if_the_partition_has_grown_again() {
    for later in [10..11, 10..40] {
        let (bed, mut store) = (Bed::new(Kind::Directory), Store::default());
        produce(&bed.topic("a"), 1, 0..10);
        store.read(&bed.topic("a")).has_only(0..10);
        fs::write(bed.path("a").join("partition-0000.jsonl"), "").unwrap();
        produce(&bed.topic("a"), 1, later.clone());
        let run = store.read(&bed.topic("a"));
        assert!(matches!(run.losses()[..], [Problem::Rewound { .. }]), "{run:?}");
        assert!(run.events.into_iter().eq(later));
        store.read(&bed.topic("a")).has_only(0..0);
    }
}

#[test]
fn directories_with_no_id_are_told_apart_wherever_they_are_moved() {
    let (bed, mut store) = (Bed::new(Kind::Directory), Store::default());
    for (name, events) in [("a", 0..20), ("b", 20..40)] {
        produce(&bed.topic(name), 3, events.clone());
        bed.remove_id(name);
        store.read(&bed.topic(name)).has_only(events);
    }
    for (from, to) in [("a", "c"), ("b", "a")] {
        fs::rename(bed.path(from), bed.path(to)).unwrap();
    }
    for (name, events) in [("a", 40..50), ("c", 50..60)] {
        produce(&bed.topic(name), 3, events.clone());
        store.read(&bed.topic(name)).has_only(events);
    }
    assert_eq!(store.entries.len(), 2);
}

#[test]
fn a_directory_that_is_made_again_from_the_same_input_is_another() {
    let (bed, mut store) = (Bed::new(Kind::Directory), Store::default());
    for _ in 0..2 {
        produce(&bed.topic("a"), 3, 0..5);
        assert_eq!(store.read(&bed.topic("a")).events.len(), 5);
        bed.delete("a");
    }
}

#[test]
fn a_forgotten_claim_store_does_not_move_a_checkpoint_past_a_record() {
    let (bed, mut store) = (Bed::new(Kind::Directory), Store::default());
    produce(&bed.topic("a"), 1, 0..5);
    store.read(&bed.topic("a")).has_only(0..5);
    let pointer = geoshard_core::Claim::new(b"{}", [0.0; 4]).to_string();
    let plain = messages(5);
    let mut wire = Wire { value: pointer.as_bytes(), ..plain[0].borrow() };
    wire.set(Header::Chunk, Some(CLAIM));
    inject(&bed.topic("a"), &[(&wire).into()]);
    let mut consumer = store.open(&bed.topic("a"), true);
    assert!(consumer.poll().is_err_and(|error| error.is_option()));
    assert_eq!(consumer.delivered().to_entries(), store.entries);
}

/// The topic is one that 0.1.0 wrote.
#[test]
fn a_stored_entry_is_read_and_an_unknown_one_is_refused() {
    let topic = Topic::at(concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/fixtures/topic-v1"));
    let entry = json!({
        "v": 1,
        "topic": "/elsewhere/topic-v1",
        "name": "directory:cf9b295fec0bd859",
        "next": [3, 2],
        "partitions": [
            { "cursor": "702", "last": ["471", "0748ba73df4ebe74"] },
            { "cursor": "476", "last": ["237", "c2421383a523cf44"] },
        ],
    });
    let mut store = Store::default();
    store.entries.insert("directory:742b632a17a1b232".to_owned(), entry);
    let entries = store.entries.clone();
    store.read(&topic.unwrap()).has_only(0..0);
    assert_eq!(store.entries, entries);

    for (member, value, message) in [("v", json!(2), "version 2"), ("next", json!([]), "damaged")] {
        let mut entries = entries.clone();
        entries.values_mut().for_each(|entry| entry[member] = value.clone());
        let error = Checkpoint::from_entries(&entries).unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
    }
}
