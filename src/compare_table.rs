//! A comparison, for people.

use geoshard_core::Comparison;
use geoshard_jobs::plans::columns::{COLUMNS, summary};

pub fn table(all: &Comparison) -> String {
    let mut lines = vec![String::new(); 2 + all.strategies.len()];
    for (index, (heading, cell)) in COLUMNS.into_iter().enumerate() {
        if all.strategies.iter().all(|row| cell(row).is_none()) {
            continue;
        }
        let cells = all
            .strategies
            .iter()
            .map(|row| cell(row).unwrap_or("-".to_owned()).replace(char::is_control, "?"));
        let cells = Vec::from_iter(heading.map(str::to_owned).into_iter().chain(cells));
        let width = cells.iter().map(|cell| cell.chars().count()).max().unwrap_or(0);
        for (line, cell) in lines.iter_mut().zip(cells) {
            *line +=
                &if index < 2 { format!("{cell:width$}  ") } else { format!("{cell:>width$}  ") };
        }
    }
    lines.iter().fold(summary(all) + "\n\n", |text, line| text + line.trim_end() + "\n")
}
