//! Learning from streams of several shapes, each judged on records that the learner has not seen.

use std::f64::consts::TAU;

use fastrand::Rng;
use geoshard_core::{Assign, Cut, LearnOptions, LonLat, Plan, PlanOptions, RangeOptions};

use crate::learn::{imbalance_on, learn, towns};
use crate::replan::replan;
use crate::{GRIDS, at};

fn bell(rng: &mut Rng) -> f64 {
    (rng.f64() + rng.f64() + rng.f64() - 1.5) * 2.0
}

/// Towns all round the world, each busy by its own clock.
fn days(count: usize, days: f64, seed: u64) -> Vec<LonLat> {
    let mut rng = Rng::with_seed(seed);
    let event = |step: usize| loop {
        let town = f64::from(rng.u32(..900));
        let (lon, lat) = (town * 67.31 % 358.0 - 179.0, town * 29.73 % 120.0 - 60.0);
        let local = step as f64 / count as f64 * days + lon / 360.0;
        if rng.f64() < 0.55 + 0.45 * (local * TAU).sin() {
            break at(lon + bell(&mut rng) * 0.03, lat + bell(&mut rng) * 0.03);
        }
    };
    (0..count).map(event).collect()
}

/// Four days of a city whose people leave the suburbs for the centre each morning.
fn rush_hours(count: usize, seed: u64) -> Vec<LonLat> {
    let mut rng = Rng::with_seed(seed);
    let event = |step: usize| {
        let at_work = if (8..18).contains(&(step * 96 / count % 24)) { 0.8 } else { 0.1 };
        let suburb = f64::from(rng.u32(..30));
        let out = if rng.f64() < at_work { 0.0 } else { 0.08 + suburb * 0.005 };
        let (east, north) = (out * (suburb * 2.4).cos(), out * (suburb * 2.4).sin());
        at(2.35 + east + bell(&mut rng) * 0.015, 48.85 + north + bell(&mut rng) * 0.015)
    };
    (0..count).map(event).collect()
}

/// A thousand vehicles that each drive along one of 24 roads, and report in turn.
fn vehicles(count: usize, seed: u64) -> Vec<LonLat> {
    let mut rng = Rng::with_seed(seed);
    let mut fleet = Vec::from_iter((0..1000).map(|_| (rng.u32(..24), rng.f64())));
    let event = |step: usize| {
        let (road, along) = &mut fleet[step % 1000];
        *along = (*along + rng.f64() * 0.05) % 1.0;
        let across = f64::from(*road / 2) / 12.0 + 0.04 + bell(&mut rng) * 5e-5;
        let (east, north) = if *road % 2 == 0 { (*along, across) } else { (across, *along) };
        at(10.0 + east, 50.0 + north)
    };
    (0..count).map(event).collect()
}

fn worst_of(stretches: usize, plan: &Plan, points: &[LonLat]) -> f64 {
    let each = points.chunks(points.len() / stretches).map(|some| imbalance_on(plan, some));
    each.take(stretches).fold(0.0, f64::max)
}

/// The share of points that change partition when they take a step of so many degrees.
fn split(plan: &Plan, points: &[LonLat], step: f64) -> f64 {
    let partition = |point| plan.route_anchor(point, || 0).unwrap().partition();
    let parted = points.iter().zip(0..).filter(|&(&point, turn)| {
        let (east, north) = f64::from(turn).sin_cos();
        partition(point) != partition(at(point.lon() + step * east, point.lat() + step * north))
    });
    parted.count() as f64 / points.len() as f64
}

fn in_cell_order(ranges: u32) -> impl FnOnce(&mut LearnOptions) {
    let mut range = RangeOptions::default();
    range.ranges_per_partition = Some(ranges);
    move |options| options.assign = Assign::Range(range)
}

