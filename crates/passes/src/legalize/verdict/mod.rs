//! The `verdict` pass: whether the target accepts the model, and how to build engines of it.

mod branches;
mod engine;
mod sizes;
mod words;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use surgec_analysis::{Refusal, RefusalKind, SymbolNames, Target, View};
use surgec_ir::{ElemType, Module, NodeId, SideTable, Text, Use, ValueId};

use crate::framework::{Context, Effect, Pass};
use crate::partition::Partition;
use engine::Engine;
use sizes::{Points, Profile};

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
    /// The least, usual and greatest size of dynamic dims, by name or as `INPUT[AXIS]`, for the build command. Others get a guess.
    sizes: BTreeMap<String, [u32; 3]>,
    /// Fail unless the target accepts the whole model.
    strict: bool,
    /// Give no build command for a target that names no program for it, in place of one for `trtexec`.
    any_toolchain: bool,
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
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    sizes: BTreeMap<String, Points>,
    /// What to know about the sizes, and what the verdict does not cover.
    notes: Vec<String>,
}

#[derive(Serialize)]
struct Objection {
    node: String,
    operator: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    part: Option<usize>,
    kind: RefusalKind,
    reason: String,
}

impl Pass for VerdictPass {
    const NAME: &'static str = "verdict";
    const DESCRIPTION: &'static str = "Says whether the target accepts the model, and gives the commands that build it";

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

        let written = destination.map(|own| (own.names)(view.module()));
        let name = |input: ValueId| written.as_ref().map_or(view.module()[input].name(), |names| &names[input]);
        let has_engines = target.names_build_program() || !self.any_toolchain;
        let engines = if has_engines { Engine::all(view, partition.as_ref(), &path, &name) } else { Vec::new() };
        let profile = Profile::new(view, target, &engines, &self.sizes)?;

        let objector = Objector::new(view, partition.as_ref());
        let refusals = target.all_refusals(view).into_iter();
        let mut refusals: Vec<_> = refusals.map(|own| objector.object(own)).collect();
        let is_fatal = |objection: &Objection| objection.kind == RefusalKind::Opset && objection.node == THE_MODEL;
        let mut accepted = match &partition {
            None if refusals.is_empty() => Acceptance::Whole,
            Some(_) if !refusals.iter().any(is_fatal) => Acceptance::InParts,
            _ => Acceptance::Refused,
        };
        let obstacles = obstacles(target, &engines, &profile);
        if has_engines && accepted != Acceptance::Refused && !obstacles.is_empty() {
            accepted = Acceptance::Refused;
            refusals.extend(obstacles.into_iter().map(|own| objector.object(own)));
        }
        let mut verdict = Verdict {
            target: target.name().into(),
            accepted,
            refusals,
            commands: Vec::new(),
            sizes: BTreeMap::new(),
            notes: Vec::new(),
        };
        if has_engines && accepted != Acceptance::Refused {
            verdict.commands = engines.iter().map(|engine| engine.command(target, &profile)).collect();
            verdict.sizes = profile.named.iter().map(|(name, dim)| (name.clone(), profile.of(*dim))).collect();
        }

        let mut lines = verdict.in_words(partition.as_ref());
        anyhow::ensure!(!self.strict || accepted == Acceptance::Whole, "{}", lines.join("\n"));
        if has_engines && accepted != Acceptance::Refused {
            lines.extend(words::sizes(&profile));
            verdict.notes = words::doubts(&profile);
        }
        let is_text = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("onnxtxt"));
        if has_engines && accepted == Acceptance::Whole && is_text {
            verdict.notes.push("The command cannot read ONNX text: write the model with `-o NAME.onnx`.".into());
        }
        verdict.notes.extend(caveats(view, target));
        lines.extend(verdict.notes.iter().cloned());
        cx.outcome().remark(lines.join("\n"));
        cx.outcome().report("verdict", verdict);
        Ok(())
    }
}

/// Why no command builds a model whose nodes the target accepts: the name of an input, or sizes that do not fit.
pub fn build_obstacles(view: View, target: &Target) -> anyhow::Result<Vec<Refusal>> {
    let engines = Engine::all(view, None, Path::new(""), &|input| view.module()[input].name());
    let profile = Profile::new(view, target, &engines, &BTreeMap::new())?;
    Ok(obstacles(target, &engines, &profile))
}

fn obstacles(target: &Target, engines: &[Engine], profile: &Profile) -> Vec<Refusal> {
    engines.iter().flat_map(|engine| engine.obstacles(target)).chain(profile.obstacles.iter().cloned()).collect()
}

const THE_MODEL: &str = "the model";

/// Words refusals for the report.
struct Objector<'a> {
    view: View<'a>,
    names: SymbolNames,
    part_of: SideTable<NodeId, Option<usize>>,
}

impl<'a> Objector<'a> {
    fn new(view: View<'a>, partition: Option<&Partition>) -> Self {
        let mut part_of = SideTable::default();
        for (index, part) in partition.iter().flat_map(|partition| partition.parts.iter().enumerate()) {
            part.nodes.iter().for_each(|&node| part_of[node] = Some(index));
        }
        Self { view, names: SymbolNames::new(view.module(), view.facts()), part_of }
    }

    fn object(&self, Refusal { node, kind, reason, .. }: Refusal) -> Objection {
        let module = self.view.module();
        let advice = node.and_then(|node| branches::advice(self.view.node(node), &self.names));
        Objection {
            node: node.map_or(THE_MODEL.into(), |node| module.describe_node(node)),
            operator: node.map(|node| module[node].kind().into()),
            part: node.and_then(|node| self.part_of[module.user_in(module.main(), Use::Node(node, 0))?]),
            kind,
            reason: reason + &advice.unwrap_or_default(),
        }
    }
}

/// What a target's "yes" does not cover.
fn caveats(view: View, target: &Target) -> Vec<String> {
    let module = view.module();
    let is_double = |node: &_| {
        view.node(*node).kind() != "Cast" && view.node(*node).outputs().any(|value| value.elem() == Some(ElemType::F64))
    };
    let doubles = module.walk(module.main()).iter().any(is_double) && target.computes_doubles_as_floats();
    let doubles = doubles.then(|| {
        "TensorRT computes doubles as floats; `--set legalize.narrow_doubles=true --verify` shows the error.".into()
    });
    let fault = view.facts().faults().find(|&(node, _)| module[node].graph() == module.main());
    let fault = fault.map(|(node, cause)| format!("No runtime can run {}: {cause}.", module.describe_node(node)));
    doubles.into_iter().chain(fault).collect()
}
