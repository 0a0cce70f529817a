//! The opsets that a model or a function imports.

use surgec_ir::Opsets;

use super::notes::utf8;
use crate::error::{Result, refuse};
use crate::proto::OperatorSetIdProto;

/// The most imports. They are kept in a list, which is searched.
const IMPORTS: usize = 4096;

pub(super) fn opsets(imports: &[OperatorSetIdProto]) -> Result<Opsets> {
    if imports.len() > IMPORTS {
        refuse!("it imports {} opsets, and the limit is {IMPORTS}", imports.len());
    }
    let mut opsets = Opsets::default();
    for import in imports {
        // Operators spell the default domain as "", and ONNX's tools look an import up by that spelling.
        let domain = if import.domain == "ai.onnx" { "" } else { utf8(&import.domain, "domain")? };
        // Of two imports of a domain, the schema says that the higher counts. ONNX's tools and runtime take the last.
        opsets.set(domain, import.version.unwrap_or(0));
    }
    Ok(opsets)
}