#[test]
fn a_week_is_even_at_every_time_of_day_and_stays_so_with_one_more_partition() {
    let (sample, next_day) = (days(100_000, 7.0, 1), days(120_000, 1.0, 2));
    let learned = learn(&sample, |_| ());
    let plain = learn(&sample, in_cell_order(1));
    assert!(plain.report.plan.imbalance < 1.05 && worst_of(12, &plain.plan, &next_day) > 1.4);
    assert!(plain.report.held_out.unwrap().hash_is_more_even);
    assert!(plain.report.notes.iter().any(|note| note.contains("hash is more even")));

    assert!(worst_of(12, &learned.plan, &next_day) < 1.2);
    assert!(split(&learned.plan, &next_day, 0.02) < 0.01);
    assert!(!learned.report.held_out.unwrap().hash_is_more_even);

    let grown = replan(&learned.plan, &sample, |options| options.plan.partitions = Some(13));
    let (moved, worst) = (grown.report.moved, worst_of(12, &grown.plan, &next_day));
    assert!(moved < Some(0.09) && worst < 1.25, "{moved:?} {worst}");

    let kept = replan(&plain.plan, &sample, |_| ());
    assert_eq!(kept.plan, plain.plan);
    assert!(kept.report.notes.iter().any(|note| note.contains("without `from_=`")));
}

#[test]
fn rush_hours_are_shared_with_fewer_borders_than_plain_ranges_need() {
    let (sample, later) = (rush_hours(80_000, 1), rush_hours(80_000, 2));
    let learned = learn(&sample, |_| ());
    let [one, many] = [1, 16].map(|ranges| learn(&sample, in_cell_order(ranges)).plan);
    assert!(worst_of(16, &one, &later) > 1.5);
    assert!(worst_of(16, &learned.plan, &later) < 1.25);
    assert!(split(&learned.plan, &later, 0.001) < 0.7 * split(&many, &later, 0.001));
    assert_eq!(learn(&sample, |_| ()).plan, learned.plan);
}

#[test]
fn roads_are_cut_in_fewer_places_on_every_grid() {
    let (sample, later) = (vehicles(40_000, 1), vehicles(40_000, 2));
    for grid in GRIDS {
        let learned = learn(&sample, |options| options.plan.grid = Some(grid));
        let plain = learn(&sample, |options| {
            options.plan.grid = Some(grid);
            in_cell_order(learned.report.pieces_per_partition.unwrap())(options);
        });
        let [ours, theirs] = [&learned.plan, &plain.plan].map(|plan| split(plan, &later, 0.003));
        assert!(ours <= theirs, "{grid}: {ours} {theirs}");
        assert!(imbalance_on(&learned.plan, &later) < 1.3, "{grid}");
    }
}

#[test]
fn a_place_that_the_sample_missed_goes_with_its_neighbours() {
    // Twelve equal towns, and villages that lie half a degree from them.
    let centre = |town: u32| (f64::from(town % 4) * 3.1 - 4.0, f64::from(town / 4) * 2.9 + 44.0);
    let mut rng = Rng::with_seed(1);
    let sample = Vec::from_iter((0..12_000).map(|step| {
        let (lon, lat) = centre(step % 12);
        at(lon + bell(&mut rng) * 0.1, lat + bell(&mut rng) * 0.1)
    }));
    let mut strays = [0; 2];
    for grid in GRIDS {
        let on_grid = |options: &mut LearnOptions| options.plan.grid = Some(grid);
        let plain = learn(&sample, |options| {
            on_grid(options);
            in_cell_order(1)(options);
        })
        .plan;
        for (plan, strays) in [learn(&sample, on_grid).plan, plain].iter().zip(&mut strays) {
            let partition = |lon, lat| plan.route_anchor(at(lon, lat), || 0).unwrap().partition();
            for turn in 0..600 {
                let ((lon, lat), (east, north)) = (centre(turn % 12), f64::from(turn).sin_cos());
                *strays += u32::from(
                    partition(lon, lat) != partition(lon + east / 2.0, lat + north / 2.0),
                );
            }
        }
    }
    assert!(strays[0] < 48 && strays[0] * 4 < strays[1], "{strays:?}");
}

