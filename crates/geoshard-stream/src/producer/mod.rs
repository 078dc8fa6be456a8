mod chain;
mod heartbeat;
mod retractions;
mod unconfirmed;
mod writer;
mod writers;

use std::sync::Arc;
use std::time::{Duration, Instant};

use chain::TopicChain;
use geoshard_core::{Halo, Plan, Record, RecordFormat, Rejection, RejectionKind};
use heartbeat::Heartbeat;
pub(crate) use retractions::RowChange;
pub use unconfirmed::UnconfirmedChanges;
use writers::TopicWriters;

use crate::envelope::hex;
use crate::error::{Conflict, Result, WrongOption};
use crate::wire::Wire;
use crate::{
    ClaimStore, DeadLetter, Envelope, EnvelopeSettings, Envelopes, Keyer, Message, RecordSettings,
    Topic,
};

/// Dead letters are written together, once they take about this much memory or this much time has passed.
const QUEUED_LETTER_BYTES: usize = 4 << 20;
const LETTERS_EVERY: Duration = Duration::from_secs(1);

/// A topic can be deleted and made anew under a running producer.
const CHECK_PLAN_EVERY: Duration = Duration::from_secs(5);

/// What envelopes hold, how large records travel, and what decides chance.
#[derive(Clone)]
#[non_exhaustive]
pub struct ProducerOptions {
    /// The largest message, with its key, headers and framing. The default is 700 KiB. A lower limit
    /// on the broker is kept to as well.
    pub max_message_bytes: usize,
    /// Where a record goes that cannot be chunked to fit.
    pub claim_store: Option<Arc<dyn ClaimStore>>,
    /// For the `random` and `sticky` strategies. By default each producer has its own.
    pub seed: Option<u64>,
    /// The paths of the fields that make the event id. A new topic stores them, and with none the topic's are used.
    pub id_fields: Vec<String>,
    /// The resolution of each event's covering, on the plan's grid. It is stored and taken in the same way.
    pub cover: Option<u8>,
    /// Copy each event to the other partitions within this many metres of its anchor. A new topic stores it, and
    /// every producer then keeps to it.
    pub halo_m: Option<f64>,
}

impl Default for ProducerOptions {
    fn default() -> Self {
        Self {
            max_message_bytes: 700 << 10,
            claim_store: None,
            seed: None,
            id_fields: Vec::new(),
            cover: None,
            halo_m: None,
        }
    }
}

/// Appends records to a topic. Nothing is safe until [`flush`](Self::flush) has returned.
///
/// Its queue is bounded, so a slow broker makes it wait. It follows a migration by itself.
pub struct Producer {
    topic: Topic,
    plan: Plan,
    keyer: Keyer,
    /// The format that every topic it writes to has been found to have.
    agreed_format: Option<Arc<dyn RecordFormat>>,
    options: ProducerOptions,
    // Dropped first, so that a directory's lease goes before its lock.
    heartbeat: Heartbeat,
    writers: TopicWriters,
    /// Of every topic that it has written to or been led through.
    plan_ids: Vec<String>,
    notes: Vec<String>,
    plan_checked: Instant,
    is_halo_settled: bool,
    sequence: u64,
    letters: Vec<DeadLetter>,
    letter_bytes: usize,
    letters_written: Option<Instant>,
    refused: u64,
}

