//! A learned plan's report, for people.

use std::fmt;

use geoshard_core::{Figures, Learned};

const BAR_WIDTH: usize = 20;

/// Past this many partitions the table keeps to the fullest.
const MOST_ROWS: usize = 64;

pub struct PlanTable<'a>(pub &'a Learned);

impl fmt::Display for PlanTable<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Learned { plan, report, .. } = self.0;
        let assignment = match report.ranges_per_partition {
            Some(1) => "one range each".to_owned(),
            Some(ranges) => format!("{ranges} ranges each"),
            None => "by hash".to_owned(),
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
        let split = |figures: &Figures| {
            figures
                .split
                .map_or("no neighbours".to_owned(), |split| format!("{:.1}%", 100.0 * split))
        };
        row(f, &format!("neighbours split ({} km)", report.radius_km), both.map(split))?;
        if let Some(later) = report.later_imbalance {
            row(f, "imbalance, later half held out", [format!("{later:.3}"), String::new()])?;
        }
        row(
            f,
            "imbalance by chance alone",
            [format!("{:.3}", report.chance_imbalance), String::new()],
        )?;
        if let Some(moved) = report.moved {
            row(f, "load that moves", [format!("{:.1}%", 100.0 * moved), String::new()])?;
        }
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
