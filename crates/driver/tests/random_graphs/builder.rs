//! A graph under construction. Each node is evaluated at several input sizes as it is added, so a motif needs no
//! shape rules: it tries something, and what does not run is not added.

use std::cell::{Cell, RefCell};

use surgec_analysis::{Budget, Traits, standard_operators};
use surgec_ir::{Array, AttrValue, Attributes, ElemType, GraphId, Module, NewNode, Position, SideTable, ValueId};

/// Sets of input sizes. Every node must run at the first `ORDINARY`; the others have dims of 0 and 1.
pub(crate) const SCENARIOS: usize = 5;
const ORDINARY: usize = 2;
const MAX_ELEMENTS: usize = 1500;
/// Activations stay of ordinary size, as reassociation assumes.
const MAX_FLOAT: f64 = 200.0;
const MAX_INTEGER: f64 = 1e6;

/// A value in each scenario. One in which the graph no longer runs may have none.
pub(crate) type Arrays = Vec<Option<Array>>;

#[derive(Clone, Default)]
pub(crate) struct Known {
    pub(crate) arrays: Arrays,
    /// No rewrite may change it at all. Only such a value is compared, rounded or made an integer.
    pub(crate) exact: bool,
}

pub(crate) struct Builder {
    pub(crate) opset: i64,
    /// The size of each named dim in each scenario.
    pub(crate) dims: [(&'static str, [usize; SCENARIOS]); 3],
    pub(crate) rng: RefCell<fastrand::Rng>,
    pub(crate) module: RefCell<Module>,
    pub(crate) graph: Cell<GraphId>,
    pub(crate) known: RefCell<SideTable<ValueId, Known>>,
    pub(crate) runs: Cell<[bool; SCENARIOS]>,
    /// The values that later motifs may read.
    pub(crate) pool: RefCell<Vec<ValueId>>,
    /// The values that must become outputs.
    pub(crate) ends: RefCell<Vec<ValueId>>,
    /// Whether a value may be of any size, or NaN.
    pub(crate) takes_any_size: Cell<bool>,
    pub(crate) constants: RefCell<Vec<(crate::constants::Numbers, ValueId)>>,
}

/// A value of the graph.
#[derive(Clone, Copy)]
pub(crate) struct Val<'a> {
    pub(crate) g: &'a Builder,
    pub(crate) id: ValueId,
}

impl Builder {
    pub(crate) fn chance(&self, share: f64) -> bool {
        self.rng.borrow_mut().f64() < share
    }

    pub(crate) fn below(&self, count: usize) -> usize {
        self.rng.borrow_mut().usize(..count.max(1))
    }

    pub(crate) fn pick<T: Clone>(&self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }

    /// `usual`, or now and then a near miss.
    pub(crate) fn mostly<T>(&self, usual: T, miss: T) -> T {
        if self.chance(0.92) { usual } else { miss }
    }

    pub(crate) fn shuffled<T>(&self, items: impl IntoIterator<Item = T>) -> Vec<T> {
        let mut items: Vec<T> = items.into_iter().collect();
        self.rng.borrow_mut().shuffle(&mut items);
        items
    }

    /// A value of the pool that passes the test.
    pub(crate) fn find(&self, test: impl Fn(Val) -> bool) -> Option<Val<'_>> {
        let pool = self.pool.borrow().clone();
        self.shuffled(pool).into_iter().map(|id| Val { g: self, id }).find(|&value| test(value))
    }

    pub(crate) fn node<'a>(&'a self, kind: &'static str, inputs: &[Val<'a>]) -> Draft<'a> {
        let inputs = inputs.iter().map(|input| Some(input.id)).collect();
        Draft { g: self, kind, inputs, attributes: Attributes::default() }
    }

    /// Names a new value, and notes what it is.
    pub(crate) fn note(&self, id: ValueId, prefix: &str, known: Known) -> Val<'_> {
        self.module.borrow_mut().rename_value(id, format!("{prefix}{}", usize::from(id)));
        self.known.borrow_mut()[id] = known;
        Val { g: self, id }
    }

    /// Offers a value to later motifs, if its rank is fixed and rounding cannot make it jump.
    pub(crate) fn offer(&self, value: Val) {
        if (value.is_exact() || value.is_float()) && value.shapes().iter().all(|shape| shape.len() == value.rank()) {
            self.pool.borrow_mut().push(value.id);
        }
    }

    /// Makes a value of the main graph an output.
    pub(crate) fn end(&self, value: Val) {
        if self.graph.get() == self.module.borrow().main() {
            self.ends.borrow_mut().push(value.id);
        }
    }

    /// Builds a part of the main graph whose values may be of any size, and that no other motif reads. Its result is
    /// an output, and is offered if it is ordinary.
    pub(crate) fn apart<'a>(&'a self, build: impl FnOnce() -> Option<Val<'a>>) -> Option<Val<'a>> {
        if self.graph.get() != self.module.borrow().main() {
            return None;
        }
        let offered = self.pool.borrow().len();
        self.takes_any_size.set(true);
        let result = build();
        self.takes_any_size.set(false);
        self.pool.borrow_mut().truncate(offered);
        let result = result?;
        self.end(result);
        if self.known.borrow()[result.id].arrays.iter().flatten().all(is_ordinary) {
            self.offer(result);
        }
        Some(result)
    }

    /// Gives up the scenarios in which a node does not run, or now and then the node instead.
    pub(crate) fn settle(&self, ran: impl Fn(usize) -> bool) -> Option<()> {
        let runs = std::array::from_fn(|scenario| self.runs.get()[scenario] && ran(scenario));
        let is_accepted = runs == self.runs.get() || (runs[..ORDINARY] == [true; ORDINARY] && self.chance(0.5));
        is_accepted.then(|| self.runs.set(runs))
    }
}

