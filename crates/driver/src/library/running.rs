//! Running passes on a model, and running the model.

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use serde_json::json;
use surgec_analysis::{CompareOptions, Comparison, Fact, Feed, Samples, Session, compare};
use surgec_ir::Array;
use surgec_passes::surgery::find_inputs;
use surgec_passes::{Manager, Outcome, Pipeline, Spans, Verifier};

use super::model::Model;

impl Model {
    /// Removes the nodes, weights and functions that no output depends on. The inputs stay.
    pub fn cleanup(&mut self) -> Result<()> {
        self.run_pass("dead-code", json!({})).map(drop)
    }

    /// Keeps only the subgraph between the tensors of these names. An empty list keeps the model's own.
    pub fn extract(&mut self, inputs: &[&str], outputs: &[&str]) -> Result<()> {
        self.run_pass("extract", json!({"inputs": inputs, "outputs": outputs})).map(drop)
    }

    /// Runs one pass with its options, an object as in a pipeline: see [`json!`](crate::json).
    pub fn run_pass(&mut self, name: &str, options: impl Serialize) -> Result<Outcome> {
        self.transform(&Pipeline::of_pass(name, serde_json::to_value(options)?, &self.registry)?)
    }

    /// Runs what `-p` would: a built-in pipeline such as `simplify`, a pipeline file, or one pass.
    pub fn run_pipeline(&mut self, name: &str) -> Result<Outcome> {
        self.transform(&crate::pipelines::load(name, &self.registry)?)
    }

    /// Works on a copy, so that a pass that fails changes nothing.
    pub(super) fn transform(&mut self, pipeline: &Pipeline) -> Result<Outcome> {
        let (mut module, mut spans, mut verifier) = (self.module.clone(), Spans::default(), Verifier::default());
        let main = module.main();
        ensure!(!module[main].outputs().is_empty(), "the model has no outputs, so all of it would be removed");
        let manager = Manager::new(pipeline, self.registry.operators());
        let outcome = manager.instrument(&mut verifier).instrument(&mut spans).run(&mut module)?;
        self.module = module;
        self.facts.take();
        Ok(outcome)
    }

    /// Runs the model in surgec's interpreter, and gives its outputs in order. An input with a default may be left out.
    pub fn run<'a>(&self, inputs: impl IntoIterator<Item = (&'a str, Array)>) -> Result<Vec<Array>> {
        let (names, arrays): (Vec<_>, Vec<_>) = inputs.into_iter().unzip();
        let mut feed = Feed::new();
        for (input, array) in find_inputs(&self.module, &names)?.into_iter().zip(arrays) {
            let (wanted, got) = (self.fact(self.value_handle(input))?, Fact::of_constant(&array.clone().into()));
            let shown = self.module.describe_value(input);
            ensure!(!wanted.contradicts(&got), "the input {shown} is {wanted}, but was given {got}");
            feed.push((self.module[input].name().clone(), array.into()));
        }
        let outputs = self.session().with_weight_limit(0).run(&feed)?;
        let arrays = outputs.iter().map(|(name, output)| {
            output.as_array().cloned().with_context(|| format!("the output `{name}` is not a tensor"))
        });
        arrays.collect()
    }

    /// The model, ready to run many times: on [`Samples`], under an observer, or from several threads.
    pub fn session(&self) -> Session<'_> {
        Session::new(&self.module, self.registry.operators())
    }

    /// Runs this model and `other` on the same samples, and compares their outputs. This one is taken to be right.
    pub fn compare(&self, other: &Self, samples: &Samples, options: CompareOptions) -> Result<Comparison> {
        Ok(compare(&self.session(), &other.session(), samples, options)?)
    }
}
