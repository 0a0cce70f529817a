//! A pass-manager compiler for ONNX graphs.