pub(crate) fn is_ordinary(array: &Array) -> bool {
    let limit = if array.elem().is_float() { MAX_FLOAT } else { MAX_INTEGER };
    array.rank() <= 6 && array.values::<f64>().is_ok_and(|values| values.iter().all(|value| value.abs() <= limit))
}

/// A node that has not been tried yet.
pub(crate) struct Draft<'a> {
    g: &'a Builder,
    kind: &'static str,
    inputs: Vec<Option<ValueId>>,
    attributes: Attributes,
}

impl<'a> Draft<'a> {
    pub(crate) fn attr(mut self, name: &str, value: impl Into<AttrValue>) -> Self {
        self.attributes.set(name, value);
        self
    }

    pub(crate) fn input(mut self, input: Option<Val>) -> Self {
        self.inputs.push(input.map(|input| input.id));
        self
    }

    /// Integers that are an attribute before the opset `since`, and the next input from then on.
    pub(crate) fn list(self, name: &str, since: i64, values: &[i64]) -> Self {
        let g = self.g;
        if g.opset < since { self.attr(name, values.to_vec()) } else { self.input(Some(g.ints(values))) }
    }

    pub(crate) fn one(self) -> Option<Val<'a>> {
        self.many(1)?.pop()
    }

    pub(crate) fn many(mut self, count: usize) -> Option<Vec<Val<'a>>> {
        while self.inputs.last() == Some(&None) {
            self.inputs.pop();
        }
        let g = self.g;
        let row = standard_operators().get(self.kind).filter(|row| row.first_opset() <= g.opset)?;
        let evaluate = |scenario: usize| {
            let known = g.known.borrow();
            let inputs = self.inputs.iter().map(|input| known[(*input)?].arrays[scenario].clone());
            let outputs =
                row.apply(&self.attributes, g.opset, inputs, count, Budget::new(MAX_ELEMENTS, 1 << 20)).ok()?;
            let is_defined = !self.misreads_zero(scenario, &outputs[0]) && !self.joins_misfits(scenario, &outputs[0]);
            (is_defined && (g.takes_any_size.get() || outputs.iter().all(is_ordinary))).then_some(outputs)
        };
        let results: Vec<_> =
            (0..SCENARIOS).map(|scenario| g.runs.get()[scenario].then(|| evaluate(scenario))?).collect();
        g.settle(|scenario| results[scenario].is_some())?;
        let only_moves = row.is(Traits::RESHAPES | Traits::SELECTS)
            || matches!(self.kind, "Cast" | "CastLike" | "Concat" | "Split" | "Where" | "Pad" | "ConstantOfShape");
        let reads_exact = self.inputs.iter().flatten().all(|&input| g.known.borrow()[input].exact);
        let new = NewNode::new(self.kind, self.inputs).attributes(self.attributes).outputs(count);
        let node = g.module.borrow_mut().add_node(Position::End(g.graph.get()), new).unwrap();
        let outputs: Vec<ValueId> = g.module.borrow()[node].outputs().iter().flatten().copied().collect();
        let note = |(index, id): (usize, ValueId)| {
            let arrays: Arrays = results.iter().map(|outputs| Some(outputs.as_ref()?[index].clone())).collect();
            let rounds = !only_moves && arrays.iter().flatten().any(|array| array.elem().is_float());
            g.note(id, "v", Known { arrays, exact: row.is(Traits::SHAPE_ONLY) || (reads_exact && !rounds) })
        };
        let outputs: Vec<Val> = outputs.into_iter().enumerate().map(note).collect();
        outputs.iter().for_each(|&output| g.offer(output));
        Some(outputs)
    }

    /// ONNX wants the inputs of a Concat to agree on the other axes, although runtimes let empty ones pass.
    fn joins_misfits(&self, scenario: usize, output: &Array) -> bool {
        let Some(axis) = self.attributes.int("axis").filter(|_| self.kind == "Concat") else { return false };
        let (known, axis) = (self.g.known.borrow(), axis.rem_euclid(output.rank() as i64) as usize);
        let mut inputs = self.inputs.iter().flatten().filter_map(|&input| known[input].arrays[scenario].as_ref());
        inputs
            .any(|input| input.shape().iter().zip(output.shape()).enumerate().any(|(at, (a, b))| at != axis && a != b))
    }

    /// surgec's one assumption: a computed entry of a Reshape's target means its value, never "copy". And ONNX
    /// does not define -1 beside a size of 0, although ONNX Runtime takes it with `allowzero`.
    fn misreads_zero(&self, scenario: usize, output: &Array) -> bool {
        let entries = |scenario: usize| {
            let target = self.inputs.get(1).copied().flatten().filter(|_| self.kind == "Reshape")?;
            Some(self.g.known.borrow()[target].arrays[scenario].as_ref()?.values::<i64>().ok()?.into_owned())
        };
        let (Some(usual), Some(here)) = (entries(0), entries(scenario)) else { return false };
        if self.attributes.flag("allowzero") && here.contains(&0) && here.contains(&-1) {
            return true;
        }
        // A 0 that is there at ordinary sizes was written as one, unless it is the size of an empty tensor.
        let is_empty = self.inputs[0].is_some_and(|id| Val { g: self.g, id }.first(Array::is_empty));
        let mut entries = usual.iter().zip(here).zip(output.shape());
        entries.any(|((&usual, here), &size)| (usual != 0 || is_empty) && here == 0 && size != 0)
    }
}

