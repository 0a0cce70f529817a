//! Inputs to run a model on: the user's own, completed by seeded ones that the graph accepts.

mod data;
mod integers;
mod sizes;

use rustc_hash::FxHashMap;
use surgec_ir::{Dim, Module, Symbol, Text};
use thiserror::Error;

use self::data::{conform, nudged, random};
use crate::fact::{Container, Datum};
use crate::infer::Facts;
use crate::interpreter::RunError;
use crate::operator::{Budget, OpError, Operators};
use crate::suggest::did_you_mean;
use crate::view::View;

/// No generated tensor has more elements than this.
const MAX_ELEMENTS: usize = 1 << 28;
/// A size that is merely tried gives no tensor more elements than this.
const MAX_TRIED_ELEMENTS: usize = 1 << 24;

/// Data by the name of an input or output.
pub type Feed = Vec<(Text, Datum)>;

/// Why a model could not be run on any sample.
#[derive(Debug, Error)]
#[error("{0}")]
pub struct SampleError(String);

/// What the user says about the inputs. Whatever is left open is generated.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Sampler {
    /// Sets of inputs, each of which may be partial. Each gives one sample.
    pub given: Vec<Feed>,
    /// Shapes of inputs.
    pub shapes: Vec<(String, Vec<i64>)>,
    /// Sizes of named dims.
    pub dims: Vec<(String, i64)>,
    pub seed: u64,
}

/// One way to fill in what is open.
#[derive(Clone, Copy)]
struct Attempt {
    /// Tells the samples of one model apart.
    variant: usize,
    scale: sizes::Scale,
    /// Floats in (0, 1] and integers 1, for a model that takes logarithms or divides.
    positive: bool,
}

impl Sampler {
    /// Finds up to `count` samples that `run` succeeds on, or one for each given set, and gives them with its results.
    /// Each dynamic dim has another size in each sample, as far as the model allows.
    pub fn draw<T>(
        &self,
        module: &Module,
        operators: &Operators,
        count: usize,
        mut run: impl FnMut(&Feed) -> Result<T, RunError>,
    ) -> Result<Vec<(Feed, T)>, SampleError> {
        let facts = Facts::infer(module, operators);
        let view = View::new(module, &facts, operators);
        let (mut samples, mut failure, none) = (Vec::new(), None, Feed::new());
        for variant in 0..if self.given.is_empty() { count } else { self.given.len() } {
            let given = self.given.get(variant).unwrap_or(&none);
            let (bound, found, mut tried) = (self.bind(view, given)?, samples.len(), Vec::new());
            for (scale, positive) in sizes::ladder(variant).flat_map(|scale| [(scale, false), (scale, true)]) {
                let Some(sizes) = sizes::choose(view, &bound, variant, scale) else { continue };
                let Some(feed) = self.feed(view, given, &sizes, Attempt { variant, scale, positive })? else {
                    continue;
                };
                let layout = (positive, describe(&feed));
                if tried.contains(&layout) || samples.iter().any(|(earlier, _)| *earlier == feed) {
                    continue;
                }
                match run(&feed) {
                    Ok(result) => samples.push((feed, result)),
                    Err(error) if matches!(error.cause, OpError::Unsupported(_)) => {
                        return Err(SampleError(error.to_string()));
                    }
                    Err(error) => drop(failure.get_or_insert(format!("on {}: {error}", layout.1))),
                }
                tried.push(layout);
                if samples.len() > found {
                    break;
                }
            }
            if samples.len() == found && (samples.is_empty() || !self.given.is_empty()) {
                let cause = failure.unwrap_or_else(|| "no sizes fit the inputs".into());
                return Err(SampleError(format!("the model ran on none of the inputs that were tried; {cause}")));
            }
        }
        Ok(samples)
    }

    fn shape_of(&self, name: &Text) -> Option<Vec<usize>> {
        let (_, shape) = self.shapes.iter().find(|(own, _)| name == own.as_str())?;
        Some(shape.iter().map(|&size| size as usize).collect())
    }

