use std::collections::HashMap;

use geoshard_core::{
    Assign, HashOptions, LearnOptions, Learned, LonLat, Observation, Plan, PlanOptions,
    RangeOptions, Sample,
};

use crate::{GRIDS, anywhere, at};

pub fn learn(points: &[LonLat], adjust: impl FnOnce(&mut LearnOptions)) -> Learned {
    let mut options = LearnOptions::default();
    adjust(&mut options);
    let mut sample = Sample::new(options).unwrap();
    let mut ids = fastrand::Rng::with_seed(0);
    points.iter().for_each(|&point| sample.add(Observation::at(point, ids.u128(..))));
    sample.learn().unwrap()
}

/// Towns of very different sizes.
pub fn towns(count: usize, seed: u64) -> Vec<LonLat> {
    let mut rng = fastrand::Rng::with_seed(seed);
    let mut town = || {
        let rank = (rng.f64().powi(4) * 200.0).floor();
        let mut jitter = || (rng.f64() + rng.f64() - 1.0) * 0.1;
        at(rank * 67.3 % 340.0 - 170.0 + jitter(), rank * 29.7 % 140.0 - 70.0 + jitter())
    };
    (0..count).map(|_| town()).collect()
}

const DEPOT: (f64, f64) = (9.52, 47.14);

/// Towns, with two records in five at one spot.
pub fn with_depot(count: usize) -> Vec<LonLat> {
    let mut points = towns(count, 1);
    points
        .iter_mut()
        .enumerate()
        .filter(|(index, _)| index % 5 < 2)
        .for_each(|(_, point)| *point = at(DEPOT.0, DEPOT.1));
    points
}

pub fn imbalance_on(plan: &Plan, points: &[LonLat]) -> f64 {
    let mut loads = vec![0.0; plan.partitions() as usize];
    points.iter().for_each(|&point| {
        loads[plan.route_anchor(point, || 0).unwrap().partition() as usize] += 1.0
    });
    loads.iter().copied().fold(0.0, f64::max) * loads.len() as f64 / points.len() as f64
}

fn by_hash(rate_and_capacity: Option<(f64, f64)>) -> Assign {
    let mut options = HashOptions::default();
    (options.rate, options.capacity) = rate_and_capacity.unzip();
    Assign::Hash(options)
}

#[test]
fn a_steady_stream_gets_one_even_piece_a_partition_on_every_grid() {
    for grid in GRIDS {
        let Learned { plan, report, .. } =
            learn(&towns(120_000, 1), |options| options.plan.grid = Some(grid));
        assert_eq!(report.pieces_per_partition, Some(1), "{grid}");
        assert!(imbalance_on(&plan, &towns(120_000, 2)) <= 1.05, "{grid}");
        assert!(report.plan.split < report.default_hash.split.map(|split| split + 0.02));
        assert!(report.notes.is_empty(), "{:?}", report.notes);
    }
}

#[test]
fn chance_is_not_taken_for_drift() {
    for seed in 0..20 {
        let report = learn(&towns(3000, seed), |_| {}).report;
        assert_eq!(report.pieces_per_partition, Some(1), "seed {seed}");
        assert!(report.sample_too_small);
    }
}

#[test]
fn drift_gets_more_pieces_unless_the_aim_allows_it() {
    let stream = |from: f64, to: f64| -> Vec<LonLat> {
        let mut rng = fastrand::Rng::with_seed(from as u64);
        let place = |step| {
            let growth = from + (to - from) * f64::from(step) / 60_000.0;
            let span = if rng.f64() < 0.1 * growth { 1.0 } else { 4.0 };
            at(rng.f64() * span, rng.f64() * span)
        };
        (0..60_000).map(place).collect()
    };
    let with = |adjust: fn(&mut RangeOptions)| {
        let mut range = RangeOptions::default();
        adjust(&mut range);
        learn(&stream(0.0, 2.0), |options| options.assign = Assign::Range(range))
    };
    let (adaptive, single) = (with(|_| {}), with(|range| range.ranges_per_partition = Some(1)));
    assert!(adaptive.report.pieces_per_partition > Some(1));
    assert!(imbalance_on(&adaptive.plan, &stream(2.0, 3.0)) < 1.15);
    assert!(imbalance_on(&single.plan, &stream(2.0, 3.0)) > 1.5);
    assert_eq!(with(|range| range.max_imbalance = 3.0).report.pieces_per_partition, Some(1));
}

