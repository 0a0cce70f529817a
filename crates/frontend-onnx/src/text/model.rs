//! Models, functions, graphs and nodes.

use bytes::Bytes;

use super::attribute::attribute;
use super::cursor::{Cursor, encoded};
use super::tensor::{entries, tensor};
use super::types::{at_type, declared_type};
use crate::error::Result;
use crate::proto::{FunctionProto, GraphProto, ModelProto, NodeProto, OperatorSetIdProto, TypeProto, ValueInfoProto};

pub(super) fn model(cursor: &mut Cursor) -> Result<Bytes> {
    let start = *cursor;
    let mut model = ModelProto::default();
    header(cursor, |key, cursor| {
        match key {
            "ir_version" => model.ir_version = Some(cursor.number("an integer")?),
            "model_version" => model.model_version = Some(cursor.number("an integer")?),
            "opset_import" => model.opset_import = opsets(cursor)?,
            "producer_name" => model.producer_name = cursor.string()?,
            "producer_version" => model.producer_version = cursor.string()?,
            "domain" => model.domain = cursor.string()?,
            "doc_string" => model.doc_string = cursor.string()?,
            "metadata_props" => model.metadata_props = entries(cursor)?,
            _ => return Ok(false),
        }
        Ok(true)
    })?;
    if model.ir_version.is_none() || model.opset_import.is_empty() {
        return Err(start.expected(r#"a header with both keys of `<ir_version: 10, opset_import: ["": 21]>`"#));
    }
    model.graph.push(graph(cursor)?);
    while !cursor.at_end() {
        model.functions.push(function(cursor)?);
    }
    Ok(encoded(&model))
}

/// An optional `<key: value, ...>`. `entry` parses a value, or says that it does not know the key.
fn header(cursor: &mut Cursor, mut entry: impl FnMut(&str, &mut Cursor) -> Result<bool>) -> Result<()> {
    in_angles(cursor, |cursor| {
        let start = *cursor;
        let key = cursor.word();
        if cursor.eat(":") && entry(key, cursor)? { Ok(()) } else { Err(start.expected("a key of the header and `:`")) }
    })
}

/// An optional list between `<` and `>`.
fn in_angles<'a>(cursor: &mut Cursor<'a>, item: impl FnMut(&mut Cursor<'a>) -> Result<()>) -> Result<()> {
    if cursor.at("<") { cursor.each("<", ">", item) } else { Ok(()) }
}

fn opsets(cursor: &mut Cursor) -> Result<Vec<OperatorSetIdProto>> {
    cursor.list("[", "]", |cursor| {
        let domain = cursor.string()?;
        cursor.expect(":")?;
        Ok(OperatorSetIdProto { domain, version: Some(cursor.number("a version")?) })
    })
}

/// A name, with the type before it if it has one.
struct TypedName {
    name: Bytes,
    declared: Option<TypeProto>,
}

impl TypedName {
    fn parse(cursor: &mut Cursor) -> Result<Self> {
        let has_type = at_type(cursor) && !cursor.at_name_before(&[",", ")"]);
        if !has_type && cursor.at_name_before(&["["]) {
            return Err(cursor.expected("a type"));
        }
        let declared = has_type.then(|| declared_type(cursor)).transpose()?;
        Ok(Self { name: cursor.name()?, declared })
    }

    /// The initializer, if one follows.
    fn initializer(&self, cursor: &mut Cursor) -> Result<Option<Bytes>> {
        cursor.eat("=").then(|| Ok(encoded(&tensor(cursor, self.name.clone(), self.declared.as_ref())?))).transpose()
    }

    fn value_info(&self) -> Bytes {
        let declared = self.declared.iter().map(encoded).collect();
        encoded(&ValueInfoProto { name: self.name.clone(), r#type: declared, ..Default::default() })
    }
}

fn graph(cursor: &mut Cursor) -> Result<Bytes> {
    let mut graph = GraphProto { name: cursor.name()?, ..Default::default() };
    if !cursor.at("=>") {
        graph.input = cursor.list("(", ")", |cursor| {
            let input = TypedName::parse(cursor)?;
            graph.initializer.extend(input.initializer(cursor)?);
            Ok(input.value_info())
        })?;
    }
    cursor.expect("=>")?;
    graph.output = cursor.list("(", ")", |cursor| Ok(TypedName::parse(cursor)?.value_info()))?;
    in_angles(cursor, |cursor| {
        let value = TypedName::parse(cursor)?;
        match value.initializer(cursor)? {
            Some(initializer) => graph.initializer.push(initializer),
            None => graph.value_info.push(value.value_info()),
        }
        Ok(())
    })?;
    graph.node = nodes(cursor)?;
    Ok(encoded(&graph))
}

fn function(cursor: &mut Cursor) -> Result<Bytes> {
    let mut function = FunctionProto::default();
    header(cursor, |key, cursor| {
        match key {
            "opset_import" => function.opset_import = opsets(cursor)?,
            "domain" => function.domain = cursor.string()?,
            "overload" => function.overload = cursor.string()?,
            "doc_string" => function.doc_string = cursor.string()?,
            _ => return Ok(false),
        }
        Ok(true)
    })?;
    function.name = cursor.name()?;
    in_angles(cursor, |cursor| {
        let name = cursor.name()?;
        if cursor.at(":") || cursor.at("=") {
            function.attribute_proto.push(attribute(cursor, name, graph)?);
        } else {
            function.attribute.push(name);
        }
        Ok(())
    })?;
    let mut declare = |cursor: &mut Cursor| {
        let value = TypedName::parse(cursor)?;
        function.value_info.extend(value.declared.is_some().then(|| value.value_info()));
        Ok(value.name)
    };
    function.input = cursor.list("(", ")", &mut declare)?;
    cursor.expect("=>")?;
    function.output = cursor.list("(", ")", &mut declare)?;
    in_angles(cursor, |cursor| declare(cursor).map(drop))?;
    function.node = nodes(cursor)?;
    Ok(encoded(&function))
}

fn nodes(cursor: &mut Cursor) -> Result<Vec<Bytes>> {
    cursor.expect("{")?;
    let mut nodes = Vec::new();
    while !cursor.eat("}") {
        if !(cursor.at_name() || ["[", ",", "="].iter().any(|start| cursor.at(start))) {
            return Err(cursor.expected("a node or `}`"));
        }
        nodes.push(node(cursor)?);
    }
    Ok(nodes)
}

/// `[label] outputs = domain.Op:overload <attributes> (inputs)`. The attributes may also come last.
fn node(cursor: &mut Cursor) -> Result<Bytes> {
    let mut node = NodeProto::default();
    if cursor.eat("[") {
        node.name = cursor.optional_name()?;
        cursor.expect("]")?;
    }
    node.output = names(cursor)?;
    cursor.expect("=")?;
    let mut domain = Vec::new();
    node.op_type = cursor.name()?;
    while cursor.eat(".") {
        domain.push(std::mem::replace(&mut node.op_type, cursor.name()?));
    }
    node.domain = domain.join(&b'.').into();
    if cursor.eat(":") {
        node.overload = cursor.name()?;
    }
    attributes(cursor, &mut node)?;
    cursor.expect("(")?;
    node.input = names(cursor)?;
    cursor.expect(")")?;
    if node.attribute.is_empty() {
        attributes(cursor, &mut node)?;
    }
    Ok(encoded(&node))
}

fn attributes(cursor: &mut Cursor, node: &mut NodeProto) -> Result<()> {
    in_angles(cursor, |cursor| {
        let name = cursor.name()?;
        attribute(cursor, name, graph).map(|attribute| node.attribute.push(attribute))
    })
}

/// Names between commas. Nothing before a comma is an empty name.
fn names(cursor: &mut Cursor) -> Result<Vec<Bytes>> {
    let mut names = Vec::new();
    while cursor.at_name() || cursor.at(",") {
        names.push(cursor.optional_name()?);
        if !cursor.eat(",") {
            break;
        }
    }
    Ok(names)
}
