//! A producer that relays a durable input, and after a crash starts again from what was acknowledged.

use std::collections::{BTreeMap, VecDeque};

use fastrand::Rng;

use super::{Event, Fault, Message, PLACES, World};
use crate::backend::Cursor;
use crate::migration::protocol::{Copy, Entry, Mark, Migration, Phase};

pub(super) struct Producer {
    pub(super) events: Vec<Event>,
    acknowledged: usize,
    run: Run,
}

/// What a crash loses.
#[derive(Default)]
struct Run {
    next: usize,
    topic: usize,
    behind: String,
    followed: Option<(String, Phase)>,
    doing: Doing,
    /// Each topic that is written to, with its marks. The new one is last.
    outlets: Vec<(usize, String)>,
    /// By topic and partition.
    in_flight: BTreeMap<(usize, usize), VecDeque<Message>>,
    /// Old copies, which wait for the new ones.
    held: Vec<Message>,
}

#[derive(Default)]
enum Doing {
    Sending,
    #[default]
    Looking,
    NotingEnds(Migration),
    Fencing(Migration, Vec<Cursor>),
}

impl Producer {
    pub(super) fn new(producer: usize, rng: &mut Rng) -> Self {
        let events = (0..rng.usize(0..60)).map(|number| Event {
            producer,
            place: rng.usize(..PLACES),
            number,
        });
        Self { events: events.collect(), acknowledged: 0, run: Run::default() }
    }

    pub(super) fn is_done(&self) -> bool {
        self.acknowledged == self.events.len()
    }

    pub(super) fn step(&mut self, world: &mut World, crashes: bool) {
        let run = &mut self.run;
        let is_flushed = run.in_flight.is_empty() && run.held.is_empty();
        let is_sending = matches!(run.doing, Doing::Sending);
        match world.rng.u8(..10) {
            _ if crashes => self.run = Run { next: self.acknowledged, ..Run::default() },
            0..5 => run.land(world),
            5 if is_flushed => self.acknowledged = run.next,
            6 if is_sending && world.topics[run.topic].history.stance() != run.followed => {
                run.doing = Doing::Looking;
            }
            _ if !is_sending
                && (is_flushed || (world.fault == Fault::NoFlush && run.held.is_empty())) =>
            {
                run.change_course(world);
            }
            7.. if is_sending && run.next < self.events.len() => {
                let event = self.events[run.next];
                run.next += 1;
                let mut copies = run
                    .outlets
                    .iter()
                    .map(|(topic, marks)| (*topic, Message { event, marks: marks.clone() }));
                let (topic, first) = copies.next_back().unwrap();
                run.held.extend(copies.map(|(_, old)| old));
                run.send(world, topic, first);
            }
            _ => {}
        }
    }
}

impl Run {
    fn send(&mut self, world: &World, topic: usize, message: Message) {
        let partition = world.topics[topic].plan[message.event.place];
        self.in_flight.entry((topic, partition)).or_default().push_back(message);
    }

    /// One partition takes one message.
    fn land(&mut self, world: &mut World) {
        if self.in_flight.keys().all(|(topic, _)| *topic == self.topic) {
            std::mem::take(&mut self.held)
                .into_iter()
                .for_each(|old| self.send(world, self.topic, old));
        }
        if let Some((&(topic, partition), queue)) = world.rng.choice(self.in_flight.iter_mut()) {
            world.topics[topic].partitions[partition].extend(queue.pop_front());
        }
        self.in_flight.retain(|_, queue| !queue.is_empty());
    }

    /// One request of those that `Course::advance` makes.
    fn change_course(&mut self, world: &mut World) {
        let topic = &mut world.topics[self.topic];
        self.doing = match std::mem::take(&mut self.doing) {
            Doing::NotingEnds(live) => Doing::Fencing(live, topic.ends()),
            Doing::Fencing(live, ends) => {
                topic.history.apply(Entry::Fence {
                    id: live.id.clone(),
                    producer: None,
                    ends: ends.clone(),
                });
                let now = topic
                    .history
                    .live()
                    .filter(|now| (&now.id, now.phase) == (&live.id, live.phase));
                let Some(fence) = now.map(|now| now.fence_over(&ends).unwrap()) else { return };
                let fence = if world.fault == Fault::NoFence { 0 } else { fence };
                let marks = |copy| Mark { migration: &live.id, fence, copy }.after(&self.behind);
                if live.phase == Phase::Finished {
                    return (self.topic, self.behind) = (self.topic + 1, marks(Copy::Only));
                }
                self.outlets =
                    vec![(self.topic, marks(Copy::Old)), (self.topic + 1, marks(Copy::New))];
                self.followed = topic.history.stance();
                Doing::Sending
            }
            _ => topic.history.live().cloned().map_or_else(
                || {
                    (self.outlets, self.followed) = (vec![(self.topic, self.behind.clone())], None);
                    Doing::Sending
                },
                Doing::NotingEnds,
            ),
        };
    }
}