#[test]
fn an_input_that_is_sorted_by_place_is_cut_as_well_as_a_shuffled_one() {
    let mut sorted = towns(40_000, 1);
    sorted.sort_by(|a, b| a.lon().total_cmp(&b.lon()));
    let (learned, shuffled) = (learn(&sorted, |_| ()), learn(&towns(40_000, 1), |_| ()));
    assert_eq!((learned.report.cut, learned.plan), (Some(Cut::Graph), shuffled.plan));
    assert!(learned.report.notes[0].contains("sorted by place"));
}

#[test]
fn plain_ranges_are_kept_where_the_graph_does_no_better() {
    // Sensors that are far apart have no neighbours to keep together.
    let mut rng = Rng::with_seed(1);
    let sensor = |_| at(f64::from(rng.u32(..600)) * 0.5 - 150.0, 10.0);
    let report = learn(&Vec::from_iter((0..24_000).map(sensor)), |_| ()).report;
    assert_eq!((report.cut, report.ranges_per_partition), (Some(Cut::CellOrder), Some(1)));
}

#[test]
fn a_hot_spot_and_a_daily_cycle_are_dealt_with_together() {
    let mut sample = days(60_000, 2.0, 1);
    sample.iter_mut().step_by(4).for_each(|point| *point = at(9.52, 47.14));
    let report = learn(&sample, |options| options.max_salts = 16).report;
    assert_eq!((report.cut, report.salted_cells.len()), (Some(Cut::Graph), 1));
    assert!(report.plan.imbalance <= 1.05 && report.plan.worst_stretch < 1.3, "{:?}", report.plan);
}

#[test]
fn a_plan_of_many_partitions_stays_within_a_megabyte() {
    let sample = rush_hours(100_000, 1);
    for partitions in [400, 3000] {
        let mut keys = PlanOptions::default();
        (keys.grid, keys.partitions) = (Some(GRIDS[2]), Some(partitions));
        let plan = learn(&sample, |options| options.plan = keys).plan;
        let grown =
            replan(&plan, &sample, |options| options.plan.partitions = Some(partitions * 5 / 4));
        assert!([plan, grown.plan].iter().all(|plan| plan.to_json().len() <= 1_000_000));
    }
}

/// A city, and from `from` to `to` of the time something else with this share of the load.
fn joined_by(other: fn(&mut Rng) -> LonLat, [from, to, share]: [f64; 3], seed: u64) -> Vec<LonLat> {
    let mut rng = Rng::with_seed(seed);
    let event = |step: u32| match (from..to).contains(&(f64::from(step) / 6e4)) && rng.f64() < share
    {
        true => other(&mut rng),
        false => at(2.35 + bell(&mut rng) * 0.1, 48.85 + bell(&mut rng) * 0.1),
    };
    (0..60_000).map(event).collect()
}

#[test]
fn a_city_that_joins_late_is_shared_out_in_time() {
    let city = |rng: &mut Rng| at(139.7 + bell(rng) * 0.1, 35.7 + bell(rng) * 0.1);
    let [sample, later] = [1, 2].map(|seed| joined_by(city, [0.75, 1.0, 0.4], seed));
    let learned = learn(&sample, |_| ());
    let worst = worst_of(8, &learned.plan, &later);
    assert!(worst < 1.4, "{worst}");
    assert!(!learned.report.notes.concat().contains("strategy=hash"));
}

#[test]
fn a_depot_that_is_hot_at_night_is_named_and_salted_for_the_night() {
    let sample = joined_by(|_| at(2.5, 49.0), [0.0, 0.25, 0.3], 1);
    assert!(learn(&sample, |_| ()).report.notes.concat().contains("busiest stretch"));
    let salted = learn(&sample, |options| options.max_salts = 16).report;
    assert!(salted.plan.worst_stretch < 1.5, "{}", salted.plan.worst_stretch);
}
