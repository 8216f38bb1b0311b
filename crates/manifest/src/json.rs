//! Splits a JSON stream into objects, and a list into its items, by matching brackets.
//!
//! serde_json parses each piece. It cannot do the splitting too, since it reports neither an item's line nor its size
//! before it has buffered the item.

use std::io::BufRead;

use serde::de::IgnoredAny;

use crate::limits::{DEPTH, Exceeded, OBJECT};
use crate::objects::{Header, Objects, Stop};

/// Whether a file that begins with `head` is JSON. YAML may begin with a brace too.
pub(crate) fn starts(head: &[u8]) -> bool {
    let values = serde_json::Deserializer::from_slice(head).into_iter::<IgnoredAny>();
    head.trim_ascii_start().starts_with(b"{")
        && values.take(2).all(|value| value.map_or_else(|error| error.is_eof(), |_| true))
}

pub(crate) fn read(text: &mut dyn BufRead, objects: &mut Objects<'_, '_>) -> Result<(), Stop> {
    let mut splitter = Splitter { text, line: 1 };
    while splitter.peek()?.is_some() {
        let mut root = splitter.open()?;
        while splitter.fill(&mut root, true)? == Reached::Items {
            splitter.stream_items(&root, objects)?;
        }
        objects.json_document(root.text()?, root.line)?;
    }
    Ok(())
}

struct Splitter<'a> {
    text: &'a mut dyn BufRead,
    line: usize,
}

/// The text of one object, as far as it has been read.
struct Piece {
    bytes: Vec<u8>,
    line: usize,
    depth: usize,
}

#[derive(PartialEq)]
enum Reached {
    End,
    /// Just past the `[` of the root's `items`.
    Items,
}

impl Piece {
    fn text(&self) -> Result<&str, Stop> {
        str::from_utf8(&self.bytes).map_err(|cause| Stop::at(self.line, cause))
    }

    fn has_opened_items(&self) -> bool {
        let before = self.bytes.strip_suffix(b"[").and_then(|rest| rest.trim_ascii_end().strip_suffix(b":"));
        before.is_some_and(|key| key.trim_ascii_end().ends_with(br#""items""#))
    }

    /// The piece's syntax error if it has one, or else `otherwise`. A stray quote or bracket makes a piece look
    /// endless, which would be a misleading error.
    fn failure(&self, otherwise: Stop) -> Stop {
        match serde_json::from_slice::<IgnoredAny>(&self.bytes) {
            Err(error) if error.is_syntax() => syntax_error(self.line, &error),
            _ => otherwise,
        }
    }
}

pub(crate) fn syntax_error(first_line: usize, error: &serde_json::Error) -> Stop {
    let message = error.to_string();
    let cause = message.rsplit_once(" at line ").map_or(message.as_str(), |(cause, _)| cause);
    Stop::at(first_line + error.line().saturating_sub(1), format_args!("not valid JSON: {cause}"))
}

impl Splitter<'_> {
    /// Skips white space, and shows the next byte.
    fn peek(&mut self) -> Result<Option<u8>, Stop> {
        loop {
            let chunk = self.text.fill_buf().map_err(|cause| Stop::at(self.line, cause))?;
            let blank = chunk.len() - chunk.trim_ascii_start().len();
            if blank == 0 {
                return Ok(chunk.first().copied());
            }
            self.line += chunk[..blank].iter().filter(|&&byte| byte == b'\n').count();
            self.text.consume(blank);
        }
    }

    fn expect(&mut self, byte: u8, what: &str) -> Result<(), Stop> {
        match self.peek()? {
            Some(found) if found == byte => self.text.consume(1),
            Some(_) => return Err(Stop::at(self.line, format_args!("not valid JSON: expected {what}"))),
            None => return Err(self.unexpected_end()),
        }
        Ok(())
    }

    fn unexpected_end(&self) -> Stop {
        Stop::at(self.line, "not valid JSON: the file ends in the middle of an object")
    }

    fn open(&mut self) -> Result<Piece, Stop> {
        self.expect(b'{', "an object")?;
        Ok(Piece { bytes: vec![b'{'], line: self.line, depth: 1 })
    }

    fn fill(&mut self, piece: &mut Piece, is_root: bool) -> Result<Reached, Stop> {
        let (mut in_string, mut is_escaped) = (false, false);
        loop {
            let chunk = self.text.fill_buf().map_err(|cause| Stop::at(self.line, cause))?;
            if chunk.is_empty() {
                return Err(piece.failure(self.unexpected_end()));
            }
            let pause = chunk.iter().position(|&byte| {
                match byte {
                    _ if is_escaped => is_escaped = false,
                    b'"' => in_string = !in_string,
                    b'\\' => is_escaped = in_string,
                    b'\n' => self.line += 1,
                    b'{' | b'[' if !in_string => {
                        piece.depth += 1;
                        return piece.depth > DEPTH || (is_root && piece.depth == 2);
                    }
                    b'}' | b']' if !in_string => piece.depth -= 1,
                    _ => {}
                }
                piece.depth == 0
            });
            let taken = pause.map_or(chunk.len(), |at| at + 1);
            piece.bytes.extend_from_slice(&chunk[..taken]);
            self.text.consume(taken);
            if piece.depth > DEPTH {
                return Err(piece.failure(Stop::at(self.line, Exceeded::Depth)));
            } else if piece.bytes.len() > OBJECT.bytes {
                return Err(piece.failure(Stop::at(piece.line, Exceeded::Object)));
            } else if piece.depth == 0 {
                return Ok(Reached::End);
            } else if pause.is_some() && piece.has_opened_items() {
                return Ok(Reached::Items);
            }
        }
    }

    /// Reads up to the `]` that closes the items.
    fn stream_items(&mut self, root: &Piece, objects: &mut Objects<'_, '_>) -> Result<(), Stop> {
        let so_far = format!("{}]}}", root.text()?);
        let list = serde_json::from_str::<Header>(&so_far).ok().and_then(|header| header.list_type());
        let mut is_first = true;
        while self.peek()? != Some(b']') {
            if !std::mem::take(&mut is_first) {
                self.expect(b',', "`,` or `]`")?;
            }
            let mut item = self.open()?;
            self.fill(&mut item, false)?;
            objects.json_item(item.text()?, item.line, list.as_ref())?;
        }
        Ok(())
    }
}
