//! Opaque fields that refer to tensors by name. What they say of a tensor that is gone is left out.

use prost::Message as _;
use rustc_hash::FxHashSet;
use surgec_frontend_onnx::RawField;
use surgec_frontend_onnx::proto::{GraphProto, NodeDeviceConfigurationProto, NodeProto, TensorAnnotation};

use super::Message;

/// The opaque fields of a graph, in a model with these tensors.
pub(super) fn of_graph(out: &mut Message, opaque: &[u8], tensors: &FxHashSet<&[u8]>) {
    let is_stale = |field: &RawField| {
        field.number == GraphProto::QUANTIZATION_ANNOTATION
            && TensorAnnotation::decode(field.value()).is_ok_and(|on| !tensors.contains(&on.tensor_name[..]))
    };
    for field in RawField::each(opaque).filter(|field| !is_stale(field)) {
        out.encoded(&field.encoded);
    }
}

/// The opaque fields of a node with these inputs and outputs.
pub(super) fn of_node(out: &mut Message, opaque: &[u8], tensors: &FxHashSet<&[u8]>) {
    for field in RawField::each(opaque) {
        if field.number == NodeProto::DEVICE_CONFIGURATIONS
            && let Ok(mut devices) = NodeDeviceConfigurationProto::decode(field.value())
            && devices.sharding_spec.extract_if(.., |spec| !tensors.contains(&spec.tensor_name[..])).count() > 0
        {
            out.bytes(field.number, &devices.encode_to_vec());
        } else {
            out.encoded(&field.encoded);
        }
    }
}
