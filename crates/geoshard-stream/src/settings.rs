//! What a topic stores beside its plan: how its event ids are made, its covering, its halo, and its record format.

use geoshard_core::{Grid, LonLat};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use crate::backend::Backend;
use crate::error::{Conflict, Result};
use crate::{ProducerOptions, Topic, TopicError, slices};

/// What every producer of a topic must agree on. A topic of 0.1.0 has none until a producer gives some.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct RecordSettings {
    /// How its envelopes are made.
    pub envelopes: Option<EnvelopeSettings>,
    /// The [description](geoshard_core::RecordFormat::description) of its records' format. It is stored with
    /// the first record that is not GeoJSON.
    pub format: Option<String>,
}

/// What an envelope has besides its route.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct EnvelopeSettings {
    /// The paths of the fields that make the event id. With none it comes from the content.
    pub id_fields: Vec<String>,
    /// The grid's name, and the resolution.
    cover: Option<(String, u8)>,
    /// Each event is copied to the other partitions within this many metres of its anchor.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub halo_m: Option<f64>,
}

/// On Kafka, the log holds plans and migrations as well.
#[derive(Default, Serialize, Deserialize)]
struct Entry {
    /// It is of a new topic, so earlier entries are of one that had the same name.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    first: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    envelopes: Option<EnvelopeSettings>,
    #[serde(skip_serializing_if = "Option::is_none")]
    format: Option<String>,
    #[serde(skip_serializing)]
    plan: Option<IgnoredAny>,
    #[serde(skip_serializing)]
    replaces: Option<String>,
}

impl EnvelopeSettings {
    pub(crate) fn new(options: &ProducerOptions, grid: Grid) -> Self {
        Self {
            id_fields: options.id_fields.clone(),
            cover: options.cover.map(|resolution| (grid.to_string(), resolution)),
            halo_m: options.halo_m,
        }
    }

    /// The same, with whichever halo a topic has.
    pub(crate) fn with_any_halo(&self) -> Self {
        Self { halo_m: None, ..self.clone() }
    }

    /// The resolution of the covering. On another grid than its own, that has cells of about the same size.
    pub fn cover_on(&self, grid: Grid) -> Option<u8> {
        let (own, resolution) = self.cover.as_ref()?;
        let cell = own.parse::<Grid>().ok()?.cell(LonLat::new(0.0, 0.0).ok()?, *resolution).ok()?;
        Some(if grid.name() == own { *resolution } else { grid.resolution_like(cell) })
    }

    pub(crate) fn store_as_first(&self, topic: &dyn Backend) -> Result<()> {
        append(topic, Entry { first: true, envelopes: Some(self.clone()), ..Entry::default() })
    }

    /// What a producer that asks for these is to use. What it leaves out comes from the topic.
    pub(crate) fn agree(&self, topic: &Topic, grid: Grid) -> Result<Self> {
        let mut stored = RecordSettings::read(topic)?.envelopes;
        // Someone may have made the topic beforehand, and left the choice to its first producer.
        let is_open = match &stored {
            _ if *self == Self::default() => false,
            Some(stored) => *stored == Self::default() && topic.is_empty()?,
            // It has events from before settings were stored, and a covering says nothing of their ids.
            None if self.halo_m.is_none() => !self.id_fields.is_empty(),
            // Earlier events would have no copies.
            None => topic.is_empty()?,
        };
        if is_open {
            append(&*topic.0, Entry { envelopes: Some(self.clone()), ..Entry::default() })?;
            stored = RecordSettings::read(topic)?.envelopes;
        }
        let (mut stored, topic) = (stored.unwrap_or_default(), topic.to_string());
        if let Some(wanted) = self.halo_m.filter(|&wanted| stored.halo_m != Some(wanted)) {
            return Err(match stored.halo_m {
                Some(stored) => Conflict::Halo { topic, stored, wanted },
                None => Conflict::NoHalo { topic, wanted },
            }
            .into());
        }
        if !self.id_fields.is_empty() && self.id_fields != stored.id_fields {
            return Err(Conflict::IdFields {
                topic,
                stored: stored.id_fields,
                wanted: self.id_fields.clone(),
            }
            .into());
        }
        match (stored.cover_on(grid), self.cover_on(grid)) {
            (Some(stored), Some(wanted)) if stored != wanted => {
                return Err(Conflict::Cover { topic, stored, wanted }.into());
            }
            // A covering changes no event id, so a run may add one.
            (None, _) => stored.cover.clone_from(&self.cover),
            _ => {}
        }
        Ok(stored)
    }
}

