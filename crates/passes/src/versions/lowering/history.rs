//! What each version of a standard operator added to the one before, according to ONNX's schemas.

use std::sync::LazyLock;

use rustc_hash::FxHashMap;
use surgec_analysis::Port;
use surgec_ir::AttrValue;

/// One thing that an operator gained.
pub(super) enum Addition {
    Attribute {
        name: &'static str,
        default: Literal,
    },
    Port(Ports),
    /// `types` has the names of element types, and `seq` or `optional`, with commas between them.
    Types {
        ports: Ports,
        types: &'static str,
    },
}

/// Inputs and outputs, as in `i0,i2+,o0`. A `+` takes in all that follow.
#[derive(Clone, Copy)]
pub(super) struct Ports(&'static str);

impl Ports {
    pub(super) fn has(self, port: Port) -> bool {
        let (side, index) = match port {
            Port::Input(index) => ('i', index),
            Port::Output(index) => ('o', index),
        };
        self.0.split(',').filter_map(|own| own.strip_prefix(side)).any(|own| match own.strip_suffix('+') {
            Some(first) => first.parse().is_ok_and(|first: usize| index >= first),
            None => own.parse() == Ok(index),
        })
    }
}

/// The default of an attribute. It is empty if there is none.
#[derive(Clone, Copy)]
pub(super) struct Literal(&'static str);

impl Literal {
    pub(super) fn is(self, value: &AttrValue) -> bool {
        match value {
            AttrValue::Int(int) => self.0.parse() == Ok(*int),
            AttrValue::Float(float) => self.0.parse() == Ok(*float),
            AttrValue::Text(text) => text == self.0,
            _ => false,
        }
    }
}

fn read_line(line: &'static str) -> Option<(&'static str, i64, Addition)> {
    let mut words = line.split_whitespace();
    let kind = words.next()?;
    let opset = words.next()?.parse().ok()?;
    let addition = match words.next()? {
        "attribute" => Addition::Attribute { name: words.next()?, default: Literal(words.next().unwrap_or_default()) },
        "port" => Addition::Port(Ports(words.next()?)),
        _ => Addition::Types { ports: Ports(words.next()?), types: words.next()? },
    };
    Some((kind, opset, addition))
}

/// What an operator gained after opset `old`, up to opset `new`. Each comes with the opset that brought it.
pub(super) fn additions(kind: &str, old: i64, new: i64) -> impl Iterator<Item = &'static (i64, Addition)> + use<> {
    static HISTORY: LazyLock<FxHashMap<&str, Vec<(i64, Addition)>>> = LazyLock::new(|| {
        let mut history: FxHashMap<_, Vec<_>> = FxHashMap::default();
        for (kind, opset, addition) in include_str!("history.txt").lines().filter_map(read_line) {
            history.entry(kind).or_default().push((opset, addition));
        }
        history
    });
    HISTORY.get(kind).into_iter().flatten().filter(move |(opset, _)| old < *opset && *opset <= new)
}

/// Whether an operator that exists in opset `old` lacks a type there which a later opset gives it at this port.
pub(super) fn lacks_type(kind: &str, old: i64, port: Port, name: &str) -> bool {
    additions(kind, old, i64::MAX).any(|(_, addition)| {
        matches!(addition, Addition::Types { ports, types } if ports.has(port) && types.split(',').any(|own| own == name))
    })
}
