//! A constant matrix, and all that reads it.

use surgec_analysis::{NodeRef, ValueRef};
use surgec_ir::{ElemType, NodeId, Tensor, ValueId, limits};

use crate::quantization::report::Reason;
use crate::quantization::tables::looks_up_rows;
use crate::quantization::values::{is_default, is_fixed};

/// How many Transposes and Casts may stand between a constant and its product.
const MOST_STEPS: usize = 4;

pub(super) struct Weight {
    pub(super) value: ValueId,
    pub(super) tensor: Tensor,
    /// Whether it has a row for each output, and not a column.
    pub(super) is_transposed: bool,
    /// The type that its products compute in.
    pub(super) elem: ElemType,
    /// The first is the one that it was found by.
    pub(super) products: Vec<NodeId>,
    /// The nodes that read it as a table of embeddings.
    pub(super) lookups: Vec<NodeId>,
}

pub(super) fn is_product(node: NodeRef) -> bool {
    matches!(node.kind(), "MatMul" | "Gemm")
}

/// Whether a node transposes a matrix, if it only does that or changes its float type.
fn transposes(node: NodeRef) -> Option<bool> {
    match node.kind() {
        "Transpose" => Some(node.ints("perm").is_none_or(|perm| perm == [1, 0])),
        "Cast" => node.output(0)?.elem()?.is_float().then_some(false),
        _ => None,
    }
}

/// The right operand of a product, and the values that it is transposed or cast from.
fn right_sources(product: NodeRef<'_>) -> impl Iterator<Item = ValueRef<'_>> {
    let step = |value: &ValueRef<'_>| Some(value.producer().filter(|&node| transposes(node).is_some())?.input(0)?.id());
    let view = product.view();
    std::iter::successors(product.input(1), move |value| Some(view.value(step(value)?))).take(MOST_STEPS + 1)
}

/// The constant matrix that a product reads on its right.
pub(super) fn source_of(product: NodeRef) -> Option<ValueRef> {
    let is_matrix = |tensor: &Tensor| tensor.rank() == 2 && tensor.elem().is_float();
    right_sources(product).find(|value| value.stored().is_some_and(is_matrix))
}

/// Why the weight of a product without such a matrix is left alone. A product of two activations has none.
pub(super) fn obstacle_of(product: NodeRef) -> Option<Reason> {
    if right_sources(product).any(|value| value.made_by("DequantizeLinear").is_some()) {
        Some(Reason::QuantizedAlready)
    } else if right_sources(product).any(is_default) {
        Some(Reason::InputDefault)
    } else {
        right_sources(product).chain(product.input(0)).any(is_fixed).then_some(Reason::Form)
    }
}

impl Weight {
    pub(super) fn of(source: ValueRef, first: NodeRef) -> Result<Self, Reason> {
        let tensor = source.stored().ok_or(Reason::Form)?;
        let elem = first.input(1).and_then(ValueRef::elem).ok_or(Reason::Type)?;
        if [elem, tensor.elem()].iter().any(|elem| !matches!(elem, ElemType::F32 | ElemType::F16)) {
            return Err(Reason::Type);
        }
        if tensor.is_empty() || (tensor.file_range().is_none() && !limits::is_at_hand(tensor.len())) {
            return Err(Reason::Form);
        }
        let module = source.view().module();
        let mut products: Vec<(NodeRef, bool)> = Vec::new();
        let mut lookups = Vec::new();
        let mut pending = vec![(source, false)];
        while let Some((value, is_transposed)) = pending.pop() {
            if value.is_output() {
                return Err(Reason::SharedWeight);
            }
            for user in value.users() {
                if !user.is_rewritable() {
                    return Err(Reason::Requested);
                }
                let output = user.output(0).filter(|_| module.is_within(user.node().graph(), module.main()));
                let output = output.ok_or(Reason::SharedWeight)?;
                if let Some(transposes) = transposes(user) {
                    pending.push((output, is_transposed != transposes));
                } else if value == source && looks_up_rows(user, source) {
                    lookups.push(user.id());
                } else if is_product(user) && user.inputs().map(|input| input == value).eq(only_second(user)) {
                    products.push((user, is_transposed != user.flag("transB")));
                } else {
                    return Err(Reason::SharedWeight);
                }
            }
        }
        products.sort_by_key(|&(product, _)| product != first);
        let is_transposed = products.first().ok_or(Reason::Form)?.1;
        let is_alike = |&(product, own): &(NodeRef, bool)| {
            own == is_transposed && product.input(1).and_then(ValueRef::elem) == Some(elem)
        };
        if !products.iter().all(is_alike) || (!lookups.is_empty() && (!is_transposed || elem != tensor.elem())) {
            return Err(Reason::SharedWeight);
        }
        let products = products.into_iter().map(|(product, _)| product.id()).collect();
        Ok(Self { value: source.id(), tensor: tensor.clone(), is_transposed, elem, products, lookups })
    }

    /// How many elements an output sums.
    pub(super) fn depth(&self) -> usize {
        self.tensor.shape()[usize::from(self.is_transposed)]
    }

    pub(super) fn outputs(&self) -> usize {
        self.tensor.shape()[usize::from(!self.is_transposed)]
    }
}

/// For each input of a node, whether it is the second.
fn only_second(node: NodeRef) -> impl Iterator<Item = bool> {
    (0..node.inputs().count()).map(|index| index == 1)
}
