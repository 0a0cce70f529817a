//! The files that engines are built of, and the command that builds each.

use std::path::{Path, PathBuf};

use surgec_analysis::{Refusal, RefusalKind, SizeFlow, Target, ValueRef, View};
use surgec_ir::{Dim, Extent, NodeId, Text, ValueId};

use super::sizes::Profile;
use crate::partition::Partition;

/// The whole model, or one of its supported parts.
pub(super) struct Engine<'a> {
    file: PathBuf,
    /// Those of the main graph.
    pub(super) nodes: Vec<NodeId>,
    pub(super) inputs: Vec<EngineInput<'a>>,
}

pub(super) struct EngineInput<'a> {
    pub(super) value: ValueRef<'a>,
    /// As the engine's file has it.
    pub(super) name: &'a Text,
    /// What the profile must say of it: its dims if any is dynamic, or its elements if they are sizes.
    pub(super) profiled: Option<&'a [Dim]>,
    /// Whether the engine's file has an output of the same name.
    is_also_output: bool,
}

impl EngineInput<'_> {
    /// The parser renames an input that is also an output. trtexec splits at colons, unless a name is in single quotes.
    fn name_in_command(&self) -> String {
        let prefix = if self.is_also_output { "__" } else { "" };
        let name = format!("{prefix}{}", self.name.to_str());
        if name.contains(':') { format!("'{name}'") } else { name }
    }
}

impl<'a> Engine<'a> {
    /// `path` is that of the whole model.
    pub(super) fn all(
        view: View<'a>,
        partition: Option<&Partition>,
        path: &Path,
        name: &dyn Fn(ValueId) -> &'a Text,
    ) -> Vec<Self> {
        let module = view.module();
        let outputs = module[module.main()].outputs();
        let engine = |file: PathBuf, nodes: Vec<NodeId>, inputs: &[ValueId]| {
            let sizes = SizeFlow::sizes_within(view, &nodes);
            let input = |&input: &ValueId| {
                let value = view.value(input);
                let profiled = match is_dynamic(value) {
                    true => value.shape(),
                    false => value.fact().contents().filter(|entries| !entries.is_empty() && sizes.contains(&input)),
                };
                let is_also_output = partition.is_none() && outputs.iter().any(|output| &output.name == name(input));
                EngineInput { value, name: name(input), profiled, is_also_output }
            };
            Self { file, inputs: inputs.iter().map(input).collect(), nodes }
        };
        let Some(partition) = partition else {
            let inputs: Vec<_> = module[module.main()].inputs().iter().map(|input| input.value).collect();
            return vec![engine(path.into(), module.nodes(module.main()).collect(), &inputs)];
        };
        let supported = partition.parts.iter().enumerate().filter(|(_, part)| part.supported);
        let file = |index: usize| path.with_extension("parts").join(format!("subgraph_{index}.onnx"));
        supported.map(|(index, part)| engine(file(index), part.nodes.clone(), &part.inputs)).collect()
    }

    /// Why no command can describe an input, for each such input.
    pub(super) fn obstacles(&self, target: &Target) -> impl Iterator<Item = Refusal> {
        let program = Text::from(target.build_program());
        let profiled = self.inputs.iter().filter(|input| input.profiled.is_some());
        profiled.filter(|input| input.name.to_str().contains([',', '\''])).map(move |EngineInput { name, .. }| {
            let reason =
                format!("{program} cannot name `{name}`, which has a comma or a quote; rename or pin that input");
            Refusal::new(None, RefusalKind::Invalid, &reason)
        })
    }

    pub(super) fn command(&self, target: &Target, profile: &Profile) -> String {
        let mut words = vec![
            quoted(target.build_program()),
            format!("--onnx={}", quoted(&self.file.to_string_lossy())),
            format!("--saveEngine={}", quoted(&self.file.with_extension("engine").to_string_lossy())),
        ];
        words.extend(target.build_flags().iter().map(|flag| quoted(flag)));
        for (point, flag) in ["min", "opt", "max"].into_iter().enumerate() {
            let shape = |input: &EngineInput| {
                let sizes: Vec<_> = input.profiled?.iter().map(|&dim| profile.of(dim)[point].to_string()).collect();
                Some(format!("{}:{}", input.name_in_command(), sizes.join("x")))
            };
            let shapes: Vec<String> = self.inputs.iter().filter_map(shape).collect();
            words.extend((!shapes.is_empty()).then(|| format!("--{flag}Shapes={}", quoted(&shapes.join(",")))));
        }
        words.join(" ")
    }
}

/// An input of the model is as dynamic as it is declared, even if the graph leaves it only one size.
fn is_dynamic(input: ValueRef) -> bool {
    let value = &input.view().module()[input.id()];
    let declared = value.declared().filter(|_| value.producer().is_none()).and_then(|declared| declared.shape());
    input.fact().sizes().is_none()
        || declared.into_iter().flatten().any(|dim| !matches!(dim.extent, Extent::Fixed(0..)))
}

/// One word of a POSIX shell. A control character is spelled as an escape, so that it cannot act on the terminal.
fn quoted(word: &str) -> String {
    shlex::try_quote(&Text::from(word).to_string()).unwrap_or_default().into()
}