impl Producer {
    pub(crate) fn open(topic: &Topic, plan: &Plan, options: &ProducerOptions) -> Result<Self> {
        let covering = |keyer: Keyer, cover: Option<u8>| match cover {
            Some(resolution) => keyer.with_cover(resolution).map_err(WrongOption::Cover),
            None => Ok(keyer),
        };
        // All that can be refused comes first, so that a mistake creates no topic.
        covering(Keyer::new(plan.clone()), options.cover)?;
        options
            .halo_m
            .map(|metres| Halo::new(plan, metres))
            .transpose()
            .map_err(WrongOption::Halo)?;
        let mut chain = TopicChain::from(topic)?;
        let mut writers = TopicWriters::open(&mut chain, plan, options)?;
        let asked = EnvelopeSettings::new(options, plan.grid());
        let agreed = asked.agree(&writers.main.topic, plan.grid())?;
        writers.main.set_halo(agreed.halo_m)?;
        if let Some(copy) = &writers.copy {
            asked.with_any_halo().agree(&copy.topic, plan.grid())?;
        }
        let mut keyer = covering(Keyer::new(plan.clone()), agreed.cover_on(plan.grid()))?
            .with_id_fields(agreed.id_fields);
        keyer.halo = writers.main.halo().filter(|_| writers.main.plan.id() == plan.id()).cloned();
        keyer.chunker = Some(writers.main.chunker.clone());
        Ok(Self {
            topic: topic.clone(),
            plan: plan.clone(),
            keyer,
            agreed_format: None,
            options: options.clone(),
            plan_ids: chain.plan_ids.clone(),
            notes: std::mem::take(&mut chain.notes),
            heartbeat: Heartbeat::start(chain, writers.main.id),
            writers,
            plan_checked: Instant::now(),
            is_halo_settled: agreed.halo_m.is_some(),
            sequence: 0,
            letters: Vec::new(),
            letter_bytes: 0,
            letters_written: None,
            refused: 0,
        })
    }

    /// The topic that it writes to now, with its plan. During a migration the new topic follows.
    pub fn destinations(&self) -> impl Iterator<Item = (&Topic, &Plan)> {
        let writers = [&self.writers.main].into_iter().chain(&self.writers.copy);
        writers.map(|writer| (&writer.topic, &writer.plan))
    }

    /// What it repaired on the broker when it was opened, in sentences.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// The plan that it was opened with. Its envelopes are routed again for a topic that has another.
    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// A keyer whose envelopes fit this topic, with its event ids, covering and halo.
    pub fn keyer(&self) -> Keyer {
        self.keyer.clone()
    }

    /// Keys and queues one record.
    ///
    /// # Errors
    /// [`Rejected`](crate::TopicError::Rejected) if it cannot be cut to fit, or else as [`send`](Self::send).
    pub fn send_record(&mut self, record: &Record<'_>) -> Result<()> {
        let mut envelopes = Envelopes::default();
        self.keyer.add(record, &mut envelopes)?;
        self.send(&envelopes)
    }

    /// Queues envelopes from this producer's [`keyer`](Self::keyer).
    ///
    /// # Errors
    /// If they are another topic's, or the topic or the claim store fails.
    pub fn send(&mut self, envelopes: &Envelopes) -> Result<()> {
        self.heartbeat.set_sending(true);
        self.follow(self.heartbeat.has_lapsed())?;
        self.check_plan()?;
        envelopes.format.as_ref().map_or(Ok(()), |format| self.agree_format(format))?;
        let format = envelopes.format.as_ref();
        let mut numbered = Vec::from_iter((self.sequence..).zip(envelopes.iter()));
        self.sequence += numbered.len() as u64;
        // A partition's messages then lie together in memory, as a broker's client will walk them.
        // Under another plan, that would mix up each key's order. With no key, it would mix up the turns.
        // With a halo, it would mix up the order of a partition's events and copies. So it would of a row's changes.
        if self.writers.main.marks.is_empty()
            && envelopes.iter().all(|envelope| envelope.change().is_none())
            && self.writers.main.halo().is_none()
            && envelopes.iter().next().is_some_and(|first| first.route().key().is_some())
        {
            numbered.sort_by_key(|(_, envelope)| envelope.route().partition());
        }
        numbered
            .into_iter()
            .try_for_each(|(sequence, envelope)| self.send_event(sequence, envelope, format))?;
        self.queue_refused()
    }

    /// Keys and queues a message of another topic. One that is rejected becomes a dead letter, which
    /// is also returned. [`flush`](Self::flush) before its consumer commits.
    ///
    /// # Errors
    /// As [`send`](Self::send).
    pub fn relay(&mut self, message: Message<'_>, keyer: &Keyer) -> Result<Option<DeadLetter>> {
        self.relay_as(message, Ok(message.value()), keyer)
    }

