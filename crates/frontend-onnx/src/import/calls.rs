//! Calls among local functions. Whatever follows them later may take it that they end, and soon.

use rustc_hash::FxHashMap;
use surgec_ir::{Function, GraphId, Module, limits};

use crate::error::{Result, refuse};

/// Refuses functions that call themselves, or that call each other deeper than the limit.
pub(super) fn check(module: &Module) -> Result<()> {
    let mut calls = Calls { module, depths: FxHashMap::default() };
    module.functions().iter().try_for_each(|function| calls.depth(function, 1).map(drop))
}

struct Calls<'a> {
    module: &'a Module,
    /// The longest chain of calls from each function; `None` while it is being followed.
    depths: FxHashMap<GraphId, Option<usize>>,
}

impl Calls<'_> {
    fn depth(&mut self, function: &Function, level: usize) -> Result<usize> {
        let module = self.module;
        let depth = match self.depths.get(&function.graph) {
            Some(&Some(depth)) => depth,
            Some(None) => refuse!("the function {} calls itself, which ONNX forbids", function.op),
            None if level > limits::NESTING => 1,
            None => {
                self.depths.insert(function.graph, None);
                let mut depth = 1;
                for node in module.walk(function.graph) {
                    if let Some(callee) = module.function(module[node].op()) {
                        depth = depth.max(1 + self.depth(callee, level + 1)?);
                    }
                }
                self.depths.insert(function.graph, Some(depth));
                depth
            }
        };
        if level + depth - 1 > limits::NESTING {
            refuse!("the calls through the function {} are nested more than {} deep", function.op, limits::NESTING);
        }
        Ok(depth)
    }
}
