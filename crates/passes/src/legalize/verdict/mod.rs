//! The `verdict` pass: whether the target accepts the model, and how to build engines of it.

mod branches;
mod command;
mod sizes;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use surgec_analysis::{Refusal, RefusalKind, SizeFlow, SymbolNames, Target, View};
use surgec_ir::{ElemType, Module, SideTable, Text, ValueId};

use crate::framework::{Context, Effect, Pass};
use crate::partition::Partition;
use sizes::Profile;

/// Of the reasons and of the commands. The report has them all.
const LISTED: usize = 12;

/// Where the model will be written. Given to [`Manager::provide`](crate::Manager::provide), it lets `verdict` name files.
#[derive(Clone, Debug)]
pub struct Destination {
    path: PathBuf,
    names: Namer,
}

type Namer = fn(&Module) -> SideTable<ValueId, Text>;

impl Destination {
    /// The path of the whole model. Its parts go to the folder with the extension `parts`. `names` gives the name
    /// that each value will have in those files.
    pub fn new(path: impl Into<PathBuf>, names: Namer) -> Self {
        Self { path: path.into(), names }
    }
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct VerdictPass {
    /// The least, usual and greatest size of dynamic dims, by name, for the `trtexec` line. Others get a guess.
    sizes: BTreeMap<String, [u32; 3]>,
    /// Fail unless the target accepts the whole model.
    strict: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
enum Acceptance {
    Whole,
    InParts,
    Refused,
}

/// The report's `verdict`.
#[derive(Serialize)]
struct Verdict {
    target: String,
    accepted: Acceptance,
    refusals: Vec<Objection>,
    commands: Vec<String>,
}

#[derive(Serialize)]
struct Objection {
    node: String,
    operator: Option<String>,
    kind: RefusalKind,
    reason: String,
}

impl Pass for VerdictPass {
    const NAME: &'static str = "verdict";
    const DESCRIPTION: &'static str = "Says whether the target accepts the model, and gives a trtexec line for it";

    fn effect(&self) -> Effect {
        Effect::Annotates
    }

    fn run(&self, cx: &mut Context) -> anyhow::Result<()> {
        let target = cx.target()?;
        let (facts, revision) = (cx.fresh_facts(), cx.module().revision());
        let destination = cx.outcome().get::<Destination>().cloned();
        let path = destination.as_ref().map_or_else(|| "model.onnx".into(), |own| own.path.clone());
        let partition =
            cx.outcome().get::<Partition>().filter(|own| own.revision == revision && own.parts.len() > 1).cloned();
        let view = View::new(cx.module(), &facts, cx.operators());
        let names = SymbolNames::new(view.module(), &facts);

        let refusals = objections(view, target, &names);
        let is_fatal = |objection: &Objection| objection.kind == RefusalKind::Opset && objection.node == THE_MODEL;
        let accepted = match &partition {
            None if refusals.is_empty() => Acceptance::Whole,
            Some(_) if !refusals.iter().any(is_fatal) => Acceptance::InParts,
            _ => Acceptance::Refused,
        };
        let (profile, flow) = (Profile::new(view, &self.sizes)?, SizeFlow::of(view));
        let engines =
            if accepted == Acceptance::Refused { Vec::new() } else { engines(view, partition.as_ref(), &path) };
        let written = destination.map(|own| (own.names)(view.module()));
        let name = |input: ValueId| written.as_ref().map_or(view.module()[input].name(), |names| &names[input]);
        let command = |(file, inputs): &(PathBuf, Vec<ValueId>)| {
            let inputs = inputs.iter().map(|&input| (name(input), view.value(input)));
            command::trtexec(target, file, inputs, &profile, &flow)
        };
        let commands = engines.iter().map(command).collect();
        let verdict = Verdict { target: target.name().into(), accepted, refusals, commands };

        let mut lines = verdict.in_words(partition.map_or(1, |partition| partition.parts.len()));
        anyhow::ensure!(!self.strict || accepted == Acceptance::Whole, "{}", lines.join("\n"));
        lines.extend(verdict.commands.iter().take(LISTED).map(|command| format!("  {command}")));
        lines.extend(more(verdict.commands.len(), "commands"));
        if verdict.commands.iter().any(|command| command.contains(" --minShapes=")) {
            lines.push(
                "The sizes are guesses unless `verdict.sizes` gives them: set them to what the engine will get.".into(),
            );
        }
        lines.extend(caveats(view, target));
        cx.outcome().remark(lines.join("\n"));
        cx.outcome().report("verdict", verdict);
        Ok(())
    }
}

const THE_MODEL: &str = "the model";

fn objections(view: View, target: &Target, names: &SymbolNames) -> Vec<Objection> {
    let objection = |Refusal { node, kind, reason, .. }| Objection {
        node: node.map_or(THE_MODEL.into(), |node| view.module().describe_node(node)),
        operator: node.map(|node| view.node(node).kind().into()),
        reason: reason + &node.and_then(|node| branches::advice(view.node(node), names)).unwrap_or_default(),
        kind,
    };
    target.all_refusals(view).into_iter().map(objection).collect()
}

/// Each file that an engine is built of, with its inputs.
fn engines(view: View, partition: Option<&Partition>, path: &Path) -> Vec<(PathBuf, Vec<ValueId>)> {
    let Some(partition) = partition else {
        return vec![(
            path.into(),
            view.module()[view.module().main()].inputs().iter().map(|input| input.value).collect(),
        )];
    };
    let supported = partition.parts.iter().enumerate().filter(|(_, part)| part.supported);
    supported
        .map(|(index, part)| (path.with_extension("parts").join(format!("subgraph_{index}.onnx")), part.inputs.clone()))
        .collect()
}

fn more(all: usize, what: &str) -> Option<String> {
    (all > LISTED).then(|| format!("  and {} more {what}, which a JSON report lists", all - LISTED))
}

/// What a target's "yes" does not cover.
fn caveats(view: View, target: &Target) -> Vec<String> {
    let module = view.module();
    let is_double = |node: &_| {
        view.node(*node).kind() != "Cast" && view.node(*node).outputs().any(|value| value.elem() == Some(ElemType::F64))
    };
    let doubles = module.walk(module.main()).iter().any(is_double) && target.name().starts_with("tensorrt");
    let doubles = doubles.then(|| {
        "TensorRT computes doubles as floats; `--set legalize.narrow_doubles=true --verify` shows the error.".into()
    });
    let fault = view.facts().faults().find(|&(node, _)| module[node].graph() == module.main());
    let fault = fault.map(|(node, cause)| format!("No runtime can run {}: {cause}.", module.describe_node(node)));
    doubles.into_iter().chain(fault).collect()
}

impl Verdict {
    fn in_words(&self, parts: usize) -> Vec<String> {
        let (target, engines) = (Text::from(self.target.as_str()), self.commands.len());
        let mut lines = vec![match self.accepted {
            Acceptance::Whole => format!("Verdict: {target} accepts the whole model."),
            Acceptance::InParts => format!(
                "Verdict: {target} accepts {engines} of the model's {parts} parts; the rest needs another runtime."
            ),
            Acceptance::Refused => format!("Verdict: {target} refuses the model."),
        }];
        let mut by_reason: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
        self.refusals.iter().for_each(|each| by_reason.entry(&each.reason).or_default().push(&each.node));
        for (reason, nodes) in by_reason.iter().take(LISTED) {
            let others = if nodes.len() > 1 { format!(" and {} more", nodes.len() - 1) } else { String::new() };
            lines.push(format!("  It refuses {}{others}: {reason}.", nodes[0]));
        }
        lines.extend(more(by_reason.len(), "reasons"));
        lines
    }
}
