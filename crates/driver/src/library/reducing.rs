//! Shrinking a model for as long as a check fails on it.

use anyhow::Result;
use surgec_analysis::Samples;

use super::model::Model;

impl Model {
    /// Shrinks the model to the smallest one found for which `still_fails` holds, and tells how many models it tried.
    ///
    /// The first of `samples` gives the tensors that are cut their shapes and values.
    ///
    /// The first try is the whole model, which must fail. Each model that fails becomes this one at once, with handles of
    /// its own. So an error from `still_fails` ends the search, and leaves the best so far.
    ///
    /// ```
    /// use surgec::Model;
    /// use surgec::evaluate::Samples;
    ///
    /// let mut model = Model::new(21);
    /// let mut value = model.add_input("x", "float[2,3]")?;
    /// for op in ["Relu", "Transpose", "Erf", "Neg"] {
    ///     value = model.op(op, [value])?;
    /// }
    /// model.add_output("y", value)?;
    ///
    /// model.reduce(&Samples::default(), |candidate| Ok(!candidate.nodes_of("Erf").is_empty()))?;
    /// assert_eq!(model.nodes().len(), 1);
    /// assert!(model.to_text()?.contains("float[3,2]"));
    /// # surgec::anyhow::Ok(())
    /// ```
    pub fn reduce(&mut self, samples: &Samples, mut still_fails: impl FnMut(&Model) -> Result<bool>) -> Result<usize> {
        let registry = self.registry.clone();
        let whole = self.finished()?.into_owned();
        crate::reduce::reduce(whole, &registry, samples, &mut |candidate| {
            let candidate = Model::of(candidate.clone(), registry.clone());
            let fails = still_fails(&candidate)?;
            if fails {
                *self = candidate;
            }
            Ok(fails)
        })
    }
}