#[test]
fn a_depot_gets_a_partition_to_itself_and_the_rest_stay_even() {
    let Learned { plan, report, .. } = learn(&with_depot(50_000), |_| {});
    let own = plan.route_anchor(at(DEPOT.0, DEPOT.1), || 0).unwrap().partition() as usize;
    let mut loads = report.plan.loads;
    assert_eq!(loads.remove(own), 20_000);
    assert!(loads.iter().all(|&load| (load as f64) < 1.05 * 30_000.0 / 11.0), "{loads:?}");
    assert!(report.salted_cells.is_empty() && report.notes[0].contains("`salt=`"));
}

#[test]
fn salt_spreads_a_depot_within_its_bound_and_names_it() {
    let report = learn(&with_depot(50_000), |options| options.max_salts = 16).report;
    assert!(report.plan.imbalance <= 1.05);
    assert_eq!(report.salted_cells, [GRIDS[0].cell(at(DEPOT.0, DEPOT.1), 15).unwrap().to_string()]);
    let bounded = learn(&with_depot(50_000), |options| options.max_salts = 3).report;
    assert!((bounded.plan.imbalance - 0.4 * 12.0 / 3.0).abs() < 0.01);
}

#[test]
fn a_few_fixed_sensors_are_packed_evenly() {
    let mut rng = fastrand::Rng::with_seed(1);
    let sensors = towns(60, 3);
    let points: Vec<LonLat> =
        (0..60_000).map(|_| sensors[(rng.f64().powf(1.3) * 60.0) as usize]).collect();
    assert!(learn(&points, |_| {}).report.plan.imbalance <= 1.05);
}

#[test]
fn a_hash_plan_takes_the_coarsest_resolution_that_fits() {
    let points = towns(60_000, 1);
    let Learned { plan, report, .. } =
        learn(&points, |options| options.assign = by_hash(Some((1000.0, 10.0))));
    let plain = |resolution| {
        let mut options = PlanOptions::default();
        options.resolution = Some(resolution);
        options
    };
    assert_eq!(plan, Plan::new(plain(report.resolution)).unwrap());
    assert!(report.plan.hottest[0].share <= 0.01);
    let mut counts = HashMap::new();
    for &point in &points {
        *counts.entry(GRIDS[0].cell(point, report.resolution - 1).unwrap()).or_insert(0) += 1;
    }
    assert!(counts.values().any(|&count| count > 600));
    assert!(report.notes.iter().any(|note| note.contains("over the capacity")));
}

#[test]
fn a_hash_plan_changes_only_the_keys_of_hot_cells() {
    let points = with_depot(50_000);
    let Learned { plan, report, .. } = learn(&points, |options| {
        (options.assign, options.max_salts, options.plan.resolution) = (by_hash(None), 16, Some(6));
    });
    let recipe = Plan::default();
    let mut counts = HashMap::new();
    points.iter().for_each(|&point| {
        *counts.entry(recipe.route_anchor(point, || 0).unwrap().key().clone()).or_insert(0) += 1
    });
    for &point in &points {
        let (ours, theirs) =
            (plan.route_anchor(point, || 0).unwrap(), recipe.route_anchor(point, || 0).unwrap());
        assert_eq!(ours == theirs, counts[theirs.key()] <= 50_000 / 24, "{ours:?}");
        assert_eq!(ours.key().cell(), theirs.key().cell());
    }
    assert!(report.plan.hottest[0].share <= 1.0 / 12.0);
    assert_eq!(report.salted_cells.len(), 1);
}

