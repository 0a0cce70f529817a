use std::path::Path;

use surgec_analysis::{Operators, Session};
use surgec_ir::Module;
use surgec_passes::Outcome;

use crate::parts::{self, Split};

/// A model, and its parts in an order that runs if it was split.
pub(crate) struct Runnable {
    pub(crate) whole: Module,
    parts: Option<Vec<Module>>,
}

impl Runnable {
    /// What a pipeline made.
    pub(crate) fn result(module: &Module, outcome: &Outcome) -> anyhow::Result<Self> {
        let split = Split::of(module, outcome, Split::SEVERAL)?;
        let parts = split.map(|split| split.modules().collect::<Result<_, _>>()).transpose()?;
        Ok(Self { whole: module.clone(), parts })
    }

    /// Reads a model, or a folder of parts.
    pub(crate) fn open(path: &Path) -> anyhow::Result<Self> {
        if path.is_dir() {
            return parts::load(path).map(|(whole, parts)| Self { whole, parts: Some(parts) });
        }
        Ok(Self { whole: surgec_frontend_onnx::load(path)?, parts: None })
    }

    pub(super) fn is_split(&self) -> bool {
        self.parts.is_some()
    }

    /// Runs the parts, if there are any.
    pub(crate) fn session<'a>(&'a self, operators: &'a Operators) -> Session<'a> {
        match &self.parts {
            Some(parts) => Session::of_parts(&self.whole, parts, operators),
            None => Session::new(&self.whole, operators),
        }
    }
}
