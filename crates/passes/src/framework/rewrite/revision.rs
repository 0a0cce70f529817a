//! Names for tensors whose values a rewrite has changed. A name that survives always means the same values.

use surgec_ir::Text;

const MARK: &[u8] = b"_rev";

/// `w` becomes `w_rev1`, and that `w_rev2`. A nameless tensor stays so.
pub(super) fn revised(name: &Text) -> Text {
    let name = name.as_bytes();
    if name.is_empty() {
        return Text::default();
    }
    let digits = name.iter().rev().take_while(|byte| byte.is_ascii_digit()).count();
    let (head, tail) = name.split_at(name.len() - digits);
    let earlier = head.strip_suffix(MARK).zip(String::from_utf8_lossy(tail).parse::<u32>().ok());
    let (stem, number) = earlier.unwrap_or((name, 0));
    Text::from(&[stem, MARK, (u64::from(number) + 1).to_string().as_bytes()].concat()[..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn revisions_count_up() {
        let cases = [("w", "w_rev1"), ("w_rev9", "w_rev10"), ("fc1", "fc1_rev1"), ("a_rev", "a_rev_rev1"), ("", "")];
        for (old, new) in cases {
            assert_eq!(revised(&old.into()), new);
        }
    }
}
