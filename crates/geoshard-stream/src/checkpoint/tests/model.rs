//! Random steps of producers and operators, with runs in between that must add up to each event once.

use std::fs;

use super::bed::{Bed, Kind, Store, inject, messages, plan, produce};
use crate::{Consumer, Topic};

/// Events from here on are injected, and so in no order with the others. This one is chunked.
const INJECTED: u64 = 700_006;

struct Model {
    bed: Bed,
    rng: fastrand::Rng,
    store: Store,
    /// A consumer that has been following since an earlier step.
    follower: Option<Consumer>,
    produced: u64,
    injected: Vec<u64>,
    /// Topics are numbered. Producers write to this one, and the next is a migration's new topic.
    current: usize,
    has_next: bool,
    /// Without them, its topics are as 0.1.0 created them.
    has_ids: bool,
    is_migrating: bool,
    /// The topics before this have been read up to their migrations.
    drained: usize,
    deleted: usize,
}

pub(super) fn run(kind: Kind, seed: u64, steps: usize) {
    let mut model = Model {
        bed: Bed::new(kind),
        rng: fastrand::Rng::with_seed(seed),
        store: Store::default(),
        follower: None,
        produced: 0,
        injected: Vec::new(),
        current: 0,
        has_next: false,
        has_ids: seed.is_multiple_of(2),
        is_migrating: false,
        drained: 0,
        deleted: 0,
    };
    model.produce();
    if !model.has_ids {
        model.bed.remove_id("0");
    }
    model.store.read(&model.topic(0));
    for _ in 0..steps {
        let step = model.rng.u8(..14);
        println!("seed {seed}: step {step}");
        match step {
            0..3 => model.produce(),
            3..7 => model.migrate(),
            7 => model.read_some(),
            8 => model.follow(),
            9 => model.straddle(),
            10 if kind == Kind::Directory => model.read_during_a_write(),
            10 | 11 => model.delete(),
            _ => model.read_all(),
        }
    }
    let topic = model.named();
    model.store.read(&topic);
    model.check();
    let entries = model.store.entries.clone();
    model.store.read(&topic).has_only(0..0);
    assert_eq!(model.store.entries, entries);
}

impl Model {
    fn topic(&self, number: usize) -> Topic {
        self.bed.topic(&number.to_string())
    }

    /// Any name that a user may give. One that was deleted still leads on.
    fn named(&mut self) -> Topic {
        self.follower = None;
        let number = self.rng.usize(..=self.current + usize::from(self.has_next));
        println!("  names {number} of {}", self.current);
        self.topic(number)
    }

    fn sent(&self) -> Vec<u64> {
        (0..self.produced).chain(self.injected.iter().copied()).collect()
    }

    fn produce(&mut self) {
        let from = self.produced;
        self.produced += self.rng.u64(1..20);
        produce(&self.topic(self.rng.clone().usize(..=self.current)), 3, from..self.produced);
    }

    fn migrate(&mut self) {
        let migrator = self.topic(self.current).migrator();
        if !self.is_migrating {
            let plan = plan(2 + self.current as u32 % 3);
            migrator.start(&self.topic(self.current + 1), &plan).unwrap();
            if !std::mem::replace(&mut self.has_next, true) && !self.has_ids {
                self.bed.remove_id(&(self.current + 1).to_string());
            }
        } else if self.rng.u8(..3) == 0 {
            migrator.abort(true).unwrap();
        } else {
            migrator.finish(true).unwrap();
            (self.current, self.has_next) = (self.current + 1, false);
        }
        self.is_migrating = !self.is_migrating;
        self.drained = self.drained.min(self.current + usize::from(self.is_migrating));
        if self.rng.bool() {
            self.produce();
        }
    }

    /// The old topic may still have copies that are unread.
    fn delete(&mut self) {
        if self.deleted < self.drained.min(self.current) {
            self.follower = None;
            self.bed.delete_events(&self.deleted.to_string());
            self.deleted += 1;
        }
    }

    /// A run is stopped early, or an operator takes a step in the middle of it.
    fn read_some(&mut self) {
        let topic = self.named();
        let mut consumer = self.store.open(&topic, true);
        let run = self.store.take(&mut consumer, self.rng.usize(..15));
        assert!(run.losses().is_empty(), "{run:?}");
        if self.rng.bool() {
            self.migrate();
            let run = self.store.take(&mut consumer, usize::MAX);
            assert!(run.losses().is_empty(), "{run:?}");
        }
    }

    fn read_all(&mut self) {
        let topic = self.named();
        let run = self.store.read(&topic);
        assert!(run.problems.is_empty(), "{run:?}");
        assert!(run.events.iter().filter(|&&event| event < INJECTED).is_sorted(), "{run:?}");
        self.check();
        self.drained = self.current + usize::from(self.is_migrating);
    }

    fn follow(&mut self) {
        let mut consumer = self.follower.take().unwrap_or_else(|| {
            let topic = self.named();
            self.store.open(&topic, false)
        });
        let due = self.sent().len() - self.store.events.len();
        let run = self.store.take(&mut consumer, due);
        assert!(run.problems.is_empty(), "{run:?}");
        self.check();
        self.follower = Some(consumer);
    }

    /// A run ends between an event's chunks. They all come again, as when Redis's answer was lost.
    fn straddle(&mut self) {
        let (topic, number) = (self.topic(self.current), INJECTED + 7 * self.injected.len() as u64);
        let chunks = messages(number);
        let cut = self.rng.usize(1..chunks.len());
        inject(&topic, &chunks[..cut]);
        self.produce();
        self.read_unfinished();
        assert!(!self.store.events.contains(&number));
        inject(&topic, &chunks[cut..]);
        self.injected.push(number);
        self.read_all();
        inject(&topic, &chunks[self.rng.usize(..chunks.len())..]);
        self.read_all();
    }

    /// Each partition has taken some of a producer's bytes. A migration's new topic has them all by then.
    fn read_during_a_write(&mut self) {
        let files = fs::read_dir(self.bed.path(&self.current.to_string())).unwrap();
        let paths = files.map(|file| file.unwrap().path());
        let mut paths =
            Vec::from_iter(paths.filter(|path| path.extension() == Some("jsonl".as_ref())));
        paths.sort();
        let contents = || Vec::from_iter(paths.iter().map(|path| fs::read(path).unwrap()));
        let before = contents();
        self.produce();
        let after = contents();
        for ((path, before), after) in paths.iter().zip(&before).zip(&after) {
            fs::write(path, &after[..self.rng.usize(before.len()..=after.len())]).unwrap();
        }
        self.read_unfinished();
        paths.iter().zip(after).for_each(|(path, after)| fs::write(path, after).unwrap());
    }

    fn read_unfinished(&mut self) {
        let topic = self.named();
        let run = self.store.read(&topic);
        assert!(run.losses().is_empty(), "{run:?}");
    }

    #[track_caller]
    fn check(&mut self) {
        self.store.events.sort_unstable();
        assert_eq!(self.store.events, self.sent());
    }
}
