//! A strategy, and a key that is not the geometry's cell.

use std::num::NonZeroU32;
use std::sync::Arc;

use geoshard_core::{Areas, FieldKey, Keyless, Plan, PlanOptions, Spread, Strategy};

use crate::{JobError, Result};

const USUAL_SALTS: u32 = 4;

/// What to do about ranges of a sequential key, such as a time.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Remedy {
    /// Put one of some prefixes first. A scan becomes as many scans.
    Salt,
    /// Reverse the key's characters. There are no scans.
    Reverse,
    /// Hash the key. There are no scans.
    Hash,
}

/// What refines a strategy.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Tuning {
    /// For ranges of fields.
    pub spread: Option<Remedy>,
    /// The prefixes of [`Remedy::Salt`]. The default is 4.
    pub salts: Option<u32>,
    /// The bytes that the sticky strategy sends to one partition.
    pub batch_bytes: Option<NonZeroU32>,
}

/// How records get their partitions.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct StrategyOptions {
    /// The default is a hash. Ranges with no `bounds` are learned from the input.
    pub strategy: Option<Strategy>,
    /// The paths of the fields to key by. Commas also part them.
    pub key_fields: Vec<String>,
    /// The keys at which the second and later ranges start, in order.
    pub bounds: Vec<String>,
    /// What refines it.
    pub tuning: Tuning,
}

impl Tuning {
    pub(crate) fn check(&self, has_key: bool) -> Result<()> {
        match (self.spread, self.salts) {
            (Some(_), _) if !has_key => Err(JobError::option("`spread=` needs `key_field=`")),
            (None, Some(_)) => Err(JobError::option("`salts=` needs `spread=salt`")),
            _ => Ok(()),
        }
    }

    /// `names` are parted by commas.
    pub(crate) fn key(&self, names: &str) -> Result<FieldKey> {
        let spread = match (self.spread, self.salts) {
            (Some(Remedy::Salt), salts) => Spread::Salt(salts.unwrap_or(USUAL_SALTS)),
            (_, Some(_)) => return Err(JobError::option("`salts=` needs `spread=salt`")),
            (Some(Remedy::Reverse), _) => Spread::Reverse,
            (Some(Remedy::Hash), _) => Spread::Hash,
            (None, _) => Spread::None,
        };
        FieldKey::new(names.split(',').map(|name| name.trim().to_owned()).collect(), spread)
            .map_err(JobError::option)
    }

    pub(crate) fn batch_bytes(&self) -> NonZeroU32 {
        self.batch_bytes.unwrap_or(Keyless::USUAL_BATCH_BYTES)
    }
}

impl StrategyOptions {
    pub(crate) fn is_given(&self) -> bool {
        self.strategy.is_some() || !self.key_fields.is_empty() || self.fixes_the_rule()
    }

    fn fixes_the_rule(&self) -> bool {
        !self.bounds.is_empty() || self.tuning.batch_bytes.is_some()
    }

    /// Whether its bounds have to come from the input.
    pub(crate) fn must_learn(&self) -> bool {
        self.strategy == Some(Strategy::Range) && !self.fixes_the_rule()
    }

    pub(crate) fn batch_bytes(&self) -> NonZeroU32 {
        self.tuning.batch_bytes()
    }

    pub(crate) fn has_bounds(&self) -> bool {
        !self.bounds.is_empty()
    }

    pub(crate) fn key(&self) -> Result<Option<FieldKey>> {
        self.tuning.check(!self.key_fields.is_empty())?;
        (!self.key_fields.is_empty())
            .then(|| self.tuning.key(&self.key_fields.join(",")))
            .transpose()
    }

    /// The plan that they describe, unless it [must be learned](Self::must_learn).
    pub(crate) fn plan(&self, options: PlanOptions, areas: Option<Arc<Areas>>) -> Result<Plan> {
        let (strategy, key) = (self.strategy.unwrap_or_default(), self.key()?);
        let bounds = Vec::from_iter(self.bounds.iter().map(|bound| bound.trim().to_owned()));
        let refuse = |reason: &str| Err(JobError::option(reason));
        let plan = match (strategy, key, areas) {
            _ if self.has_bounds() && strategy != Strategy::Range => {
                return refuse("`bounds=` needs `strategy=range`");
            }
            _ if self.tuning.batch_bytes.is_some() && strategy != Strategy::Sticky => {
                return refuse("`batch_bytes=` needs `strategy=sticky`");
            }
            (Strategy::Hash, None, Some(areas)) => Plan::by_area(options, areas),
            (.., Some(_)) => {
                return refuse("`areas=` goes with no `key_field=`, and only with `strategy=hash`");
            }
            (Strategy::Hash, None, _) => Plan::new(options),
            (Strategy::Hash, Some(key), _) => Plan::by_field_hash(options, key),
            (Strategy::Range, ..) if bounds.is_empty() => {
                return refuse("`strategy=range` needs `bounds=` here");
            }
            (Strategy::Range, None, _) => Plan::by_cell_ranges(options, &bounds),
            (Strategy::Range, Some(key), _) => Plan::by_field_ranges(options, key, &bounds),
            (_, Some(_), _) => {
                return refuse(&format!(
                    "`strategy={strategy}` has no key, so it takes no `key_field=`"
                ));
            }
            (Strategy::Random, ..) => Plan::keyless(options, Keyless::Random),
            (Strategy::Sticky, ..) => {
                Plan::keyless(options, Keyless::Sticky(self.tuning.batch_bytes()))
            }
            _ => Plan::keyless(options, Keyless::RoundRobin),
        };
        plan.map_err(JobError::option)
    }

    /// Says how they differ from a plan that exists, if they do.
    pub(crate) fn conflict(&self, plan: &Plan) -> Result<Option<String>> {
        let has_key = |key: FieldKey| {
            plan.field_key().is_some_and(|own| {
                own.names() == key.names() && (self.tuning.spread.is_none() || *own == key)
            })
        };
        let has_rule = || {
            let mut options = PlanOptions::default();
            options.partitions = Some(plan.partitions());
            self.plan(options.or_those_of(plan), None).is_ok_and(|own| own.id() == plan.id())
        };
        Ok(match self.strategy.filter(|asked| *asked != plan.strategy()) {
            Some(asked) => Some(format!("its strategy is {}, not {asked}", plan.strategy())),
            None if !self.key()?.is_none_or(has_key) => {
                Some(format!("it is keyed by {}", plan.describe_key()))
            }
            None => (self.fixes_the_rule() && !has_rule())
                .then(|| "its bounds or batch bytes differ".to_owned()),
        })
    }
}
