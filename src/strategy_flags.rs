//! The flags that choose a strategy, and a key that is not the geometry's cell.

use std::num::NonZeroU32;
use std::sync::Arc;

use anyhow::Result;
use geoshard_core::{Areas, FieldKey, Keyless, Plan, PlanOptions, Spread, Strategy};

use crate::exit::usage;
use crate::plan_flags::one_of;
use crate::values::batch_size;
use geoshard_jobs::options;
use geoshard_jobs::routing::{Remedy, StrategyOptions, Tuning};

const USUAL_SALTS: u32 = 4;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum SpreadName {
    /// Put one of --salts prefixes first; a scan becomes as many scans
    Salt,
    /// Reverse the key's characters; there are no scans
    Reverse,
    /// Hash the key; there are no scans
    Hash,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Strategy")]
pub struct TuningFlags {
    /// The remedy for ranges of a sequential key, such as a time
    #[arg(long, ignore_case = true, requires = "key_field")]
    spread: Option<SpreadName>,

    /// The prefixes of --spread salt [default: 4]
    #[arg(long, value_name = "M", requires = "spread")]
    salts: Option<u32>,

    /// The bytes that the sticky strategy sends to one partition [default: 16384]
    #[arg(long, value_name = "SIZE", value_parser = batch_size)]
    batch_bytes: Option<NonZeroU32>,
}

impl TuningFlags {
    pub fn job(&self) -> Tuning {
        let spread = self.spread.map(|name| match name {
            SpreadName::Salt => Remedy::Salt,
            SpreadName::Reverse => Remedy::Reverse,
            SpreadName::Hash => Remedy::Hash,
        });
        options!(Tuning { spread, salts: self.salts, batch_bytes: self.batch_bytes })
    }

    /// `names` are parted by commas.
    pub fn key(&self, names: &str) -> Result<FieldKey> {
        let spread = match (self.spread, self.salts) {
            (Some(SpreadName::Salt), salts) => Spread::Salt(salts.unwrap_or(USUAL_SALTS)),
            (_, Some(_)) => return Err(usage("--salts needs --spread salt")),
            (Some(SpreadName::Reverse), _) => Spread::Reverse,
            (Some(SpreadName::Hash), _) => Spread::Hash,
            (None, _) => Spread::None,
        };
        FieldKey::new(names.split(',').map(|name| name.trim().to_owned()).collect(), spread)
            .map_err(usage)
    }

    pub fn batch_bytes(&self) -> NonZeroU32 {
        self.batch_bytes.unwrap_or(Keyless::USUAL_BATCH_BYTES)
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Strategy")]
pub struct StrategyFlags {
    /// How records get their partitions; range with no --bounds learns them from the input [default: hash, unless a plan is being learned]
    #[arg(long, ignore_case = true, value_parser = one_of::<Strategy>(Strategy::NAMES))]
    strategy: Option<Strategy>,

    /// Key by this property, and not by cell; repeat it, or use commas, for a composite key
    #[arg(long, value_name = "NAME")]
    key_field: Vec<String>,

    /// The keys at which the second and later ranges start, in order
    #[arg(long, value_name = "KEY,KEY", value_delimiter = ',', allow_hyphen_values = true)]
    bounds: Vec<String>,

    #[command(flatten)]
    tuning: TuningFlags,
}

impl StrategyFlags {
    pub fn job(&self) -> StrategyOptions {
        options!(StrategyOptions {
            strategy: self.strategy,
            key_fields: self.key_field.clone(),
            bounds: self.bounds.clone(),
            tuning: self.tuning.job(),
        })
    }

    fn fixes_the_rule(&self) -> bool {
        !self.bounds.is_empty() || self.tuning.batch_bytes.is_some()
    }

    /// Whether its bounds have to come from the input.
    pub fn must_learn(&self) -> bool {
        self.strategy == Some(Strategy::Range) && !self.fixes_the_rule()
    }

    pub fn has_bounds(&self) -> bool {
        !self.bounds.is_empty()
    }

    pub fn key(&self) -> Result<Option<FieldKey>> {
        (!self.key_field.is_empty()).then(|| self.tuning.key(&self.key_field.join(","))).transpose()
    }

    /// The plan that they describe, unless it [must be learned](Self::must_learn).
    pub fn plan(&self, options: PlanOptions, areas: Option<Arc<Areas>>) -> Result<Plan> {
        let (strategy, key) = (self.strategy.unwrap_or_default(), self.key()?);
        let bounds = Vec::from_iter(self.bounds.iter().map(|bound| bound.trim().to_owned()));
        let refuse = |reason: &str| Err(usage(reason));
        let plan = match (strategy, key, areas) {
            _ if self.has_bounds() && strategy != Strategy::Range => {
                return refuse("--bounds needs --strategy range");
            }
            _ if self.tuning.batch_bytes.is_some() && strategy != Strategy::Sticky => {
                return refuse("--batch-bytes needs --strategy sticky");
            }
            (Strategy::Hash, None, Some(areas)) => Plan::by_area(options, areas),
            (.., Some(_)) => {
                return refuse("--areas goes with no --key-field, and only with --strategy hash");
            }
            (Strategy::Hash, None, _) => Plan::new(options),
            (Strategy::Hash, Some(key), _) => Plan::by_field_hash(options, key),
            (Strategy::Range, ..) if bounds.is_empty() => {
                return refuse("--strategy range needs --bounds here");
            }
            (Strategy::Range, None, _) => Plan::by_cell_ranges(options, &bounds),
            (Strategy::Range, Some(key), _) => Plan::by_field_ranges(options, key, &bounds),
            (_, Some(_), _) => {
                return refuse(&format!(
                    "--strategy {strategy} has no key, so it takes no --key-field"
                ));
            }
            (Strategy::Random, ..) => Plan::keyless(options, Keyless::Random),
            (Strategy::Sticky, ..) => {
                Plan::keyless(options, Keyless::Sticky(self.tuning.batch_bytes()))
            }
            _ => Plan::keyless(options, Keyless::RoundRobin),
        };
        plan.map_err(usage)
    }

    /// Says how they differ from a plan that exists, if they do.
    pub fn conflict(&self, plan: &Plan) -> Result<Option<String>> {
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
