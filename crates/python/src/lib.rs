//! `surgec._native`: the public library as plain functions on ids. The package around it gives them Python's idioms,
//! and `_native.pyi` lists them.

mod arrays;
mod attributes;
mod boundary;
mod compiling;
mod core;
mod dims;
mod editing;
mod extending;
mod files;
mod logging;
mod operators;
mod reading;
mod running;

use pyo3::prelude::*;

#[pymodule(gil_used = true)]
mod _native {
    #[pymodule_export]
    use crate::boundary::Error;
    #[pymodule_export]
    use crate::compiling::{Report, append, check, compile, merge_beside, run_command, run_pass};
    #[pymodule_export]
    use crate::core::{Core, GraphId, NodeId, ValueId};
    #[pymodule_export]
    use crate::dims::Dim;
    #[pymodule_export]
    use crate::editing::{
        add_body, add_constant, add_function, add_input, add_node, add_output, declare, permit, remove_input,
        remove_node, remove_output, rename_node, rename_value, replace, set_attribute, set_constant, set_input,
        set_metadata, set_op, set_opset,
    };
    #[pymodule_export]
    use crate::extending::{is_pass, register_pass, register_rule};
    #[pymodule_export]
    use crate::files::{copy, from_bytes, load, new_model, parse, save, summary, to_bytes, to_text};
    #[pymodule_export]
    use crate::operators::{is_elementwise, register_operator};
    #[pymodule_export]
    use crate::reading::{
        attribute, attribute_names, bodies, constant, find, find_node, find_value, graph_inputs, graph_outputs,
        is_constant, is_removed, main_graph, metadata, node_graph, node_inputs, node_name, node_op, node_outputs,
        nodes, opsets, producer, users, value_name, value_type,
    };
    #[pymodule_export]
    use crate::running::{after_fork, compare, reduce, run, set_threads};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
