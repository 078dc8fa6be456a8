//! Why a query reads more than it need.

use serde::Serialize;

use super::rewrite::Rewriter;
use crate::cost::{Column, Cost, Domain, Engine, Model, Obstacle, Schema};
use crate::log::{Kind, Kinds, Query};
use crate::manifest::Manifest;
use crate::sql::{Atom, Filter, Scan, Spelling, Test, splice};

/// One reason that a query does not prune as it could.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Flag {
    /// A name for programs, such as `function_around_column`.
    pub code: &'static str,
    /// What is wrong, and what to do.
    pub reason: String,
    /// The predicate, where the query states it directly on the table.
    pub predicate: Option<String>,
    /// One to put in its place that has the same result on this lake.
    pub replacement: Option<String>,
}

pub(super) struct Auditor<'a> {
    schema: &'a Schema,
    engine: Engine,
    kinds: &'a Kinds,
    rewriter: Rewriter<'a>,
    pub(super) groups: usize,
}

impl<'a> Auditor<'a> {
    pub(super) fn new(
        model: &'a Model,
        engine: Engine,
        manifest: Option<&'a Manifest>,
        kinds: &'a Kinds,
    ) -> Self {
        let (schema, groups) =
            (&model.schema, model.files.iter().map(|file| file.groups.len()).sum());
        Self { schema, engine, kinds, rewriter: Rewriter { schema, engine, manifest }, groups }
    }

    /// A query's flags, and its text with their replacements.
    pub(super) fn audit(&self, query: &Query, cost: Cost) -> (Vec<Flag>, Option<String>) {
        let mut flags = Vec::from_iter(query.scans.iter().flat_map(|scan| self.of_scan(scan)));
        let changes = Vec::from_iter(
            flags.iter().filter_map(|flag| flag.predicate.clone().zip(flag.replacement.clone())),
        );
        if flags.is_empty() && self.groups > 1 && cost.groups >= self.groups as f64 {
            flags.push(Flag {
                code: "full_scan",
                reason: self.full_scan_reason(query),
                predicate: None,
                replacement: None,
            });
        }
        flags.dedup();
        (flags, (!changes.is_empty()).then(|| splice(&query.text, &changes)).flatten())
    }

    fn full_scan_reason(&self, query: &Query) -> String {
        let filters = || query.scans.iter().map(|scan| &scan.filter);
        let cause = if filters()
            .flat_map(Filter::conjuncts)
            .any(|part| matches!(part, Filter::Either(_)))
        {
            "an OR prunes only if each arm does, on the same column"
        } else if filters().flat_map(Filter::atoms).any(|atom| atom.negated) {
            "a negation rules out next to nothing"
        } else if filters().flat_map(Filter::atoms).any(Atom::is_wrapped) {
            "a function around a column hides its statistics"
        } else if filters().all(|filter| matches!(filter, Filter::Any)) {
            "no condition compares a column of the lake with a constant"
        } else {
            "the lake is not laid out by what it filters on"
        };
        format!("It reads from every row group: {cause}.")
    }

