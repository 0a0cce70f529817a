use smallvec::SmallVec;
use surgec_ir::{AttrValue, Attributes, Dim, ElemType, Node, Tensor, ValueId};

use super::{OpError, OpResult, Operator};
use crate::fact::Fact;
use crate::require;

/// Resolves an axis that may count from the end.
pub fn normal_axis(axis: i64, rank: usize) -> OpResult<usize> {
    let rank = rank as i64;
    require!((-rank..rank).contains(&axis), "axis {axis} is outside rank {rank}");
    Ok(axis.rem_euclid(rank) as usize)
}

/// A node as its operator's rules see it: attributes, opset, and the facts of its inputs and outputs.
///
/// It dereferences to its [`Attributes`]. A getter fails with [`OpError::Unknown`] if what it asks for is not known,
/// and with [`OpError::Invalid`] if the input is missing.
#[derive(Clone, Debug)]
pub struct Call<'a> {
    pub(crate) kind: &'a str,
    pub(crate) attributes: &'a Attributes,
    pub(crate) opset: i64,
    pub(crate) inputs: SmallVec<[Option<Fact>; 3]>,
    /// `None` for an output that the node leaves out.
    pub(crate) outputs: SmallVec<[Option<Fact>; 1]>,
}

impl<'a> Call<'a> {
    pub(crate) fn of_node(
        node: &'a Node,
        attributes: &'a Attributes,
        opset: i64,
        fact: impl Fn(ValueId) -> Fact,
    ) -> Self {
        let inputs = node.inputs().iter().map(|input| input.map(&fact)).collect();
        let outputs = node.outputs().iter().map(|output| output.map(|_| Fact::default())).collect();
        Self { kind: node.kind(), attributes, opset, inputs, outputs }
    }

    pub(crate) fn check_arity(&self, operator: &Operator) -> OpResult {
        let given = self.inputs.iter().rposition(Option::is_some).map_or(0, |last| last + 1);
        require!(operator.inputs.contains(&given), "it cannot have {given} inputs");
        let taken = self.outputs.iter().rposition(Option::is_some).map_or(0, |last| last + 1);
        let fits = taken <= *operator.outputs.end() && self.outputs.len() >= *operator.outputs.start();
        require!(fits, "it cannot have {taken} outputs");
        (0..*operator.inputs.start()).try_for_each(|index| self.input(index).map(drop))
    }

