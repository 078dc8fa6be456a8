//! Logs that are longer than what is held of their text, or of their queries.

use geoshard_lake::ScanOptions;
use serde_json::json;

use crate::logs::advise;
use crate::{Site, by_kind, scattered};

const MIB: usize = 1 << 20;

/// It ends with a comment of so many bytes.
fn query(column: &str, padding: usize) -> String {
    format!("SELECT 1\nFROM t WHERE {column} = 'é' /* {} */", "é".repeat(padding / 2))
}

#[test]
fn every_format_is_read_past_what_memory_holds() {
    let lines = |record: &dyn Fn(&str) -> String| {
        let records = [query("country", 9000), query("class", 700)].map(|sql| record(&sql));
        records.concat().repeat(1000) + &record("SELEKT")
    };
    let wrapped = lines(&|sql| format!(",{}\n", json!({"Query": sql})));
    let exports = [
        (lines(&|sql| format!("{sql};\n")), 4001),
        (lines(&|sql| format!("{sql};\n")).replace('\n', "\r"), 4001),
        ("id,query\n".to_owned() + &lines(&|sql| format!("1,\"{sql}\"\n")), 4002),
        (lines(&|sql| format!("LOG:  statement: {}\n", sql.replace('\n', "\n\t"))), 4001),
        (lines(&|sql| format!("{}\n", json!({"query": sql}))), 2001),
        (
            format!(
                r#"{{"n": 1, "page": {{"all": [{{}}{wrapped}]}}, "error": {{"message": "x"}}}}"#
            ),
            2001,
        ),
    ];
    for (text, last_line) in exports {
        assert!(text.len() > 9 * MIB);
        let log = advise("export", &text, |_| {}).unwrap().log;
        let found = (log.queries, log.shares.area, log.unparsed, log.unparsed_statements[0].line);
        assert_eq!(found, (2000, 0.5, 1, last_line), "{text:.40}");
    }
}

#[test]
fn a_record_over_the_limit_spoils_no_others() {
    let (good, long) = ("SELECT 1 FROM t", "x".repeat(9 * MIB));
    let record = json!({"query": good});
    for (text, unparsed) in [
        (format!("{good};\nSELECT '{long}' FROM t;\n{good};"), 1),
        (format!("{good};\n-- {long}\n{}{good};", " ".repeat(9 * MIB)), 0),
        (format!("query\n{good}\n\"{long}\n{good}\n"), 1),
        (format!("LOG:  statement: {good}\nLOG:  statement: {long}\nLOG:  statement: {good}"), 1),
        (format!("{record}\n{}\n{record}", json!({"query": long})), 1),
        (format!("{record}\n{}\n{record}", json!({"a": vec![&long[..MIB]; 5]})), 1),
    ] {
        let log = advise("export", &text, |_| {}).unwrap().log;
        assert_eq!((log.queries, log.unparsed), (2, unparsed), "{text:.40}");
    }
}

/// A short query that reads its table 256 times, and so takes much memory.
fn heavy(table: &str, condition: &str) -> String {
    let doubling: String =
        (1..=8).map(|n| format!(", t{n} AS (SELECT id FROM t{0}, t{0})", n - 1)).collect();
    format!("WITH t0 AS (SELECT id FROM {table} WHERE {condition}){doubling} SELECT id FROM t8;\n")
}

#[test]
fn a_sample_keeps_the_shares_and_a_scan_still_sees_every_query() {
    let site = Site::new();
    let rows = scattered("a", 10, 1).chain(scattered("b", 3000, 2));
    site.write(&site.input(0, rows), |options| options.partitioning = by_kind()).unwrap();
    let statement = |n: usize| match n {
        7 => heavy("lake", "kind = 'b' AND id > 7"),
        _ if n.is_multiple_of(5) => heavy("other", &format!("id > {n}")),
        _ if n % 5 == 1 => heavy("lake", &format!("kind = 'a' AND country = '{n}'")),
        _ => heavy("lake", &format!("kind = 'a' AND id > {n}")),
    };
    site.save("log.sql", (0..400).map(statement).collect::<String>() + &statement(7));
    let mut options = ScanOptions::default();
    options.fit = Some(false);
    let report = geoshard_lake::scan(&site.lake(), &[site.path("log.sql")], &options).unwrap();
    assert!(report.notes[0].ends_with("a sample of them. Counts and shares are exact."));
    let log = &report.log;
    assert_eq!((log.queries, log.other_tables, log.shares.area), (321, 80, 80.0 / 321.0));
    assert_eq!((report.estimates.len(), report.by_kind["area"].queries), (320, 80));
    let costliest = report.estimates.iter().max_by_key(|one| one.bytes).unwrap();
    assert_eq!((costliest.line, costliest.calls), (8, 2));
}

#[test]
fn views_in_use_outlast_those_that_are_not() {
    let view = |n: usize| format!("CREATE VIEW v{n} AS SELECT 1 FROM t; SELECT 1 FROM kept;\n");
    let views: String = (0..5000).map(view).collect();
    let text = format!("CREATE VIEW kept AS SELECT * FROM t WHERE class = 'x';\n{views}");
    let advice = advise("log.sql", text, |_| {}).unwrap();
    assert_eq!((advice.log.queries, advice.log.shares.class), (5000, 1.0));
    assert!(advice.notes[0].contains("too many views"));
}
