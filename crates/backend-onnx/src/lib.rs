//! Writes the IR of surgec as ONNX protobuf and text.
