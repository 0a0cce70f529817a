//! What Python's handles point into: a model of Python's own, or one that a running pass or rule lends.

use std::ptr::NonNull;
use std::sync::Arc;
use std::thread::ThreadId;

use pyo3::prelude::*;
use surgec::anyhow::{bail, ensure};
use surgec::ir::{self, Module};
use surgec::{Fact, Model, PassEditor, Result, View};

use crate::boundary::guarded;
use crate::extending::registry;

macro_rules! ids {
    ($($name:ident),*) => { $(
        #[pyclass(module = "surgec._native", frozen, eq, hash, from_py_object)]
        #[derive(Clone, Copy, PartialEq, Eq, Hash)]
        pub(crate) struct $name(pub(crate) ir::$name);
    )* };
}

ids!(NodeId, ValueId, GraphId);

/// A graph that can be read, and perhaps edited.
pub(crate) trait Source {
    fn module(&self) -> &Module;
    fn fact(&self, value: ir::ValueId) -> Result<Fact>;

    fn model(&mut self) -> Result<&mut Model> {
        bail!("a rule only reads the graph around its node: build with its `op`, and return the replacement")
    }

    /// Outside a pass there is no one to ask.
    fn permit(&mut self, _rule: &'static str, _node: ir::NodeId) -> Result<bool> {
        self.model().map(|_| true)
    }
}

impl Source for Arc<Model> {
    fn module(&self) -> &Module {
        Model::module(self)
    }

    fn fact(&self, value: ir::ValueId) -> Result<Fact> {
        Model::fact(self, self.value_at(value))
    }

    fn model(&mut self) -> Result<&mut Model> {
        Ok(Arc::make_mut(self))
    }
}

impl Source for PassEditor<'_, '_> {
    fn module(&self) -> &Module {
        Model::module(self)
    }

    fn fact(&self, value: ir::ValueId) -> Result<Fact> {
        Model::fact(self, self.value_at(value))
    }

    fn model(&mut self) -> Result<&mut Model> {
        Ok(self)
    }

    fn permit(&mut self, rule: &'static str, node: ir::NodeId) -> Result<bool> {
        PassEditor::permit(self, rule, self.node_at(node))
    }
}

impl Source for View<'_> {
    fn module(&self) -> &Module {
        View::module(*self)
    }

    fn fact(&self, value: ir::ValueId) -> Result<Fact> {
        Ok(self.facts()[value].clone())
    }
}

/// A `&mut dyn Source` without its lifetime. It exists only while [`lend`] runs.
struct Loan {
    source: NonNull<dyn Source>,
    thread: ThreadId,
}

// SAFETY: the pointer is followed only on the thread that lent it.
#[allow(unsafe_code)]
unsafe impl Send for Loan {}
// SAFETY: as for `Send`.
#[allow(unsafe_code)]
unsafe impl Sync for Loan {}

enum State {
    /// A long call shares it, so that an edit on another thread meanwhile goes to a copy.
    Owned(Arc<Model>),
    Lent(Loan),
    Returned,
}

#[pyclass(module = "surgec._native")]
pub(crate) struct Core(State);

impl From<Model> for Core {
    fn from(model: Model) -> Self {
        Self(State::Owned(Arc::new(model)))
    }
}

impl Core {
    #[allow(unsafe_code)]
    fn source(&mut self) -> Result<&mut dyn Source> {
        match &mut self.0 {
            State::Owned(model) => {
                let registry = registry();
                if !Arc::ptr_eq(model.registry(), &registry) {
                    Arc::make_mut(model).set_registry(registry);
                }
                Ok(model)
            }
            State::Lent(loan) => {
                ensure!(loan.thread == std::thread::current().id(), "the model of a pass stays on that pass's thread");
                // SAFETY: `lend` holds the source's only other reference, and does not use it until it has ended the
                // loan. `&mut self` makes this one unique.
                Ok(unsafe { loan.source.as_mut() })
            }
            State::Returned => bail!("the pass or rule that was given this handle has ended"),
        }
    }

    pub(crate) fn read<T>(&mut self, read: impl FnOnce(&mut dyn Source) -> Result<T>) -> PyResult<T> {
        guarded(|| read(self.source()?))
    }

    pub(crate) fn edit<T>(&mut self, edit: impl FnOnce(&mut Model) -> Result<T>) -> PyResult<T> {
        guarded(|| edit(self.source()?.model()?))
    }

    pub(crate) fn edit_in<T>(&mut self, graph: GraphId, edit: impl FnOnce(&mut Model) -> Result<T>) -> PyResult<T> {
        self.edit(|model| edit(&mut *model.edit(model.graph_at(graph.0))?))
    }

    /// The model as it is now, for a long call that leaves it alone.
    pub(crate) fn snapshot(core: &Bound<Self>) -> PyResult<Arc<Model>> {
        let mut core = core.try_borrow_mut()?;
        core.read(|_| Ok(()))?;
        match &core.0 {
            State::Owned(model) => Ok(model.clone()),
            _ => core.edit(|model| {
                let mut copy = model.clone();
                copy.set_registry(registry());
                Ok(Arc::new(copy))
            }),
        }
    }
}

/// Gives Python a source for the time of `call`. A handle that outlives that raises.
#[allow(unsafe_code)]
pub(crate) fn lend<'py, T>(
    py: Python<'py>,
    source: &mut dyn Source,
    call: impl FnOnce(&Bound<'py, Core>) -> PyResult<T>,
) -> PyResult<T> {
    struct Lender<'py>(Bound<'py, Core>);

    impl Drop for Lender<'_> {
        fn drop(&mut self) {
            // A call from this thread has returned by now, and one from another is refused without releasing the GIL.
            self.0.borrow_mut().0 = State::Returned;
        }
    }

    // SAFETY: only the lifetime changes, and `Lender` ends the loan before the borrow ends, also when unwinding.
    let source = unsafe { std::mem::transmute::<NonNull<dyn Source + '_>, NonNull<dyn Source>>(source.into()) };
    let lender = Lender(Bound::new(py, Core(State::Lent(Loan { source, thread: std::thread::current().id() })))?);
    call(&lender.0)
}
