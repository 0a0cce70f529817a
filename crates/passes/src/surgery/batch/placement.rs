//! Where a Reshape puts the batch.

/// The axis of `shape` that holds a batch of `size`, if `outer` elements lie outside the batch in row-major order; and
/// how many of those are in that axis.
pub(super) fn place(shape: &[i64], outer: i64, size: i64) -> Option<(usize, i64)> {
    let (mut before, mut candidates) = (1i64, Vec::new());
    for (axis, &extent) in shape.iter().enumerate() {
        if outer.checked_rem(before)? == 0 && extent.checked_rem((outer / before).checked_mul(size)?)? == 0 {
            candidates.push((axis, outer / before));
        }
        before = before.checked_mul(extent)?;
    }
    // A batch of 1 fits on both sides of a border. It most likely has an axis of its own; if not, it leads one, as in
    // batch * heads, but never the features, as in [tokens * batch, features].
    candidates.into_iter().min_by_key(|&(axis, within)| (shape[axis] != size, axis + 1 == shape.len(), within))
}

#[cfg(test)]
mod tests {
    use super::place;

    #[test]
    fn the_batch_keeps_its_place_among_the_elements() {
        assert_eq!(place(&[1, 1, 512], 1, 1), Some((0, 1)));
        assert_eq!(place(&[197, 1, 768], 197, 1), Some((1, 1)));
        assert_eq!(place(&[197, 12, 64], 197, 1), Some((1, 1)));
        assert_eq!(place(&[197, 768], 197, 1), Some((0, 197)));
        assert_eq!(place(&[2, 8], 2, 4), Some((1, 1)));
        assert_eq!(place(&[2, 6], 1, 4), None);
        assert_eq!(place(&[0, 6], 1, 4), None);
    }
}
