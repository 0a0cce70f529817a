//! Cuts the graph into trees of arithmetic in which each value has one use. Shared values are their leaves.

use smallvec::{SmallVec, smallvec};
use surgec_analysis::{NodeRef, ValueRef};
use surgec_ir::{ElemType, NodeId, SideTable};

use super::term::Op;
use crate::fusion::RuntimePatterns;
use crate::matching::rearranges;

/// A longer chain is taken in pieces of this many operations, which keeps the time linear and the recursion shallow.
const PIECE: u16 = 64;
/// A tree reaches through this many Reshapes and Transposes in a row.
const MOVES: usize = 4;

type Path<'a> = SmallVec<[NodeRef<'a>; 2]>;

/// The inputs of a tree's node that are data.
fn operands<'a>(node: NodeRef<'a>) -> impl Iterator<Item = ValueRef<'a>> {
    node.inputs().take(if rearranges(node) { 1 } else { 2 })
}

pub(super) struct Tree<'a> {
    /// Sorted, so that membership is a search.
    nodes: Vec<NodeId>,
    pub(super) root: NodeRef<'a>,
}

impl<'a> Tree<'a> {
    pub(super) fn len(&self) -> usize {
        self.nodes.len()
    }

    /// The node of the tree that computes the value.
    pub(super) fn maker(&self, value: ValueRef<'a>) -> Option<NodeRef<'a>> {
        value.producer().filter(|node| self.nodes.binary_search(&node.id()).is_ok())
    }

    /// Whether anything could merge: two constants of one kind, a leaf that is read twice, or a Neg.
    pub(super) fn is_promising(&self) -> bool {
        let (mut constants, mut leaves) = ([0; 4], Vec::new());
        for node in self.nodes.iter().map(|&node| self.root.view().node(node)) {
            for operand in operands(node).filter(|&operand| self.maker(operand).is_none()) {
                match Op::of_kind(node.kind()).filter(|_| operand.stored().is_some()) {
                    Some(Op::Add | Op::Sub) => constants[0] += 1,
                    Some(Op::Mul | Op::Div) => constants[1] += 1,
                    Some(Op::Min) => constants[2] += 1,
                    Some(Op::Max) => constants[3] += 1,
                    None if leaves.contains(&operand.id()) => return true,
                    None => leaves.push(operand.id()),
                }
            }
            if node.kind() == "Neg" {
                return true;
            }
        }
        constants.iter().any(|&count| count > 1)
    }
}

/// Finds the trees while the nodes are visited in order.
#[derive(Default)]
pub(super) struct Forest {
    /// The operations in the tree that ends at each node; 0 if its user must take it as a leaf.
    sizes: SideTable<NodeId, u16>,
}

fn is_member(node: NodeRef, patterns: &RuntimePatterns) -> bool {
    let has_arity = node.node().inputs().len() == if node.kind() == "Neg" { 1 } else { 2 };
    let is_arithmetic = |op: Option<Op>| match node.output(0).and_then(ValueRef::elem) {
        Some(ElemType::F32 | ElemType::F64 | ElemType::F16 | ElemType::BF16) => true,
        Some(ElemType::I32 | ElemType::I64) => op != Some(Op::Div),
        _ => false,
    };
    let op = Op::of_kind(node.kind());
    (op.is_some() || node.kind() == "Neg")
        && has_arity
        && is_arithmetic(op)
        && node.inputs().any(|input| input.stored().is_none())
        && !patterns.contains(node)
}

impl Forest {
    /// The nodes that lead from an operand up to the operation that continues the tree, which is the last of them.
    fn branch<'a>(&self, node: NodeRef<'a>, operand: ValueRef<'a>) -> Option<Path<'a>> {
        let mut path: Path = smallvec![node.feeder(operand)?];
        for _ in 0..=MOVES {
            let last = *path.last()?;
            if self.sizes[last.id()] > 0 {
                return Some(path);
            }
            path.push(last.feeder(last.input(0).filter(|_| rearranges(last))?)?);
        }
        None
    }

    fn continues(node: NodeRef, patterns: &RuntimePatterns) -> bool {
        let mut followers = std::iter::successors(node.follower(), |node| node.follower()).take(MOVES + 1);
        followers.find(|&next| !rearranges(next)).is_some_and(|next| is_member(next, patterns))
    }

    /// The tree that ends at this node, if it has more than one operation.
    pub(super) fn tree_at<'a>(&mut self, root: NodeRef<'a>, patterns: &RuntimePatterns) -> Option<Tree<'a>> {
        if !is_member(root, patterns) {
            return None;
        }
        let above = operands(root).filter_map(|operand| Some(self.sizes[self.branch(root, operand)?.last()?.id()]));
        let size = 1 + above.sum::<u16>();
        self.sizes[root.id()] = if size < PIECE { size } else { 0 };
        let ends_here = size >= PIECE || (size > 1 && !Self::continues(root, patterns));
        if !ends_here {
            return None;
        }

        let mut nodes = vec![root.id()];
        let mut pending = vec![root];
        while let Some(node) = pending.pop().filter(|_| nodes.len() < 4 * usize::from(PIECE)) {
            for path in operands(node).filter_map(|operand| self.branch(node, operand)) {
                nodes.extend(path.iter().map(|node| node.id()));
                pending.extend(path.last());
            }
        }
        nodes.sort_unstable();
        Some(Tree { nodes, root })
    }
}
