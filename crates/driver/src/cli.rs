//! The command line.

use std::path::PathBuf;

use clap::builder::{PathBufValueParser, TypedValueParser};
use clap::{ArgAction, Args, Parser, Subcommand};

use crate::data::ImageArgs;
use crate::interface::TypedInput;

/// A pass-manager compiler for ONNX graphs: runs a pipeline of passes and writes a smaller, equivalent model.
#[derive(Parser)]
#[command(name = "surgec", version, args_conflicts_with_subcommands = true, subcommand_negates_reqs = true)]
#[command(arg_required_else_help = true)]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub(crate) command: Option<Command>,
    #[command(flatten)]
    pub(crate) compile: CompileArgs,
    // Taken only in order to say what was probably meant.
    #[arg(hide = true)]
    pub(crate) stray: Vec<PathBuf>,
    /// Log more: -v each pass, -vv each rewrite, -vvv why rules decline. RUST_LOG filters too
    #[arg(short, long, action = ArgAction::Count, global = true)]
    pub(crate) verbose: u8,
    /// Run models on this many threads; the results are the same [default: one for each core]
    #[arg(long, value_name = "N", global = true, value_parser = clap::value_parser!(u16).range(1..=1024))]
    pub(crate) threads: Option<u16>,
    /// Load passes, rules and operators from a Python file. It needs the surgec that pip installs
    #[arg(long, value_name = "FILE.py", global = true)]
    pub(crate) plugin: Vec<PathBuf>,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// List the passes with their options and rules
    Passes(PassesArgs),
    /// Summarise a model
    Inspect(InspectArgs),
    /// Show how two models differ in structure; exits with 1 if they do
    Diff(DiffArgs),
    /// Print the completion script of a shell
    Completions { shell: clap_complete::Shell },
    /// Run a model in surgec's interpreter
    Run(RunArgs),
    /// Run two models on the same inputs and compare their outputs
    Compare(CompareArgs),
    /// Shrink a model on which a command fails to the smallest that still fails that way
    Reduce(crate::commands::reduce::ReduceArgs),
    /// Carry out a command line of onnx-tool
    OnnxTool(OnnxToolArgs),
    /// List what a target refuses in a model, and whether surgec can repair it
    Check(CheckArgs),
    /// Split a model by a blacklist of operators, as a TOML file says
    Partition(PartitionArgs),
    /// Join models in a row, or side by side
    Merge(MergeArgs),
}

#[derive(Args)]
pub(crate) struct CheckArgs {
    /// The model
    pub(crate) model: PathBuf,
    /// The target: tensorrt-10, tensorrt-11, tensorrt-rtx, or a file
    #[arg(long, value_name = "NAME|FILE", default_value = "tensorrt-11")]
    pub(crate) target: String,
    /// Do not find out what can be repaired
    #[arg(long)]
    pub(crate) no_repair: bool,
    /// Print the findings as JSON
    #[arg(long)]
    pub(crate) json: bool,
    #[command(flatten)]
    pub(crate) pins: Pins,
}

#[derive(Args)]
pub(crate) struct PartitionArgs {
    /// A TOML file with at least model_path and unsupported_ops
    pub(crate) config: PathBuf,
    #[command(flatten)]
    pub(crate) pins: Pins,
    /// Set an option of the pass
    #[arg(long, value_name = "partition.OPTION=VALUE")]
    pub(crate) set: Vec<String>,
    /// Write a report; the format follows the file's extension
    #[arg(long, value_name = "FILE")]
    pub(crate) report: Vec<PathBuf>,
    #[command(flatten)]
    pub(crate) verification: VerifyArgs,
}