impl<'a> Val<'a> {
    /// Its shape in each scenario that still runs.
    pub(crate) fn shapes(self) -> Vec<Vec<usize>> {
        let known = self.g.known.borrow();
        let arrays = known[self.id].arrays.iter().zip(self.g.runs.get()).filter(|(_, runs)| *runs);
        arrays.filter_map(|(array, _)| Some(array.as_ref()?.shape().to_vec())).collect()
    }

    /// The size of each axis that has the same in all scenarios.
    pub(crate) fn sizes(self) -> Vec<Option<usize>> {
        let shapes = self.shapes();
        let size =
            |(axis, size): (usize, &usize)| shapes.iter().all(|other| other.get(axis) == Some(size)).then_some(*size);
        shapes[0].iter().enumerate().map(size).collect()
    }

    fn first<T>(self, read: impl Fn(&Array) -> T) -> T {
        read(self.g.known.borrow()[self.id].arrays[0].as_ref().unwrap())
    }

    pub(crate) fn rank(self) -> usize {
        self.first(Array::rank)
    }

    pub(crate) fn elem(self) -> ElemType {
        self.first(Array::elem)
    }

    pub(crate) fn is_float(self) -> bool {
        self.elem().is_float()
    }

    pub(crate) fn is_exact(self) -> bool {
        self.g.known.borrow()[self.id].exact
    }

    pub(crate) fn is_like(self, other: Val) -> bool {
        self.elem() == other.elem() && self.shapes() == other.shapes()
    }

    /// Vouches that a float is computed without rounding, or that its rounding decides a size.
    pub(crate) fn vouched(self) -> Self {
        self.g.known.borrow_mut()[self.id].exact = true;
        self
    }

    pub(crate) fn node(self, kind: &'static str) -> Draft<'a> {
        self.g.node(kind, &[self])
    }

    pub(crate) fn unary(self, kind: &'static str) -> Option<Self> {
        self.node(kind).one()
    }

    /// Applies a binary operator. The operands of a commutative one come in either order.
    pub(crate) fn with(self, kind: &'static str, other: Self) -> Option<Self> {
        let swaps = standard_operators().get(kind)?.is(Traits::COMMUTATIVE) && self.g.chance(0.4);
        self.g.node(kind, &if swaps { [other, self] } else { [self, other] }).one()
    }

    pub(crate) fn cast(self, elem: ElemType) -> Option<Self> {
        self.node("Cast").attr("to", elem.code()).one()
    }

    /// One of its axes.
    pub(crate) fn axis(self) -> Option<usize> {
        (self.rank() > 0).then(|| self.g.below(self.rank()))
    }

    /// One of the axes whose size is fixed and passes the test, with that size.
    pub(crate) fn fixed_axis(self, test: impl Fn(usize) -> bool) -> Option<(usize, usize)> {
        let fixed = self.sizes().into_iter().enumerate().filter_map(|(axis, size)| Some((axis, size?)));
        self.g.shuffled(fixed).into_iter().find(|&(_, size)| test(size))
    }

    /// An axis, counted from either end where the opset allows that.
    pub(crate) fn spell(self, axis: usize) -> i64 {
        axis as i64 - if self.g.opset >= 11 && self.g.chance(0.4) { self.rank() as i64 } else { 0 }
    }
}
