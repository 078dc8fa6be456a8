//! What a way of learning does on records that it has not seen.

use serde::Serialize;

use super::Observation;
use crate::Plan;
use crate::metrics::{self, Neighbours, Stretches, chance_imbalance};

/// A difference in imbalance below this is not worth a warning, however sure it is.
const SLIGHT: f64 = 0.02;

/// A hash with this imbalance is no remedy, even where a plan from half of the sample does worse.
const HOPELESS: f64 = 2.0;

/// The later half of a sample, under a plan that is learned from the earlier half and under the default hash.
///
/// It is a cautious forecast, since the plan itself is learned from both halves.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct HeldOut {
    /// How many records were held out.
    pub records: usize,
    /// How many stretches of equal numbers of records they make.
    pub stretches: usize,
    /// The figures of the plan.
    pub plan: Forecast,
    /// The figures of the default hash.
    pub default_hash: Forecast,
    /// The imbalance that placing these records at random would give.
    pub chance_imbalance: f64,
    /// The same for the worst stretch.
    pub chance_worst_stretch: f64,
    /// Whether the hash is clearly more even, on the whole or in the worst stretch.
    pub hash_is_more_even: bool,
}

/// Balance and locality on records that were held out.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Forecast {
    /// The fullest partition over the mean.
    pub imbalance: f64,
    /// The same in the stretch where it is highest.
    pub worst_stretch: f64,
    /// The share of pairs of neighbours that are on different partitions, if there are any pairs.
    pub split: Option<f64>,
}

impl HeldOut {
    /// `hashed` has the partition of each of the `later` records under the default hash.
    pub(super) fn measure(
        plan: &Plan,
        later: &[Observation],
        hashed: &[u32],
        radius_km: f64,
        seed: u64,
    ) -> Self {
        let anchors = Vec::from_iter(later.iter().map(|observed| observed.anchor));
        let neighbours = Neighbours::find(&anchors, Some(radius_km), seed);
        let planned = Vec::from_iter(later.iter().map(|observed| observed.route(plan).partition()));
        let [(ours, stretches), (theirs, _)] = [&planned[..], hashed].map(|partitions| {
            let stretches = Stretches::new(plan.partitions(), partitions);
            let forecast = Forecast {
                imbalance: metrics::imbalance(&stretches.whole()).unwrap_or(1.0),
                worst_stretch: stretches.worst(),
                split: neighbours.split(|record| Some(partitions[record])),
            };
            (forecast, stretches)
        });
        let chance_imbalance = chance_imbalance(later.len() as u64, plan.partitions());
        let chance_worst_stretch = stretches.worst_by_chance();
        // A learned plan carries the chance of the earlier half too, so it may trail by a part of that.
        let trails = |ours: f64, theirs: f64, by_chance: f64| {
            ours - theirs > SLIGHT.max(0.75 * (by_chance - 1.0))
        };
        Self {
            records: later.len(),
            stretches: stretches.len(),
            hash_is_more_even: trails(ours.imbalance, theirs.imbalance, chance_imbalance)
                || (trails(ours.worst_stretch, theirs.worst_stretch, chance_worst_stretch)
                    && theirs.imbalance < HOPELESS),
            plan: ours,
            default_hash: theirs,
            chance_imbalance,
            chance_worst_stretch,
        }
    }

    pub(super) fn warning(&self) -> Option<String> {
        let (ours, theirs) = (&self.plan, &self.default_hash);
        let advice = match theirs.imbalance < HOPELESS {
            true => {
                " If it does not, and even load matters more than neighbours, use `strategy=hash`."
            }
            false => "",
        };
        self.hash_is_more_even.then(|| {
            format!(
                "The default hash is more even on the half that was held out: its imbalance is {:.2}, and {:.2} in the worst \
                 stretch, against {:.2} and {:.2}. If load comes in cycles, learn from two or more of them.{advice}",
                theirs.imbalance, theirs.worst_stretch, ours.imbalance, ours.worst_stretch
            )
        })
    }
}
