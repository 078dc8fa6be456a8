//! Writing the records of a file, a pipe or another topic to a topic.

mod choice;
mod feed;
mod relay;
mod sending;

use std::ffi::{OsStr, OsString};
use std::sync::Arc;

use geoshard_core::{Learned, PlanId, Report};
use geoshard_io::Reader;
use geoshard_lake::MaxRejects;
use geoshard_stream::error::Conflict;
use geoshard_stream::{AssemblyOptions, Producer, Topic, TopicError};
use relay::Relay;
pub use sending::{SendOptions, open_producer};
use serde::Serialize;

use crate::files::keep_outside_topic;
use crate::formats::stored_format;
use crate::rejects::Rejects;
use crate::routing::{Learning, RouteOptions};
use crate::service::{Service, is_outage};
use crate::source::Source;
use crate::topics::SideSettings;
use crate::units::counted;
use crate::{Counts, InputOptions, JobError, Notice, Observer, Result, ServiceStatus};

/// The options of [`produce`].
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct ProduceOptions {
    /// The plan of a new topic. A topic that has one keeps it, and these must agree.
    pub route: RouteOptions,
    /// Learn a balanced plan from the input first.
    pub balance: Option<Learning>,
    /// What envelopes hold, and how large they may be.
    pub sending: SendOptions,
    /// With a topic as the input, commit this group's offsets in it, and wait for more.
    pub group: Option<String>,
    /// With a group, stop where the input ends now.
    pub until_end: bool,
    /// How the chunks of an input topic become whole events.
    pub assembly: AssemblyOptions,
    /// Write although the broker may not keep the topic, or does not show its settings.
    pub accept_risk: bool,
    /// With a topic as the input, each message keeps its key, and has that of its route in a header.
    pub keep_key: bool,
    /// With a group, stop before committing more rejected messages than this. The default is 90% of the latest.
    pub max_rejects: Option<MaxRejects>,
    /// For the input alone.
    pub source_settings: SideSettings,
    /// For the target alone.
    pub target_settings: SideSettings,
}

impl ProduceOptions {
    /// Whether it runs until it is cancelled.
    pub fn is_service(&self) -> bool {
        self.group.is_some() && !self.until_end
    }
}

/// What [`produce`] did. It serializes as `produce --json` prints it.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Produced {
    /// The topic that took the last record.
    pub topic: String,
    /// That topic's plan.
    pub plan_id: PlanId,
    /// All that were read.
    pub records: u64,
    /// Those that the topic acknowledged.
    pub produced: u64,
    /// Those that became dead letters.
    pub rejected: u64,
    /// How many each partition took.
    pub loads: Vec<u64>,
    /// The halo copies that were sent besides, if the topic has a halo.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub halo_copies: Option<u64>,
    /// The report of a plan that was learned.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub learned: Option<Report>,
    /// How often an input topic could not deliver something.
    #[serde(skip)]
    pub lost: u64,
    /// Each topic that it was writing to at the end. During a migration there are two.
    #[serde(skip)]
    pub destinations: Vec<Written>,
    /// The topic that it began with, if a migration has led away from that.
    #[serde(skip)]
    pub migrated_from: Option<String>,
}

/// A topic that [`produce`] wrote to.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Written {
    /// Its address.
    pub topic: String,
    /// How many it has.
    pub partitions: u32,
    /// Its plan.
    pub plan_id: PlanId,
}

enum Feed {
    Reader(Box<Reader>),
    Topic(Box<Relay>),
}

/// A [`produce`] that has its plan and its topic, and has sent nothing yet.
pub struct ProduceJob {
    source: Source,
    feed: Feed,
    rejects: Rejects,
    producer: Producer,
    learned: Option<Learned>,
    /// As it was named, and after any migration that had finished.
    topic: Topic,
    current: Topic,
    is_new: bool,
    /// Whether a relay's target has no event yet.
    is_untried: bool,
    max_rejects: Option<MaxRejects>,
}