    fn of_scan(&self, scan: &Scan) -> Vec<Flag> {
        let tested = |atom: &'_ Atom| {
            let column = &self.schema.columns[self.schema.tested_by(atom)?];
            Some((column, self.engine.obstacle(atom, column, self.schema)))
        };
        let is_spatial = |atom: &Atom, column: &Column| {
            matches!(atom.test, Test::Window(..)) || column.axis.is_some()
        };
        let direct = Vec::from_iter(scan.filter.conjuncts().iter().filter_map(|part| match part {
            Filter::Atom(atom) => Some(&**atom),
            _ => None,
        }));
        // A test that only refines one that prunes is as it should be.
        let pruning = Vec::from_iter(direct.iter().filter_map(|atom| match tested(atom)? {
            (column, None) if !atom.negated => Some((is_spatial(atom, column), &atom.column)),
            _ => None,
        }));
        let mut flags = Vec::new();
        for atom in scan.filter.atoms().into_iter().filter(|atom| !atom.negated) {
            let Some((column, obstacle)) = tested(atom) else { continue };
            let is_spatial = is_spatial(atom, column);
            let derived_key = self.rewriter.derived_key(atom);
            let names_key = derived_key.is_some_and(|key| {
                scan.filter.atoms().iter().any(|other| other.column == [key.to_lowercase()])
            });
            let refines = names_key
                || pruning
                    .iter()
                    .any(|(spatial, other)| (*spatial && is_spatial) || **other == atom.column);
            let matters = is_spatial
                || column.key.is_some()
                || self.kinds.of_atom(atom).is_some_and(|kind| kind != Kind::Name)
                || obstacle == Some(Obstacle::WrongType);
            let (code, reason, replacement) = match (obstacle, derived_key.filter(|_| !names_key)) {
                (_, Some(key)) => (
                    "derived_key",
                    format!(
                        "The directories are named by {key}, so a filter on {} alone opens every file.",
                        atom.column.join(".")
                    ),
                    self.rewriter.with_derived_key(atom),
                ),
                (Some(obstacle), _)
                    if matters
                        && (!refines
                            || column.axis.is_some() && obstacle != Obstacle::Spelling) =>
                {
                    let Some((code, reason)) = self.explain(obstacle, atom, column) else {
                        continue;
                    };
                    if column.axis.is_some()
                        && obstacle == Obstacle::Spelling
                        && flags.iter().any(|flag: &Flag| flag.code == code)
                    {
                        continue;
                    }
                    (code, reason, self.rewriter.replacement(obstacle, atom, column, &direct))
                }
                _ => continue,
            };
            flags.push(Flag {
                code,
                reason,
                predicate: atom.origin.as_ref().map(|origin| origin.text.clone()),
                replacement,
            });
        }
        flags
    }

    fn explain(
        &self,
        obstacle: Obstacle,
        atom: &Atom,
        column: &Column,
    ) -> Option<(&'static str, String)> {
        let (name, engine) = (atom.column.join("."), self.engine.name());
        let effect = match column.key.is_some() && self.engine.evaluates_keys() {
            true => {
                format!("{engine} works it out for each directory, but other engines open them all")
            }
            false => format!("{engine} cannot prune on it"),
        };
        Some(match (obstacle, &atom.test) {
            (Obstacle::Function, _) => ("function_around_column", format!("A function is around {name}: {effect}. Compare the column itself.")),
            (Obstacle::WrongType, _) => {
                let kind = match column.domain {
                    Domain::Text => "text",
                    Domain::Time => "a date or a time",
                    _ => "a number",
                };
                ("wrong_literal_type", format!("{name} is {kind} and the literal is not, so the column is cast or the query fails: {effect}."))
            }
            (Obstacle::Double, _) => ("wrong_literal_type", format!("{name} is a FLOAT and the literal is a DOUBLE, so the column is cast: {effect}.")),
            (Obstacle::Subscript, _) => ("ignored_spelling", format!("{engine} prunes on {name}, but not when it is written with brackets.")),
            (Obstacle::Spelling, test) => {
                let advice = match (self.engine, test) {
                    (Engine::Sedona, Test::Window(_, Spelling::Boxes)) => "has no such operator. Use ST_Intersects",
                    (Engine::Sedona, Test::Window(..)) => "prunes only where the bare geometry column is tested",
                    (Engine::Sedona, _) => "does not prune on comparisons with the bbox. Add ST_Intersects",
                    (_, Test::Window(_, Spelling::Boxes)) if !self.schema.has_native_statistics => "prunes on && only with GeoParquet 2.0's statistics. Compare the bbox too",
                    _ if self.schema.covering.is_some() => "does not prune on spatial functions. Compare the bbox too",
                    _ => "does not prune on spatial functions. Add &&",
                };
                ("ignored_spelling", format!("{engine} {advice}."))
            }
            (Obstacle::Unanswerable, Test::Window(..)) => ("no_statistics", "The lake has no bbox covering and no native statistics. `geoshard lake write` adds them.".to_owned()),
            (Obstacle::Unanswerable, _) => return None,
        })
    }
}
