//! Reading a target's JSON.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use surgec_ir::OpName;

use super::allowed::Types;
use super::conditions::Conditions;
use super::description::{OpsetRange, Target};
use super::faults::Fault;
use super::names::{OperatorNames, words};
use super::refusal::TargetError;
use crate::operator::Operators;
use crate::suggest::did_you_mean;
use crate::version::check_version;

const VERSION: u64 = 1;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct File {
    version: Option<u64>,
    #[serde(rename = "description")]
    _description: String,
    /// The caller has resolved it.
    #[serde(rename = "extends")]
    _extends: String,
    opset: Option<OpsetRange>,
    types: Option<Types>,
    io_only_types: Option<Types>,
    quantized_only_types: Option<Types>,
    max_rank: Option<usize>,
    tensors_only: Option<bool>,
    ranked_inputs: Option<bool>,
    fuses_attention: Option<bool>,
    integer_sizes: Option<bool>,
    valid_nodes: Option<bool>,
    ignores_domains: Option<bool>,
    quantized_only_constants: Option<Types>,
    declared_sizes: Option<bool>,
    constant_initializers: Option<bool>,
    doubles_as_floats: Option<bool>,
    build_program: Option<String>,
    build_flags: Option<Vec<String>>,
    supported: Option<Vec<String>>,
    unsupported: Vec<String>,
    plugins: Vec<String>,
    discouraged: Option<Vec<String>>,
    conditions: Map<String, Value>,
    faults: Map<String, Value>,
    quantization: Map<String, Value>,
}

fn read<T: DeserializeOwned>(value: &Value, place: &str) -> Result<T, TargetError> {
    serde_path_to_error::deserialize(value).map_err(|error| {
        let (path, cause) = (error.path().to_string(), error.inner().to_string());
        // Serde words it: unknown field `x`, expected one of `a`, `b`
        let mut quoted = cause.split('`').skip(1).step_by(2);
        let cause = match quoted.next().filter(|_| cause.starts_with("unknown field")) {
            Some(key) => format!("unknown key `{}`{}", key.escape_debug(), did_you_mean(key, quoted)),
            None if path == "." => cause,
            None => format!("{}: {cause}", path.escape_debug()),
        };
        TargetError(format!("{place}{cause}"))
    })
}

impl Target {
    /// The target that a description extends. The version is checked first, since a newer one may name any.
    pub fn base_of(json: &Value) -> Result<Option<&str>, TargetError> {
        json.get("version").map_or(Ok(()), |version| check_version(version, VERSION)).map_err(TargetError)?;
        Ok(json.get("extends").and_then(Value::as_str))
    }

    /// Reads a target's description. `base` is the target that [`Target::base_of`] names.
    pub fn from_json(name: &str, json: &Value, base: Option<Self>, operators: &Operators) -> Result<Self, TargetError> {
        if !json.is_object() {
            return Err(TargetError(r#"a target is an object: {"version": 1, "unsupported": [...]}"#.into()));
        }
        let file: File = read(json, "")?;
        file.version.ok_or_else(|| TargetError(format!("`\"version\": {VERSION}` is missing")))?;
        let extends = base.is_some();
        let mut target = Self { name: name.into(), ..base.unwrap_or_default() };
        target.plugins.extend(words(&file.plugins).map(|kind| OpName::from(kind).kind().to_owned()));
        let mut names = OperatorNames::new(operators);
        target.plugins.iter().chain(target.supported.iter().flatten()).for_each(|kind| names.add(kind));
        let resolve =
            |key: &str, list: &[String]| names.resolve(list).map_err(|cause| TargetError(format!("{key}: {cause}")));

        if let Some(supported) = &file.supported {
            let supported = resolve("supported", supported)?;
            target.unsupported.retain(|kind| !supported.contains(kind));
            match &mut target.supported {
                Some(kinds) => kinds.extend(supported),
                None if extends => {}
                none => *none = Some(supported.into_iter().collect()),
            }
        }
        target.unsupported.extend(resolve("unsupported", &file.unsupported)?);
        if let Some(discouraged) = &file.discouraged {
            target.discouraged = resolve("discouraged", discouraged)?.into_iter().collect();
        }
        for (group, written) in &file.conditions {
            let place = format!("conditions of `{}`: ", group.escape_debug());
            let written: Map<String, Value> = read(written, &place)?;
            for kind in resolve("conditions", std::slice::from_ref(group))? {
                let merged = target.written.entry(kind.clone()).or_default();
                merged.extend(written.clone());
                merged.retain(|_, value| !value.is_null());
                target.conditions.insert(kind, read::<Conditions>(&merged.clone().into(), &place)?);
            }
        }
        for (name, written) in &file.faults {
            let place = format!("the fault `{}`", name.escape_debug());
            target.faults_by_kind.values_mut().for_each(|names| names.retain(|own| own != name));
            let Some(fault) = read::<Option<Fault>>(written, &format!("{place}: "))? else {
                let hint = did_you_mean(name, target.faults.keys());
                target.faults.remove(name).ok_or_else(|| TargetError(format!("{place} is not there to lift{hint}")))?;
                continue;
            };
            for kind in resolve(&place, std::slice::from_ref(&fault.operators))? {
                target.faults_by_kind.entry(kind).or_default().push(name.clone());
            }
            target.faults.insert(name.clone(), fault);
        }

        target.written_quantization.extend(file.quantization);
        target.quantization = read(&target.written_quantization.clone().into(), "quantization: ")?;
        let rules = &mut target.quantization;
        rules.check().map_err(|cause| TargetError(format!("quantization: {cause}")))?;
        for kinds in [&mut rules.operators, &mut rules.quantized_outputs, &mut rules.fused_activations] {
            *kinds = resolve("quantization", kinds)?;
        }

        let types = &mut target.types;
        types.general = file.types.or(types.general.take());
        types.io_only = file.io_only_types.or(types.io_only.take());
        types.quantized_only = file.quantized_only_types.or(types.quantized_only.take());
        types.quantized_only_constants = file.quantized_only_constants.or(types.quantized_only_constants.take());
        types.max_rank = file.max_rank.or(types.max_rank);
        types.tensors_only = file.tensors_only.unwrap_or(types.tensors_only);
        target.ranked_inputs = file.ranked_inputs.unwrap_or(target.ranked_inputs);
        target.fuses_attention = file.fuses_attention.unwrap_or(target.fuses_attention);
        target.integer_sizes = file.integer_sizes.unwrap_or(target.integer_sizes);
        target.valid_nodes = file.valid_nodes.unwrap_or(target.valid_nodes);
        target.ignores_domains = file.ignores_domains.unwrap_or(target.ignores_domains);
        target.declared_sizes = file.declared_sizes.unwrap_or(target.declared_sizes);
        target.constant_initializers = file.constant_initializers.unwrap_or(target.constant_initializers);
        target.doubles_as_floats = file.doubles_as_floats.unwrap_or(target.doubles_as_floats);
        target.build_program = file.build_program.or(target.build_program);
        target.build_flags = file.build_flags.unwrap_or(target.build_flags);
        target.opset = file.opset.unwrap_or(target.opset);
        Ok(target)
    }
}