    /// As [`relay`](Self::relay), with the record that was made from the message, or why there is none.
    ///
    /// # Errors
    /// As [`send`](Self::send).
    pub fn relay_as(
        &mut self,
        message: Message<'_>,
        record: Result<&[u8], Rejection>,
        keyer: &Keyer,
    ) -> Result<Option<DeadLetter>> {
        self.check_not_own(message)?;
        if message.is_retraction() {
            return Ok(None);
        }
        let mut envelopes = Envelopes::default();
        let added = record.and_then(|bytes| keyer.add_message(message, bytes, &mut envelopes));
        self.send(&envelopes)?;
        match added {
            Ok(()) => Ok(None),
            Err(rejection) if !rejection.blames_record() => Err(rejection.into()),
            Err(rejection) => {
                let letter = keyer.letter(message, &rejection);
                self.reject(letter.clone()).map(|()| Some(letter))
            }
        }
    }

    /// For a relay that keys messages itself.
    ///
    /// # Errors
    /// If this producer has sent the message, so that the input is the target.
    #[inline]
    pub fn check_not_own(&self, message: Message<'_>) -> Result<()> {
        // One broker has many names, so addresses cannot tell. A random id can.
        let is_own = |id: &str| id.as_bytes().starts_with(&hex::<16>(self.writers.main.id.into()));
        match message.delivery_id().is_some_and(is_own)
            && self.writers.main.sink.producer_id().is_none()
        {
            true => Err(WrongOption::RelayLoop { message: message.to_string() }.into()),
            false => Ok(()),
        }
    }

    /// Forgets where it has sent the rows of changes. A relay calls it when it gains partitions, since
    /// another may have moved their rows meanwhile.
    ///
    /// # Errors
    /// If the topic cannot be reached.
    pub fn forget_rows(&mut self) -> Result<()> {
        let is_new =
            self.sequence == 0 && self.plan_ids.is_empty() && self.writers.main.topic.is_empty()?;
        self.writers.all().for_each(|writer| writer.holders.rows.forget(is_new));
        Ok(())
    }

    /// Queues a dead letter for this topic.
    ///
    /// # Errors
    /// If the queue was full and could not be written.
    pub fn reject(&mut self, letter: DeadLetter) -> Result<()> {
        self.letter_bytes += letter.bytes().len() + 512;
        self.letters.push(letter);
        if self.letter_bytes >= QUEUED_LETTER_BYTES { self.write_letters() } else { Ok(()) }
    }

    /// Sends what is queued on its way. Call it while the input is idle: that is also when a dead
    /// broker or a migration is noticed.
    ///
    /// # Errors
    /// If the topic fails.
    pub fn push(&mut self) -> Result<()> {
        self.follow(false)?;
        self.writers.push()?;
        self.queue_refused()?;
        let is_due = self.letters_written.is_none_or(|at| at.elapsed() >= LETTERS_EVERY);
        if is_due { self.write_letters() } else { Ok(()) }
    }

    /// Waits until every record is acknowledged, or is a dead letter that is.
    ///
    /// # Errors
    /// If the topic fails.
    pub fn flush(&mut self) -> Result<()> {
        self.writers.flush()?;
        self.heartbeat.set_sending(false);
        self.queue_refused()?;
        self.write_letters()
    }

    /// How many of this producer's records each partition has taken, also after an error. After a
    /// migration it adds up the partitions of one number in both topics.
    pub fn acknowledged(&self) -> Vec<u64> {
        self.writers.acknowledged()
    }

    /// How many halo copies it has queued, if it has written to a topic with a halo. They count as no record. During
    /// a migration they are those of the old topic.
    pub fn halo_copies(&self) -> Option<u64> {
        self.writers.halo_copies
    }

    /// How many messages the broker refused for good, or that no longer fitted after a migration. Each has become a dead letter.
    pub fn refused(&self) -> u64 {
        self.refused
    }

