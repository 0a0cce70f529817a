//! One random model from a seed.

use std::cell::{Cell, RefCell};
use std::sync::Arc;

use rustc_hash::FxHashSet;
use surgec_analysis::Datum;
use surgec_ir::{ElemType, Extent, GraphId, ModelInfo, Module, Text, Type};

use crate::builder::{Builder, SCENARIOS, Val};
use crate::constants::Numbers;
use crate::motifs;

/// A model, and inputs that it runs on.
pub(crate) struct Case {
    pub(crate) module: Module,
    pub(crate) samples: Vec<Sample>,
    /// The tensors that no rewrite may round differently.
    pub(crate) exact: FxHashSet<Text>,
}

pub(crate) struct Sample {
    pub(crate) dims: Vec<(&'static str, usize)>,
    pub(crate) inputs: Vec<Option<Datum>>,
}

pub(crate) fn generate(seed: u64) -> Case {
    let g = &start(seed);
    let elem = g.pick(
        &[[ElemType::F32; 5], [ElemType::F32, ElemType::F64, ElemType::F16, ElemType::I64, ElemType::I32]].concat(),
    );
    add_inputs(g, elem);
    let (favourite, mut ends) = (motifs::any_family(g), Vec::<Val>::new());
    let mut x = g.find(|_| true).unwrap();
    for _ in 0..3 + g.below(12) {
        if g.chance(0.2) {
            ends.push(x);
            x = g.find(|value| value.rank() > 1).unwrap_or(x);
        }
        x = motifs::step(x, favourite);
    }
    ends.extend([x].into_iter().chain((0..g.below(3)).filter_map(|_| g.find(|_| true))));
    ends.extend(g.ends.borrow().iter().map(|&id| Val { g, id }));
    let mut exact = FxHashSet::default();
    for (index, end) in ends.into_iter().enumerate() {
        let name = Text::from(format!("y{index}"));
        exact.extend(end.is_exact().then(|| name.clone()));
        g.output(g.graph.get(), name, end);
    }
    let (module, known) = (g.module.borrow().clone(), g.known.borrow());
    exact.extend(module.values().filter(|&value| known[value].exact).map(|value| module[value].name().clone()));
    let sample = |scenario| Sample {
        dims: g.dims.map(|(name, sizes)| (name, sizes[scenario])).into(),
        inputs: g.feed(scenario),
    };
    Case { module, samples: (0..SCENARIOS).filter(|&scenario| g.runs.get()[scenario]).map(sample).collect(), exact }
}

fn start(seed: u64) -> Builder {
    let mut rng = fastrand::Rng::with_seed(seed);
    let opset = rng.choice([9, 10, 11, 12, 13, 13, 14, 16, 17, 18, 18, 20, 21, 23, 24]).unwrap();
    let mut dims = [("N", [2, 3]), ("M", [5, 4]), ("K", [3, 6])]
        .map(|(name, [a, b])| (name, [a, b, 1, rng.usize(0..3), rng.usize(1..4)]));
    dims[rng.usize(..3)].1[3] = 0;
    if rng.u8(..4) == 0 {
        // N and M can then be broadcast together, although they are not the same.
        dims[1].1[..2].copy_from_slice(&[2, 1]);
    }
    let mut info = ModelInfo::default();
    info.ir_version = 10;
    info.opsets.set("", opset);
    let mut module = Module::new(info);
    module.rename_graph(module.main(), format!("seed_{seed}"));
    let (graph, runs) = (Cell::new(module.main()), Cell::new([true; SCENARIOS]));
    let (known, pool, ends, takes_any_size, constants) = Default::default();
    Builder {
        opset,
        dims,
        rng: RefCell::new(rng),
        module: RefCell::new(module),
        graph,
        known,
        runs,
        pool,
        ends,
        takes_any_size,
        constants,
    }
}

fn add_inputs(g: &Builder, elem: ElemType) {
    let dynamic = g.pick(&[0.0, 0.3, 0.6]);
    let extent = |_| match g.chance(dynamic) {
        true => g.mostly(Extent::Named(g.pick(&g.dims).0.into()), Extent::Unknown),
        false => Extent::Fixed(g.pick(&[1, 2, 2, 3, 4, 4, 6])),
    };
    let mut shape: Vec<Extent> = (0..g.pick(&[1, 2, 2, 3, 3, 4, 4])).map(extent).collect();
    for _ in 0..1 + g.below(3) {
        g.offer(g.input(elem, &shape, Numbers::Any, false));
        let axis = g.below(shape.len());
        match g.below(4) {
            0 => shape[axis] = extent(0),
            1 => drop(shape.drain(..axis)),
            _ => {}
        }
    }
}

impl Builder {
    pub(crate) fn feed(&self, scenario: usize) -> Vec<Option<Datum>> {
        let (module, known) = (self.module.borrow(), self.known.borrow());
        module[module.main()]
            .inputs()
            .iter()
            .map(|input| Some(known[input.value].arrays[scenario].clone()?.into()))
            .collect()
    }

    pub(crate) fn output(&self, graph: GraphId, name: impl Into<Text>, value: Val) {
        self.module.borrow_mut().add_output(graph, name, value.id).unwrap().declared = Some(value.loose_type());
    }
}

impl Val<'_> {
    /// Its type and rank.
    pub(crate) fn loose_type(self) -> Arc<Type> {
        Arc::new(Type::tensor(self.elem(), vec![Extent::Unknown; self.rank()]))
    }
}
