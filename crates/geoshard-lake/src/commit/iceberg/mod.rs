//! A lake that is an Iceberg table. Each commit is one snapshot, which readers see whole or not at all.
//!
//! New files go to their places first, where no one looks until the metadata names them. Old files stay for the
//! older snapshots, until those expire.

mod avro_schemas;
mod columns;
mod lineage;
mod manifests;
mod metrics;
mod next_metadata;
mod rollback;
mod spec;
mod staging;
mod state;
mod value;

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

pub(crate) use columns::{NumberedColumns, fault_in_iceberg, storable};
use geoshard_io::iceberg::{Field, GEO, Metadata, Outcome, Table};
use geoshard_io::{Footer, Location, refuse_other_table};
use manifests::{Entry, Manifests};
pub(crate) use next_metadata::touch;
pub(crate) use rollback::note_descendant;
use rollback::{SEQUENCE, STATE, STATE_BEFORE};
use spec::Key;
use staging::{STAGE, Staging};
pub(crate) use state::Opened;

use super::conditional_puts;
use super::{Attempt, Commit, MARKER, TableFormat};
use crate::LakeError;
use crate::error::{During, Result};
use crate::manifest::{DataFile, MANIFEST, Manifest, commit_id, is_commit_id};
use crate::write::{geo_of_table, workers};

/// An upload holds a piece of its file in memory.
const MOVES_AT_ONCE: usize = 4;

pub(super) struct Iceberg {
    opened: Opened,
    id: String,
    staging: Staging,
    /// Once the files are in their places, each with whether its spec is the one without periods.
    added: Option<Vec<(Entry, bool)>>,
    attempts: u32,
    /// The paths in the table's folder that go unless a snapshot may name them.
    written: Vec<String>,
    may_have_won: bool,
}

/// The id of the commit that wrote a file of a table's folder, if geoshard made it.
pub(crate) fn writer_of(path: &str) -> Option<&str> {
    let named = path
        .strip_prefix("metadata/geoshard-")
        .or(path.strip_prefix(STAGE).and_then(|rest| rest.strip_prefix('/')));
    let named = named.and_then(|rest| rest.split(['-', '/']).next()).filter(|id| is_commit_id(id));
    named.or(commit_id(path).filter(|_| path.starts_with("data/")))
}

/// Refuses to start a table among other files than those of a first write that was killed, or is under way.
pub(super) fn require_none(lake: &Location) -> Result<()> {
    let mut files = lake.list()?;
    let is_ours = |path: &str| {
        writer_of(path).is_some()
            || path.starts_with("metadata/v")
            || path.starts_with("_geoshard_areas_")
    };
    files.retain(|file| !is_ours(&file.path));
    refuse_other_table(lake, &files)?;
    let reason = match files.first() {
        None => return Ok(()),
        Some(_) if files.iter().any(|file| file.path == MANIFEST) => {
            "is a Hive lake: give it as the input, and write the Iceberg table to a new place"
                .to_owned()
        }
        Some(file) if file.path.is_empty() => "is a file, and a table is a directory".to_owned(),
        Some(file) => format!(
            "has files such as {}, and is no Iceberg table: choose an empty place",
            file.path
        ),
    };
    Err(LakeError::Refused(format!("{lake} {reason}")))
}

impl Iceberg {
    pub(super) fn open(lake: &Location, opened: Option<Opened>, id: &str) -> Result<Self> {
        let mut opened = opened.map_or_else(|| Opened::of(Table::begin(lake)?), Ok)?;
        let Table { root, metadata, .. } = &mut opened.table;
        let staging = Staging::open(root, id)?;
        if metadata.location.is_empty() {
            root.address().trim_end_matches('/').clone_into(&mut metadata.location);
        }
        if root.local_path().is_none() && !lake.is_in_catalog() {
            conditional_puts::check(lake, &staging.shared.join(MARKER))?;
        }
        opened.table.repair_hint()?;
        Ok(Self {
            opened,
            id: id.to_owned(),
            staging,
            added: None,
            attempts: 0,
            written: Vec::new(),
            may_have_won: false,
        })
    }

    fn move_in(
        &mut self,
        commit: &Commit,
        keys: &[Key<'_>],
        columns: &NumberedColumns,
        geometry: &str,
    ) -> Result<Vec<(Entry, bool)>> {
        let (table, next) = (&self.opened.table, &commit.next);
        let files = Vec::from_iter(
            commit.staged.iter().filter_map(|(path, staged)| Some((next.file(path)?, staged))),
        );
        self.written.extend(files.iter().map(|(file, _)| state::stored_path(file)));
        if let Some(text) = &commit.areas {
            table
                .root
                .join(&next.layout.areas_file())
                .write(text.as_bytes())
                .during("write to", &table.name)?;
        }
        let (fields, partition_of) = (Field::index(&columns.fields), next.partition_finder());
        workers::run(files.len(), MOVES_AT_ONCE, |index| {
            let (file, staged) = files[index];
            let (mut record, extremes) =
                metrics::describe(file, &Footer::read(staged, file.bytes)?, &fields, geometry)?;
            let partition =
                partition_of(file).ok_or("it is in no partition").during("commit", &file.path)?;
            let (values, is_early) = spec::values_of(keys, &next.partitions[partition], &extremes)?;
            let path = state::stored_path(file);
            table.root.join(&path).move_from(staged).during("write to", &table.name)?;
            record.set("file_path", table.url_of(&path).as_str());
            Ok((Entry::added(record, values), is_early))
        })
    }

    /// An expiry removes what this cannot.
    fn take_back(&mut self, from: usize) {
        self.written
            .drain(from..)
            .for_each(|path| drop(self.opened.table.root.join(&path).remove()));
    }
}

impl TableFormat for Iceberg {
    fn current(&mut self) -> Result<Option<Manifest>> {
        if self.attempts > 0 {
            let Some(now) = Opened::at(&self.opened.table.name)? else { return Ok(None) };
            // The files that were moved in are no part of a table that has taken this one's place.
            if now.table.metadata.table_uuid != self.opened.table.metadata.table_uuid {
                return Ok(None);
            }
            now.require_writable()?;
            self.opened = now;
        }
        Ok(self.opened.manifest.take())
    }

