//! `surgec check`: what a target refuses in a model, and whether the `tensorrt` pipeline repairs it.

use std::io::Write;

use anyhow::{Context, ensure};
use surgec_ir::Text;
use surgec_passes::surgery::{freeze_initializers_for, unfix_dims};
use surgec_passes::{Registry, pin_inputs};

use crate::cli::CheckArgs;
use crate::library::{Objection, check, pipeline_for};
use crate::{report, target};

pub(crate) fn run(args: &CheckArgs, registry: &Registry) -> anyhow::Result<()> {
    let (target, model) = (target::load(&args.target, registry)?, args.model.display().to_string());
    let mut module = surgec_frontend_onnx::load(&args.model)?;
    unfix_dims(&mut module, &args.pins.input_shape).context(model.clone())?;
    pin_inputs(&mut module, registry.operators(), &args.pins.input_shape, &args.pins.dim).context(model.clone())?;
    if let Some(remark) = freeze_initializers_for(&target, &mut module).context(model.clone())? {
        eprintln!("{remark}");
    }
    let checked = check(&module, &target, registry, !args.no_repair).context(model.clone())?;
    let findings = checked.objections;

    let (name, mut out) = (Text::from(target.name()), std::io::BufWriter::new(std::io::stdout().lock()));
    if args.json {
        let json = serde_json::json!({"version": report::VERSION, "model": model, "target": target.name(), "refusals": findings});
        writeln!(out, "{json:#}")?;
    } else if findings.is_empty() {
        writeln!(out, "{name} accepts {model}")?;
    } else {
        for Objection { node, reason, repairable, .. } in &findings {
            let prospect =
                repairable.map_or("", |repairable| if repairable { " (repairable)" } else { " (no repair)" });
            writeln!(out, "{node}: {reason}{prospect}")?;
        }
    }
    out.flush()?;
    let pipeline = pipeline_for(&target);
    let advice = match checked.left {
        None => String::new(),
        Some(0) => format!("; `surgec -p {pipeline} --target {}` repairs all of it", args.target),
        Some(left) => format!("; objections left after `surgec -p {pipeline} --target {}`: {left}", args.target),
    };
    ensure!(findings.is_empty(), "{name} refuses {model} (objections: {}){advice}", findings.len());
    Ok(())
}
