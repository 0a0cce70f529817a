//! Formulas as Python expressions.

use std::fmt;

use super::poly::{Atom, Term};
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

type Names<'a> = &'a dyn Fn(Symbol) -> String;

impl Dim {
    /// The formula as a Python expression, with symbols spelled by `names`.
    pub fn format_with(self, names: &dyn Fn(Symbol) -> String) -> String {
        match self.0 {
            Repr::Int(value) => value.to_string(),
            Repr::Unknown => "?".into(),
            Repr::Poly(_) => {
                let mut terms = self.terms().into_owned();
                terms.sort_by_key(|term| term.factor < 0);
                let mut text = String::new();
                for term in &terms {
                    let leads = text.is_empty();
                    text += [[" + ", " - "], ["", "-"]][usize::from(leads)][usize::from(term.factor < 0)];
                    text += &product(term, leads && term.factor < 0, names);
                }
                text
            }
        }
    }
}

/// A term without its sign. `//` binds as `*` does and looser than a leading minus, so it may need brackets.
fn product(term: &Term, negated: bool, names: Names) -> String {
    let size = term.factor.unsigned_abs();
    let alone = size == 1 && term.atoms.len() == 1 && !negated;
    let number = (size != 1 || term.atoms.is_empty()).then(|| size.to_string());
    let atoms = term.atoms.iter().map(|&each| match each {
        Atom::FloorDiv(..) if !alone => format!("({})", atom(each, names)),
        _ => atom(each, names),
    });
    number.into_iter().chain(atoms).collect::<Vec<_>>().join("*")
}

fn atom(atom: Atom, names: Names) -> String {
    let plain = |side| Dim(side).format_with(names);
    let tight = |side| match Dim(side) {
        simple if simple.as_symbol().is_some() || simple.as_size().is_some() => plain(side),
        _ => format!("({})", plain(side)),
    };
    match atom {
        Atom::Symbol(symbol) => names(symbol),
        Atom::FloorDiv(a, b) => format!("{}//{}", tight(a), tight(b)),
        Atom::Min(a, b) => format!("min({}, {})", plain(a), plain(b)),
        Atom::Max(a, b) => format!("max({}, {})", plain(a), plain(b)),
        Atom::Broadcast(a, b) => format!("max({0}, {1})*min({0}, {1}, 1)", plain(a), plain(b)),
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