/// Writes an input's records to a topic, which is created if it is missing.
///
/// With a topic as the input and a group, it is a relay: it runs until it is cancelled, and commits only
/// what the target has acknowledged. It waits out any outage.
///
/// # Errors
/// As [`ProduceJob::open`] and [`ProduceJob::run`]. [`JobError::Cancelled`] if that comes during an outage.
pub fn produce(
    input: &InputOptions,
    to: impl Into<OsString>,
    options: &ProduceOptions,
    observer: &Arc<dyn Observer>,
) -> Result<Produced> {
    if !options.is_service() {
        return ProduceJob::open(input, to, options, observer)?.run(observer);
    }
    let (to, mut input) = (to.into(), input.clone());
    let attempt = |service: &mut Service| {
        input.run.rejects.take_if(|_| service.rejects.is_some());
        ProduceJob::open(&input, &to, options, observer)?.run_in(service)
    };
    Service::new(observer, options.max_rejects)
        .outlast_outages(attempt, is_outage)?
        .ok_or(JobError::Cancelled)
}

impl ProduceJob {
    /// Chooses or learns the plan, and opens the input and the topic.
    ///
    /// # Errors
    /// If the options are wrong or conflict with what the topic has stored, or either cannot be opened.
    pub fn open(
        input: &InputOptions,
        to: impl Into<OsString>,
        options: &ProduceOptions,
        observer: &Arc<dyn Observer>,
    ) -> Result<Self> {
        let (to, mut access, mut source) = (
            to.into(),
            input.topics.with_side(&options.target_settings)?,
            Source::new(input, observer),
        );
        source.options.topics = input.topics.with_side(&options.source_settings)?;
        access.broker.accept_risk |= options.accept_risk;
        let (topic, from) = (access.topic(&to)?, source.topic()?);
        let current = topic.current()?;
        let from_current = from.as_ref().map(Topic::current).transpose()?;
        check_apart(input, options, &to, &current, from_current.as_ref())?;
        let stored = current.stored_plan()?;
        let is_new = stored.is_none();
        if !is_new {
            source.target_format = stored_format(&current)?;
        }
        let chosen = choice::choose(&source, options, &topic, &current, stored)?;
        // All that can be refused comes first, so that a mistake creates no topic.
        options.sending.envelopes.keyer(chosen.plan.clone())?;
        let mut sending = options.sending.clone();
        let is_untried = from.is_some() && (is_new || current.is_empty()?);
        // An event keeps its id through a relay, unless the target has ids of its own.
        if is_untried {
            let own = sending.envelopes.or_those_of((!is_new).then_some(&current), &chosen.plan)?;
            sending.envelopes = own.or_those_of(from.as_ref(), &chosen.plan)?;
        }
        let feed = match &from {
            Some(from) => Feed::Topic(Relay::open(&source, from, options)?.into()),
            None => Feed::Reader(chosen.reader.map_or_else(|| source.open(), Ok)?.into()),
        };
        let sides =
            [&options.source_settings, &options.target_settings].map(|side| side.file.as_deref());
        let rejects = source
            .rejects(&[&options.route.paths()[..], &sides].concat())?
            .also_kept(format!("`geoshard dead-letters list {topic}` has them"));
        let sending = sending.producer_options(&access, options.route.seed);
        let producer = topic.producer(&chosen.plan, &sending).map_err(|error| match error {
            TopicError::Conflict(source @ Conflict::Plan { .. }) if !is_new => {
                let option = if options.balance.is_some() { "balance" } else { "plan" };
                JobError::OtherPlan { option, source }
            }
            other => other.into(),
        })?;
        producer.notes().iter().for_each(|note| observer.notice(Notice::Note(note)));
        let (learned, max_rejects) = (chosen.learned, options.max_rejects);
        Ok(Self {
            source,
            feed,
            rejects,
            producer,
            learned,
            topic,
            current,
            is_new,
            is_untried,
            max_rejects,
        })
    }

    /// The plan that [`balance`](ProduceOptions::balance) has learned, with its report.
    pub fn learned(&self) -> Option<&Learned> {
        self.learned.as_ref()
    }

    /// Sends the records, and waits until the topic has acknowledged them.
    ///
    /// # Errors
    /// [`JobError::Stopped`] if the input or the topic fails, or an input with an end is cancelled.
    pub fn run(self, observer: &Arc<dyn Observer>) -> Result<Produced> {
        let mut service = Service::new(observer, self.max_rejects);
        self.run_in(&mut service)
    }

