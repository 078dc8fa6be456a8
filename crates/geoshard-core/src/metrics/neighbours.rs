//! Pairs of neighbouring records, on which to measure how many a plan splits.

use rstar::RTree;
use rstar::primitives::GeomWithData;

use super::share;
use crate::LonLat;
use crate::hash::scramble;
use crate::sphere::{self, EARTH_RADIUS_KM, Vector};

const MOST_INDEXED: usize = 40_000;
const PROBES: u64 = 4_000;

/// With no radius given, a typical indexed record has about this many neighbours.
const USUAL_NEIGHBOURS: usize = 10;

/// A record that has this many neighbours among a small part of the indexed ones is in a crowd.
const CROWD: usize = 16;

pub(crate) struct Neighbours {
    pub(crate) radius_km: f64,
    /// Indices into the sample: a random record, and a random one within the radius of it.
    pairs: Vec<(usize, usize)>,
}

impl Neighbours {
    pub(crate) fn find(anchors: &[LonLat], radius_km: Option<f64>, seed: u64) -> Self {
        let on_sphere = |index: usize| {
            let anchor = anchors[index];
            sphere::from_degrees(anchor.lon(), anchor.lat())
        };
        let draw = |stream: u64, counter: u64, below: usize| {
            (scramble(scramble(seed, stream), counter) % below as u64) as usize
        };
        let count = anchors.len();
        let index_of = |most: usize| {
            let indexed = (0..count).filter(|&index| draw(0, index as u64, count) < most);
            RTree::bulk_load(
                indexed.map(|index| GeomWithData::new(on_sphere(index), index)).collect(),
            )
        };
        let (tree, sparse) = (index_of(MOST_INDEXED), index_of(MOST_INDEXED.min(count) / 64));
        let probes: Vec<usize> = (0..PROBES).map(|probe| draw(1, probe, count)).collect();

        let radius_km = radius_km.unwrap_or_else(|| {
            usual_radius_km(&tree, probes[..201].iter().map(|&at| on_sphere(at)))
        });
        let chord =
            2.0 * (radius_km / EARTH_RADIUS_KM / 2.0).min(std::f64::consts::FRAC_PI_2).sin();
        let pairs = (0..).zip(probes).filter_map(|(counter, probe)| {
            let near_in = |tree: &RTree<GeomWithData<Vector, usize>>| {
                let near = tree.locate_within_distance(on_sphere(probe), chord * chord);
                Vec::from_iter(near.map(|point| point.data).filter(|&other| other != probe))
            };
            // In a crowd, a random few are as good to draw from, and far quicker to list.
            let near = Some(near_in(&sparse))
                .filter(|few| few.len() >= CROWD)
                .unwrap_or_else(|| near_in(&tree));
            (!near.is_empty()).then(|| (probe, near[draw(2, counter, near.len())]))
        });
        Self { radius_km, pairs: pairs.collect() }
    }

    /// The share of pairs that are on different partitions. A record that has none is left out.
    pub(crate) fn split(&self, partition: impl Fn(usize) -> Option<u32>) -> Option<f64> {
        share(self.are_together(partition).map(|together| !together))
    }

    /// The share of the same pairs that are on one partition.
    pub(crate) fn kept(&self, partition: impl Fn(usize) -> Option<u32>) -> Option<f64> {
        share(self.are_together(partition))
    }

    fn are_together(&self, partition: impl Fn(usize) -> Option<u32>) -> impl Iterator<Item = bool> {
        self.pairs.iter().filter_map(move |&(a, b)| Some(partition(a)? == partition(b)?))
    }
}

/// The median distance that takes in the usual number of neighbours, rounded up to 1, 2 or 5.
fn usual_radius_km(
    tree: &RTree<GeomWithData<Vector, usize>>,
    probes: impl Iterator<Item = Vector>,
) -> f64 {
    let distance_km = |probe: Vector| {
        let farthest = tree.nearest_neighbor_iter(probe).take(USUAL_NEIGHBOURS + 1).last();
        farthest.map_or(0.0, |point| sphere::chord(probe, *point.geom()) * EARTH_RADIUS_KM)
    };
    let mut distances: Vec<f64> = probes.map(distance_km).collect();
    distances.sort_by(f64::total_cmp);
    let median_metres = distances[distances.len() / 2] * 1000.0;
    let mut round_metres =
        (2..8).flat_map(|power| [1, 2, 5].map(|step| f64::from(step * 10u32.pow(power))));
    round_metres.find(|&metres| metres >= median_metres).unwrap_or(median_metres) / 1000.0
}
