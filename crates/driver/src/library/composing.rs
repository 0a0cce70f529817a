//! Joining two models.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use surgec_passes::{Outcome, Pipeline};

use super::model::Model;
use crate::passes::{Append, MergeBeside, Prepend, Source};

fn connections(connect: &[(&str, &str)]) -> BTreeMap<String, String> {
    connect.iter().map(|&(input, tensor)| (input.to_owned(), tensor.to_owned())).collect()
}

fn source_of(other: &Model) -> Result<Source> {
    Ok(Source::of_model(other.finished().context("the other model")?.into_owned()))
}

impl Model {
    /// Puts a copy of another model after this one, as `surgec merge` does. `connect` has inputs of the other model, each
    /// with the tensor of this one that it reads. Equal names connect anyway; without any, the order decides. An output
    /// that is read is none any more, unless `keep` names it.
    pub fn append(&mut self, other: &Model, connect: &[(&str, &str)], keep: &[&str]) -> Result<Outcome> {
        let keep = keep.iter().map(|&name| name.to_owned()).collect();
        self.transform(&Pipeline::running(Append::new(source_of(other)?, connections(connect), keep)))
    }

    /// Puts a copy of another model before this one. `connect` has inputs of this model, each with the output of the
    /// other that feeds it. Equal names connect anyway; without any, the order decides.
    pub fn prepend(&mut self, other: &Model, connect: &[(&str, &str)]) -> Result<Outcome> {
        self.transform(&Pipeline::running(Prepend::new(source_of(other)?, connections(connect))))
    }

    /// Puts a copy of another model beside this one. The two share the inputs of the same name, unless `separate_inputs`
    /// renames the other's.
    pub fn merge_beside(&mut self, other: &Model, separate_inputs: bool) -> Result<Outcome> {
        self.transform(&Pipeline::running(MergeBeside::new(source_of(other)?, separate_inputs)))
    }
}