#[derive(Args)]
pub(crate) struct MergeArgs {
    /// The models. In a row, each reads the outputs of those before it
    #[arg(required = true, num_args = 2.., value_name = "MODEL")]
    pub(crate) models: Vec<PathBuf>,
    /// Where to write the result
    #[arg(short, long, value_name = "FILE")]
    pub(crate) output: PathBuf,
    /// Make an input of a later model read a tensor of the earlier ones [default: equal names, or else in order]
    #[arg(long, value_name = "INPUT=TENSOR", value_parser = connection)]
    pub(crate) connect: Vec<(String, String)>,
    /// Keep an output although a later model reads it
    #[arg(long, value_name = "OUTPUT")]
    pub(crate) keep: Vec<String>,
    /// Put the models side by side. They share the inputs of the same name
    #[arg(long, conflicts_with_all = ["connect", "keep"])]
    pub(crate) side_by_side: bool,
    /// With --side-by-side, rename inputs in place of sharing them
    #[arg(long, requires = "side_by_side")]
    pub(crate) separate_inputs: bool,
    /// The opset of the result [default: the newest of the models']
    #[arg(long, value_name = "N")]
    pub(crate) opset: Option<i64>,
}

#[derive(Args)]
pub(crate) struct PassesArgs {
    /// Show this pass alone, with its rules
    pub(crate) pass: Option<String>,
    /// Print the reference of all passes and rules as Markdown
    #[arg(long, conflicts_with_all = ["pass", "operators"])]
    pub(crate) markdown: bool,
    /// Print the table of operators as Markdown
    #[arg(long, conflicts_with = "pass")]
    pub(crate) operators: bool,
    /// Print the JSON Schema of pipelines
    #[arg(long, conflicts_with_all = ["pass", "markdown", "operators"])]
    pub(crate) schema: bool,
}

#[derive(Args)]
pub(crate) struct InspectArgs {
    /// The model
    pub(crate) model: PathBuf,
    /// Print the graph as ONNX text, without its large tensors
    #[arg(long)]
    pub(crate) text: bool,
    /// Print the summary as JSON, with no list cut short
    #[arg(long, conflicts_with = "text")]
    pub(crate) json: bool,
}

#[derive(Args)]
pub(crate) struct DiffArgs {
    /// The first model
    pub(crate) old: PathBuf,
    /// The second model
    pub(crate) new: PathBuf,
}

#[derive(Args)]
pub(crate) struct RunArgs {
    /// A model, or a folder of parts
    pub(crate) model: PathBuf,
    /// Write the outputs to a .npz file, or to a folder as output_0.pb, output_1.pb, ...
    #[arg(short, long, value_name = "FILE|DIR")]
    pub(crate) output: Option<PathBuf>,
    #[command(flatten)]
    pub(crate) sizes: Pins,
    #[command(flatten)]
    pub(crate) samples: SampleArgs,
}

#[derive(Args)]
pub(crate) struct CompareArgs {
    /// The model, or folder of parts, that is taken to be right
    pub(crate) reference: PathBuf,
    /// The model, or folder of parts, to check
    pub(crate) model: PathBuf,
    #[command(flatten)]
    pub(crate) sizes: Pins,
    #[command(flatten)]
    pub(crate) samples: SampleArgs,
    #[command(flatten)]
    pub(crate) tolerance: Tolerance,
    /// Also list the error of every tensor that the models share by name, first where it grows most
    #[arg(long)]
    pub(crate) layers: bool,
    /// Write a report: .json, .csv, .txt or .html
    #[arg(long, value_name = "FILE")]
    pub(crate) report: Vec<PathBuf>,
}

/// What a model is run on.
#[derive(Args, Default)]
pub(crate) struct SampleArgs {
    /// Inputs to run on: a .npz, .npy or .pb file, a folder of such samples or of images, NAME=PATH or NAME=1,2,3. The rest is generated
    #[arg(long, value_name = "DATA")]
    pub(crate) input: Vec<String>,
    /// The seed of generated inputs and of random operators
    #[arg(long, default_value_t = 0)]
    pub(crate) seed: u64,
    #[command(flatten)]
    pub(crate) images: ImageArgs,
}

#[derive(Args, Default)]
pub(crate) struct Tolerance {
    /// The error allowed in an output, as a share of the largest value in its channel or row
    #[arg(long = "tolerance", value_name = "SHARE", value_parser = share)]
    pub(crate) share: Option<f64>,
}

