//! What each workflow's page shows.

use geoshard_core::{Compared, Comparison, Figures, Learned, Plan, PlanOptions};
use geoshard_lake::{Advice, Audit, Candidate, PartitionSize};
use serde_json::Value;

use super::{Bar, Chart, Page, View, shapes, territories};
use crate::plans::columns::{COLUMNS, summary};
use crate::units::{in_units, percent};

/// A candidate's name, with its keys and the columns that it clusters by.
pub fn label(candidate: &Candidate) -> String {
    let Some(layout) = &candidate.layout else { return format!("{} (simulated)", candidate.name) };
    let columns = Vec::from_iter(layout.cluster_by().iter().map(ToString::to_string));
    let mut parts = vec![layout.by().join(", "), columns.join(", ")];
    parts.retain(|part| !part.is_empty());
    match parts.is_empty() {
        true => candidate.name.clone(),
        false => format!("{} ({})", candidate.name, parts.join("; ")),
    }
}

fn loads(title: String, loads: &[u64]) -> Chart {
    let bar = |(partition, &load): (usize, &u64)| Bar {
        label: partition.to_string(),
        value: load as f64,
        text: load.to_string(),
        partition: partition.into(),
    };
    Chart { title, is_load: true, bars: loads.iter().enumerate().map(bar).collect() }
}

fn facts<const N: usize>(facts: [(&str, Option<String>); N]) -> Vec<(String, String)> {
    facts.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))).collect()
}

impl Page {
    /// A learned plan's territories and loads, beside those of the old plan or the default hash.
    pub fn of_plan(learned: &Learned) -> Self {
        Self::of_new_plan(learned, None)
    }

    /// With the plan that it was learned from, whose territories the report lacks.
    pub(crate) fn of_new_plan(Learned { plan, report, .. }: &Learned, old: Option<&Plan>) -> Self {
        let default_hash =
            Plan::new(crate::options!(PlanOptions { partitions: Some(plan.partitions()) }));
        let other = if report.old_plan.is_some() { old } else { default_hash.as_ref().ok() };
        let old = report.old_plan.as_ref().map(|figures| ("old plan", figures));
        let (rival, before) = old.unwrap_or(("default hash", &report.default_hash));
        let view = |name: &str, plan, figures: &Figures, chart| View {
            name: name.to_owned(),
            facts: facts([
                ("imbalance", Some(format!("{:.3}", figures.imbalance))),
                ("by chance", Some(format!("{:.3}", report.chance_imbalance))),
                ("neighbours split", figures.split.map(percent)),
            ]),
            features: territories::of(plan, &figures.patches, &figures.loads),
            chart,
        };
        let after = || Some(loads("After: this plan".to_owned(), &report.plan.loads));
        let opening = format!("Measured on {} of {} records.", report.sampled, report.records);
        let moved = report.moved.map(|moved| format!("{} of the load moves.", percent(moved)));
        Self {
            title: format!("Plan {}: {} partitions", plan.id(), plan.partitions()),
            notes: [opening].into_iter().chain(moved).chain(report.notes.clone()).collect(),
            views: vec![
                view("this plan", Some(plan), &report.plan, after()),
                view(rival, other, before, after()),
            ],
            chart: Some(loads(format!("Before: {rival}"), &before.loads)),
        }
    }

    /// It opens on the row named `first`, beside the loads of the row named `before`.
    pub fn of_comparison(
        all: &Comparison,
        title: &str,
        [first, before]: [&str; 2],
        notes: &[String],
    ) -> Self {
        let view = |row: &Compared| View {
            name: row.name.clone(),
            facts: COLUMNS[1..]
                .iter()
                .filter_map(|(heading, cell)| Some((heading.join(" "), cell(row)?)))
                .collect(),
            features: territories::of(Some(&row.plan), &row.patches, &row.loads),
            chart: Some(loads(format!("After: {}", row.name), &row.loads)),
        };
        let mut views = Vec::from_iter(all.strategies.iter().map(view));
        views.sort_by_key(|view| view.name != first);
        let before = all.strategies.iter().find(|row| row.name == before);
        Self {
            title: title.to_owned(),
            notes: [notes, &[summary(all)]].concat(),
            views,
            chart: before.map(|row| loads(format!("Before: {}", row.name), &row.loads)),
        }
    }

    /// The files that each layout is predicted to have.
    pub fn of_advice(advice: &Advice) -> Self {
        let view = |one: &Candidate| View {
            name: label(one),
            facts: facts([
                ("files", Some(one.files.to_string())),
                ("rows in a group", Some(one.row_group_rows.to_string())),
                ("skew", Some(format!("{:.1}", one.skew))),
                ("bytes a query", Some(in_units(one.mean_bytes as u64))),
            ]),
            features: shapes::of_files(&one.extents),
            chart: None,
        };
        let bar = |one: &Candidate| Bar {
            label: label(one),
            value: one.mean_bytes,
            text: in_units(one.mean_bytes as u64),
            partition: Value::Null,
        };
        let mut candidates = Vec::from_iter(&advice.candidates);
        candidates.sort_by_key(|one| one.layout.is_none());
        let outcome = match candidates.first() {
            Some(best) => format!(
                "Best for {}: {}. The map has the files that each layout is predicted to have.",
                advice.engine.name(),
                label(best)
            ),
            None => "With a sample of the data, the map would have each layout's files.".to_owned(),
        };
        Self {
            title: "Lake layouts".to_owned(),
            notes: vec![outcome, format!("From the log alone: {}", advice.recommendation.reason)],
            views: candidates.into_iter().map(view).collect(),
            chart: Some(Chart {
                title: "Bytes scanned for a query".to_owned(),
                is_load: false,
                bars: advice.candidates.iter().map(bar).collect(),
            }),
        }
    }

    /// A lake's files, and the sizes of its partitions.
    pub fn of_audit(audit: &Audit) -> Self {
        let bar = |one: &PartitionSize| Bar {
            label: if one.path.is_empty() { "the whole lake" } else { &one.path }.to_owned(),
            value: one.bytes as f64,
            text: in_units(one.bytes),
            partition: one.path.as_str().into(),
        };
        let features = shapes::of_files(&audit.extents);
        let missing = (features.len() < audit.files).then(|| {
            format!("The map has {} of the files: the largest {} whose footers give a place in degrees.", features.len(), shapes::MOST_FILES)
        });
        let view = View {
            name: "files".to_owned(),
            facts: facts([
                ("files", Some(audit.files.to_string())),
                ("rows", Some(audit.rows.to_string())),
                ("size", Some(in_units(audit.bytes))),
                ("skew", Some(format!("{:.1}", audit.skew.ratio))),
                ("problems", Some(audit.problems.to_string())),
            ]),
            features,
            chart: Some(Chart {
                title: "Bytes in each partition".to_owned(),
                is_load: false,
                bars: audit.partitions.iter().map(bar).collect(),
            }),
        };
        let findings = audit
            .findings
            .iter()
            .map(|finding| format!("{} Fix: {}", finding.message, finding.fix));
        Self {
            title: "Lake check".to_owned(),
            notes: findings.chain(missing).collect(),
            views: vec![view],
            chart: None,
        }
    }
}
