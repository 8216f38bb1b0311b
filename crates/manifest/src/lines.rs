//! Feeds the YAML parser a line at a time. On the way it enforces the size limit and notes template syntax.

use std::cell::{Cell, RefCell};
use std::io::{BufRead, Read};

use crate::limits::{Exceeded, OBJECT};
use crate::objects::Stop;
use crate::template::Placeholder;

/// Shared between the parser's input and the reader of its events.
#[derive(Default)]
pub(crate) struct InputState {
    /// The bytes read of the current object. The parser buffers a whole scalar before it yields it, so the size must be
    /// limited on input.
    pub object_bytes: Cell<usize>,
    /// Why the input ended early, if it did.
    pub failure: RefCell<Option<Stop>>,
    /// The latest line with template syntax, which is the likely cause of a syntax error near it.
    pub placeholder: RefCell<Option<(usize, Placeholder)>>,
}

pub(crate) struct Chars<'a> {
    text: &'a mut dyn BufRead,
    input: &'a InputState,
    line: String,
    number: usize,
    offset: usize,
}

impl<'a> Chars<'a> {
    pub(crate) fn new(text: &'a mut dyn BufRead, input: &'a InputState, first_line: usize) -> Self {
        Self { text, input, line: String::new(), number: first_line - 1, offset: 0 }
    }

    fn next_line(&mut self) -> Result<(), Stop> {
        let used = self.input.object_bytes.get();
        let room = (OBJECT.bytes + 1).saturating_sub(used);
        self.number += 1;
        let read = (&mut *self.text).take(room as u64).read_line(&mut self.line);
        if self.line.contains('\0') {
            return Err(Stop::at(self.number, "this is not text, or it is UTF-16 without a byte-order mark"));
        }
        let used = used + read.map_err(|cause| Stop::at(self.number, cause))?;
        if used > OBJECT.bytes {
            return Err(Stop::at(self.number, Exceeded::Object));
        }
        self.input.object_bytes.set(used);
        if let Some(placeholder) = Placeholder::find(&self.line)
            && !self.line.trim_start().starts_with('#')
        {
            self.input.placeholder.replace(Some((self.number, placeholder)));
        }
        // Files joined with `cat` keep their byte-order marks.
        self.offset = self.line.len() - self.line.trim_start_matches('\u{feff}').len();
        Ok(())
    }
}

impl Iterator for Chars<'_> {
    type Item = char;

    #[inline]
    fn next(&mut self) -> Option<char> {
        if self.offset == self.line.len() && self.input.failure.borrow().is_none() {
            self.line.clear();
            self.offset = 0;
            if let Err(failure) = self.next_line() {
                self.line.clear();
                self.input.failure.replace(Some(failure));
            }
        }
        let next = self.line[self.offset..].chars().next()?;
        self.offset += next.len_utf8();
        Some(next)
    }
}