#[derive(Args, Default)]
#[command(next_help_heading = "Verification")]
pub(crate) struct VerifyArgs {
    /// Run the model before and after; on a mismatch name the pass and the rewrite, and write nothing
    #[arg(long)]
    pub(crate) verify: bool,
    #[command(flatten)]
    pub(crate) samples: SampleArgs,
    /// Run on this shape of an input, without pinning it
    #[arg(long, value_name = "NAME:1x3x224x224", value_parser = named_shape)]
    pub(crate) sample_shape: Vec<(String, Vec<i64>)>,
    /// Run on this size of a named dim, without pinning it
    #[arg(long, value_name = "NAME=N", value_parser = named_size)]
    pub(crate) sample_dim: Vec<(String, i64)>,
    #[command(flatten)]
    pub(crate) tolerance: Tolerance,
}

#[derive(Args)]
pub(crate) struct OnnxToolArgs {
    /// What to do
    #[arg(short, long, value_enum, ignore_case = true, default_value = "profile")]
    pub(crate) mode: OnnxToolMode,
    /// The model
    #[arg(short = 'i', long = "in", value_name = "FILE")]
    pub(crate) model: PathBuf,
    /// Where to write the model with its shapes; for export_tensors, a folder
    #[arg(short, long, value_name = "FILE")]
    pub(crate) out: Option<PathBuf>,
    /// Hidden tensors to add as outputs; for export_tensors, the weights to write
    #[arg(long, value_name = "NAME", num_args = 1..)]
    pub(crate) names: Vec<String>,
    /// Operators to leave out of the table; the totals still include them
    #[arg(short, long, value_name = "A,B", alias = "exclude_ops")]
    pub(crate) exclude_ops: Option<String>,
    /// Shapes and values of inputs; for io_modify, NAME:Nx3xHxW
    #[arg(short, long = "dynamic_shapes", value_name = "NAME:TYPE:SHAPE[:VALUES]", num_args = 1..)]
    #[arg(visible_alias = "dynamic_inputs", aliases = ["dynamic-shapes", "dynamic-inputs"])]
    pub(crate) dynamic_shapes: Vec<String>,
    /// For export_tensors, write floats as float16
    #[arg(long)]
    pub(crate) fp16: bool,
    /// Write the table to this file, in the format of its extension, instead of printing it
    #[arg(short, long, value_name = "FILE")]
    pub(crate) file: Option<PathBuf>,
    /// Write the model without its weights
    #[arg(long, requires = "out", alias = "shapesonly")]
    pub(crate) shapes_only: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
#[value(rename_all = "snake_case")]
pub(crate) enum OnnxToolMode {
    Profile,
    ExportTensors,
    ConstantFolding,
    IoModify,
}

#[derive(Args, Default)]
pub(crate) struct CompileArgs {
    /// The model: ONNX protobuf, or ONNX text if it ends in .onnxtxt; `-` is standard input
    #[arg(required = true)]
    pub(crate) model: Option<PathBuf>,
    /// A pipeline file, or the name of a built-in pipeline or of one pass
    #[arg(short, long, value_name = "FILE|NAME", default_value = "simplify")]
    pub(crate) pipeline: String,
    /// Where to write the model; `-` is standard output [default: MODEL.opt.onnx; none if the pipeline only reports]
    #[arg(short, long, value_name = "FILE")]
    pub(crate) output: Option<PathBuf>,
    #[command(flatten)]
    pub(crate) pins: Pins,
    /// Pin the shape of an input; with values, make it a constant
    #[arg(long, value_name = "NAME:TYPE:SHAPE[:VALUES]")]
    pub(crate) typed_input: Vec<TypedInput>,
    /// Make a hidden tensor an output too
    #[arg(long, value_name = "NAME")]
    pub(crate) add_output: Vec<String>,
    /// Write the model without its weights, for a viewer such as Netron
    #[arg(long, requires = "output")]
    pub(crate) shapes_only: bool,
    /// Replace the pipeline's target: tensorrt-10, tensorrt-11, tensorrt-rtx, or a file
    #[arg(long, value_name = "NAME|FILE")]
    pub(crate) target: Option<String>,
    /// Convert the result to this opset, newer or older, and to the oldest IR version that serves
    #[arg(long, value_name = "N")]
    pub(crate) opset: Option<i64>,
    /// Real inputs to calibrate quantization on, in any form that --input takes. They also stand in for --input
    #[arg(long, value_name = "DATA")]
    pub(crate) calibrate: Vec<String>,
    /// Set an option of a pass; `float=exact` forbids any change in rounding
    #[arg(long, value_name = "PASS.OPTION=VALUE")]
    pub(crate) set: Vec<String>,
    /// Leave out a pass or a rule
    #[arg(long, value_name = "PASS|RULE", value_delimiter = ',')]
    pub(crate) skip: Vec<String>,
    /// End the pipeline after the first run of a pass
    #[arg(long, value_name = "PASS")]
    pub(crate) stop_after: Option<String>,
    /// Leave a node as it is, named by its own name or that of an output
    #[arg(long, value_name = "NAME")]
    pub(crate) protect: Vec<String>,
    /// Write a report: .json, .csv, .txt or .html; `-` prints the full tables
    #[arg(long, value_name = "FILE")]
    pub(crate) report: Vec<PathBuf>,
    #[command(flatten)]
    pub(crate) verification: VerifyArgs,
    #[command(flatten)]
    pub(crate) debugging: DebuggingArgs,
    /// The words that start this program, for a command that reproduces a failure.
    #[arg(skip)]
    pub(crate) program: Vec<String>,
    /// The whole command, for the report.
    #[arg(skip)]
    pub(crate) command_line: Option<String>,
}

/// Sizes that inputs are fixed to.
#[derive(Args, Default)]
pub(crate) struct Pins {
    /// Pin the shape of an input
    #[arg(long, value_name = "NAME:1x3x224x224", value_parser = named_shape)]
    pub(crate) input_shape: Vec<(String, Vec<i64>)>,
    /// Pin a named dim
    #[arg(long, value_name = "NAME=N", value_parser = named_size)]
    pub(crate) dim: Vec<(String, i64)>,
}

#[derive(Args, Default)]
#[command(next_help_heading = "Debugging")]
pub(crate) struct DebuggingArgs {
    /// Print the model as text after a pass
    #[arg(long, value_name = "PASS|all", value_delimiter = ',')]
    pub(crate) print_after: Vec<String>,
    /// With --print-after, show only what the pass changed
    #[arg(long, requires = "print_after")]
    pub(crate) print_diff: bool,
    /// Write a timeline of the run that Perfetto opens, to a .json file
    #[arg(long, value_name = "FILE", value_parser = PathBufValueParser::new().try_map(json_file))]
    pub(crate) trace: Option<PathBuf>,
    /// Write the model into this folder after each pass that changes it
    #[arg(long, value_name = "DIR")]
    pub(crate) dump_dir: Option<PathBuf>,
}

/// The trace is created before anything is read, so a model's name in its place would destroy that model.
fn json_file(path: PathBuf) -> Result<PathBuf, &'static str> {
    let is_json = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json"));
    if is_json { Ok(path) } else { Err("the name must end in .json") }
}

