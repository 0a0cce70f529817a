//! Names for generated symbols that do not depend on ids, so that the same model always gets the same.

use rustc_hash::{FxHashMap, FxHashSet};
use serde::ser::{Serialize, Serializer};
use surgec_ir::{Dim, Extent, Module, Symbol, Text, ValueId};

use super::Facts;

const PREFIX: &str = "_d";

/// Where a generated symbol comes from.
#[derive(Clone, Debug, serde::Serialize)]
#[non_exhaustive]
pub struct SymbolSource {
    /// The tensor's name.
    pub tensor: String,
    /// The axis whose size the symbol is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub axis: Option<u32>,
    /// The element whose value the symbol is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub element: Option<u32>,
    /// What an input calls that axis.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spelling: Option<String>,
}

/// Spells dims as formulas. The symbols in shapes that have no name of their own are `_d0`, `_d1` and so on, in the
/// graph's order. It serializes as a map from each such name to its [`SymbolSource`].
#[derive(Clone, Debug, Default)]
pub struct SymbolNames {
    positions: FxHashMap<Symbol, usize>,
    sources: Vec<(String, SymbolSource)>,
    /// The inputs' dims that are named by a formula.
    formulas: FxHashMap<Symbol, Dim>,
}

impl SymbolNames {
    /// Names the symbols in the shapes of the main graph and its bodies.
    pub fn new(module: &Module, facts: &Facts) -> Self {
        let taken: FxHashSet<String> = facts.input_dims.keys().map(|name| name.to_str().into_owned()).collect();
        let mut free = (0u64..).map(|number| format!("{PREFIX}{number}")).filter(|name| !taken.contains(name));
        let formulas =
            facts.named_formulas().into_iter().filter_map(|(own, formula)| Some((own.as_symbol()?, formula)));
        let mut names = Self { formulas: formulas.collect(), ..Self::default() };
        for graph in module.graphs_in(module.main()) {
            let inputs = module[graph].inputs().iter().map(|input| input.value);
            let computed = module.nodes(graph).flat_map(|node| module[node].outputs().iter().flatten().copied());
            for dim in inputs.chain(computed).flat_map(|value| facts[value].innermost().shape().unwrap_or_default()) {
                let is_new = |symbol: &Symbol| {
                    symbol.source().is_some()
                        && !names.positions.contains_key(symbol)
                        && !names.formulas.contains_key(symbol)
                };
                let mut new: Vec<Symbol> = dim.symbols().iter().copied().filter(is_new).collect();
                new.sort_by_key(|&symbol| facts.knowledge.age(symbol));
                for (symbol, name) in new.into_iter().zip(&mut free) {
                    names.positions.insert(symbol, names.sources.len());
                    names.sources.extend(source_of(module, symbol).map(|source| (name, source)));
                }
            }
        }
        names
    }

    /// The name of a symbol.
    pub fn name(&self, symbol: Symbol) -> String {
        if let Some(formula) = self.formulas.get(&symbol) {
            return format!("({formula})");
        }
        self.positions.get(&symbol).map_or_else(|| symbol.to_string(), |&at| self.sources[at].0.clone())
    }

    /// A dim as a Python expression.
    pub fn formula(&self, dim: Dim) -> String {
        let meant = dim.substitute(&|symbol| self.formulas.get(&symbol).copied());
        self.declared_formula(if meant.is_known() { meant } else { dim })
    }

    /// Like [`Self::formula`], but a dim that an input names by a formula stays in brackets. A runtime takes dims of one
    /// spelling to be equal, which they are not if that name is stale.
    #[doc(hidden)]
    pub fn declared_formula(&self, dim: Dim) -> String {
        dim.format_with(&|symbol| self.name(symbol))
    }

    /// Each generated name, with where its symbol comes from.
    pub fn sources(&self) -> impl Iterator<Item = (&str, &SymbolSource)> {
        self.sources.iter().map(|(name, source)| (name.as_str(), source))
    }

    /// Whether a declared dim mentions a name of the generated kind. It may stem from another graph's numbering.
    pub fn is_generated(spelling: &Text) -> bool {
        let numbered = |word: &str| word.strip_prefix(PREFIX).is_some_and(|number| number.parse::<u64>().is_ok());
        spelling.to_str().split(|c: char| !c.is_alphanumeric() && c != '_').any(numbered)
    }
}

fn source_of(module: &Module, symbol: Symbol) -> Option<SymbolSource> {
    let (value, axis, element) = match symbol {
        Symbol::Size(value, axis) => (value, Some(axis), None),
        Symbol::Entry(value, element) => (value, None, Some(element)),
        _ => return None,
    };
    let spelling = axis.and_then(|axis| input_spelling(module, value, axis));
    Some(SymbolSource { tensor: module[value].name().to_str().into_owned(), axis, element, spelling })
}

fn input_spelling(module: &Module, value: ValueId, axis: u32) -> Option<String> {
    let declared = module[value].declared().filter(|_| module[value].producer().is_none())?;
    match &declared.shape()?.get(axis as usize)?.extent {
        Extent::Named(name) => Some(name.to_str().into_owned()),
        _ => None,
    }
}

impl Serialize for SymbolNames {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.sources())
    }
}
