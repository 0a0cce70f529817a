use std::collections::BTreeMap;

use surgec_ir::{Module, OpName};

use super::refusal::TargetError;
use crate::operator::Operators;
use crate::suggest::did_you_mean;

/// The operators that a user's list may name. Letter case does not matter, and a domain may be left out.
#[derive(Clone, Debug, Default)]
pub struct OperatorNames(BTreeMap<String, Vec<String>>);

impl OperatorNames {
    /// The operators of a table.
    pub fn new(operators: &Operators) -> Self {
        let mut names = Self::default();
        operators.all().iter().map(|row| row.kind()).chain(["Constant"]).for_each(|kind| names.add(kind));
        names
    }

    /// Adds the operators that a model uses, known or not.
    pub fn and_those_of(mut self, module: &Module) -> Self {
        let graphs = module.functions().iter().map(|function| function.graph).chain([module.main()]);
        let kinds = graphs.flat_map(|graph| module.walk(graph)).map(|node| module[node].kind());
        kinds.collect::<rustc_hash::FxHashSet<_>>().into_iter().for_each(|kind| self.add(kind));
        self
    }

    pub(super) fn add(&mut self, kind: &str) {
        let kinds = self.0.entry(OpName::from(kind).name().to_lowercase()).or_default();
        if let Err(at) = kinds.binary_search_by(|own| own.as_str().cmp(kind)) {
            kinds.insert(at, kind.into());
        }
    }

    /// The kinds that a list means. An entry may hold several names, between spaces or commas. A name with a domain
    /// need not be known.
    pub fn resolve<S: AsRef<str>>(&self, list: &[S]) -> Result<Vec<String>, TargetError> {
        let mut kinds = Vec::new();
        for name in words(list) {
            let op = OpName::from(name);
            let alike = self.0.get(&op.name().to_lowercase()).map_or(&[][..], Vec::as_slice);
            match alike.iter().find(|kind| kind.eq_ignore_ascii_case(op.kind())) {
                _ if alike.iter().any(|kind| kind == op.kind()) => kinds.push(op.kind().into()),
                Some(kind) => kinds.push(kind.clone()),
                None if name.contains("::") => kinds.push(op.kind().into()),
                None if !alike.is_empty() => kinds.extend_from_slice(alike),
                None => {
                    let hint = did_you_mean(name, self.0.values().flatten());
                    return Err(TargetError(format!("there is no operator `{}`{hint}", name.escape_debug())));
                }
            }
        }
        Ok(kinds)
    }
}

pub(super) fn words<S: AsRef<str>>(list: &[S]) -> impl Iterator<Item = &str> {
    list.iter()
        .flat_map(|entry| entry.as_ref().split(|c: char| c == ',' || c.is_whitespace()))
        .filter(|w| !w.is_empty())
}
