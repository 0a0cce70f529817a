//! Formulas as Python expressions.

use std::cmp::Reverse;
use std::fmt;

use super::poly::{Atom, Monomial};
use super::{Dim, Repr, Symbol};

impl fmt::Display for Symbol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Named(name) => f.write_str(name),
            Self::Size(value, axis) => write!(f, "_d{}_{axis}", value.index()),
            Self::Entry(value, index) => write!(f, "_e{}_{index}", value.index()),
        }
    }
}

type SymbolNamer<'a> = &'a dyn Fn(Symbol) -> String;

impl Dim {
    /// The formula as a Python expression, with symbols spelled by `names`.
    #[doc(hidden)]
    pub fn format_with(self, names: &dyn Fn(Symbol) -> String) -> String {
        match self.0 {
            Repr::Int(value) => value.to_string(),
            Repr::Unknown => "?".into(),
            Repr::Poly(_) => {
                let terms = self.terms();
                let mut terms: Vec<_> = terms.iter().map(|term| (term, factors(term, names))).collect();
                // By spelling, since the order of generated symbols is not the same once a model is read again.
                terms.sort_by_cached_key(|(term, factors)| (term.factor < 0, Reverse(factors.len()), factors.clone()));
                let mut text = String::new();
                for (term, factors) in terms {
                    let leads = text.is_empty();
                    text += [[" + ", " - "], ["", "-"]][usize::from(leads)][usize::from(term.factor < 0)];
                    text += &product(term.factor.unsigned_abs(), factors, leads && term.factor < 0);
                }
                text
            }
        }
    }
}

/// Each atom of a term, after whether it is a division.
fn factors(term: &Monomial, names: SymbolNamer) -> Vec<(bool, String)> {
    let mut all: Vec<_> =
        term.atoms.iter().map(|&each| (matches!(each, Atom::FloorDiv(..)), atom(each, names))).collect();
    all.sort_unstable();
    all
}

/// A term without its sign. `//` binds as `*` does and looser than a leading minus, so it may need brackets.
fn product(size: u64, factors: Vec<(bool, String)>, negated: bool) -> String {
    let alone = size == 1 && factors.len() == 1 && !negated;
    let number = (size != 1 || factors.is_empty()).then(|| size.to_string());
    let factors = factors.into_iter().map(|(divides, text)| if divides && !alone { format!("({text})") } else { text });
    number.into_iter().chain(factors).collect::<Vec<_>>().join("*")
}

fn atom(atom: Atom, names: SymbolNamer) -> String {
    let plain = |side| Dim(side).format_with(names);
    let tight = |side| match Dim(side) {
        simple if simple.as_symbol().is_some() || simple.as_size().is_some() => plain(side),
        _ => format!("({})", plain(side)),
    };
    let list = |sides: &[Repr]| {
        let mut sides: Vec<_> = sides.iter().map(|&side| (matches!(side, Repr::Int(_)), plain(side))).collect();
        sides.sort_unstable();
        sides.into_iter().map(|side| side.1).collect::<Vec<_>>().join(", ")
    };
    match atom {
        Atom::Symbol(symbol, ..) => names(symbol),
        Atom::FloorDiv(a, b) => format!("{}//{}", tight(a), tight(b)),
        Atom::Min(a, b) => format!("min({})", list(&[a, b])),
        Atom::Max(a, b) => format!("max({})", list(&[a, b])),
        Atom::Broadcast(..) => format!("max({0})*min({0}, 1)", list(&atom.dim().broadcast_sides())),
    }
}

impl fmt::Display for Dim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.format_with(&|symbol| symbol.to_string()))
    }
}

impl fmt::Debug for Dim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
