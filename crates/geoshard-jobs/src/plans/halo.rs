//! What a halo would cost under a plan.

use std::fmt;

use geoshard_core::{Halo, LonLat, Plan};
use serde::Serialize;

use crate::Result;
use crate::units::percent;

/// A share is then within about 0.3 points of the whole sample's.
const MOST_MEASURED: usize = 100_000;

/// The messages that a halo adds, on the sample. It displays as a sentence.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[non_exhaustive]
pub struct HaloCost {
    /// The halo's distance.
    pub distance_m: f64,
    /// The copies, as a share of the events. It is over 1 where most events have several.
    pub extra_messages: f64,
    /// The share of the events that have any copy.
    pub copied_events: f64,
    /// The fullest partition over the mean, of events and copies together.
    pub imbalance: Option<f64>,
}

impl HaloCost {
    /// With no distance there is nothing to measure.
    pub(super) fn measure(
        distance_m: Option<f64>,
        plan: &Plan,
        anchors: &dyn Fn() -> Vec<LonLat>,
    ) -> Result<Option<Self>> {
        let Some(distance_m) = distance_m else { return Ok(None) };
        let (halo, anchors) = (Halo::new(plan, distance_m)?, anchors());
        let (mut loads, mut events, mut copied) = (vec![0; plan.partitions() as usize], 0u64, 0);
        for &anchor in anchors.iter().step_by(anchors.len().div_ceil(MOST_MEASURED).max(1)) {
            // In a salted cell, the records take its salts in turn.
            let Ok(route) = plan.route_anchor(anchor, || events.into()) else { continue };
            let others = halo.partitions(anchor, route.partition());
            (events, copied) = (events + 1, copied + u64::from(!others.is_empty()));
            others.into_iter().chain([route.partition()]).for_each(|own| loads[own as usize] += 1);
        }
        let share = |count: u64| count as f64 / events.max(1) as f64;
        Ok(Some(Self {
            distance_m,
            extra_messages: share(loads.iter().sum::<u64>() - events),
            copied_events: share(copied),
            imbalance: geoshard_core::metrics::imbalance(&loads),
        }))
    }
}

impl fmt::Display for HaloCost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [extra, copied] = [self.extra_messages, self.copied_events].map(percent);
        write!(
            f,
            "A halo of {} m adds {extra} extra messages: {copied} of events have a copy.",
            self.distance_m
        )?;
        self.imbalance
            .map_or(Ok(()), |own| write!(f, " With the copies the imbalance is {own:.3}."))
    }
}
