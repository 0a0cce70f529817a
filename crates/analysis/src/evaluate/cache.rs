//! What the runs of one module share: schedules, and as many weights as fit a limit.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rustc_hash::{FxHashMap, FxHashSet};
use surgec_ir::{Array, GraphId, Module, NodeId, Tensor, TensorError, ValueId};

/// A node to run, and the values that are dead after it.
pub(super) struct ScheduledNode {
    pub(super) node: NodeId,
    pub(super) dead: Vec<ValueId>,
}

pub(super) type NodeOrder = Arc<[ScheduledNode]>;

#[derive(Default)]
pub(super) struct Cache {
    schedules: Mutex<FxHashMap<GraphId, NodeOrder>>,
    weights: Mutex<LoadedWeights>,
}

#[derive(Default)]
struct LoadedWeights {
    loaded: FxHashMap<ValueId, Array>,
    free_bytes: u64,
}

/// An entry is inserted whole or not at all, so a panic elsewhere leaves the cache sound.
fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Cache {
    pub(super) fn with_weight_limit(bytes: u64) -> Self {
        let weights = LoadedWeights { loaded: FxHashMap::default(), free_bytes: bytes };
        Self { schedules: Mutex::default(), weights: Mutex::new(weights) }
    }

    pub(super) fn schedule(&self, module: &Module, graph: GraphId) -> NodeOrder {
        locked(&self.schedules).entry(graph).or_insert_with(|| schedule(module, graph)).clone()
    }

    /// The first weights to be read stay. Each run reads them all in one order, so evicting the oldest would make
    /// every read a miss.
    pub(super) fn weight(&self, value: ValueId, tensor: &Tensor) -> Result<Array, TensorError> {
        if let Some(array) = tensor.as_array() {
            return Ok(array.clone());
        }
        if let Some(array) = locked(&self.weights).loaded.get(&value) {
            return Ok(array.clone());
        }
        // Loading may compute on the thread pool, so it must not hold the lock.
        let array = tensor.load()?;
        let bytes = array.as_bytes().len() as u64;
        let mut weights = locked(&self.weights);
        if bytes <= weights.free_bytes && weights.loaded.insert(value, array.clone()).is_none() {
            weights.free_bytes -= bytes;
        }
        Ok(array)
    }
}

fn schedule(module: &Module, graph: GraphId) -> NodeOrder {
    let mut needed_later: FxHashSet<ValueId> = module[graph].outputs().iter().map(|output| output.value()).collect();
    let mut steps: Vec<_> = module.nodes(graph).map(|node| ScheduledNode { node, dead: Vec::new() }).collect();
    for step in steps.iter_mut().rev() {
        let touched = module.operands(step.node).chain(module[step.node].outputs().iter().flatten().copied());
        step.dead.extend(touched.filter(|&value| module.graph_of(value) == Some(graph) && needed_later.insert(value)));
    }
    steps.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn weights_beyond_the_limit_are_loaded_but_not_kept() {
        let mut module = Module::new(Default::default());
        let tensor = Tensor::splat(&Array::scalar(1f32), &[100]).unwrap();
        let cache = Cache::with_weight_limit(1000);
        for _ in 0..5 {
            let value = module.add_constant("", tensor.clone());
            assert_eq!(cache.weight(value, &tensor).unwrap(), Array::vector(&[1f32; 100]));
        }
        assert_eq!(locked(&cache.weights).loaded.len(), 2);
    }
}
