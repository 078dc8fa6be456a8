//! The chance formula, against simulation.

use geoshard_core::{CompareOptions, Comparer, Plan, Record};

fn formula(records: usize) -> f64 {
    let mut options = CompareOptions::default();
    (options.plan.partitions, options.sample_size) = (Some(10), 100);
    let mut comparer = Comparer::new(options).unwrap();
    let extracted = comparer
        .extractor()
        .extract(&Record::parse(br#"{"type":"Point","coordinates":[1,2]}"#).unwrap());
    (0..records).for_each(|_| comparer.add(extracted.clone()));
    comparer.compare_only(&[(String::new(), Plan::default())]).unwrap().chance_imbalance - 1.0
}

#[test]
fn the_chance_formula_is_a_close_upper_estimate() {
    let mut rng = fastrand::Rng::with_seed(2);
    for (records, stated, trials) in [(1000, 0.2146, 2000), (1_000_000, 0.00679, 40)] {
        let mut excess = || {
            let mut loads = [0.0; 10];
            (0..records).for_each(|_| loads[rng.usize(..10)] += 1.0);
            loads.into_iter().fold(0.0, f64::max) * 10.0 / records as f64 - 1.0
        };
        let simulated = (0..trials).map(|_| excess()).sum::<f64>() / f64::from(trials);
        assert!((formula(records) / stated - 1.0).abs() < 0.001);
        assert!((0.65..0.85).contains(&(simulated / stated)), "{simulated} of {stated}");
    }
}
