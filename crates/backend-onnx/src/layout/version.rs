//! The lowest IR version that can express a model.

use surgec_ir::{
    AttrValue, Attribute, ElemType, GraphId, ModelInfo, Module, Notes, SideTable, Tensor, Type, TypeKind, ValueId,
};

const SPARSE_TENSORS: i64 = 6;
const FUNCTIONS: i64 = 8;
const OPTIONAL_TYPES: i64 = 8;
const ATTRIBUTE_DEFAULTS: i64 = 9;
const METADATA_AND_OVERLOADS: i64 = 10;

/// The model's own IR version, or a higher one if its content needs that.
pub(super) fn ir_version(module: &Module, roots: &[GraphId], constants: &SideTable<GraphId, Vec<ValueId>>) -> i64 {
    let mut needs = Needs { version: module.info().ir_version, has_metadata: false };
    needs.require(module.opset() > module.info().source_opset, for_opset(module.opset()));
    for function in module.functions() {
        needs.require(true, FUNCTIONS);
        needs.require(!function.defaults.all_attrs().is_empty(), ATTRIBUTE_DEFAULTS);
        needs.require(!function.op.overload().is_empty(), METADATA_AND_OVERLOADS);
        for default in function.defaults.all_attrs().iter() {
            needs.attribute(default);
        }
    }
    for graph in roots.iter().flat_map(|&root| module.graphs_in(root)) {
        needs.graph(module, graph, &constants[graph]);
    }
    // People lower the version of an export for an old runtime, which skips its metadata but would refuse a rise.
    needs.require(needs.has_metadata && !module.info().source_has_metadata, METADATA_AND_OVERLOADS);
    needs.version
}

/// The IR version of the ONNX release that brought an opset.
fn for_opset(opset: i64) -> i64 {
    const FIRST_OPSETS: [i64; 11] = [9, 10, 11, 12, 15, 19, 21, 23, 24, 25, 28];
    3 + FIRST_OPSETS.iter().filter(|&&first| first <= opset).count() as i64
}

fn for_elem(elem: ElemType) -> i64 {
    use ElemType as E;
    match elem {
        E::BF16 => 4,
        E::F8E4M3Fn | E::F8E4M3Fnuz | E::F8E5M2 | E::F8E5M2Fnuz => 9,
        E::U4 | E::I4 => 10,
        E::F4E2M1 => 11,
        E::F8E8M0 => 12,
        E::U2 | E::I2 => 13,
        E::F6E2M3 | E::F6E3M2 => 14,
        _ => 3,
    }
}

struct Needs {
    version: i64,
    has_metadata: bool,
}

impl Needs {
    fn require(&mut self, is_used: bool, version: i64) {
        if is_used {
            self.version = self.version.max(version);
        }
    }

    fn graph(&mut self, module: &Module, graph: GraphId, constants: &[ValueId]) {
        self.require(graph != module.main() && !constants.is_empty(), ModelInfo::FREE_INITIALIZERS);
        self.notes(module[graph].notes());
        for &constant in constants.iter() {
            self.value(module, constant);
        }
        for input in module[graph].inputs() {
            self.require(input.default.is_some(), ModelInfo::FREE_INITIALIZERS);
            if let Some(default) = &input.default {
                self.tensor(default);
            }
            self.value(module, input.value);
        }
        for output in module[graph].outputs() {
            self.notes(output.notes.as_deref());
            if let Some(declared) = &output.declared {
                self.declared(declared);
            }
        }
        for node in module.nodes(graph).map(|node| &module[node]) {
            self.notes(node.notes());
            for attribute in node.all_attrs().iter() {
                self.attribute(attribute);
            }
            for &output in node.outputs().iter().flatten() {
                self.value(module, output);
            }
        }
    }

    fn value(&mut self, module: &Module, value: ValueId) {
        self.notes(module[value].notes());
        if let Some(declared) = module[value].declared() {
            self.declared(declared);
        }
        if let Some(tensor) = module[value].constant() {
            self.tensor(tensor);
        }
    }

    fn notes(&mut self, notes: Option<&Notes>) {
        self.has_metadata |= notes.is_some_and(|notes| !notes.props.is_empty());
    }

    fn attribute(&mut self, attribute: &Attribute) {
        match &attribute.value {
            AttrValue::Tensor(tensor) => self.tensor(tensor),
            AttrValue::Tensors(list) => list.iter().for_each(|tensor| self.tensor(tensor)),
            AttrValue::Type(declared) => self.declared(declared),
            AttrValue::Types(list) => list.iter().for_each(|declared| self.declared(declared)),
            _ => {}
        }
    }

    fn tensor(&mut self, tensor: &Tensor) {
        self.require(true, for_elem(tensor.elem()));
        self.require(tensor.as_sparse().is_some(), SPARSE_TENSORS);
    }

    fn declared(&mut self, declared: &Type) {
        self.require(matches!(declared.kind, TypeKind::Optional(_)), OPTIONAL_TYPES);
        match &declared.kind {
            TypeKind::Tensor { elem: Some(elem), .. } | TypeKind::SparseTensor { elem: Some(elem), .. } => {
                self.require(true, for_elem(*elem))
            }
            TypeKind::Sequence(Some(inner))
            | TypeKind::Optional(Some(inner))
            | TypeKind::Map { value: Some(inner), .. } => self.declared(inner),
            _ => {}
        }
    }
}
