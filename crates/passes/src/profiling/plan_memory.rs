use std::num::NonZeroU32;

use rustc_hash::FxHashSet;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use surgec_analysis::{Amount, Arena, Buffer, Figure, Liveness, Meter, View};
use surgec_ir::{Module, Text, ValueId};

use super::naming::Label;
use crate::framework::{Context, Effect, Pass};

/// Where each activation of the main graph lies in one arena: part of the report's `memory`.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct MemoryPlan {
    /// The size of the arena, or why there is no plan.
    pub arena_bytes: Figure,
    /// Each offset is a multiple of this.
    pub alignment: u32,
    pub buffers: Vec<PlacedBuffer>,
}

/// An activation in the arena, or the room for all activations of a body.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct PlacedBuffer {
    pub name: Label,
    pub offset: u64,
    pub bytes: u64,
    /// The position of the first node at which it is alive.
    pub first: usize,
    /// The position of the last.
    pub last: usize,
}

#[derive(Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct PlanMemory {
    /// Each offset is a multiple of this many bytes.
    alignment: NonZeroU32,
    /// Let elementwise nodes and views overwrite an operand that nothing reads later. The runtime must allow that.
    in_place: bool,
}

impl Default for PlanMemory {
    fn default() -> Self {
        Self { alignment: const { NonZeroU32::new(16).unwrap() }, in_place: false }
    }
}

impl Pass for PlanMemory {
    const NAME: &'static str = "plan-memory";
    const DESCRIPTION: &'static str = "Gives each activation an aligned offset in one arena, in the report";

    fn effect(&self) -> Effect {
        Effect::Annotates
    }

    fn run(&self, cx: &mut Context) -> anyhow::Result<()> {
        settle_names(cx.module_mut());
        let (facts, alignment) = (cx.fresh_facts(), self.alignment.get());
        let module = cx.module();
        let view = View::new(module, &facts, cx.operators());
        let liveness = Liveness::of_graph(&mut Meter::new(view), module.main());
        let shared = if self.in_place { liveness.buffers_in_place(view) } else { Vec::new() };
        let tensors =
            liveness.activations().iter().map(|it| (module[it.value].name().into(), &it.bytes, it.first, it.last));
        let workspaces = liveness.workspaces().iter();
        let bodies =
            workspaces.map(|(at, bytes)| (Label::of_workspace(module, liveness.nodes()[*at]), bytes, *at, *at));
        let buffers = tensors.chain(bodies).map(|(name, bytes, first, last)| match bytes.as_number() {
            Some(bytes) => Ok(PlacedBuffer { name, offset: 0, bytes, first, last }),
            None => Err(Amount::unknown(obstacle(module, &name, bytes))),
        });
        let (bytes, buffers) = match buffers.collect::<Result<Vec<_>, _>>() {
            Ok(mut buffers) => (place(&mut buffers, &shared, alignment).into(), buffers),
            Err(unknown) => (unknown, Vec::new()),
        };
        let arena_bytes = bytes.figure(&|symbol| symbol.to_string());
        cx.outcome().report("memory", MemoryPlan { arena_bytes, alignment, buffers });
        Ok(())
    }
}

/// Sets the offsets, and gives the size of the arena. A buffer with an entry in `shared` continues that earlier one.
fn place(buffers: &mut [PlacedBuffer], shared: &[usize], alignment: u32) -> u64 {
    let owner = |index: usize| shared.get(index).copied().unwrap_or(index);
    let mut wanted = vec![Buffer::new(0, 0..=0); buffers.len()];
    for (index, buffer) in buffers.iter().enumerate() {
        wanted[owner(index)] = Buffer::new(buffer.bytes, buffers[owner(index)].first..=buffer.last);
    }
    let arena = Arena::plan(&wanted, alignment.into());
    buffers.iter_mut().enumerate().for_each(|(index, buffer)| buffer.offset = arena.offsets()[owner(index)]);
    arena.bytes()
}

/// Why a size that is no number rules out a plan.
fn obstacle(module: &Module, name: &Label, bytes: &Amount) -> String {
    let is_computed =
        bytes.symbols().filter_map(|symbol| symbol.source()).any(|value| module[value].producer().is_some());
    match bytes.cause() {
        Some(cause) => cause.into(),
        None if is_computed => format!("the size of `{name}` depends on the data"),
        None => format!("`{name}` has dynamic dims, which must be pinned with --dim or --input-shape"),
    }
}

/// Gives each activation the name that it will have in the written model, by which users find its buffer. Rewrites
/// leave names empty or shared, and an output of the graph has a name of its own.
fn settle_names(module: &mut Module) {
    let main = module.main();
    let nodes = module.nodes(main).map(|node| &module[node]);
    let computed: Vec<ValueId> = nodes.flat_map(|node| node.outputs().iter().flatten().copied()).collect();
    let others = module.values().map(|value| &module[value]).filter(|value| match value.constant() {
        Some(_) => !value.uses().is_empty(),
        None => matches!(value.origin(), surgec_ir::Origin::Input(graph) if *graph == main),
    });
    let mut taken: FxHashSet<&Text> = others.map(|value| value.name()).collect();
    taken.reserve(computed.len());
    let (mut outputs, mut renamed) = (module[main].outputs().iter().collect::<Vec<_>>(), Vec::new());
    outputs.sort_by_key(|output| output.name != *module[output.value()].name());
    let mut is_output = FxHashSet::default();
    for output in outputs.into_iter().filter(|output| !output.name.is_empty()) {
        taken.insert(&output.name);
        if module[output.value()].producer().is_some() && is_output.insert(output.value()) {
            renamed.push((output.value(), output.name.clone()));
        }
    }
    let mut keeps_name = |value: &ValueId| {
        is_output.contains(value) || (!module[*value].name().is_empty() && taken.insert(module[*value].name()))
    };
    let nameless: Vec<ValueId> = computed.into_iter().filter(|value| !keeps_name(value)).collect();
    let free = (0u64..).map(|number| Text::from(format!("activation_{number}"))).filter(|name| !taken.contains(name));
    renamed.extend(nameless.into_iter().zip(free));
    renamed.into_iter().for_each(|(value, name)| module.rename_value(value, name));
}
