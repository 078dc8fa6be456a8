use std::sync::Arc;

use geoshard_io::Location;
use geoshard_io::object_store::memory::InMemory;
use geoshard_lake::{
    LakeError, LakeFormat, MaxRejects, Mode, Observer, UpkeepOptions, WriteOptions,
};

use crate::{Site, by_kind, ids_where, point, scattered};

fn in_memory() -> Location {
    Location::in_store(Arc::new(InMemory::new()), "s3://bucket", "lake")
}

fn appending() -> WriteOptions {
    let mut options = WriteOptions::default();
    (options.mode, options.partitioning, options.no_readers) = (Mode::Append, by_kind(), true);
    options
}

/// Lets another writer in just before its own write commits.
struct Overtaken<F>(std::sync::Mutex<Option<F>>);

impl<F: FnOnce() + Send> Observer for Overtaken<F> {
    fn progress(&self, stage: geoshard_lake::Stage, _: f64) {
        if stage == geoshard_lake::Stage::Writing {
            self.0.lock().unwrap().take().into_iter().for_each(|other| other());
        }
    }
}

fn overtaken<F: FnOnce() + Send>(other: F) -> Overtaken<F> {
    Overtaken(Some(other).into())
}

#[test]
fn writers_that_race_in_an_object_store_all_land_once() {
    // A table has a list, a manifest and a version for each commit, and a hint.
    [(LakeFormat::Hive, 6 + 1), (LakeFormat::Iceberg, 6 * 4 + 1)].into_iter().for_each(race);
}

fn race((format, files): (LakeFormat, usize)) {
    let (site, lake, mut options) = (Site::new(), in_memory(), appending());
    options.table_format = Some(format);
    let inputs = Vec::from_iter(
        (0..6).map(|n| site.input(10 * n, scattered(["a", "b", "c"][n % 3], 10, n as u64))),
    );
    std::thread::scope(|scope| {
        // Each input has two writers.
        for input in inputs.iter().chain(&inputs) {
            scope.spawn(|| {
                geoshard_lake::write(std::slice::from_ref(input), &lake, &options, &()).unwrap()
            });
        }
    });
    assert_eq!(ids_where(&lake, "TRUE"), Vec::from_iter(0..60));
    assert_eq!(lake.list().unwrap().len(), files);
}

#[test]
fn a_change_that_is_overtaken_starts_again_from_what_the_other_left() {
    [LakeFormat::Hive, LakeFormat::Iceberg].into_iter().for_each(overtake);
}

fn overtake(format: LakeFormat) {
    let (site, lake, mut options, mut upkeep) =
        (Site::new(), in_memory(), appending(), UpkeepOptions::default());
    (options.table_format, upkeep.no_readers) = (Some(format), true);
    let append = |first, kind: &str, observer: &dyn Observer| {
        geoshard_lake::write(
            &[site.input(first, scattered(kind, 10, 1))],
            &lake,
            &options,
            observer,
        )
        .unwrap()
    };
    append(0, "a", &());
    let other = overtaken(|| drop(append(10, "a", &())));
    let deleted = geoshard_lake::delete(&lake, "id IN (3, 13)", &upkeep, &other).unwrap();
    assert_eq!(deleted.rows_removed, 2);
    // The other changes the schema, so this one's files no longer fit.
    append(20, "a", &overtaken(|| drop(append(30, "a\",\"more\":\"x", &()))));
    assert_eq!(ids_where(&lake, "more IS NULL").len(), 28);
    assert_eq!(geoshard_lake::check(&lake, &Default::default()).unwrap().problems, 0);
}

#[test]
fn a_commit_that_stopped_among_its_partitions_is_completed_by_the_next_command() {
    let site = Site::new();
    site.write(&site.input(0, scattered("a", 10, 1)), |options| options.partitioning = by_kind())
        .unwrap();
    let more = site.input(10, [point("a", 0.0, 0.0), point("b", 0.0, 0.0)]);
    site.save("lake/kind=b", "a file in the way");
    assert!(site.append(&more).unwrap_err().to_string().contains("cannot complete a commit"));
    std::fs::remove_file(site.path("lake/kind=b")).unwrap();
    assert_eq!(
        geoshard_lake::check(&site.lake(), &Default::default()).unwrap().findings[0].code,
        "interrupted_write"
    );
    assert_eq!(site.ids_where("id >= 10"), [10, 11]);
    assert_eq!(site.append(&more).unwrap().rows, 0);
    site.assert_holds_ids_below(12);
}

#[test]
fn no_name_is_used_twice() {
    let site = Site::new();
    let input = site.input(0, scattered("a", 10, 1));
    let paths = [(); 2].map(|()| {
        site.write(&input, |options| options.mode = Mode::Overwrite).unwrap();
        site.files().remove(0).0.path
    });
    assert_ne!(paths[0], paths[1]);
}

#[test]
fn a_lake_is_changed_only_with_as_many_rejects_as_are_allowed() {
    struct Lenient;
    impl Observer for Lenient {
        fn rejected(&self, _: &[geoshard_io::Rejected]) -> std::io::Result<()> {
            Ok(())
        }
    }
    let site = Site::new();
    let input = site.save("in.csv", "id,lon,lat\n0,1,1\n1,x,1\n2,1,1\n3,1,1\n");
    let write = |mode, max_rejects| {
        let mut options = WriteOptions::default();
        (options.mode, options.max_rejects) = (mode, max_rejects);
        geoshard_lake::write(std::slice::from_ref(&input), &site.lake(), &options, &Lenient)
    };
    write(Mode::Create, None).unwrap();
    for (mode, most) in [
        (Mode::Overwrite, None),
        (Mode::AppendAgain, None),
        (Mode::Overwrite, Some(MaxRejects::Share(0.2))),
    ] {
        assert!(matches!(
            write(mode, most),
            Err(LakeError::Rejects { rejected: 1, records: 4, .. })
        ));
    }
    assert_eq!(site.ids_where("TRUE"), [0, 2, 3]);
    write(Mode::AppendAgain, Some(MaxRejects::Count(1))).unwrap();
    // The bad line of a file that has grown was reported before.
    site.save("in.csv", "id,lon,lat\n0,1,1\n1,x,1\n2,1,1\n3,1,1\n4,1,1\n");
    assert_eq!(write(Mode::Append, None).unwrap().rows, 1);
}
