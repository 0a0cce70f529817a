use std::io::Write;

/// A cell may be wider, but then it does not widen its column.
const WIDEST_COLUMN: usize = 64;

/// Writes aligned columns. A heading that starts with `>` is that of a column aligned to the right.
pub(super) fn write<const N: usize>(
    out: &mut impl Write,
    headings: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> std::io::Result<()> {
    // The widths depend on all rows. A string for each cell would take several times the room of the text.
    let mut text = String::new();
    let mut lengths: Vec<[usize; N]> = Vec::new();
    let mut widths = [0; N];
    for row in std::iter::once(headings.map(|heading| heading.trim_start_matches('>').into())).chain(rows) {
        for (cell, width) in row.iter().zip(&mut widths) {
            *width = cell.chars().count().min(WIDEST_COLUMN).max(*width);
            text += cell;
        }
        lengths.push(row.map(|cell| cell.len()));
    }
    let mut rest = text.as_str();
    for row in lengths {
        let cells = row.into_iter().zip(widths).zip(headings).map(|((length, width), heading)| {
            let (cell, later) = rest.split_at(length);
            rest = later;
            if heading.starts_with('>') { format!("{cell:>width$}") } else { format!("{cell:width$}") }
        });
        writeln!(out, "{}", cells.collect::<Vec<_>>().join("  ").trim_end())?;
    }
    Ok(())
}
