//! The tasks of ONNX GraphSurgeon's twelve examples, under its numbers. `cargo test --test library` runs them.

pub(crate) mod e01_create;
pub(crate) mod e02_initializer;
pub(crate) mod e03_isolate;
pub(crate) mod e04_modify;
pub(crate) mod e05_fold;
pub(crate) mod e06_remove;
pub(crate) mod e07_layers;
pub(crate) mod e08_replace;
pub(crate) mod e09_shapes;
pub(crate) mod e10_dynamic_batch;
pub(crate) mod e11_function;
pub(crate) mod e12_narrow_floats;
