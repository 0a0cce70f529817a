//! The `trtexec` line that builds an engine of one file.

use std::path::Path;

use surgec_analysis::{SizeFlow, Target, ValueRef};
use surgec_ir::Text;

use super::sizes::Profile;

pub(super) fn trtexec<'a>(
    target: &Target,
    file: &Path,
    inputs: impl Iterator<Item = (&'a Text, ValueRef<'a>)>,
    profile: &Profile,
    flow: &SizeFlow,
) -> String {
    let mut words = vec![
        "trtexec".into(),
        format!("--onnx={}", quoted(&file.to_string_lossy())),
        format!("--saveEngine={}", quoted(&file.with_extension("engine").to_string_lossy())),
    ];
    // From version 11 on, every network takes its precisions from the graph.
    words.extend((target.name() == "tensorrt-10").then(|| "--stronglyTyped".into()));
    let dynamic: Vec<_> =
        inputs.filter_map(|(name, input)| Some((spelled(name), points(input, profile, flow)?))).collect();
    for (point, flag) in ["min", "opt", "max"].into_iter().enumerate().filter(|_| !dynamic.is_empty()) {
        let sizes = |dims: &[[i64; 3]]| dims.iter().map(|dim| dim[point].to_string()).collect::<Vec<_>>().join("x");
        let list: Vec<String> = dynamic.iter().map(|(name, dims)| format!("{name}:{}", sizes(dims))).collect();
        words.push(format!("--{flag}Shapes={}", quoted(&list.join(","))));
    }
    words.join(" ")
}

/// What the profile must say of an input: its dims if any is dynamic, or its elements if they are sizes.
fn points(input: ValueRef, profile: &Profile, flow: &SizeFlow) -> Option<Vec<[i64; 3]>> {
    let dims = match input.fact().sizes() {
        None => input.shape()?,
        Some(_) => input.fact().contents().filter(|_| flow.is_size(input.id()))?,
    };
    Some(dims.iter().map(|&dim| profile.of(dim)).collect())
}

/// trtexec splits at colons, unless a name is in single quotes.
fn spelled(name: &Text) -> String {
    let name = name.to_str();
    if name.contains([':', ',']) { format!("'{name}'") } else { name.into() }
}

/// One word of a POSIX shell. A control character is spelled as an escape, so that it cannot act on the terminal.
fn quoted(word: &str) -> String {
    let spelled = |own: char| if own.is_control() { own.escape_debug().to_string() } else { own.into() };
    shlex::try_quote(&word.chars().map(spelled).collect::<String>()).unwrap_or_default().into()
}