    fn run_in(self, service: &mut Service) -> Result<Produced> {
        let Self {
            mut source,
            feed,
            mut rejects,
            mut producer,
            learned,
            topic,
            current,
            is_new,
            is_untried,
            ..
        } = self;
        let observer = &service.observer.clone();
        source.observer = observer.clone();
        rejects.report_to(observer);
        let is_json = !matches!(&feed, Feed::Reader(reader) if reader.format().is_none());
        let names_members = is_json && source.options.read.names_columns();
        let fed = match feed {
            Feed::Reader(reader) => feed::from_reader(source, *reader, rejects, &mut producer),
            Feed::Topic(relay) => {
                service.rejects.get_or_insert(rejects);
                relay.run(service, &mut producer, is_untried).map(|()| {
                    let ServiceStatus { messages, rejected, lost, .. } = service.status;
                    Counts { records: messages, rejected, lost }
                })
            }
        };
        // A broker that has just timed out is not waited for again.
        let is_down = matches!(fed, Err(JobError::Topic(TopicError::Unavailable(_))));
        let flushed = if is_down { Ok(()) } else { producer.flush() };
        let (loads, refused) = (producer.acknowledged(), producer.refused());
        let halo_copies = producer.halo_copies();
        let destinations = Vec::from_iter(producer.destinations().map(|(topic, plan)| Written {
            topic: topic.to_string(),
            partitions: plan.partitions(),
            plan_id: *plan.id(),
        }));
        let produced: u64 = loads.iter().sum();
        if is_new && produced == 0 && !fed.as_ref().is_ok_and(|counts| counts.rejected == 0) {
            producer.remove_if_empty()?;
            if topic.stored_plan()?.is_none() {
                let note = format!(
                    "{topic} took no record, so it keeps no plan: the next run chooses one"
                );
                observer.notice(Notice::Note(&note));
            }
        }
        let stopped = |source| JobError::Stopped {
            topic: topic.to_string(),
            acknowledged: produced,
            source: Box::new(source),
        };
        let Counts { records, rejected, lost } =
            fed.and_then(|counts| Ok(flushed.map(|()| counts)?)).map_err(stopped)?;
        if refused > 0 {
            let messages = counted(refused, "message");
            observer.notice(Notice::Info(&format!(
                "The topic refused {messages}; `geoshard dead-letters list {topic}` has them"
            )));
        }
        if names_members && produced > 0 && stored_format(&current.current()?)?.is_none() {
            observer.notice(Notice::Note(&format!(
                "{topic} stores the columns with its first plain object, so give them until it has one"
            )));
        }
        let first = current.to_string();
        Ok(Produced {
            topic: destinations[0].topic.clone(),
            plan_id: destinations[0].plan_id,
            records,
            produced,
            rejected: rejected + refused,
            loads,
            halo_copies,
            learned: learned.map(|learned| learned.report),
            lost,
            migrated_from: destinations.iter().all(|to| to.topic != first).then_some(first),
            destinations,
        })
    }
}

fn check_apart(
    input: &InputOptions,
    options: &ProduceOptions,
    to: &OsStr,
    target: &Topic,
    source: Option<&Topic>,
) -> Result<()> {
    keep_outside_topic(input.run.rejects.as_deref(), to)?;
    if options.max_rejects.is_some() && options.group.is_none() {
        return Err(JobError::option("`max_rejects=` needs `group=`"));
    }
    let Some(source) = source else {
        let given = [("group", options.group.is_some()), ("keep_key", options.keep_key)];
        let misplaced =
            |(name, _)| Err(JobError::Option(format!("`{name}=` needs a topic as the input")));
        return given.into_iter().find(|(_, is_given)| *is_given).map_or(Ok(()), misplaced);
    };
    let is_same_folder = |a: &OsStr, b: &OsStr| same_file::is_same_file(a, b).unwrap_or(false);
    let (source, target) = (source.to_string(), target.to_string());
    if source == target
        || is_same_folder(source.as_ref(), target.as_ref())
        || input.path().is_some_and(|path| is_same_folder(path.as_os_str(), to))
    {
        return Err(JobError::option(
            "the input and `to=` are the same topic, so every event would come round again",
        ));
    }
    Ok(())
}
