//! Makes the inputs of one attempt.

use std::cell::OnceCell;

use rustc_hash::FxHashMap;
use surgec_ir::{Dim, Extent, Input, Text};

use super::elements::{Elements, nudged};
use super::given::unknown_input;
use super::wishes::{Attempt, wishes};
use super::{SampleError, Samples, roles};
use crate::evaluate::session::{Feed, Session};
use crate::fact::{Container, Datum, Fact};
use crate::kv_cache::{CacheEntry, cache_entries};
use crate::operator::Budget;
use crate::sizes::{SizeSolver, Sizes};
use crate::suggest::did_you_mean;
use crate::view::View;

/// No generated tensor has more elements than this.
const MAX_ELEMENTS: usize = 1 << 28;
/// A size that is merely tried gives no tensor more elements than this.
const MAX_TRIED_ELEMENTS: usize = 1 << 24;

pub(super) struct Generator<'a> {
    pub(super) samples: &'a Samples,
    pub(super) session: &'a Session<'a>,
    view: View<'a>,
    solver: OnceCell<SizeSolver<'a>>,
    cache: Vec<CacheEntry>,
}

fn value_at(dim: Dim, sizes: &Sizes) -> Option<usize> {
    usize::try_from(dim.evaluate(&|symbol| sizes.get(&symbol).copied())?).ok()
}

impl<'a> Generator<'a> {
    pub(super) fn new(samples: &'a Samples, session: &'a Session<'a>, view: View<'a>) -> Self {
        Self { samples, session, view, solver: OnceCell::new(), cache: cache_entries(view) }
    }

