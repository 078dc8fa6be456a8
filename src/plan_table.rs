//! A learned plan's report, for people.

use std::fmt;

use geoshard_core::{Cut, Figures, HeldOut, Learned};

const BAR_WIDTH: usize = 20;

/// Past this many partitions the table keeps to the fullest.
const MOST_ROWS: usize = 64;

pub struct PlanTable<'a>(pub &'a Learned);

impl fmt::Display for PlanTable<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Learned { plan, report, .. } = self.0;
        let pieces = report.pieces_per_partition.filter(|_| report.cut == Some(Cut::Graph));
        let assignment = match (pieces, report.ranges_per_partition) {
            (Some(1), _) => "one piece each".to_owned(),
            (Some(pieces), _) => format!("{pieces} pieces each"),
            (None, Some(1)) => "one range each".to_owned(),
            (None, Some(ranges)) => format!("{ranges} ranges each"),
            (None, None) => "by hash".to_owned(),
        };
        writeln!(
            f,
            "Plan {}: {} partitions, {assignment}, {} keys from resolution {}",
            plan.id(),
            plan.partitions(),
            plan.grid(),
            report.resolution
        )?;
        writeln!(f, "Measured on the sample: {} of {} records\n", report.sampled, report.records)?;

        let old = report.old_plan.as_ref().map(|figures| ("old plan", figures));
        let (rival, theirs) = old.unwrap_or(("default hash", &report.default_hash));
        let both = [&report.plan, theirs];
        row(f, "", ["this plan", rival].map(str::to_owned))?;
        row(
            f,
            "imbalance (fullest / mean)",
            both.map(|figures| format!("{:.3}", figures.imbalance)),
        )?;
        row(
            f,
            "  in the worst stretch",
            both.map(|figures| format!("{:.3}", figures.worst_stretch)),
        )?;
        row(
            f,
            &format!("neighbours split ({} km)", report.radius_km),
            both.map(|figures| split(figures.split)),
        )?;
        row(
            f,
            "imbalance by chance alone",
            [format!("{:.3}", report.chance_imbalance), String::new()],
        )?;
        if let Some(moved) = report.moved {
            row(f, "load that moves", [format!("{:.1}%", 100.0 * moved), String::new()])?;
        }
        report.held_out.iter().try_for_each(|later| held_out(f, later))?;
        writeln!(f)?;
        loads(f, both)?;

        for (name, figures) in [("this plan", both[0]), (rival, both[1])] {
            writeln!(f, "\nHottest cells, {name}")?;
            for hot in &figures.hottest {
                let share = 100.0 * hot.share;
                writeln!(
                    f,
                    "  {:<18} {share:5.1}%  partition {:<4} near {:.4}, {:.4}",
                    hot.key, hot.partition, hot.lon, hot.lat
                )?;
            }
        }
        report.notes.iter().try_for_each(|note| write!(f, "\n{note}\n"))
    }
}

pub fn bar(load: u64, fullest: u64) -> String {
    let length = (load * BAR_WIDTH as u64).div_ceil(fullest.max(1));
    format!("{:<BAR_WIDTH$}", "█".repeat(length as usize))
}

fn row(f: &mut fmt::Formatter<'_>, label: &str, [ours, theirs]: [String; 2]) -> fmt::Result {
    writeln!(f, "{}", format!("{label:<32}{ours:<31}{theirs}").trim_end())
}

fn split(share: Option<f64>) -> String {
    match share.map(|share| 100.0 * share) {
        Some(percent @ ..1.0) => format!("{percent:.2}%"),
        Some(percent) => format!("{percent:.1}%"),
        None => "no neighbours".to_owned(),
    }
}

fn held_out(f: &mut fmt::Formatter<'_>, later: &HeldOut) -> fmt::Result {
    let both = [&later.plan, &later.default_hash];
    writeln!(f)?;
    row(
        f,
        "Later half held out",
        ["learned on the earlier half", "default hash"].map(str::to_owned),
    )?;
    row(f, "imbalance", both.map(|figures| format!("{:.3}", figures.imbalance)))?;
    let worst = format!("  in the worst stretch of {}", later.stretches);
    row(f, &worst, both.map(|figures| format!("{:.3}", figures.worst_stretch)))?;
    row(f, "neighbours split", both.map(|figures| split(figures.split)))?;
    row(
        f,
        "worst stretch by chance alone",
        [format!("{:.3}", later.chance_worst_stretch), String::new()],
    )
}

fn loads(f: &mut fmt::Formatter<'_>, both: [&Figures; 2]) -> fmt::Result {
    let count = both[0].loads.len().max(both[1].loads.len());
    let fullest = both.iter().flat_map(|figures| &figures.loads).copied().max().unwrap_or(0);
    let mut shown: Vec<usize> = (0..count).collect();
    shown.sort_by_key(|&partition| {
        std::cmp::Reverse(both[0].loads.get(partition).max(both[1].loads.get(partition)))
    });
    shown.truncate(MOST_ROWS);
    shown.sort_unstable();
    for partition in shown {
        let load = |figures: &Figures| {
            let load = figures.loads.get(partition);
            load.map_or_else(String::new, |&load| format!("{} {load}", bar(load, fullest)))
        };
        row(f, &format!("partition {partition}"), both.map(load))?;
    }
    if count > MOST_ROWS {
        writeln!(f, "These are the {MOST_ROWS} fullest of {count}; --json has them all.")?;
    }
    Ok(())
}