    /// The operator: `Name`, or `domain::Name`.
    pub fn kind(&self) -> &'a str {
        self.kind
    }

    /// The version of the operator's domain.
    pub fn opset(&self) -> i64 {
        self.opset
    }

    /// The number of inputs, with those left out.
    pub fn input_count(&self) -> usize {
        self.inputs.len()
    }

    /// The number of outputs, with those left out.
    pub fn output_count(&self) -> usize {
        self.outputs.len()
    }

    /// Whether an optional input is given.
    pub fn has_input(&self, index: usize) -> bool {
        matches!(self.inputs.get(index), Some(Some(_)))
    }

    /// Whether an optional output is asked for.
    pub fn has_output(&self, index: usize) -> bool {
        matches!(self.outputs.get(index), Some(Some(_)))
    }

    /// The fact of an input.
    pub fn input(&self, index: usize) -> OpResult<&Fact> {
        self.inputs
            .get(index)
            .and_then(Option::as_ref)
            .ok_or_else(|| OpError::Invalid(format!("input {index} is missing")))
    }

    /// The fact of an output.
    pub fn output(&self, index: usize) -> OpResult<&Fact> {
        self.outputs.get(index).and_then(Option::as_ref).ok_or(OpError::Unknown)
    }

    /// The element type of an input.
    pub fn elem(&self, index: usize) -> OpResult<ElemType> {
        self.input(index)?.elem().ok_or(OpError::Unknown)
    }

    /// The dims of an input. They are copied, so that a rule can edit them and set outputs meanwhile.
    pub fn shape(&self, index: usize) -> OpResult<Vec<Dim>> {
        self.input(index)?.shape().map(<[Dim]>::to_vec).ok_or(OpError::Unknown)
    }

    /// The dims of an input that must have rank `N`.
    pub fn shape_of_rank<const N: usize>(&self, index: usize) -> OpResult<[Dim; N]> {
        let wrong = |shape: Vec<Dim>| OpError::Invalid(format!("input {index} has rank {}, not {N}", shape.len()));
        self.shape(index)?.try_into().map_err(wrong)
    }

    /// The rank of an input.
    pub fn rank(&self, index: usize) -> OpResult<usize> {
        self.input(index)?.rank().ok_or(OpError::Unknown)
    }

    /// The number of elements of an input.
    pub fn count(&self, index: usize) -> OpResult<Dim> {
        self.input(index)?.count().ok_or(OpError::Unknown)
    }

    /// The number of elements of an output.
    pub fn output_elements(&self, index: usize) -> OpResult<Dim> {
        self.output(index)?.count().ok_or(OpError::Unknown)
    }

    /// An input that is a constant.
    pub fn constant(&self, index: usize) -> OpResult<&Tensor> {
        self.input(index)?.constant().ok_or(OpError::Unknown)
    }

    /// The elements of an integer input, as formulas.
    pub fn contents(&self, index: usize) -> OpResult<Vec<Dim>> {
        match self.input(index)?.contents() {
            Some(contents) => Ok(contents.to_vec()),
            None => Ok(self.input_ints(index)?.into_iter().map(Dim::from).collect()),
        }
    }

    /// The elements of an integer input, as numbers.
    pub fn input_ints(&self, index: usize) -> OpResult<Vec<i64>> {
        self.input(index)?.ints().ok_or(OpError::Unknown)
    }

    /// Integers that are the attribute `name` in old opsets and the input `index` in new ones; `None` if neither is given.
    pub fn ints_from(&self, name: &str, index: usize) -> OpResult<Option<Vec<i64>>> {
        match self.attr(name) {
            _ if self.has_input(index) => self.input_ints(index).map(Some),
            Some(AttrValue::Ints(values)) => Ok(Some(values.clone())),
            Some(AttrValue::Int(value)) => Ok(Some(vec![*value])),
            _ => Ok(None),
        }
    }

    /// Like [`Call::ints_from`], for floats.
    pub fn floats_from(&self, name: &str, index: usize) -> OpResult<Option<Vec<f64>>> {
        match self.attr(name) {
            _ if self.has_input(index) => self.constant(index)?.to_vec().map(Some).ok_or(OpError::Unknown),
            Some(AttrValue::Floats(values)) => Ok(Some(values.iter().map(|&value| value.into()).collect())),
            Some(AttrValue::Float(value)) => Ok(Some(vec![(*value).into()])),
            _ => Ok(None),
        }
    }

    /// The `axis` attribute, or its default, as an axis of input 0.
    pub fn axis(&self, default: i64) -> OpResult<usize> {
        normal_axis(self.int("axis").unwrap_or(default), self.rank(0)?)
    }

    /// An integer attribute that must be there.
    pub fn required_int(&self, name: &str) -> OpResult<i64> {
        self.int(name).ok_or_else(|| OpError::Invalid(format!("the attribute `{name}` is missing")))
    }

    /// An attribute that names an element type, if it is there and not 0.
    pub fn elem_attr(&self, name: &str) -> OpResult<Option<ElemType>> {
        let elem =
            |code| ElemType::from_code(code).ok_or_else(|| OpError::Invalid(format!("{code} is no element type")));
        self.int(name).filter(|&code| code != 0).map(elem).transpose()
    }
}

impl std::ops::Deref for Call<'_> {
    type Target = Attributes;

    fn deref(&self) -> &Attributes {
        self.attributes
    }
}