fn connection(text: &str) -> Result<(String, String), &'static str> {
    let (input, tensor) = text.split_once('=').ok_or("write it as INPUT=TENSOR")?;
    Ok((input.trim().into(), tensor.trim().into()))
}

fn share(text: &str) -> Result<f64, &'static str> {
    text.trim().parse().ok().filter(|&share| share >= 0.0).ok_or("give a number that is 0 or more, such as 1e-3")
}

fn size(text: &str) -> Result<i64, String> {
    text.trim().parse().ok().filter(|&size| size >= 0).ok_or_else(|| format!("`{text}` is not a size"))
}

/// The name may hold colons, so the last one ends it. No sizes mean a scalar.
fn named_shape(text: &str) -> Result<(String, Vec<i64>), String> {
    let (name, shape) = text.rsplit_once(':').ok_or("write it as NAME:1x3x224x224")?;
    let shape = shape.trim().trim_start_matches('[').trim_end_matches(']');
    let sizes = if shape.is_empty() { Ok(Vec::new()) } else { shape.split(['x', 'X', ',']).map(size).collect() };
    Ok((name.trim().into(), sizes?))
}

fn named_size(text: &str) -> Result<(String, i64), String> {
    let (name, value) = text.rsplit_once('=').ok_or("write it as NAME=N")?;
    Ok((name.trim().into(), size(value)?))
}
