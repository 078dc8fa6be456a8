//! Consumers that ask a [`DeliveryRule`] about each message, and share an output.

use fastrand::Rng;

use super::{Event, Fault, Topic, World};
use crate::backend::Cursor;
use crate::migration::protocol::{DeliveryRule, Entry, Verdict};

/// By topic and partition.
type Each<T> = Vec<Vec<T>>;

pub(super) struct Group {
    name: Option<&'static str>,
    members: Vec<Member>,
    owners: Each<usize>,
    read: Each<usize>,
    committed: Each<usize>,
    pub(super) output: Vec<Event>,
}

struct Member {
    rule: DeliveryRule,
    /// How many topics it has open.
    topics: usize,
    unflushed: Vec<Event>,
    crossing: Option<(usize, Entry)>,
    /// Under [`Fault::NoCrossing`], what it would have appended.
    unsaid: Vec<Entry>,
}

impl Member {
    fn new(group: Option<&str>) -> Self {
        let (unflushed, crossing, unsaid) = Default::default();
        Self {
            rule: DeliveryRule::new(group.map(String::from)),
            topics: 0,
            unflushed,
            crossing,
            unsaid,
        }
    }
}

impl Group {
    pub(super) fn new(
        name: Option<&'static str>,
        size: usize,
        topics: &[Topic],
        rng: &mut Rng,
    ) -> Self {
        let zeros = Vec::from_iter(topics.iter().map(|topic| vec![0; topic.partitions.len()]));
        let mut owners = zeros.clone();
        owners.iter_mut().flatten().for_each(|owner| *owner = rng.usize(..size));
        let members = (0..size).map(|_| Member::new(name)).collect();
        Self { name, members, owners, read: zeros.clone(), committed: zeros, output: Vec::new() }
    }

    pub(super) fn step(&mut self, member: usize, world: &mut World, crashes: bool) {
        let member = member % self.members.len();
        let topic = world.rng.usize(..world.topics.len());
        let partition = world.rng.usize(..self.owners[topic].len());
        match world.rng.u8(..20) {
            _ if crashes => {
                let mut dead = std::mem::replace(&mut self.members[member], Member::new(self.name));
                self.output
                    .extend(dead.unflushed.drain(..world.rng.usize(..=dead.unflushed.len())));
                self.own(member)
                    .into_iter()
                    .for_each(|(t, p)| self.read[t][p] = self.committed[t][p]);
            }
            0..3 => self.look(member, world),
            3..6 => self.commit(member),
            6 => {
                self.commit(self.owners[topic][partition]);
                self.owners[topic][partition] = member;
            }
            _ => {
                let chosen = world.rng.choice(self.own(member));
                chosen.map(|(topic, partition)| self.read(member, world, topic, partition));
            }
        }
    }

    /// Runs every member until nothing has moved for a few rounds.
    pub(super) fn drain(&mut self, world: &mut World) {
        let mut still = 0;
        while still < 8 {
            still += 1;
            for member in 0..self.members.len() {
                self.look(member, world);
                for (topic, partition) in self.own(member) {
                    while self.read(member, world, topic, partition) {
                        still = 0;
                    }
                }
                self.commit(member);
            }
        }
    }

    fn own(&self, member: usize) -> Vec<(usize, usize)> {
        let all = self.owners.iter().enumerate();
        let all = all
            .flat_map(|(topic, owners)| (0..owners.len()).map(move |partition| (topic, partition)));
        all.filter(|&(topic, partition)| self.owners[topic][partition] == member).collect()
    }

    fn read(&mut self, member: usize, world: &World, topic: usize, partition: usize) -> bool {
        let (member, at) = (&mut self.members[member], &mut self.read[topic][partition]);
        let message = world.topics[topic].partitions[partition].get(*at);
        let Some(message) = message.filter(|_| topic < member.topics) else { return false };
        let marks = Some(message.marks.as_bytes()).filter(|marks| !marks.is_empty());
        let verdict = member.rule.verdict(topic, marks);
        member.unflushed.extend((verdict == Verdict::Deliver).then_some(message.event));
        *at += usize::from(verdict != Verdict::Wait);
        verdict != Verdict::Wait
    }

    fn commit(&mut self, member: usize) {
        self.output.append(&mut self.members[member].unflushed);
        self.own(member).into_iter().for_each(|(t, p)| self.committed[t][p] = self.read[t][p]);
    }

    /// A crossing that one refresh finds due is appended at the next, so an abort can come between.
    fn look(&mut self, member: usize, world: &mut World) {
        let member = &mut self.members[member];
        match member.crossing.take() {
            Some((_, entry)) if world.fault == Fault::NoCrossing => member.unsaid.push(entry),
            Some((topic, entry)) => world.topics[topic].history.apply(entry),
            None => {}
        }
        member.topics = 0;
        for (index, topic) in world.topics.iter().enumerate() {
            let mut history = topic.history.clone();
            member.unsaid.iter().for_each(|entry| history.apply(entry.clone()));
            member.rule.observe(index, &history);
            member.topics += 1;
            let places = if self.name.is_some() { &self.committed } else { &self.read };
            let reached = places[index].iter().map(|&key| match world.fault {
                Fault::NoBarrier => Cursor::MAX,
                _ => key as Cursor,
            });
            member.rule.reach(index, &Vec::from_iter(reached));
            member.crossing =
                member.crossing.take().or(member.rule.crossing(index).map(|entry| (index, entry)));
            if member.rule.followed(index).is_none() {
                break;
            }
        }
        member.rule.has_refreshed();
    }
}
