//! Figures as people read them.

use surgec_analysis::Figure;

/// `1,234,567`.
pub(super) fn grouped(number: impl Into<i128>) -> String {
    let mut digits = number.into().to_string();
    let sign = usize::from(digits.starts_with('-'));
    (sign + 1..digits.len().saturating_sub(2)).rev().step_by(3).for_each(|at| digits.insert(at, ','));
    digits
}

fn scaled(number: f64, step: f64, units: &[&str]) -> String {
    let power = (1..units.len()).take_while(|&power| number >= step.powi(power as i32)).count();
    let decimals = if power == 0 { 0 } else { 2 };
    format!("{:.decimals$} {}", number / step.powi(power as i32), units[power]).trim_end().into()
}

/// `1.81 G`.
pub(super) fn count(number: f64) -> String {
    scaled(number, 1e3, &["", "k", "M", "G", "T", "P", "E"])
}

/// `6.12 MiB`.
pub(crate) fn bytes(number: f64) -> String {
    scaled(number, 1024.0, &["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"])
}

/// `1.25 ms`.
pub(super) fn time(seconds: f64) -> String {
    scaled(seconds * 1e9, 1e3, &["ns", "us", "ms", "s"])
}

pub(super) fn percent(share: Option<f64>) -> String {
    share.map_or_else(String::new, |share| format!("{:.1}%", 100.0 * share))
}

/// A figure in full, except for the cause of an unknown one.
pub(super) fn exact(figure: &Figure) -> String {
    match figure {
        Figure::Number(number) => grouped(*number),
        Figure::Formula(formula) => formula.to_string(),
        _ => "unknown".into(),
    }
}

/// A figure for a narrow column.
pub(super) fn brief(figure: &Figure, unit: fn(f64) -> String) -> String {
    figure.as_number().map_or_else(|| clipped(&exact(figure), 28), |number| unit(number as f64))
}

/// A figure for a line of its own, with `name` as the unit of its exact value.
pub(super) fn spelled(figure: &Figure, name: &str, unit: fn(f64) -> String) -> String {
    match figure {
        Figure::Number(number @ 1024..) => format!("{}{name} ({})", grouped(*number), unit(*number as f64)),
        _ if figure.is_long() => "a long formula, which a --report has in full".into(),
        Figure::Number(_) | Figure::Formula(_) => exact(figure) + name,
        _ => figure.to_string(),
    }
}

/// Text of at most `width` characters. The middle goes, since exporters' names differ at both ends.
pub(super) fn clipped(text: &str, width: usize) -> String {
    let (length, head) = (text.chars().count(), width / 3);
    if length <= width {
        return text.into();
    }
    text.chars().take(head).chain("...".chars()).chain(text.chars().skip(length + head + 3 - width)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_grouped_and_scaled() {
        assert_eq!(
            [0, 999, 1000, -123_456, 1_814_073_344].map(grouped),
            ["0", "999", "1,000", "-123,456", "1,814,073,344"]
        );
        assert_eq!(
            [count(999.0), count(1.814e9), bytes(1536.0), time(0.00125)],
            ["999", "1.81 G", "1.50 KiB", "1.25 ms"]
        );
        assert_eq!(clipped("/layer1/block/conv/Conv", 15), "/laye...nv/Conv");
    }
}
