//! The least, usual and greatest sizes of dynamic dims: the user's, or guesses that the model is proven to run on.

use std::collections::BTreeMap;

use anyhow::{Context, ensure};
use rustc_hash::FxHashSet;
use surgec_analysis::{Refusal, RefusalKind, SizeSolver, Sizes, Target, View, did_you_mean, is_anonymous_dim};
use surgec_ir::{Dim, Extent, Symbol, Text};

use super::engine::{Engine, EngineInput};

/// The least, the usual and the greatest.
pub(super) type Points = [i64; 3];

const POINTS: [&str; 3] = ["least", "usual", "greatest"];
/// For the first axis of an input that has several.
const BATCH: Points = [1, 1, 8];
const LENGTH: Points = [1, 256, 1024];
/// A prompt has no past.
const CACHE: Points = [0, 256, 1024];
/// For a size that depends on the data.
const OF_DATA: Points = [0, 256, 4096];
/// After this many halvings, each guess is 1.
const HALVINGS: u32 = 12;
/// Many of TensorRT's layers count elements in an int32.
const MOST_ELEMENTS: i64 = i32::MAX as i64;

#[derive(Default)]
pub(super) struct Profile {
    points: [Sizes; 3],
    /// Each dynamic dim of the engines' inputs, under the name by which the user can give its sizes.
    pub(super) named: Vec<(String, Dim)>,
    /// Whether any size is not the user's.
    pub(super) is_guessed: bool,
    /// Why guesses were made smaller.
    pub(super) held_down: Option<String>,
    /// A tensor that is too large for some layers, and that no smaller guess avoids.
    pub(super) too_large: Option<String>,
    /// Why the engines cannot be built for the user's sizes, or for any.
    pub(super) obstacles: Vec<Refusal>,
}

impl Profile {
    /// `given` has the user's sizes by name.
    pub(super) fn new(
        view: View,
        target: &Target,
        engines: &[Engine],
        given: &BTreeMap<String, [u32; 3]>,
    ) -> anyhow::Result<Self> {
        let inputs = || engines.iter().flat_map(|engine| &engine.inputs);
        let mut profile = Self { named: named_dims(inputs()), ..Self::default() };
        let given: Vec<(Dim, Points)> = given
            .iter()
            .map(|(name, sizes)| {
                let shown = name.escape_debug();
                let dim = find_dim(view, inputs(), name).filter(|dim| dim.as_int().is_none()).with_context(|| {
                    let hint = did_you_mean(name, profile.named.iter().map(|(own, _)| own));
                    format!("`sizes`: no input has a free dim `{shown}`{hint}")
                })?;
                ensure!(sizes.is_sorted(), "`sizes`: those of `{shown}` must be the least, the usual and the greatest");
                Ok((dim, sizes.map(i64::from)))
            })
            .collect::<anyhow::Result<_>>()?;
        if profile.named.is_empty() {
            return Ok(profile);
        }
        let solver = SizeSolver::new(view);
        let guesses = guesses(view, &solver, &profile.named);
        let derived: Vec<Dim> = view.facts().named_formulas().into_iter().map(|(own, _)| own).collect();
        profile.is_guessed = guesses.iter().any(|&(symbol, _)| {
            !given.iter().map(|(dim, _)| dim).chain(&derived).any(|dim| dim.as_symbol() == Some(symbol))
        });
        let chooser = Chooser { view, target, engines, solver, given, guesses };
        for point in 0..POINTS.len() {
            chooser.choose(point, &mut profile);
            if !profile.obstacles.is_empty() {
                break;
            }
        }
        Ok(profile)
    }

    /// A dim of an engine's input at the three points.
    pub(super) fn of(&self, dim: Dim) -> Points {
        [0, 1, 2].map(|point| value(dim, &self.points[point]).unwrap_or(LENGTH[point]))
    }
}

fn value(dim: Dim, sizes: &Sizes) -> Option<i64> {
    dim.evaluate(&|symbol| sizes.get(&symbol).copied())
}

/// The name of an entry of an input's profile, where the model gives it none.
fn positional_name(input: &EngineInput, index: usize) -> String {
    format!("{}[{index}]", input.name.to_str())
}