    fn inputs(&self) -> &'a [Input] {
        let module = self.view.module();
        module[module.main()].inputs()
    }

    fn name(&self, input: &Input) -> &'a Text {
        self.view.module()[input.value].name()
    }

    /// Whether a sample leaves nothing to generate.
    pub(super) fn is_complete(&self, given: &Feed) -> bool {
        let names: rustc_hash::FxHashSet<&Text> = given.iter().map(|(name, _)| name).collect();
        self.inputs().iter().all(|input| input.default.is_some() || names.contains(self.name(input)))
    }

    fn asked_shape(&self, name: &Text) -> Option<Vec<usize>> {
        let (_, shape) = self.samples.shapes.iter().find(|(own, _)| name == own.as_str())?;
        Some(shape.iter().map(|&size| size as usize).collect())
    }

    /// The sizes that the user's words and data fix.
    pub(super) fn fixed_sizes(&self, given: &Feed) -> Result<Sizes, SampleError> {
        let is_input = |name: &str| self.inputs().iter().any(|input| self.name(input) == name);
        if let Some((wrong, _)) = self.samples.shapes.iter().find(|(name, _)| !is_input(name)) {
            return Err(unknown_input(self.view, wrong));
        }
        let given: FxHashMap<&Text, &Datum> = given.iter().map(|(name, datum)| (name, datum)).collect();
        let mut fixed = Sizes::default();
        let mut dim_names = Vec::new();
        for input in self.inputs() {
            let dims = self.view.value(input.value).shape().unwrap_or_default();
            let data = given.get(self.name(input)).and_then(|datum| datum.as_array());
            let shape = data.map(|array| array.shape().to_vec()).or_else(|| self.asked_shape(self.name(input)));
            let sizes = dims.iter().zip(shape.unwrap_or_default());
            fixed.extend(sizes.filter_map(|(dim, size)| Some((dim.as_symbol()?, size as i64))));
            let declared = self.view.module()[input.value].declared().and_then(|ty| ty.shape()).unwrap_or_default();
            for (dim, declared) in dims.iter().zip(declared) {
                let Extent::Named(spelled) = &declared.extent else { continue };
                let size = self.samples.dims.iter().find(|(own, _)| spelled == own.as_str()).map(|(_, size)| *size);
                fixed.extend(dim.as_symbol().zip(size));
                dim_names.push(spelled.to_str());
            }
        }
        match self.samples.dims.iter().find(|(name, _)| !dim_names.contains(&name.into())) {
            Some((wrong, _)) => {
                Err(SampleError(format!("no input has a dim `{wrong}`{}", did_you_mean(wrong, &dim_names))))
            }
            None => Ok(fixed),
        }
    }

    /// If the solver finds no sizes, the wished ones are tried, so that the run can say what is wrong with them.
    fn solve(&self, fixed: &Sizes, mut wished: Sizes) -> Sizes {
        let solver = || self.solver.get_or_init(|| SizeSolver::new(self.view));
        let solved = if wished.is_empty() { None } else { solver().solve(fixed, &wished) };
        wished.extend(fixed);
        solved.unwrap_or(wished)
    }

    /// `given` with the other inputs generated, or `None` if this attempt has no usable shapes.
    pub(super) fn feed(&self, given: &Feed, fixed: &Sizes, attempt: Attempt) -> Result<Option<Feed>, SampleError> {
        let mut wished = wishes(self.view, fixed, attempt);
        if attempt.stress.is_some() && attempt.variant % 2 == 1 {
            for past in self.cache.iter().filter_map(|entry| entry.past_length.as_symbol()) {
                wished.entry(past).and_modify(|size| *size = 0);
            }
        }
        let sizes = self.solve(fixed, wished);
        let mut feed = self.draw(given, &sizes, attempt)?;
        if let Some(feed) = feed.as_mut().filter(|_| attempt.stress.is_none()) {
            self.fill_cache(feed, given, &sizes, attempt);
        }
        Ok(feed)
    }

    /// Replaces the noise in a decoder's cache by what the model itself leaves there after a prompt of that length.
    /// If the model cannot be run on a prompt, the noise stays.
    fn fill_cache(&self, feed: &mut Feed, given: &Feed, sizes: &Sizes, attempt: Attempt) -> Option<()> {
        let first = self.cache.first()?;
        let length = value_at(first.past_length, sizes).filter(|&length| length > 0)?;
        let fixed =
            Sizes::from_iter([(first.past_length.as_symbol()?, 0), (first.new_length.as_symbol()?, length as i64)]);
        let mut wished = sizes.clone();
        wished.retain(|symbol, _| !fixed.contains_key(symbol));
        let prompt = self.draw(&Feed::new(), &self.solve(&fixed, wished), attempt).ok()??;
        let outputs = self.session.observe(&prompt, self.samples.seed, &mut ()).ok()?;
        let shape = |datum: &Datum| datum.as_array().map(|array| (array.elem(), array.shape().to_vec()));
        for entry in &self.cache {
            let name = self.view.module()[entry.past].name();
            let is_generated = given.iter().all(|(own, _)| own != name);
            let (_, present) = outputs.get(entry.present)?;
            let (_, past) = feed.iter_mut().find(|(own, _)| own == name)?;
            if is_generated && shape(past) == shape(present) {
                *past = present.clone();
            }
        }
        Some(())
    }

    fn draw(&self, given: &Feed, sizes: &Sizes, attempt: Attempt) -> Result<Option<Feed>, SampleError> {
        let given: FxHashMap<&Text, &Datum> = given.iter().map(|(name, datum)| (name, datum)).collect();
        let mut elements = Elements {
            attempt,
            sizes,
            past: self.cache.first().and_then(|entry| value_at(entry.past_length, sizes)).unwrap_or(0),
            rng: fastrand::Rng::with_seed(self.samples.seed.wrapping_mul(1009).wrapping_add(attempt.variant as u64)),
        };
        let overrides_defaults = given.is_empty() && attempt.variant % 2 == 1 && !attempt.is_positive;
        let mut feed = Feed::new();
        for input in self.inputs() {
            let name = self.name(input);
            let datum = match (given.get(name), &input.default) {
                (Some(&datum), _) => Some(datum.clone()),
                (None, Some(default)) => overrides_defaults.then(|| nudged(default)).flatten().map(Datum::from),
                (None, None) => {
                    let drawn = self.draw_input(input, &mut elements);
                    match drawn.map_err(|cause| SampleError(format!("the input `{name}` {cause}")))? {
                        None => return Ok(None),
                        datum => datum,
                    }
                }
            };
            feed.extend(datum.map(|datum| (name.clone(), datum)));
        }
        Ok(Some(feed))
    }

    fn draw_input(&self, input: &Input, elements: &mut Elements) -> Result<Option<Datum>, String> {
        let fact = &self.view.facts()[input.value];
        let item = match fact.container() {
            Some(Container::Sequence { item, .. } | Container::Optional { item, .. }) => item,
            _ => fact,
        };
        let elem = item.elem().ok_or("has no tensor type")?;
        let Some(shape) = self.shape(input, item, elements)? else { return Ok(None) };
        let role = roles::of(self.view.value(input.value));
        let mut draw = || elements.draw(elem, &shape, &role).map_err(|cause| format!("cannot be generated: {cause}"));
        let is_sequence = matches!(fact.container(), Some(Container::Sequence { .. }));
        Ok(Some(if is_sequence { Datum::Sequence(vec![draw()?, draw()?]) } else { draw()?.into() }))
    }

    /// `None` if the sizes give the input no shape, or one that is too large to try.
    fn shape(&self, input: &Input, item: &Fact, elements: &Elements) -> Result<Option<Vec<usize>>, String> {
        if let Some(shape) = self.asked_shape(self.name(input)).or_else(|| item.sizes()) {
            let fits = Budget::new(MAX_ELEMENTS, 0).admit(&shape).is_ok();
            return if fits { Ok(Some(shape)) } else { Err(format!("is too large to generate: {shape:?}")) };
        }
        let dims = item.shape().ok_or("has no declared rank, so give its shape")?;
        let size = |&dim: &Dim| match dim.is_known() {
            true => value_at(dim, elements.sizes),
            false => Some(2 + elements.attempt.variant % 3),
        };
        let limit = if elements.attempt.scale.is_smallest() { MAX_ELEMENTS } else { MAX_TRIED_ELEMENTS };
        let shape: Option<Vec<usize>> = dims.iter().map(size).collect();
        Ok(shape.filter(|shape| Budget::new(limit, 0).admit(shape).is_ok()))
    }
}
