//! Convolution as a matrix product, whose right factor is read straight from the [phases](crate::phases) of the images.

use pulp::Arch;

use crate::phases::Phases;
use crate::product::{Right, for_each_block};
use crate::tile::add_block;

/// Adds to the planes `results` the convolution of the channels `images` with `filters`, all of one group.
pub fn convolve(phases: &Phases, images: &[f32], filters: &[f32], results: &mut [f32]) {
    let channels = images.len() / phases.image;
    let mut spread = Vec::new();
    if !phases.is_plain() {
        Arch::new().dispatch(
            #[inline(always)]
            || {
                spread.reserve_exact(channels * phases.size);
                for (channel, image) in images.chunks_exact(phases.image).enumerate() {
                    spread.resize((channel + 1) * phases.size, 0.0);
                    phases.spread(image, &mut spread[channel * phases.size..]);
                }
            },
        );
    }
    let layouts = if spread.is_empty() { images } else { &spread }.chunks_exact(phases.size);
    let rows: Vec<&[f32]> = layouts.flat_map(|layout| phases.taps.iter().map(move |&tap| &layout[tap..])).collect();
    let filters: Vec<&[f32]> = filters.chunks_exact(rows.len().max(1)).collect();
    let planes = results.chunks_exact_mut(phases.places).collect();
    let places_before = |column| phases.places_before(column);
    for_each_block(&filters, phases.columns, planes, &places_before, &|filters, columns, planes| {
        if phases.columns == phases.places {
            return add_block(filters, Right::Rows(&rows), columns, planes);
        }
        let mut sums = vec![0.0; filters.len() * columns.len()];
        let mut sum_rows: Vec<&mut [f32]> = sums.chunks_exact_mut(columns.len()).collect();
        add_block(filters, Right::Rows(&rows), columns.clone(), &mut sum_rows);
        let runs = phases.runs(columns);
        for (plane, sums) in planes.iter_mut().zip(sum_rows) {
            let mut place = 0;
            for run in &runs {
                plane[place..].iter_mut().zip(&sums[run.clone()]).for_each(|(result, sum)| *result += sum);
                place += run.len();
            }
        }
    });
}
