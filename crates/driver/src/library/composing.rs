//! Joining two models.

use std::collections::BTreeMap;

use anyhow::Result;
use surgec_passes::{Outcome, Pipeline};

use super::model::Model;
use crate::passes::{Append, MergeBeside, Prepend, Source};

fn connections(connect: &[(&str, &str)]) -> BTreeMap<String, String> {
    connect.iter().map(|&(input, tensor)| (input.to_owned(), tensor.to_owned())).collect()
}

impl Model {
    /// Puts a copy of another model after this one, as `surgec merge` does. `connect` has inputs of the other model, each
    /// with the tensor of this one that it reads. Equal names connect anyway; without any, the order decides.
    pub fn append(&mut self, other: &Model, connect: &[(&str, &str)]) -> Result<Outcome> {
        let source = Source::of_model(other.module.clone());
        self.transform(&Pipeline::running(Append::new(source, connections(connect), Vec::new())))
    }

    /// Puts a copy of another model before this one. `connect` has inputs of this model, each with the output of the
    /// other that feeds it. Equal names connect anyway; without any, the order decides.
    pub fn prepend(&mut self, other: &Model, connect: &[(&str, &str)]) -> Result<Outcome> {
        let source = Source::of_model(other.module.clone());
        self.transform(&Pipeline::running(Prepend::new(source, connections(connect))))
    }

    /// Puts a copy of another model beside this one. The two share the inputs of the same name.
    pub fn merge_beside(&mut self, other: &Model) -> Result<Outcome> {
        self.transform(&Pipeline::running(MergeBeside::new(Source::of_model(other.module.clone()), false)))
    }
}
