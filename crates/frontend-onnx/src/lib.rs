//! Reads ONNX protobuf and text into the IR of surgec.
