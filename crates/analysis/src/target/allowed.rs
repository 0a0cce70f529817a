//! Sets of values, as a target file spells them.

use std::fmt;

use regex_lite::Regex;
use serde::Deserialize;
use serde_json::Value;
use surgec_ir::{AttrValue, ElemType, Text};

use super::names::words;
use super::wording::short_number;
use crate::suggest::did_you_mean;

/// Element types: a list of names, or one string of them.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Value")]
pub(super) struct Types(Vec<ElemType>);

impl Types {
    pub(super) fn has(&self, elem: ElemType) -> bool {
        self.0.contains(&elem)
    }
}

impl TryFrom<Value> for Types {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let list = if value.is_string() { vec![value].into() } else { value };
        let list: Vec<String> = serde_json::from_value(list).map_err(|_| "a list of element types is needed")?;
        let elem = |name: &str| {
            let hint = || did_you_mean(name, ElemType::ALL.iter().map(|elem| elem.name()));
            ElemType::from_name(name).ok_or_else(|| format!("there is no type `{}`{}", name.escape_debug(), hint()))
        };
        words(&list).map(elem).collect::<Result<_, _>>().map(Self)
    }
}

impl fmt::Display for Types {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&either(self.0.iter().map(ToString::to_string).collect()))
    }
}

fn either(mut choices: Vec<String>) -> String {
    match (choices.pop(), choices.is_empty()) {
        (None, _) => "left out".into(),
        (Some(last), true) => last,
        (Some(last), false) => format!("{} or {last}", choices.join(", ")),
    }
}

/// Numbers from `min` to `max`.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Bounds {
    pub(super) min: Option<f64>,
    pub(super) max: Option<f64>,
}

impl Bounds {
    pub(super) fn has(self, number: f64) -> bool {
        self.min.is_none_or(|min| number >= min) && self.max.is_none_or(|max| number <= max)
    }
}

impl fmt::Display for Bounds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.min.map(short_number), self.max.map(short_number)) {
            (Some(min), Some(max)) => write!(f, "from {min} to {max}"),
            (Some(min), None) => write!(f, "at least {min}"),
            (None, Some(max)) => write!(f, "at most {max}"),
            (None, None) => f.write_str("any number"),
        }
    }
}

/// The values that an attribute, a rank or the elements of a constant may have.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Value")]
pub(super) enum Allowed {
    Listed(Vec<Value>),
    Between(Bounds),
    Matching(Regex),
}

impl TryFrom<Value> for Allowed {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        const FORMS: &str = r#"a list of numbers or strings, {"min": A, "max": B} or {"pattern": REGEX} is needed"#;
        let is_plain = |item: &Value| item.is_number() || item.is_string();
        match (value.get("pattern").and_then(Value::as_str), &value) {
            (Some(pattern), _) => Regex::new(pattern).map(Self::Matching).map_err(|cause| cause.to_string()),
            (_, Value::Array(items)) if items.iter().all(is_plain) => Ok(Self::Listed(items.clone())),
            (_, Value::Object(_)) => Bounds::deserialize(&value).map(Self::Between).map_err(|_| FORMS.into()),
            _ if is_plain(&value) => Ok(Self::Listed(vec![value])),
            _ => Err(FORMS.into()),
        }
    }
}

impl Allowed {
    pub(super) fn has_number(&self, number: f64) -> bool {
        // Float attributes and most constants are single precision, which 0.1 in a file is not.
        let same = |own: f64| own == number || f64::from(own as f32) == number;
        match self {
            Self::Listed(items) => items.iter().filter_map(Value::as_f64).any(same),
            Self::Between(bounds) => bounds.has(number) || [bounds.min, bounds.max].into_iter().flatten().any(same),
            Self::Matching(_) => false,
        }
    }

    fn has_text(&self, text: &Text) -> bool {
        match self {
            Self::Listed(items) => items.iter().filter_map(Value::as_str).any(|own| text == own),
            Self::Between(_) => false,
            Self::Matching(pattern) => pattern.is_match(&text.to_str()),
        }
    }

    /// An attribute's value in words, if it is not allowed. Each item of a list must be.
    pub(super) fn objects_to(&self, value: &AttrValue) -> Option<String> {
        let number = |number: f64| (!self.has_number(number)).then(|| short_number(number));
        let text = |text: &Text| (!self.has_text(text)).then(|| format!("`{text}`"));
        match value {
            AttrValue::Int(value) => number(*value as f64),
            AttrValue::Float(value) => number((*value).into()),
            AttrValue::Text(value) => text(value),
            AttrValue::Ints(values) => values.iter().find_map(|&value| number(value as f64)),
            AttrValue::Floats(values) => values.iter().find_map(|&value| number(value.into())),
            AttrValue::Texts(values) => values.iter().find_map(text),
            _ => matches!(self, Self::Listed(items) if items.is_empty()).then(|| "a value".into()),
        }
    }
}

impl fmt::Display for Allowed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let show = |item: &Value| item.as_str().map_or(item.to_string(), |text| format!("`{}`", Text::from(text)));
        match self {
            Self::Listed(items) => f.write_str(&either(items.iter().map(show).collect())),
            Self::Between(bounds) => bounds.fmt(f),
            Self::Matching(pattern) => write!(f, "like `{}`", Text::from(pattern.as_str())),
        }
    }
}
