//! Which results are NaN or infinite because a computation left the range of its type. An infinity that the model
//! states, as in a mask, is no overflow.

use rustc_hash::FxHashSet;
use surgec_ir::{Module, NodeId, Text, ValueId};

use crate::evaluate::observer::Observer;
use crate::fact::Datum;

#[derive(Default)]
pub(super) struct Overflows(FxHashSet<ValueId>);

fn any_float(datum: &Datum, test: fn(f64) -> bool) -> bool {
    let mut floats = datum.arrays().iter().filter(|array| array.elem().is_float());
    floats.any(|array| match array.as_slice::<f32>() {
        Some(values) => values.iter().any(|&value| test(value.into())),
        None => array.values::<f64>().is_ok_and(|values| values.iter().any(|&value| test(value))),
    })
}

impl Observer for Overflows {
    fn node(&mut self, module: &Module, node: NodeId, inputs: &[Option<Datum>], outputs: &[Datum]) {
        let function = module.function(module[node].op()).map(|function| function.graph);
        let inner_graphs: Vec<_> = module[node].bodies().chain(function).collect();
        let inner_results = inner_graphs.iter().flat_map(|&graph| module[graph].outputs()).map(|output| output.value());
        let mut sources = module[node].inputs().iter().flatten().copied().chain(inner_results);
        let inherits = sources.any(|source| self.0.contains(&source));
        let reads_finite_floats = || {
            let mut inputs = inputs.iter().flatten();
            inputs.clone().any(|input| any_float(input, |_| true))
                && !inputs.any(|input| any_float(input, |value| !value.is_finite()))
        };
        for (value, datum) in module[node].outputs().iter().zip(outputs) {
            let has_overflowed = match inherits {
                true => any_float(datum, |value| !value.is_finite()),
                false => inner_graphs.is_empty() && any_float(datum, f64::is_infinite) && reads_finite_floats(),
            };
            self.0.extend(value.filter(|_| has_overflowed));
        }
    }
}

impl Overflows {
    /// The names of the tensors and outputs that have overflowed.
    pub(super) fn names(&self, module: &Module) -> FxHashSet<Text> {
        let outputs = module[module.main()].outputs().iter().filter(|output| self.0.contains(&output.value()));
        let tensors = self.0.iter().map(|&value| module[value].name());
        outputs.map(|output| &output.name).chain(tensors).cloned().collect()
    }
}
