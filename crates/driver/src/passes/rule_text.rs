//! Reading patterns and rules, which are functions in ONNX's text syntax.

use std::rc::Rc;

use anyhow::{Context, Result, bail, ensure};
use surgec_analysis::did_you_mean;
use surgec_ir::Module;
use surgec_passes::surgery::{Pattern, Replacement};

const PATTERN: &str = "_pattern";
const REPLACEMENT: &str = "_replacement";

/// The syntax has functions only after a model. This one shares the text's first line, so that lines keep their numbers.
fn functions(text: &str) -> Result<Rc<Module>> {
    let model = r#"<ir_version: 10, opset_import: ["": 21]> empty () => () {}"#;
    Ok(Rc::new(surgec_frontend_onnx::parse(&format!("{model} {}", text.trim_start_matches('\u{feff}')))?))
}

/// Reads a function without its name: `(x) => (y) { y = Relu(x) }`.
pub(crate) fn parse_pattern(text: &str) -> Result<Pattern> {
    let module = functions(&format!("pattern {text}"))?;
    let [function] = module.functions() else { bail!("a pattern is one function") };
    Pattern::new(module.clone(), function.clone())
}

/// Reads pairs of functions, `NAME_pattern` and `NAME_replacement`, and gives each with the rule's name.
pub(super) fn parse_rules(text: &str) -> Result<Vec<(String, Replacement)>> {
    let (module, mut rules) = (functions(text)?, Vec::new());
    let names = || module.functions().iter().map(|function| function.op.name());
    let named = |name: String| {
        let found = module.functions().iter().find(|function| function.op.name() == name);
        found.with_context(|| format!("there is no function `{}`{}", name.escape_debug(), did_you_mean(&name, names())))
    };
    for function in module.functions() {
        let name = function.op.name();
        match (name.strip_suffix(PATTERN), name.strip_suffix(REPLACEMENT)) {
            (Some(stem), _) => {
                let (name, replacement) = (stem.replace('_', "-"), named(format!("{stem}{REPLACEMENT}"))?);
                let name = name.escape_debug().to_string();
                let rule = Pattern::new(module.clone(), function.clone())
                    .and_then(|pattern| Replacement::new(pattern, replacement.clone()))
                    .with_context(|| format!("the rule `{name}`"))?;
                rules.push((name, rule));
            }
            (_, Some(stem)) => drop(named(format!("{stem}{PATTERN}"))?),
            _ => bail!("the name of the function {} must end in `{PATTERN}` or `{REPLACEMENT}`", function.op),
        }
    }
    ensure!(!rules.is_empty(), "there are no rules");
    Ok(rules)
}