    /// Removes a directory topic that holds no record, so that a failed first run does not fix its
    /// plan. A broker's topic stays, since other producers may have it open.
    ///
    /// # Errors
    /// If it cannot be removed.
    pub fn remove_if_empty(mut self) -> Result<()> {
        match self.plan_ids.is_empty() {
            true => self.writers.main.sink.remove_if_empty(),
            false => Ok(()),
        }
    }

    fn follow(&mut self, must_refresh: bool) -> Result<()> {
        if !must_refresh && !self.heartbeat.is_outdated() {
            return Ok(());
        }
        // What the broker refused is taken from a sink before that is closed.
        self.writers.flush()?;
        self.queue_refused()?;
        let mut chain = self.heartbeat.chain();
        chain.journal.refresh()?;
        if self.heartbeat.is_outdated() || chain.is_outdated() {
            self.heartbeat.unsettled();
            self.writers.follow(&mut chain, &self.options)?;
            self.plan_ids.clone_from(&chain.plan_ids);
            self.agreed_format = None;
        }
        self.heartbeat.settled(self.writers.main.id);
        Ok(())
    }

    fn agree_format(&mut self, format: &Arc<dyn RecordFormat>) -> Result<()> {
        if !self.agreed_format.as_ref().is_some_and(|agreed| Arc::ptr_eq(agreed, format)) {
            let description = format.description();
            self.destinations().try_for_each(|(topic, _)| {
                RecordSettings::agree_format(topic, &description, |stored| format.can_join(stored))
            })?;
            self.agreed_format = Some(format.clone());
        }
        Ok(())
    }

    fn check_plan(&mut self) -> Result<()> {
        if self.plan_checked.elapsed() < CHECK_PLAN_EVERY {
            return Ok(());
        }
        for (topic, id) in self.destinations().map(|(topic, plan)| (topic, plan.id())) {
            if topic.stored_plan()?.is_none_or(|stored| stored.id() != id) {
                return Err(Conflict::PlanDeleted { topic: topic.to_string(), plan: *id }.into());
            }
        }
        // A topic takes a halo only while it is empty, so one look after the first event settles it.
        if !self.is_halo_settled {
            self.writers.main.read_halo()?;
            self.is_halo_settled = self.sequence > 0;
        }
        self.plan_checked = Instant::now();
        Ok(())
    }

    fn send_event(
        &mut self,
        sequence: u64,
        envelope: Envelope<'_>,
        format: Option<&Arc<dyn RecordFormat>>,
    ) -> Result<()> {
        let (theirs, ours) = (envelope.plan_id(), self.plan.id());
        if theirs != ours && !self.plan_ids.iter().any(|id| id == theirs.as_str()) {
            return Err(Conflict::OtherRoute { routed_by: *theirs, stored: *ours }.into());
        }
        let Err(rejection) = self.writers.send(sequence, envelope, format)? else { return Ok(()) };
        match envelope.change().is_some_and(|change| change.is_rejected) {
            true => Ok(()),
            false => self.refuse(&rejection, &envelope.wire()),
        }
    }

    fn queue_refused(&mut self) -> Result<()> {
        let refused =
            Vec::from_iter(self.writers.all().flat_map(|writer| writer.sink.take_refused()));
        refused.into_iter().try_for_each(|(message, reason)| {
            self.refuse(&Rejection::new(RejectionKind::Refused, reason), &message.borrow())
        })
    }

    fn refuse(&mut self, rejection: &Rejection, wire: &Wire<'_>) -> Result<()> {
        self.refused += 1;
        let letter = DeadLetter::new(self.topic.to_string(), rejection, wire.value.to_vec());
        self.reject(letter.carrying(wire.relayed()))
    }

    fn write_letters(&mut self) -> Result<()> {
        if !self.letters.is_empty() {
            self.topic.dead_letters().add(&self.letters)?;
            self.letters.clear();
            (self.letter_bytes, self.letters_written) = (0, Some(Instant::now()));
        }
        Ok(())
    }
}