#[test]
fn any_sample_gives_a_plan_that_routes_the_earth_with_one_partition_a_key() {
    let mut rng = fastrand::Rng::with_seed(1);
    for round in 0..120 {
        let spots: Vec<LonLat> = (0..rng.usize(1..6)).map(|_| anywhere(&mut rng)).collect();
        let near_a_spot = |rng: &mut fastrand::Rng| {
            let (spot, reach) = (spots[rng.usize(..spots.len())], 10f64.powi(-rng.i32(0..12)));
            let mut shift =
                |value: f64, limit: f64| (value + (rng.f64() - 0.5) * reach).clamp(-limit, limit);
            at(shift(spot.lon(), 180.0), shift(spot.lat(), 90.0))
        };
        let points: Vec<LonLat> =
            (0..[1, 2, 30, 1000][rng.usize(..4)]).map(|_| near_a_spot(&mut rng)).collect();
        let plan = learn(&points, |options| {
            options.plan.grid = Some(GRIDS[round % 4]);
            options.plan.partitions = Some([1, 2, 12, 300][rng.usize(..4)]);
            options.max_salts = [1, 8][rng.usize(..2)];
            options.assign = if round % 3 == 0 { by_hash(None) } else { options.assign };
        })
        .plan;
        assert_eq!(Plan::from_json(&plan.to_json()).as_ref(), Ok(&plan));
        let mut partitions = HashMap::new();
        for id in 0..3000 {
            let point = if id % 4 == 0 { anywhere(&mut rng) } else { near_a_spot(&mut rng) };
            let route = plan.route_anchor(point, || id).unwrap();
            assert!(route.partition() < plan.partitions());
            assert_eq!(
                *partitions.entry(route.key().clone()).or_insert(route.partition()),
                route.partition()
            );
        }
    }
}

#[test]
fn a_long_stream_is_sampled_from_end_to_end() {
    let points: Vec<LonLat> = (0..100_000).map(|step| at(f64::from(step) / 1000.0, 10.0)).collect();
    let Learned { plan, report, .. } = learn(&points, |options| options.sample_size = 20_000);
    assert_eq!((report.records, report.sampled), (100_000, 20_000));
    assert!(imbalance_on(&plan, &points) < 1.1);
}

#[test]
fn salt_evens_out_thirteen_equal_sensors_but_not_identical_records() {
    let sensors: Vec<LonLat> = (0..26_000).map(|index| at(f64::from(index % 13), 0.0)).collect();
    let report = learn(&sensors, |options| options.max_salts = 16).report;
    assert!(report.plan.imbalance <= 1.05 && report.salted_cells.len() == 1);
    let hashed =
        learn(&sensors, |options| (options.max_salts, options.assign) = (16, by_hash(None)));
    assert!(hashed.report.salted_cells.is_empty());

    let mut options = LearnOptions::default();
    options.max_salts = 16;
    let mut sample = Sample::new(options).unwrap();
    with_depot(50_000).into_iter().for_each(|point| sample.add(Observation::at(point, 7)));
    let report = sample.learn().unwrap().report;
    assert!(report.salted_cells.is_empty() && report.notes[0].contains("identical"));
}

#[test]
fn a_hash_plan_goes_finer_until_the_fullest_partition_fits() {
    let report =
        learn(&towns(60_000, 1), |options| options.assign = by_hash(Some((1000.0, 100.0)))).report;
    assert!(report.plan.imbalance * 1000.0 / 12.0 <= 100.0);
}

#[test]
fn a_jittering_source_that_is_cut_up_is_named() {
    let mut rng = fastrand::Rng::with_seed(1);
    let points: Vec<LonLat> =
        (0..20_000).map(|_| at(DEPOT.0 + rng.f64() * 1e-4, DEPOT.1 + rng.f64() * 1e-4)).collect();
    assert!(learn(&points, |_| {}).report.notes[0].contains("jitters"));
}