fn named_dims<'a>(inputs: impl Iterator<Item = &'a EngineInput<'a>>) -> Vec<(String, Dim)> {
    let mut seen = FxHashSet::default();
    let mut named = Vec::new();
    for input in inputs {
        let value = &input.value.view().module()[input.value.id()];
        let declared = value.declared().filter(|_| value.producer().is_none()).and_then(|declared| declared.shape());
        for (index, &dim) in input.profiled.unwrap_or_default().iter().enumerate() {
            let name = match (declared.and_then(|shape| shape.get(index)).map(|own| &own.extent), dim.as_symbol()) {
                (Some(Extent::Named(name)), _) if !is_anonymous_dim(name) => name.to_str().into_owned(),
                (_, Some(Symbol::Named(name))) => name.into(),
                _ => positional_name(input, index),
            };
            named.extend((dim.as_int().is_none() && seen.insert(dim)).then_some((name, dim)));
        }
    }
    named
}

fn find_dim<'a>(view: View, mut inputs: impl Iterator<Item = &'a EngineInput<'a>>, name: &str) -> Option<Dim> {
    let name = name.trim();
    view.facts().input_dim(&Text::from(name)).or_else(|| {
        inputs.find_map(|input| {
            let mut dims = input.profiled?.iter().enumerate();
            dims.find(|&(index, _)| positional_name(input, index) == name).map(|(_, &dim)| dim)
        })
    })
}

/// For each symbol of the model's inputs and of the engines'.
fn guesses(view: View, solver: &SizeSolver, named: &[(String, Dim)]) -> Vec<(Symbol, Points)> {
    let module = view.module();
    let inputs: FxHashSet<_> = module[module.main()].inputs().iter().map(|input| input.value).collect();
    let shapes = inputs.iter().filter_map(|&input| view.value(input).shape());
    let batches: FxHashSet<Symbol> =
        shapes.filter(|shape| shape.len() > 1).flat_map(|shape| shape[0].symbols()).copied().collect();
    let caches = solver.cache_lengths();
    let guess = |symbol: Symbol| match symbol.source() {
        _ if caches.contains(&symbol) => CACHE,
        _ if batches.contains(&symbol) => BATCH,
        Some(source) if !inputs.contains(&source) => OF_DATA,
        _ => LENGTH,
    };
    let mut seen = FxHashSet::default();
    let symbols = solver.symbols().iter().chain(named.iter().flat_map(|(_, dim)| dim.symbols()));
    symbols.filter(|&&symbol| seen.insert(symbol)).map(|&symbol| (symbol, guess(symbol))).collect()
}

struct Chooser<'a> {
    view: View<'a>,
    target: &'a Target,
    engines: &'a [Engine<'a>],
    solver: SizeSolver<'a>,
    given: Vec<(Dim, Points)>,
    guesses: Vec<(Symbol, Points)>,
}

