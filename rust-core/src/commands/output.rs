//! What a subcommand prints.

use serde::Serialize;
use serde_json::Value;

use crate::base::text;

#[derive(Debug, Default, Serialize)]
pub struct Answer {
    pub text: String,
    pub json: Value,
    pub failed: bool,
}

/// Aligns columns as kubectl does. Cells may hold users' text, so control characters are escaped.
pub fn table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let printable = |cell: String| match cell.is_empty() {
        true => "-".to_owned(),
        false => text::printable(&cell),
    };
    let rows: Vec<_> =
        std::iter::once(header.map(str::to_owned)).chain(rows.into_iter().map(|row| row.map(printable))).collect();
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    let line = |row: &[String; N]| {
        let padded: String = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}   ")).collect();
        format!("{}\n", padded.trim_end())
    };
    rows.iter().map(line).collect()
}
