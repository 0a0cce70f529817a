//! The text being written: lines, lists, names and strings.

use std::fmt::{Display, Write};

use surgec_frontend_onnx::is_type_keyword;
use surgec_ir::Text;

use crate::error::{Result, SaveError};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Detail {
    /// For parsers.
    Complete,
    /// For people, at a terminal.
    Summary,
}

pub(super) struct TextPrinter {
    pub(super) text: String,
    pub(super) detail: Detail,
    indent: usize,
}

impl TextPrinter {
    pub(super) fn new(detail: Detail) -> Self {
        Self { text: String::new(), detail, indent: 0 }
    }

    pub(super) fn put(&mut self, text: impl Display) -> &mut Self {
        write!(self.text, "{text}").expect("a String takes any text");
        self
    }

    pub(super) fn new_line(&mut self) -> &mut Self {
        self.text.push('\n');
        self.text.extend(std::iter::repeat_n("  ", self.indent));
        self
    }

    pub(super) fn indented(&mut self, print: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        self.indent += 1;
        print(self)?;
        self.indent -= 1;
        Ok(())
    }

    /// Items with commas between them.
    pub(super) fn list<T>(
        &mut self,
        [open, close]: [&str; 2],
        items: impl IntoIterator<Item = T>,
        mut print: impl FnMut(&mut Self, T) -> Result<()>,
    ) -> Result<()> {
        self.put(open);
        for (index, item) in items.into_iter().enumerate() {
            print(self.put(if index > 0 { ", " } else { "" }), item)?;
        }
        self.put(close);
        Ok(())
    }

    pub(super) fn value(&mut self, value: impl Display) -> Result<()> {
        self.put(value);
        Ok(())
    }

    /// A name, quoted unless the parser would take it for one as it is.
    pub(super) fn name(&mut self, name: &[u8]) -> Result<()> {
        let is_identifier = name.first().is_some_and(|first| !first.is_ascii_digit())
            && name.iter().all(|&byte| byte.is_ascii_alphanumeric() || byte == b'_');
        match str::from_utf8(name) {
            Ok(word) if is_identifier && !is_type_keyword(word) => self.value(word),
            _ => self.string(name),
        }
    }

    pub(super) fn string(&mut self, bytes: &[u8]) -> Result<()> {
        if self.detail == Detail::Summary {
            return self.value(format_args!("\"{}\"", Text::from(bytes)));
        }
        let Ok(string) = str::from_utf8(bytes) else {
            return self.inexpressible(format_args!("`{}`, which is not UTF-8", Text::from(bytes)));
        };
        self.text.push('"');
        for character in string.chars() {
            // The escape keeps a string's own CRLF apart from the line ends of the file.
            if matches!(character, '"' | '\\') || (character == '\n' && self.text.ends_with('\r')) {
                self.text.push('\\');
            }
            self.text.push(character);
        }
        self.value('"')
    }

    pub(super) fn inexpressible(&mut self, what: impl Display) -> Result<()> {
        match self.detail {
            Detail::Summary => self.value("..."),
            Detail::Complete => Err(SaveError::new(format!("ONNX's text syntax cannot express {what}"))),
        }
    }
}
