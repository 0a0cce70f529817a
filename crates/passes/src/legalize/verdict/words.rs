//! The verdict as people read it.

use std::collections::BTreeMap;

use surgec_ir::Text;

use super::sizes::Profile;
use super::{Acceptance, Objection, Verdict};
use crate::partition::Partition;

/// Of the parts, of the reasons for one part, and of the sizes. The report has them all.
const LISTED: usize = 12;

fn more(all: usize, what: &str, indent: &str) -> Option<String> {
    (all > LISTED).then(|| format!("{indent}and {} more {what}, which a JSON report lists", all - LISTED))
}

/// One line for each reason, however many nodes it holds for.
fn reasons<'a>(refusals: impl Iterator<Item = &'a Objection>, indent: &str) -> Vec<String> {
    let mut by_reason: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    refusals.for_each(|each| by_reason.entry(&each.reason).or_default().push(&each.node));
    let line = |(reason, nodes): (&&str, &Vec<&str>)| {
        let others = if nodes.len() > 1 { format!(" and {} more", nodes.len() - 1) } else { String::new() };
        format!("{indent}It refuses {}{others}: {reason}.", nodes[0])
    };
    by_reason.iter().take(LISTED).map(line).chain(more(by_reason.len(), "reasons", indent)).collect()
}

impl Verdict {
    pub(super) fn in_words(&self, partition: Option<&Partition>) -> Vec<String> {
        let target = Text::from(self.target.as_str());
        match (self.accepted, partition) {
            (Acceptance::InParts, Some(partition)) => self.by_part(partition),
            (Acceptance::Refused, _) => {
                [vec![format!("Verdict: {target} refuses the model.")], reasons(self.refusals.iter(), "  ")].concat()
            }
            _ => {
                let commands = self.commands.iter().map(|command| format!("  {command}"));
                [format!("Verdict: {target} accepts the whole model.")].into_iter().chain(commands).collect()
            }
        }
    }

    fn by_part(&self, partition: &Partition) -> Vec<String> {
        let target = Text::from(self.target.as_str());
        let (engines, parts) = (partition.parts.iter().filter(|part| part.supported).count(), partition.parts.len());
        let mut lines = vec![format!(
            "Verdict: {target} accepts {engines} of the model's {parts} parts; the rest needs another runtime."
        )];
        let mut commands = self.commands.iter();
        for (index, part) in partition.parts.iter().enumerate().take(LISTED) {
            let nodes = format!("{} {}", part.nodes.len(), if part.nodes.len() == 1 { "node" } else { "nodes" });
            if part.supported {
                let end = if self.commands.is_empty() { '.' } else { ':' };
                lines.push(format!("  Part {index}, of {nodes}, is for {target}{end}"));
                lines.extend(commands.next().map(|command| format!("    {command}")));
            } else {
                lines.push(format!("  Part {index}, of {nodes}, is for another runtime."));
                lines.extend(reasons(self.refusals.iter().filter(|each| each.part == Some(index)), "    "));
            }
        }
        lines.extend(more(parts, "parts", "  "));
        lines.extend(reasons(self.refusals.iter().filter(|each| each.part.is_none()), "  "));
        lines
    }
}

/// What the commands' sizes are.
pub(super) fn sizes(profile: &Profile) -> Vec<String> {
    if profile.named.is_empty() {
        return Vec::new();
    }
    let mut lines = vec!["Sizes, as [least, usual, greatest]:".to_string()];
    let named = profile.named.iter().take(LISTED);
    lines.extend(named.map(|(name, dim)| format!("  {}: {:?}", Text::from(name.as_str()), profile.of(*dim))));
    lines.extend(more(profile.named.len(), "sizes", "  "));
    lines
}

/// Why the commands' sizes may not be the right ones.
pub(super) fn doubts(profile: &Profile) -> Vec<String> {
    let mut lines = Vec::new();
    if profile.named.is_empty() {
        return lines;
    }
    if profile.is_guessed {
        lines.push(
            "The sizes are guesses unless `verdict.sizes` gives them: set them to what the engine will get.".into(),
        );
    }
    lines.extend(profile.held_down.iter().map(|excess| format!("Larger sizes would pass a limit: {excess}.")));
    let warning = |excess: &String| format!("The build may fail: at the greatest sizes, {excess}.");
    lines.extend(profile.too_large.iter().map(warning));
    lines
}
