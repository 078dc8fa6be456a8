//! The queries that every layout is judged by, and the rows that they are moved to.

use super::sample::Sample;
use crate::cost::{Cost, Domain, Engine, Model, Plan, Probes, Schema};
use crate::log::{Log, Query};

/// How many queries are drawn from the log, by their calls.
const REPLAYS: usize = 1000;

pub(super) struct Replays<'a> {
    /// Each with its share of the calls.
    pub(super) queries: &'a [(&'a Query, f64)],
    pub(super) engine: Engine,
    /// The sample's, which the probes' values belong to.
    pub(super) schema: &'a Schema,
    pub(super) probes: Probes<'a>,
}

/// Each scan with its query's share: as it was logged, and moved elsewhere.
pub(super) struct Plans([Vec<(Plan, f64)>; 2]);

impl Replays<'_> {
    /// For a schema that has the sample's columns and texts.
    pub(super) fn plans(&self, schema: &Schema) -> Plans {
        self.plans_at(schema, self.probes)
    }

    fn plans_at(&self, schema: &Schema, probes: Probes<'_>) -> Plans {
        Plans([false, true].map(|moves| {
            Vec::from_iter(self.queries.iter().enumerate().flat_map(|(first, (query, share))| {
                let probes = Probes { first, moves, ..probes };
                let plan = move |scan| (Plan::new(scan, schema, self.engine, probes), *share);
                query.scans.iter().map(plan)
            }))
        }))
    }

    /// The mean costs of a written lake, which is probed at the same rows as the simulated ones.
    pub(super) fn on_lake(&self, model: &Model) -> [Cost; 2] {
        let sampled = &self.schema.columns;
        let sources = Vec::from_iter(model.schema.columns.iter().map(|column| {
            sampled.iter().position(|own| own.path == column.path && own.domain == column.domain)
        }));
        let row = |values: &Vec<f64>| {
            let own = model.schema.columns.iter().zip(&sources).map(|(column, source)| {
                let (at, value) =
                    source.map(|at| (at, values[at])).filter(|(_, value)| !value.is_nan())?;
                match column.domain {
                    Domain::Text => Some(column.rank(sampled[at].texts.get(value as usize)?)),
                    _ => Some(value),
                }
            });
            let place = values[sampled.len()..].iter().copied();
            own.map(|value| value.unwrap_or(f64::NAN)).chain(place).collect()
        };
        let rows = Vec::from_iter(self.probes.rows.iter().map(row));
        self.plans_at(&model.schema, Probes { rows: &rows, ..self.probes }).mean_costs(model, 1)
    }
}

impl Plans {
    /// From one in `step` of them.
    pub(super) fn mean_costs(&self, model: &Model, step: usize) -> [Cost; 2] {
        self.0.each_ref().map(|plans| {
            let shares = |step| plans.iter().step_by(step).map(|(_, share)| share).sum::<f64>();
            let costs = plans.iter().step_by(step).map(|(plan, share)| model.replay(plan) * *share);
            costs.fold(Cost::default(), |sum, cost| sum + cost) * (shares(1) / shares(step))
        })
    }
}

/// Queries with the shares that they stand for. A rare query is drawn once or not at all, and a
/// common one several times.
pub(super) fn draw(log: &Log) -> Vec<(&Query, f64)> {
    let total: f64 = log.queries.iter().map(|query| query.calls as f64).sum();
    let (mut drawn, mut random) = (Vec::new(), fastrand::Rng::with_seed(0));
    for query in &log.queries {
        let share = query.calls as f64 / total;
        let due = share * REPLAYS as f64;
        if due >= 1.0 || log.queries.len() <= REPLAYS {
            drawn.extend(std::iter::repeat_n((query, share / due.ceil()), due.ceil() as usize));
        } else if random.f64() < due {
            drawn.push((query, 1.0 / REPLAYS as f64));
        }
    }
    let sum: f64 = drawn.iter().map(|(_, share)| share).sum();
    drawn.into_iter().map(|(query, share)| (query, share / sum)).collect()
}

pub(super) fn probe_rows(sample: &Sample, schema: &Schema) -> Vec<Vec<f64>> {
    let mut random = fastrand::Rng::with_seed(0);
    let probe = |_| {
        let (row, mut values) =
            (random.usize(..sample.rows.len()), vec![f64::NAN; schema.columns.len()]);
        sample.values.iter().for_each(|(column, all)| values[*column] = all[row]);
        values
            .extend(sample.rows[row].bounds.map_or([f64::NAN; 2], |bounds| bounds.center().into()));
        values
    };
    (0..2 * REPLAYS).map(probe).collect()
}
