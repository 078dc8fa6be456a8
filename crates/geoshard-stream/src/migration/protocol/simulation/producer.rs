//! A producer that relays a durable input, and after a crash starts again from what was acknowledged.
//!
//! It sends as the real one does, and is told where by the same [`Fencing`].

use std::collections::{BTreeMap, VecDeque};

use fastrand::Rng;

use super::{Event, Fault, KEYS, Message, World};
use crate::migration::protocol::{Fencing, History, Request};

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
    fencing: Fencing,
    /// Its view of the topic's journal, which may be stale.
    journal: History,
    request: Option<Request>,
    is_sending: bool,
    /// Each topic that is written to, with its marks. The new one is last.
    writers: Vec<(usize, String)>,
    /// By topic and partition.
    in_flight: BTreeMap<(usize, usize), VecDeque<Message>>,
    /// Old copies, which wait for the new ones.
    held: Vec<Message>,
}

impl Producer {
    pub(super) fn new(producer: usize, rng: &mut Rng) -> Self {
        let events =
            (0..rng.usize(0..60)).map(|number| Event { producer, key: rng.usize(..KEYS), number });
        Self { events: events.collect(), acknowledged: 0, run: Run::default() }
    }

    pub(super) fn is_done(&self) -> bool {
        self.acknowledged == self.events.len()
    }

    pub(super) fn step(&mut self, world: &mut World, crashes: bool) {
        let run = &mut self.run;
        let is_flushed = run.in_flight.is_empty() && run.held.is_empty();
        let is_sending = run.is_sending;
        match world.rng.u8(..10) {
            _ if crashes => self.run = Run { next: self.acknowledged, ..Run::default() },
            0..5 => run.land(world),
            5 if is_flushed => self.acknowledged = run.next,
            6 if is_sending && run.fencing.is_outdated(&world.topics[run.topic].history) => {
                run.is_sending = false;
                run.fencing.begin(Some(1));
            }
            _ if !is_sending => run.switch_topics(world),
            7.. if is_sending && run.next < self.events.len() => {
                let event = self.events[run.next];
                run.next += 1;
                let mut copies = run
                    .writers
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
        let partition = world.topics[topic].plan[message.event.key];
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

    /// Carries out the last request, if it can yet, and takes the next. Anything may come in between.
    fn switch_topics(&mut self, world: &mut World) {
        let is_flushed = self.in_flight.is_empty() || world.fault == Fault::NoFlush;
        let topic = &mut world.topics[self.topic];
        match self.request.take() {
            Some(Request::Flush) if !is_flushed || !self.held.is_empty() => {
                return self.request = Some(Request::Flush);
            }
            Some(Request::Flush) | None => self.journal = topic.history.clone(),
            Some(Request::NoteEnds) => self.fencing.noted(match world.fault {
                Fault::NoFence => vec![0; topic.partitions.len()],
                _ => topic.ends(),
            }),
            Some(Request::Append(entry)) => {
                topic.history.apply(entry);
                // The journal is read in a later step.
                return;
            }
            Some(Request::MoveOn(_)) => return self.topic += 1,
            Some(Request::Write { marks, copy }) => {
                self.writers = vec![(self.topic, marks)];
                self.writers.extend(copy.map(|(_, marks)| (self.topic + 1, marks)));
                return self.is_sending = true;
            }
        }
        self.request = Some(self.fencing.next(&self.journal).unwrap());
    }
}