    fn staging(&self) -> &Path {
        &self.staging.local
    }

    fn shared_staging(&self) -> Location {
        self.staging.shared.clone()
    }

    fn try_commit(&mut self, base: Option<&Manifest>, commit: &Commit) -> Result<Attempt> {
        self.attempts += 1;
        let (layout, name) = (&commit.next.layout, self.opened.table.name.clone());
        let columns =
            layout.iceberg.as_ref().ok_or("its columns have no ids").during("commit to", &name)?;
        let schema = commit.next.table_schema(&name)?;
        let (keys, mut next) = (
            spec::keys_of(layout, &schema, columns),
            next_metadata::with_columns(&self.opened.table, &commit.next, columns),
        );
        let spec_id = spec::spec_for(&keys, &mut next).spec_id;
        // Another engine's choice for its own writes stands, until all the files are laid out anew.
        if commit.is_whole || self.opened.is_undone {
            next.default_spec_id = spec_id;
        }
        if self.added.is_none() {
            self.added = Some(self.move_in(commit, &keys, columns, &schema.geometries[0].name)?);
        }
        let mut by_spec = BTreeMap::<i64, Vec<Entry>>::new();
        for (entry, is_early) in self.added.iter().flatten() {
            let spec_id = match is_early {
                true => spec::spec_for(&spec::without_periods(&keys), &mut next).spec_id,
                false => spec_id,
            };
            by_spec.entry(spec_id.into()).or_default().push(entry.clone());
        }

        let added: Vec<&DataFile> =
            commit.staged.iter().filter_map(|(path, _)| commit.next.file(path)).collect();
        let removed = base.map(|base| base.files.beyond(&commit.next.files)).unwrap_or_default();
        let snapshot_id = rollback::snapshot_id(&self.id);
        let mut snapshot = next_metadata::snapshot(&next, snapshot_id, commit, [&added, &removed]);
        // A rollback keeps the schema, under which older files would have nulls in a column that has a new id. With no
        // parent, as after REPLACE TABLE, engines refuse to roll back past this snapshot.
        if removed.len() == self.opened.files.len()
            && columns.renumbers(self.opened.table.metadata.fields())
        {
            snapshot.parent_snapshot_id = None;
        }
        let (table, stem) =
            (&self.opened.table, format!("metadata/geoshard-{}-{}", self.id, self.attempts));
        snapshot.manifest_list = table.url_of(&format!("{stem}.avro"));
        let removed = removed.iter().map(|file| &self.opened.files[&file.path]);
        let removed = HashSet::from_iter(removed.flat_map(|file| [&*file.url, &*file.manifest]));
        let (state, data_files) = (state::to_text(&commit.next), self.written.len());
        let folder =
            table.root.local_path().map(|root| std::fs::create_dir_all(root.join("metadata")));
        folder.transpose().during("write to", &name)?;
        let manifests = Manifests {
            table,
            next: &next,
            snapshot: &snapshot,
            stem: &stem,
            written: &mut self.written,
        };
        let rows = manifests.write(
            by_spec,
            &removed,
            &[(STATE, state.clone()), (STATE_BEFORE, self.opened.state.clone())],
        )?;
        next_metadata::add_snapshot(&mut next, snapshot, rows);
        let ours = [
            (STATE, state),
            (SEQUENCE, next.last_sequence_number.to_string()),
            (GEO, geo_of_table(&schema, layout)),
        ];
        next.properties.extend(ours.map(|(name, value)| (name.to_owned(), value)));

        rollback::end_trust(&mut next);
        let [before, after] = [&table.metadata, &next].map(next_metadata::sort_fields);
        let note = (before != after).then(|| "The table's sort order is removed, since one of its columns has changed or is gone.".to_owned());

        let is_done = |now: &Metadata| {
            let state = now
                .properties
                .get(STATE)
                .and_then(|text| Manifest::parse(text.clone().into_bytes(), &name).ok());
            now.snapshot(snapshot_id).is_some()
                || state.is_some_and(|state| state.has_commit(&self.id))
        };
        self.may_have_won = true;
        self.may_have_won = table.commit(next, &is_done)? == Outcome::Committed;
        if self.may_have_won {
            return Ok(Attempt::Committed(note));
        }
        self.take_back(data_files);
        Ok(Attempt::Lost)
    }
}

impl Drop for Iceberg {
    fn drop(&mut self) {
        if !self.may_have_won {
            self.take_back(0);
        }
    }
}