    /// The sizes that the user's words and data fix.
    fn bind(&self, view: View, given: &Feed) -> Result<FxHashMap<Symbol, i64>, SampleError> {
        let module = view.module();
        let inputs = module[module.main()].inputs();
        let names = || inputs.iter().map(|input| module[input.value].name().to_str());
        let mentioned =
            given.iter().map(|(name, _)| name.to_str()).chain(self.shapes.iter().map(|(name, _)| name.into()));
        if let Some(wrong) = mentioned.into_iter().find(|name| names().all(|known| known != *name)) {
            return Err(SampleError(format!(
                "there is no input `{}`{}",
                wrong.escape_debug(),
                did_you_mean(&wrong, names())
            )));
        }
        let (mut bound, mut dim_names) = (FxHashMap::default(), Vec::new());
        for input in inputs {
            let (name, dims) = (module[input.value].name(), view.value(input.value).shape().unwrap_or_default());
            let data = given.iter().find(|(own, _)| own == name).and_then(|(_, datum)| datum.as_array());
            let shape = data.map(|array| array.shape().to_vec()).or_else(|| self.shape_of(name)).unwrap_or_default();
            bound.extend(dims.iter().zip(shape).filter_map(|(dim, size)| Some((dim.as_symbol()?, size as i64))));
            for (dim, declared) in
                dims.iter().zip(module[input.value].declared().and_then(|ty| ty.shape()).unwrap_or_default())
            {
                let surgec_ir::Extent::Named(spelled) = &declared.extent else { continue };
                let size = self.dims.iter().find(|(own, _)| spelled == own.as_str()).map(|(_, size)| *size);
                bound.extend(dim.as_symbol().zip(size));
                dim_names.push(spelled.to_str());
            }
        }
        match self.dims.iter().find(|(name, _)| !dim_names.contains(&name.into())) {
            Some((wrong, _)) => {
                Err(SampleError(format!("no input has a dim `{wrong}`{}", did_you_mean(wrong, &dim_names))))
            }
            None => Ok(bound),
        }
    }

    /// `None` if these sizes give no usable shapes.
    fn feed(
        &self,
        view: View,
        given: &Feed,
        sizes: &FxHashMap<Symbol, i64>,
        attempt: Attempt,
    ) -> Result<Option<Feed>, SampleError> {
        let module = view.module();
        let mut rng = fastrand::Rng::with_seed(self.seed.wrapping_mul(1009).wrapping_add(attempt.variant as u64));
        let mut feed = Feed::new();
        for input in module[module.main()].inputs() {
            let (name, fact) = (module[input.value].name(), &view.facts()[input.value]);
            let wrong = |cause: &str| SampleError(format!("the input `{name}` {cause}"));
            let datum = match given.iter().find(|(own, _)| own == name) {
                Some((_, datum)) => Some(conform(datum, fact).map_err(|cause| wrong(&cause))?),
                None if input.default.is_some() => {
                    let overrides = attempt.variant % 2 == 1 && !attempt.positive;
                    input.default.as_ref().filter(|_| overrides).and_then(nudged).map(Datum::from)
                }
                None => {
                    let item = match fact.container() {
                        Some(Container::Sequence { item, .. } | Container::Optional { item, .. }) => item,
                        _ => fact,
                    };
                    let elem = item.elem().ok_or_else(|| wrong("has no tensor type"))?;
                    let size = |dim: &Dim| match dim.is_known() {
                        true => usize::try_from(dim.evaluate(&|symbol| sizes.get(&symbol).copied())?).ok(),
                        false => Some(2 + attempt.variant),
                    };
                    let shape =
                        self.shape_of(name).map(Some).or_else(|| Some(item.shape()?.iter().map(size).collect()));
                    let Some(shape) = shape.ok_or_else(|| wrong("has no declared rank, so give its shape"))? else {
                        return Ok(None);
                    };
                    let is_open = self.shape_of(name).is_none() && item.sizes().is_none();
                    let limit = if is_open && !attempt.scale.is_first() { MAX_TRIED_ELEMENTS } else { MAX_ELEMENTS };
                    if Budget::new(limit, 0).admit(&shape).is_err() {
                        return if is_open {
                            Ok(None)
                        } else {
                            Err(wrong(&format!("is too large to generate: {shape:?}")))
                        };
                    }
                    let range = integers::range(view.value(input.value), sizes, attempt.variant, attempt.positive);
                    let mut draw = || {
                        random(elem, &shape, range.clone(), attempt.positive, &mut rng).map_err(|cause| wrong(&cause))
                    };
                    let is_sequence = matches!(fact.container(), Some(Container::Sequence { .. }));
                    Some(if is_sequence { Datum::Sequence(vec![draw()?, draw()?]) } else { draw()?.into() })
                }
            };
            feed.extend(datum.map(|datum| (name.clone(), datum)));
        }
        Ok(Some(feed))
    }
}

/// The inputs' names and shapes, for messages.
pub fn describe(feed: &Feed) -> String {
    let each = feed.iter().take(8).map(|(name, datum)| match datum.as_array() {
        Some(array) => format!("{name}{:?}", array.shape()),
        None => name.to_string(),
    });
    let text = each.collect::<Vec<_>>().join(", ") + if feed.len() > 8 { ", ..." } else { "" };
    if text.is_empty() { "no inputs".into() } else { text }
}
