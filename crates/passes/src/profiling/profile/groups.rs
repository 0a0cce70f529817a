//! Fusion groups, how they depend on each other, and what bounds their time on a device.

use serde::Serialize;
use surgec_analysis::{Amount, Figure, FusionGroup, Meter};

use super::nodes::Measured;
use crate::profiling::naming::{Label, Speller};

/// A pattern names this many operators at most.
const PATTERN_LENGTH: usize = 12;

/// The fusion groups of the main graph.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Groups {
    /// The number of groups in the longest chain.
    pub stages: usize,
    /// The most groups in one stage. They can all run at once.
    pub widest_stage: usize,
    pub critical_path: CriticalPath,
    pub device: Option<Device>,
    /// The sum of the groups' bounds on time, if each has one.
    pub seconds: Option<f64>,
    pub groups: Vec<GroupRow>,
}

/// The chain of groups with the most FLOPs.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct CriticalPath {
    pub flops: Figure,
    /// Positions in the list of groups.
    pub groups: Vec<usize>,
}

/// A device, as the roofline model sees it.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct Device {
    /// FLOPs per second.
    pub peak_flops: f64,
    /// Bytes per second.
    pub bandwidth: f64,
}

/// Which limit of a device a group reaches first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Bound {
    Compute,
    Memory,
}

/// Nodes that a runtime would run as one kernel.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct GroupRow {
    /// The name of its first node.
    pub name: Label,
    /// Its operators, such as `Conv-BatchNormalization-Relu`.
    pub pattern: Label,
    /// The positions of its nodes in the graph.
    pub steps: Vec<usize>,
    /// The positions of the groups whose results it reads.
    pub dependencies: Vec<usize>,
    /// The number of groups in the longest chain before it.
    pub stage: usize,
    pub macs: Figure,
    pub flops: Figure,
    /// The bytes of activations and weights that it reads, and of results that leave it.
    pub external_bytes: Figure,
    /// The bytes of results that stay inside it.
    pub internal_bytes: Figure,
    /// FLOPs for each external byte.
    pub intensity: Option<f64>,
    pub bound: Option<Bound>,
    /// The least time that the device needs for it.
    pub seconds: Option<f64>,
}

impl Device {
    fn bound(self, (flops, bytes): (f64, f64)) -> (Bound, f64) {
        let (computing, moving) = (flops / self.peak_flops, bytes / self.bandwidth);
        if computing > moving { (Bound::Compute, computing) } else { (Bound::Memory, moving) }
    }
}

impl Groups {
    pub(super) fn of(meter: &Meter, measured: &Measured, device: Option<Device>, speller: &mut Speller) -> Self {
        let module = measured.view.module();
        let fused = meter.fusion_groups(module.main());
        let (mut groups, mut group_flops) = (Vec::<GroupRow>::with_capacity(fused.len()), Vec::new());
        for FusionGroup { nodes, dependencies, .. } in fused {
            let steps: Vec<usize> = nodes.iter().map(|&node| measured.step_of[node]).collect();
            let (costs, traffic) = (|| steps.iter().map(|&step| &measured.costs[step]), meter.traffic(&nodes));
            let (macs, flops): (Amount, Amount) = (costs().map(|it| &it.macs).sum(), costs().map(|it| &it.flops).sum());
            let numbers = flops.as_number().zip(traffic.external.as_number()).map(|(a, b)| (a as f64, b as f64));
            let (bound, seconds) = device.zip(numbers).map(|(device, numbers)| device.bound(numbers)).unzip();
            let kinds = nodes.iter().take(PATTERN_LENGTH).map(|&node| module[node].op().name());
            groups.push(GroupRow {
                name: Label::of_node(module, nodes[0]),
                pattern: kinds
                    .chain((nodes.len() > PATTERN_LENGTH).then_some("..."))
                    .collect::<Vec<_>>()
                    .join("-")
                    .into(),
                stage: dependencies.iter().map(|&earlier| groups[earlier].stage + 1).max().unwrap_or(0),
                macs: speller.figure(&macs),
                flops: speller.figure(&flops),
                external_bytes: speller.figure(&traffic.external),
                internal_bytes: speller.figure(&traffic.internal),
                intensity: numbers.map(|(flops, bytes)| flops / bytes.max(1.0)),
                steps,
                dependencies,
                bound,
                seconds,
            });
            group_flops.push(flops);
        }
        let mut widths = vec![0; groups.iter().map(|group| group.stage + 1).max().unwrap_or(0)];
        groups.iter().for_each(|group| widths[group.stage] += 1);
        let path = costliest_chain(&groups, &group_flops);
        let flops = speller.figure(&path.iter().map(|&group| &group_flops[group]).sum());
        Self {
            stages: widths.len(),
            widest_stage: widths.into_iter().max().unwrap_or(0),
            critical_path: CriticalPath { flops, groups: path },
            device,
            seconds: device.and_then(|_| groups.iter().map(|group| group.seconds).sum()),
            groups,
        }
    }
}

/// Of chains with equal FLOPs, the longer one.
fn costliest_chain(groups: &[GroupRow], flops: &[Amount]) -> Vec<usize> {
    let (mut weight, mut previous) = (Vec::<(i128, usize)>::new(), Vec::new());
    for (group, flops) in groups.iter().zip(flops) {
        let before = group.dependencies.iter().copied().max_by_key(|&earlier| weight[earlier]);
        let (sum, length) = before.map_or((0, 0), |before| weight[before]);
        weight.push((sum + i128::from(flops.typical()), length + 1));
        previous.push(before);
    }
    let last = (0..groups.len()).max_by_key(|&group| weight[group]);
    let mut chain: Vec<usize> = std::iter::successors(last, |&group| previous[group]).collect();
    chain.reverse();
    chain
}
