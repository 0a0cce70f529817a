//! Sizes and numbers as a refusal says them.

use std::sync::LazyLock;

use regex_lite::Regex;

/// How a symbol that inference has generated is displayed. Its number means nothing to the user.
static GENERATED: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\b_[de]\d+_\d+\b").expect("the pattern is valid"));

/// The text with `?` for each formula that holds a generated symbol. Names in backquotes stay as they are.
pub(crate) fn without_generated_sizes(text: &str) -> String {
    let mut plain = String::new();
    let mut rest = text;
    while let Some(first) = rest.chars().next() {
        let length = match first {
            '`' => rest[1..].find('`').map_or(rest.len(), |end| end + 2),
            _ => formula_length(rest).max(first.len_utf8()),
        };
        let (piece, after) = rest.split_at(length);
        plain += if first != '`' && piece.contains('_') && GENERATED.is_match(piece) { "?" } else { piece };
        rest = after;
    }
    plain
}

/// The length of the word or formula that the text starts with.
fn formula_length(text: &str) -> usize {
    let bytes = text.as_bytes();
    let mut depth = 0;
    let mut at = 0;
    while let Some(&byte) = bytes.get(at) {
        match byte {
            b'(' => depth += 1,
            b')' if depth > 0 => depth -= 1,
            b' ' if at > 0 && matches!(bytes.get(at + 1..at + 3), Some(b"+ " | b"- ")) => at += 2,
            b' ' | b',' if depth > 0 => {}
            b'_' | b'*' | b'/' | b'-' => {}
            _ if byte.is_ascii_alphanumeric() => {}
            _ => break,
        }
        at += 1;
    }
    at
}

/// A number in few digits: as single precision if it is that, and with an exponent if it is very small or large.
pub(super) fn short_number(number: f64) -> String {
    let single = number as f32;
    let is_single = f64::from(single) == number && number.fract() != 0.0;
    match (number == 0.0 || (1e-4..1e19).contains(&number.abs()), is_single) {
        (true, true) => single.to_string(),
        (true, false) => number.to_string(),
        (false, _) if f64::from(single) == number => format!("{single:e}"),
        (false, _) => format!("{number:e}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_formulas_of_generated_symbols_are_hidden() {
        let text = "`_d1_0` is float[2*n + 1, max((_d2384_0 + 1)//2, 1) - 3, 4] and _e7_1, not né";
        assert_eq!(without_generated_sizes(text), "`_d1_0` is float[2*n + 1, ?, 4] and ?, not né");
    }

    #[test]
    fn numbers_are_short() {
        let numbers = [1e-45, f64::from(-0.2f32), 3840.0, 0.0, f64::from(f32::MAX)];
        assert_eq!(numbers.map(short_number), ["1e-45", "-0.2", "3840", "0", "3.4028235e38"]);
    }
}