impl Chooser<'_> {
    /// Sets one point of the profile, given those below it. Guesses are halved until the target's limits hold.
    fn choose(&self, point: usize, profile: &mut Profile) {
        let below = point.checked_sub(1).map(|below| profile.points[below].clone());
        let mut fixed = Sizes::default();
        let mut at_least_zero = Vec::new();
        for &(dim, sizes) in &self.given {
            match dim.as_symbol() {
                Some(symbol) if *fixed.entry(symbol).or_insert(sizes[point]) == sizes[point] => {}
                _ => at_least_zero.extend([dim - sizes[point], Dim::from(sizes[point]) - dim]),
            }
        }
        let risen = |&(_, dim): &(String, Dim)| Some(dim - value(dim, below.as_ref()?)?);
        at_least_zero.extend(profile.named.iter().filter_map(risen));

        let mut tried = Vec::new();
        let mut outcome = None;
        let mut first_excess = None;
        for halvings in 0..=HALVINGS {
            let wished = self.wished(point, halvings, below.as_ref(), &fixed);
            if tried.contains(&wished) {
                continue;
            }
            tried.push(wished.clone());
            let Some(sizes) = self.solver.solve_within(&fixed, &wished, &at_least_zero) else { continue };
            let (refusals, too_large) = self.excesses(&sizes);
            let describe = |refusal: &Refusal| Some(format!("{}: {}", self.view.node(refusal.node?), refusal.reason));
            let excess = refusals.first().and_then(describe).or(too_large.clone());
            outcome = Some((sizes, refusals, too_large));
            if excess.is_none() {
                profile.held_down = profile.held_down.take().or(first_excess);
                break;
            }
            first_excess = first_excess.or(excess);
        }
        let name = POINTS[point];
        let Some((sizes, refusals, too_large)) = outcome else {
            let mut sizes = tried.swap_remove(0);
            sizes.extend(fixed);
            return profile.obstacles.push(self.failure(name, &sizes));
        };
        let is_forced_empty =
            |(symbol, _): &(Symbol, Points)| !fixed.contains_key(symbol) && sizes.get(symbol) == Some(&0);
        if point == POINTS.len() - 1 && self.guesses.iter().any(is_forced_empty) {
            let reason = "the only sizes that were found leave an input empty; give others in `verdict.sizes`";
            profile.obstacles.push(Refusal::new(None, RefusalKind::Invalid, reason));
        }
        profile.points[point] = sizes;
        profile.too_large = too_large;
        profile.obstacles.extend(refusals.into_iter().map(|Refusal { node, kind, reason, .. }| {
            let split = node.map(|node| format!(", or --set partition.unsupported={}", self.view.node(node).kind()));
            let way_out = format!("give smaller `verdict.sizes`{}", split.unwrap_or_default());
            Refusal::new(node, kind, &format!("at the {name} sizes, {reason}; {way_out}"))
        }));
    }

    fn wished(&self, point: usize, halvings: u32, below: Option<&Sizes>, fixed: &Sizes) -> Sizes {
        let wish = |&(symbol, guess): &(Symbol, Points)| {
            // A batch is small already, so it gives way last.
            let halved = if guess == BATCH && halvings < HALVINGS { guess[point] } else { guess[point] >> halvings };
            let least = below.and_then(|below| below.get(&symbol)).copied().unwrap_or(guess[0]);
            (symbol, halved.max(least))
        };
        self.guesses.iter().filter(|(symbol, _)| !fixed.contains_key(symbol)).map(wish).collect()
    }

    /// What the target refuses only once the sizes are numbers, such as a TopK's K; and a tensor that is too large.
    fn excesses(&self, sizes: &Sizes) -> (Vec<Refusal>, Option<String>) {
        let facts = self.solver.facts_at(sizes);
        let module = self.view.module();
        let sized = View::new(module, &facts, self.view.operators());
        let outer = self.engines.iter().flat_map(|engine| engine.nodes.iter().copied());
        let nodes = outer.flat_map(|node| module[node].bodies().flat_map(|body| module.walk(body)).chain([node]));
        let mut refusals = Vec::new();
        let mut too_large = None;
        for node in nodes.map(|node| sized.node(node)) {
            let has_become_known = |refusal: &Refusal| {
                let input = |index| self.view.node(node.id()).input(index);
                matches!(refusal.kind, RefusalKind::InputValue(index) if input(index).is_some_and(|own| own.constant().is_none()))
            };
            refusals.extend(self.target.own_refusals(node).into_iter().filter(has_become_known));
            let mut dynamic = node.outputs().filter(|output| self.view.value(output.id()).fact().sizes().is_none());
            if dynamic.any(|output| output.fact().count().is_some_and(|count| count.at_least(MOST_ELEMENTS + 1))) {
                too_large.get_or_insert_with(|| format!("{node} gives more than {MOST_ELEMENTS} elements"));
            }
        }
        (refusals, too_large)
    }

    /// Why the model does not run on these sizes, nor on any that were found near them.
    fn failure(&self, point: &str, sizes: &Sizes) -> Refusal {
        let facts = self.solver.facts_at(sizes);
        let module = self.view.module();
        let fault = module.nodes(module.main()).find_map(|node| Some((node, facts.fault(node)?)));
        let cause = fault.map(|(_, cause)| format!(": {cause}")).unwrap_or_default();
        let reason = match self.given.is_empty() {
            true => format!("no {point} sizes were found that it runs on{cause}; give some with `verdict.sizes`"),
            false => format!("it cannot run with the {point} of `verdict.sizes`{cause}"),
        };
        Refusal::new(fault.map(|(node, _)| node), RefusalKind::Invalid, &reason)
    }
}
