//! Removes the nodes of one operator, and reconnects their neighbours.

use surgec::{Model, Result};

pub(crate) fn edit(model: &mut Model) -> Result<()> {
    model.nodes_of("FakeNode").into_iter().try_for_each(|node| model.remove(node))
}
