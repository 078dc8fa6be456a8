//! The protocol under seeded schedules: producers, a group, a lone reader, another client and two
//! operators, with crashes, stale views and any delay between two steps.

mod consumer;
mod producer;

use std::collections::{BTreeMap, BTreeSet};

use consumer::Group;
use fastrand::Rng;
use producer::Producer;

use super::{Entry, History, Phase};
use crate::backend::Cursor;

/// Migrations lead from each topic to the next.
const TOPICS: usize = 3;
const KEYS: usize = 4;
/// It is no geoshard producer, so its events have no promised order.
const OTHER_CLIENT: usize = usize::MAX;

/// A safeguard to leave out.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Fault {
    None,
    /// A group reads the new topic without having drained the old one.
    NoBarrier,
    /// A producer that switches late relies on the start's ends.
    NoFence,
    /// A producer notes the ends while it has messages in flight.
    NoFlush,
    /// A group crosses without saying so in the journal.
    NoCrossing,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Event {
    producer: usize,
    key: usize,
    number: usize,
}

#[derive(Clone)]
struct Message {
    event: Event,
    marks: String,
}

struct Topic {
    /// The partition of each place.
    plan: Vec<usize>,
    partitions: Vec<Vec<Message>>,
    history: History,
}

struct World {
    rng: Rng,
    fault: Fault,
    topics: Vec<Topic>,
}

impl Topic {
    fn ends(&self) -> Vec<Cursor> {
        self.partitions.iter().map(|messages| messages.len() as Cursor).collect()
    }
}

/// An operator reads in one step, and appends in a later one. It always forces a finish.
fn operate(world: &mut World, pending: &mut Option<(usize, Entry)>) {
    if let Some((topic, entry)) = pending.take() {
        return world.topics[topic].history.apply(entry);
    }
    let unfinished = |&topic: &usize| world.topics[topic].history.finished().is_none();
    let Some(topic) = (0..TOPICS - 1).find(unfinished) else { return };
    let ends = world.topics[topic].ends();
    let entry = match world.topics[topic].history.live().map(|live| live.id.clone()) {
        Some(id) if world.rng.bool() => Entry::Abort { id },
        Some(id) => Entry::Finish { id, ends },
        None => {
            let (to, from_plan, to_plan) = Default::default();
            Entry::Start { id: format!("{:x}", world.rng.u64(..)), to, from_plan, to_plan, ends }
        }
    };
    *pending = Some((topic, entry));
}

/// Gives the phase that the first topic reached, or what went wrong.
fn run(seed: u64, fault: Fault) -> Result<Phase, String> {
    let mut rng = Rng::with_seed(seed);
    let topics = Vec::from_iter((0..TOPICS).map(|_| {
        let count = rng.usize(1..5);
        let plan = (0..KEYS).map(|_| rng.usize(..count)).collect();
        Topic { plan, partitions: vec![Vec::new(); count], history: History::default() }
    }));
    let has_crashes = rng.bool();
    let mut producers = Vec::from_iter((0..rng.usize(1..4)).map(|id| Producer::new(id, &mut rng)));
    let mut group = Group::new(Some("g"), rng.usize(1..4), &topics, &mut rng);
    let mut alone = Group::new(None, 1, &topics, &mut rng);
    let (mut operators, mut sent) = ([None, None], BTreeSet::new());
    let world = &mut World { rng, fault, topics };

    // Each actor's pace changes now and then, down to a long pause.
    let mut paces = [0; 8];
    for step in 0..world.rng.usize(200..2500) {
        if step % 150 == 0 {
            paces.fill_with(|| [0, 1, 4, 8, 8][world.rng.usize(..5)]);
        }
        let (actor, is_rare) = (world.rng.usize(..paces.len()), world.rng.u8(..25) == 0);
        let crashes = has_crashes && world.rng.u8(..60) == 0;
        match actor {
            _ if world.rng.u8(..8) >= paces[actor] => {}
            0..3 => {
                producers.iter_mut().skip(actor).take(1).for_each(|one| one.step(world, crashes))
            }
            3..6 => group.step(actor - 3, world, crashes),
            6 => alone.step(0, world, false),
            _ if is_rare => {
                let event = Event { producer: OTHER_CLIENT, key: 0, number: step };
                world.topics[0].partitions[0].push(Message { event, marks: String::new() });
                sent.insert(event);
            }
            _ if world.rng.u8(..4) == 0 => {
                let operator = world.rng.usize(..2);
                operate(world, &mut operators[operator]);
            }
            _ => {}
        }
    }
    for producer in &mut producers {
        while !producer.is_done() {
            producer.step(world, false);
        }
        sent.extend(&producer.events);
    }
    for (name, readers) in [("the group", &mut group), ("the lone reader", &mut alone)] {
        readers.drain(world);
        check(&sent, &readers.output, has_crashes)
            .map_err(|fault| format!("seed {seed}: {name} {fault}"))?;
    }
    Ok(world.topics[0].history.migrations.last().map_or(Phase::None, |last| last.phase))
}

fn check(sent: &BTreeSet<Event>, output: &[Event], may_repeat: bool) -> Result<(), String> {
    let (mut seen, mut latest) = (BTreeSet::new(), BTreeMap::new());
    for &event in output {
        if !seen.insert(event) {
            if may_repeat { continue } else { return Err(format!("repeated {event:?}")) }
        }
        let before = latest.insert((event.producer, event.key), event.number);
        if before > Some(event.number) {
            return Err(format!("reordered {event:?}"));
        }
    }
    sent.difference(&seen).next().map_or(Ok(()), |event| Err(format!("lost {event:?}")))
}

fn holds_for(schedules: u64) {
    let phases = Vec::from_iter((0..schedules).map(|seed| run(seed, Fault::None).unwrap()));
    for phase in [Phase::DualWrite, Phase::Finished, Phase::Aborted] {
        let count = phases.iter().filter(|&&other| other == phase).count();
        println!("{count} of {schedules} ended in {phase:?}");
        assert!(count as u64 > schedules / 50);
    }
}

#[test]
fn nothing_is_lost_reordered_or_repeated() {
    holds_for(std::env::var("GEOSHARD_SCHEDULES").map_or(2000, |count| count.parse().unwrap()));
}

#[test]
fn each_safeguard_is_needed() {
    for (fault, symptom) in [
        (Fault::NoBarrier, "reordered"),
        (Fault::NoFence, "reordered"),
        (Fault::NoFlush, "reordered"),
        (Fault::NoCrossing, "lost"),
    ] {
        let failures = (0..1000).filter_map(|seed| run(seed, fault).err());
        let caught = failures.filter(|failure| failure.contains(symptom)).count();
        println!("{fault:?}: {symptom} in {caught} of 1000");
        assert!(caught > 0, "{fault:?}");
    }
}
