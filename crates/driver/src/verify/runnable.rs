use std::path::Path;

use surgec_analysis::{Budget, Datum, Feed, Interpreter, Operators, RunError};
use surgec_ir::{Module, Text};
use surgec_passes::Outcome;

use crate::parts::{self, Split};

/// Sees each computed tensor by its name, and may put another in its place.
pub(super) type Observer<'a> = &'a mut dyn FnMut(&Text, &mut Datum);

/// A model, or the parts of one in an order that runs. Tensors pass between parts by name.
pub(crate) struct Runnable {
    /// A module with the inputs and outputs of the whole, for drawing samples.
    interface: Option<Module>,
    stages: Vec<Module>,
}

impl Runnable {
    pub(crate) fn whole(module: Module) -> Self {
        Self { interface: None, stages: vec![module] }
    }

    /// What a pipeline made: its parts if it was split, and else the model.
    pub(crate) fn result(module: &Module, outcome: &Outcome) -> anyhow::Result<Self> {
        let Some(split) = Split::of(module, outcome, 2)? else { return Ok(Self::whole(module.clone())) };
        Ok(Self { interface: Some(module.clone()), stages: split.modules().collect::<Result<_, _>>()? })
    }

    /// Reads a model, or a folder of parts.
    pub(crate) fn open(path: &Path) -> anyhow::Result<Self> {
        if path.is_dir() {
            return parts::load(path).map(|(whole, stages)| Self { interface: Some(whole), stages });
        }
        Ok(Self::whole(surgec_frontend_onnx::load(path)?))
    }

    pub(crate) fn interface(&self) -> &Module {
        self.interface.as_ref().unwrap_or_else(|| &self.stages[0])
    }

    pub(super) fn stages(&self) -> &[Module] {
        &self.stages
    }

    pub(crate) fn run(&self, operators: &Operators, feed: &Feed, seed: u64) -> Result<Feed, RunError> {
        self.run_observed(operators, feed, seed, &mut |_, _| {})
    }

    pub(super) fn run_observed(
        &self,
        operators: &Operators,
        feed: &Feed,
        seed: u64,
        observer: Observer,
    ) -> Result<Feed, RunError> {
        let mut known: rustc_hash::FxHashMap<Text, Datum> = feed.iter().cloned().collect();
        for module in &self.stages {
            let main = &module[module.main()];
            let inputs = main.inputs().iter().map(|input| known.get(module[input.value].name()).cloned()).collect();
            let mut by_name = |value: surgec_ir::ValueId, datum: &mut Datum| observer(module[value].name(), datum);
            let outputs =
                Interpreter::new(module, operators, Budget::MODEL).seeded(seed).observed(&mut by_name).run(inputs)?;
            known.extend(main.outputs().iter().map(|output| output.name.clone()).zip(outputs));
        }
        let interface = self.interface();
        let outputs = interface[interface.main()].outputs().iter();
        Ok(outputs.filter_map(|output| Some((output.name.clone(), known.get(&output.name)?.clone()))).collect())
    }
}
