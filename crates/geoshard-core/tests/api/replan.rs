use geoshard_core::{Grid, LearnOptions, Learned, LonLat, Observation, Plan, Sample};

use crate::learn::{imbalance_on, learn, towns, with_depot};
use crate::{GRIDS, at};

pub fn replan(old: &Plan, points: &[LonLat], adjust: impl FnOnce(&mut LearnOptions)) -> Learned {
    let mut options = LearnOptions::default();
    adjust(&mut options);
    options.plan = options.plan.or_those_of(old);
    let mut sample = Sample::new(options).unwrap();
    let mut ids = fastrand::Rng::with_seed(0);
    points.iter().for_each(|&point| sample.add(Observation::at(point, ids.u128(..))));
    let learned = sample.learn_from(old).unwrap();
    assert_eq!(Plan::from_json(&learned.plan.to_json()).unwrap(), learned.plan);
    learned
}

/// What must leave the partitions that are over the mean, or are gone.
fn least_to_move(old: &Plan, points: &[LonLat], partitions: u32) -> f64 {
    let mut shares = vec![0.0; old.partitions() as usize];
    for &point in points {
        shares[old.route_anchor(point, || 0).unwrap().partition() as usize] +=
            1.0 / points.len() as f64;
    }
    let kept = |partition| if partition < partitions { 1.0 / f64::from(partitions) } else { 0.0 };
    (0..).zip(shares).map(|(partition, share)| f64::max(share - kept(partition), 0.0)).sum()
}

#[test]
fn one_more_partition_takes_its_share_and_no_more_on_every_grid() {
    for grid in GRIDS {
        let old = learn(&towns(100_000, 1), |options| options.plan.grid = Some(grid)).plan;
        let points = towns(100_000, 2);
        let new = replan(&old, &points, |options| options.plan.partitions = Some(13));
        let partition = |plan: &Plan, point| plan.route_anchor(point, || 0).unwrap().partition();
        let moved = points.iter().filter(|&&at| partition(&old, at) != partition(&new.plan, at));
        assert_eq!(new.report.moved, Some(moved.count() as f64 / 1e5));
        assert!((0.07..0.09).contains(&new.report.moved.unwrap()), "{grid} {:?}", new.report.moved);
        assert!(imbalance_on(&new.plan, &towns(100_000, 3)) <= 1.05, "{grid}");
        assert_eq!(new.plan.grid(), grid);
    }
}

#[test]
fn any_change_of_load_and_count_meets_the_aim_near_the_least_movement() {
    let mut rng = fastrand::Rng::with_seed(3);
    for case in 0..30 {
        let (before, after) = (rng.u32(1..20), rng.u32(1..20));
        let old =
            learn(&towns(10_000, case), |options| options.plan.partitions = Some(before)).plan;
        let mut points = towns(15_000, case + 100);
        let city = points[0];
        for _ in 0..rng.usize(0..15_000) {
            points.push(at(city.lon() + rng.f64() * 0.02, city.lat() + rng.f64() * 0.02));
        }
        let report = replan(&old, &points, |options| options.plan.partitions = Some(after)).report;
        assert!(report.plan.imbalance <= 1.05, "{case}: {report:?}");
        let least = least_to_move(&old, &points, after);
        assert!(report.moved.unwrap() <= least + 0.01, "{case}: {:?} {least}", report.moved);
    }
}

#[test]
fn a_plan_that_still_fits_is_kept() {
    let old = learn(&towns(100_000, 1), |_| ()).plan;
    let new = replan(&old, &towns(100_000, 2), |_| ());
    assert_eq!((new.plan.id(), new.report.moved), (old.id(), Some(0.0)));
}

#[test]
fn a_new_hot_spot_is_left_alone_or_salted_and_a_cold_one_is_let_go() {
    let old = learn(&towns(50_000, 1), |_| ()).plan;
    let alone = replan(&old, &with_depot(50_000), |_| ());
    assert_eq!(alone.report.plan.loads.iter().max(), Some(&20_000));
    assert!(alone.plan.keeps_order() && alone.report.moved < Some(0.1));

    let salted = replan(&old, &with_depot(50_000), |options| options.max_salts = 16);
    assert!(salted.report.plan.imbalance <= 1.06 && !salted.plan.keeps_order());

    let cooled = replan(&salted.plan, &towns(50_000, 2), |_| ());
    assert!(cooled.report.plan.imbalance <= 1.05 && cooled.plan.keeps_order());
}

#[test]
fn ranges_that_cannot_be_kept_are_numbered_to_move_less() {
    let points = towns(50_000, 1);
    let from_hash = replan(&Plan::default(), &points, |_| ()).report;
    let unaware = learn(&points, |_| ()).plan;
    let moves = |&&point: &&LonLat| {
        let [a, b] =
            [&Plan::default(), &unaware].map(|plan| plan.route_anchor(point, || 0).unwrap());
        a.partition() != b.partition()
    };
    assert!(from_hash.moved < Some(points.iter().filter(moves).count() as f64 / 5e4));
    assert!(from_hash.plan.imbalance <= 1.05 && from_hash.notes[0].contains("no ranges"));
}

#[test]
fn the_default_resolutions_are_alike() {
    let cell = Grid::H3.cell(at(9.5, 47.1), 6).unwrap();
    assert_eq!(GRIDS.map(|grid| grid.resolution_like(cell)), [6, 11, 12, 5]);
}