impl RecordSettings {
    /// The distance of the topic's halo, in metres.
    pub fn halo_m(&self) -> Option<f64> {
        self.envelopes.as_ref()?.halo_m
    }

    /// The first entry to make a choice wins, so racing producers agree.
    pub(crate) fn read(topic: &Topic) -> Result<Self> {
        let (mut settings, mut plan_entry) = (Self::default(), None);
        slices::read(&*topic.0.settings_log(), |id, entry: Entry| {
            match entry.plan {
                Some(_) if entry.replaces != plan_entry => return Ok(()),
                Some(_) => (settings, plan_entry) = (Self::default(), Some(id)),
                None if entry.first => settings = Self::default(),
                None => {}
            }
            if settings.envelopes.as_ref().is_none_or(|own| *own == EnvelopeSettings::default()) {
                settings.envelopes = entry.envelopes.or(settings.envelopes.take());
            }
            settings.format = settings.format.take().or(entry.format);
            Ok::<(), TopicError>(())
        })?;
        Ok(settings)
    }

    /// Stores a format, unless the topic has one. It refuses one that this cannot join.
    pub(crate) fn agree_format(
        topic: &Topic,
        wanted: &str,
        can_join: impl Fn(&str) -> bool,
    ) -> Result<()> {
        let mut stored = Self::read(topic)?.format;
        if stored.is_none() {
            append(&*topic.0, Entry { format: Some(wanted.to_owned()), ..Entry::default() })?;
            stored = Self::read(topic)?.format;
        }
        match stored.filter(|stored| !can_join(stored)) {
            Some(stored) => Err(Conflict::Format {
                topic: topic.to_string(),
                stored,
                wanted: wanted.to_owned(),
            }
            .into()),
            None => Ok(()),
        }
    }

    /// Gives them to a migration's new topic, which gets the same events. One that was created with a halo keeps that.
    pub(crate) fn pass_to(&self, topic: &Topic, grid: Grid) -> Result<()> {
        if let Some(ours) = &self.envelopes {
            let has_halo = Self::read(topic)?.halo_m().is_some();
            let ours = if has_halo { &ours.with_any_halo() } else { ours };
            let stored = ours.agree(topic, grid)?.id_fields;
            if stored != ours.id_fields {
                return Err(Conflict::IdFields {
                    topic: topic.to_string(),
                    stored,
                    wanted: Vec::new(),
                }
                .into());
            }
        }
        self.format
            .as_ref()
            .map_or(Ok(()), |format| Self::agree_format(topic, format, |stored| stored == format))
    }
}

/// The random id of the entry that the topic was created with. A topic of 0.1.0 has none.
pub(crate) fn creation_id(topic: &dyn Backend) -> Result<Option<String>> {
    let mut found = None;
    let read = slices::read(&*topic.settings_log(), |id, entry: Entry| {
        found = entry.first.then_some(id).or(found.take());
        Ok::<(), TopicError>(())
    });
    match read {
        // Another producer's topic needs no right to read beside it.
        Err(TopicError::Refused(_)) => Ok(None),
        other => other.map(|()| found),
    }
}

fn append(topic: &dyn Backend, entry: Entry) -> Result<()> {
    slices::append(&*topic.settings_log(), &[entry])
}
