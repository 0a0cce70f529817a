//! The user's data, fitted to the model's inputs.

use rustc_hash::FxHashMap;
use surgec_ir::{Array, Text};

use super::{SampleError, Stream};
use crate::evaluate::session::Feed;
use crate::fact::{Datum, Fact};
use crate::suggest::did_you_mean;
use crate::view::View;

/// The data for one input: one datum, or an array whose first axis holds several.
enum Rows {
    One(Datum),
    Several { array: Array, count: usize, shape: Vec<usize> },
}

/// The samples in a stream of data, each in the types and shapes of the inputs.
pub(super) fn fitted(view: View<'_>, stream: Stream) -> impl Iterator<Item = Result<Feed, SampleError>> {
    let module = view.module();
    let inputs = module[module.main()].inputs().iter();
    let facts: FxHashMap<&Text, &Fact> =
        inputs.map(|input| (module[input.value].name(), &view.facts()[input.value])).collect();
    stream.flat_map(move |feed| -> Box<dyn Iterator<Item = _>> {
        match feed.and_then(|feed| split(view, &facts, feed)) {
            Ok(samples) => Box::new(samples),
            Err(error) => Box::new(std::iter::once(Err(error))),
        }
    })
}

pub(super) fn unknown_input(view: View, name: &str) -> SampleError {
    let module = view.module();
    let names = module[module.main()].inputs().iter().map(|input| module[input.value].name().to_str());
    SampleError(format!("there is no input `{}`{}", name.escape_debug(), did_you_mean(name, names)))
}

fn split(
    view: View,
    facts: &FxHashMap<&Text, &Fact>,
    feed: Feed,
) -> Result<impl Iterator<Item = Result<Feed, SampleError>> + use<>, SampleError> {
    if feed.is_empty() && !facts.is_empty() {
        return Err(SampleError("a given sample holds no tensor".into()));
    }
    let mut inputs = Vec::new();
    let mut several: Option<(Text, usize)> = None;
    for (name, datum) in feed {
        let fact = facts.get(&name).ok_or_else(|| unknown_input(view, &name.to_str()))?;
        let rows = fit(datum, fact).map_err(|cause| SampleError(format!("the input `{name}` {cause}")))?;
        if let Rows::Several { count, .. } = rows {
            let (first, first_count) = several.get_or_insert((name.clone(), count));
            if *first_count != count {
                return Err(SampleError(format!("`{first}` is given {first_count} samples, but `{name}` {count}")));
            }
        }
        inputs.push((name, rows));
    }
    let count = several.map_or(1, |(_, count)| count);
    Ok((0..count).map(move |index| inputs.iter().map(|(name, rows)| Ok((name.clone(), rows.get(index)?))).collect()))
}

impl Rows {
    fn get(&self, index: usize) -> Result<Datum, SampleError> {
        match self {
            Self::One(datum) => Ok(datum.clone()),
            Self::Several { array, count, shape } => {
                let rows = array.shape()[0] / count;
                let sample = array.sliced(0, index * rows..(index + 1) * rows).and_then(|rows| rows.reshaped(shape));
                sample.map(Datum::from).map_err(|cause| SampleError(cause.to_string()))
            }
        }
    }
}

fn fit(datum: Datum, fact: &Fact) -> Result<Rows, String> {
    let Some(array) = datum.as_array().filter(|_| fact.container().is_none()) else { return Ok(Rows::One(datum)) };
    let mismatch = || format!("is {fact}, but was given {}{:?}", array.elem(), array.shape());
    let cast = array.cast(fact.elem().unwrap_or(array.elem())).map_err(|_| mismatch())?;
    let keeps_values =
        cast.elem().is_float() || cast.elem() == array.elem() || cast.values::<f64>().ok() == array.values().ok();
    let (count, shape) = layout(array.shape(), fact).filter(|_| keeps_values).ok_or_else(mismatch)?;
    if count > 1 {
        return Ok(Rows::Several { array: cast, count, shape });
    }
    cast.reshaped(&shape).map(|array| Rows::One(array.into())).map_err(|_| mismatch())
}

/// How many samples an array of this shape holds, and the shape of each.
fn layout(given: &[usize], fact: &Fact) -> Option<(usize, Vec<usize>)> {
    let fits = |shape: &[usize]| {
        !fact.contradicts(&Fact::tensor(None, shape.iter().map(|&size| size.into()).collect::<Vec<_>>()))
    };
    if fits(given) {
        return Some((1, given.to_vec()));
    }
    let is_flat_list =
        |sizes: &Vec<usize>| given.len() <= 1 && given.iter().product::<usize>() == sizes.iter().product::<usize>();
    if let Some(sizes) = fact.sizes().filter(is_flat_list) {
        return Some((1, sizes));
    }
    // A list of numbers that is too long is more likely a slip than many samples.
    let (&rows, rest) = given.split_first().filter(|(rows, _)| **rows > 0 && given.len() > 1)?;
    if fits(rest) {
        return Some((rows, rest.to_vec()));
    }
    let batch = fact.shape()?.first()?.as_size().filter(|&batch| batch > 0 && rows.is_multiple_of(batch));
    if let Some(one_batch) = batch.map(|batch| [&[batch], rest].concat()).filter(|shape| fits(shape)) {
        return Some((rows / one_batch[0], one_batch));
    }
    let with_batch_axis = [&[1], given].concat();
    fits(&with_batch_axis).then_some((1, with_batch_axis))
}
