//! The tokens of the text syntax, and errors that say where.

use std::fmt::Display;
use std::str::FromStr;

use bytes::Bytes;
use surgec_ir::{Text, limits};

use crate::error::{Fault, Result};

/// A position in a text. It always rests on a token or at the end: spaces and comments are skipped at once.
#[derive(Clone, Copy)]
pub(super) struct Cursor<'a> {
    text: &'a str,
    rest: &'a str,
    depth: usize,
}

impl<'a> Cursor<'a> {
    pub(super) fn new(text: &'a str) -> Self {
        let mut cursor = Self { text, rest: text, depth: 0 };
        cursor.advance(0);
        cursor
    }

    fn advance(&mut self, length: usize) -> &'a str {
        let (token, rest) = self.rest.split_at(length);
        self.rest = rest.trim_start();
        while self.rest.starts_with('#') {
            self.rest = self.rest.split_once('\n').map_or("", |(_, rest)| rest).trim_start();
        }
        token
    }

    pub(super) fn fault(&self, message: impl Display) -> Fault {
        let before = &self.text[..self.text.len() - self.rest.len()];
        let line = before.split('\n').count();
        let column = before.chars().rev().take_while(|&c| c != '\n').count() + 1;
        Fault::new(format!("line {line}:{column}: {message}"))
    }

    pub(super) fn expected(&self, what: impl Display) -> Fault {
        let found: String = self.rest.chars().take_while(|c| !c.is_whitespace()).take(24).collect();
        if found.is_empty() {
            return self.fault(format_args!("expected {what}, but the text ends"));
        }
        self.fault(format_args!("expected {what}, found `{}`", Text::from(found)))
    }

    pub(super) fn at_end(&self) -> bool {
        self.rest.is_empty()
    }

    pub(super) fn at(&self, symbol: &str) -> bool {
        self.rest.starts_with(symbol)
    }

    pub(super) fn eat(&mut self, symbol: &str) -> bool {
        self.at(symbol) && !self.advance(symbol.len()).is_empty()
    }

    pub(super) fn expect(&mut self, symbol: &str) -> Result<()> {
        if self.eat(symbol) { Ok(()) } else { Err(self.expected(format_args!("`{symbol}`"))) }
    }

    /// Calls `item` for each entry of a list between `open` and `close`.
    pub(super) fn each(
        &mut self,
        open: &str,
        close: &str,
        mut item: impl FnMut(&mut Self) -> Result<()>,
    ) -> Result<()> {
        self.expect(open)?;
        if self.eat(close) {
            return Ok(());
        }
        loop {
            item(self)?;
            if self.eat(close) {
                return Ok(());
            }
            if !self.eat(",") {
                return Err(self.expected(format_args!("`,` or `{close}`")));
            }
        }
    }

    /// The entries of a list between `open` and `close`.
    pub(super) fn list<T>(
        &mut self,
        open: &str,
        close: &str,
        mut item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut items = Vec::new();
        self.each(open, close, |cursor| item(cursor).map(|item| items.push(item)))?;
        Ok(items)
    }

    /// Parses a body or a type inside another.
    pub(super) fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth == limits::NESTING {
            return Err(self.fault(format_args!("bodies or types are nested more than {} deep", limits::NESTING)));
        }
        self.depth += 1;
        let parsed = parse(self);
        self.depth -= 1;
        parsed
    }

    /// The identifier that comes next, or an empty string.
    pub(super) fn peek_word(&self) -> &'a str {
        let length = self.rest.bytes().take_while(|&byte| byte.is_ascii_alphanumeric() || byte == b'_').count();
        if self.rest.starts_with(|c: char| c.is_ascii_digit()) { "" } else { &self.rest[..length] }
    }

    /// Takes the identifier that comes next, if there is one.
    pub(super) fn word(&mut self) -> &'a str {
        self.advance(self.peek_word().len())
    }

    pub(super) fn at_name(&self) -> bool {
        self.at("\"") || !self.peek_word().is_empty()
    }

    /// Whether a name comes next, and one of `symbols` after it.
    pub(super) fn at_name_before(mut self, symbols: &[&str]) -> bool {
        self.at_name() && self.optional_name().is_ok() && symbols.iter().any(|symbol| self.at(symbol))
    }

    /// An identifier or a string.
    pub(super) fn name(&mut self) -> Result<Bytes> {
        if self.at_name() { self.optional_name() } else { Err(self.expected("a name")) }
    }

    pub(super) fn optional_name(&mut self) -> Result<Bytes> {
        if self.at("\"") { self.string() } else { Ok(Bytes::copy_from_slice(self.word().as_bytes())) }
    }

    /// A string, in which a backslash stands for the character after it.
    pub(super) fn string(&mut self) -> Result<Bytes> {
        if !self.at("\"") {
            return Err(self.expected("a string"));
        }
        let mut value = Vec::new();
        let mut bytes = self.rest.bytes().enumerate().skip(1);
        while let Some((index, byte)) = bytes.next() {
            match byte {
                b'"' => {
                    self.advance(index + 1);
                    return Ok(value.into());
                }
                b'\\' => value.extend(bytes.next().map(|(_, escaped)| escaped)),
                _ => value.push(byte),
            }
        }
        Err(self.fault("this string is never closed"))
    }

    /// What comes next, as far as it could be a number.
    pub(super) fn peek_number(&self) -> &'a str {
        let is_part = |byte: &u8| byte.is_ascii_alphanumeric() || b"+-._".contains(byte);
        &self.rest[..self.rest.bytes().take_while(is_part).count()]
    }

    pub(super) fn number<T: FromStr>(&mut self, what: impl Display) -> Result<T> {
        let token = self.peek_number();
        let number = token.parse().map_err(|_| self.expected(what))?;
        self.advance(token.len());
        Ok(number)
    }

    /// A float. One that only rounds to infinity is refused, as ONNX's parser does.
    pub(super) fn float<T: FromStr + Into<f64> + Copy>(&mut self) -> Result<T> {
        let start = *self;
        let number: T = self.number("a number")?;
        if number.into().is_infinite() && start.peek_number().contains(|c: char| c.is_ascii_digit()) {
            return Err(start.fault(format_args!("{} is too large for its type", start.peek_number())));
        }
        Ok(number)
    }
}

pub(super) fn encoded(message: &impl prost::Message) -> Bytes {
    message.encode_to_vec().into()
}
