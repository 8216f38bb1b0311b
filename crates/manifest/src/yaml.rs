//! Builds objects from YAML events, as kubectl would read them.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::io::BufRead;

use granit_parser::{BufferedInput, ErrorKind, Event, Parser, ScalarStyle, Tag};

use crate::limits::{COPIES, DEPTH, Exceeded, OBJECT, Size};
use crate::lines::{Chars, InputState};
use crate::objects::{ListType, Objects, Stop};
use crate::scalar;
use crate::tree::{Node, Scalar, Value};

pub(crate) fn read(text: &mut dyn BufRead, objects: &mut Objects<'_, '_>) -> Result<(), Stop> {
    let input = InputState::default();
    let mut reader = Reader::new(text, &input, 1);
    while let Some((event, line)) = reader.next_document()? {
        let root = match event {
            Event::MappingStart { .. } => Node::new(line, reader.map(1, Some(objects))?),
            Event::SequenceStart { .. } => {
                return Err(Stop::at(
                    line,
                    "expected a Kubernetes object, but found a bare list; put it under `items` in a `kind: List`",
                ));
            }
            event => reader.node(event, line, 0)?,
        };
        // Quote the text, since that reveals causes such as a no-break space after a colon.
        if let Some(text) = root.as_str() {
            let start: String = text.chars().take(40).collect();
            return Err(reader.syntax_error(line, format_args!("expected `key: value`, but found the text {start:?}")));
        }
        objects.document(&root)?;
    }
    Ok(())
}

/// The tree of one JSON object, which is YAML too, that starts at `first_line` of its file.
pub(crate) fn tree_of(json: &str, first_line: usize) -> Result<Node, Stop> {
    let input = InputState::default();
    let mut text = json.as_bytes();
    let mut reader = Reader::new(&mut text, &input, first_line);
    let (event, line) = reader.next_document()?.ok_or_else(|| Stop::at(first_line, "expected an object"))?;
    reader.node(event, line, 0)
}

struct Reader<'a> {
    parser: Parser<'static, BufferedInput<Chars<'a>>>,
    input: &'a InputState,
    lines_before: usize,
    anchors: BTreeMap<usize, Node>,
    /// The object being built, with its aliases expanded.
    built: Size,
    copied: Size,
}

impl<'a> Reader<'a> {
    fn new(text: &'a mut dyn BufRead, input: &'a InputState, first_line: usize) -> Self {
        let mut options = granit_parser::Options::default();
        options.set_emit_comments(false);
        Self {
            parser: Parser::new_from_iter_with_options(Chars::new(text, input, first_line), options),
            input,
            lines_before: first_line - 1,
            anchors: BTreeMap::new(),
            built: Size::default(),
            copied: Size::default(),
        }
    }

    fn next(&mut self) -> Result<(Event<'static>, usize), Stop> {
        let next = self.parser.next_event();
        if let Some(failure) = self.input.failure.take() {
            return Err(failure);
        }
        match next {
            Some(Ok((event, span))) => Ok((event, self.lines_before + span.start.line())),
            Some(Err(error)) => {
                let line = self.lines_before + error.marker().line();
                Err(match error.kind() {
                    ErrorKind::RecursionLimitExceeded => Stop::at(line, Exceeded::Depth),
                    _ => self.syntax_error(line, error.info()),
                })
            }
            None => Err(Stop::at(0, "the file ends early")),
        }
    }

    fn syntax_error(&self, line: usize, cause: impl Display) -> Stop {
        // The parser may notice only at the start of the next entry.
        const NEAR: usize = 2;

        match self.input.placeholder.take() {
            Some((at, placeholder)) if at.abs_diff(line) <= NEAR => Stop::at(at, placeholder),
            _ => Stop::at(line, format_args!("not valid YAML or JSON: {cause}")),
        }
    }

    /// The first event of the next document's content.
    fn next_document(&mut self) -> Result<Option<(Event<'static>, usize)>, Stop> {
        self.anchors.clear();
        self.start_object();
        loop {
            match self.next()? {
                (Event::StreamEnd { .. }, _) => return Ok(None),
                (event, line) if event.is_node() => return Ok(Some((event, line))),
                _ => {}
            }
        }
    }

    fn start_object(&mut self) {
        self.built = Size::default();
        self.input.object_bytes.set(0);
    }

    fn node(&mut self, event: Event<'static>, line: usize, depth: usize) -> Result<Node, Stop> {
        let anchor = event.anchor_id();
        let bytes = event.scalar().map_or(0, |(text, _)| text.len());
        self.built += Size { values: 1, bytes };
        if self.built.exceeds(OBJECT) {
            return Err(Stop::at(line, Exceeded::Object));
        }
        let value = match event {
            Event::Scalar { value, style, tag, .. } => {
                Value::Scalar(typed(value.into_owned(), style, tag.as_deref()).map_err(|cause| Stop::at(line, cause))?)
            }
            Event::Alias { anchor_id, .. } => self.expand(anchor_id, line, depth)?,
            _ if depth >= DEPTH => return Err(Stop::at(line, Exceeded::Depth)),
            Event::SequenceStart { .. } => self.list(depth + 1)?,
            Event::MappingStart { .. } => self.map(depth + 1, None)?,
            _ => return Err(self.syntax_error(line, "expected a value")),
        };
        let node = Node::new(line, value);
        if let Some(anchor) = anchor {
            self.copied += node.size();
            if self.copied.exceeds(COPIES) {
                return Err(Stop::at(line, Exceeded::Aliases));
            }
            self.anchors.insert(anchor, node.clone());
        }
        Ok(node)
    }

    fn expand(&mut self, anchor: usize, line: usize, depth: usize) -> Result<Value, Stop> {
        let node = self.anchors.get(&anchor).ok_or_else(|| Stop::at(line, "this alias is inside its own anchor"))?;
        let size = node.size();
        self.built += size;
        self.copied += size;
        if self.built.exceeds(OBJECT) || self.copied.exceeds(COPIES) {
            Err(Stop::at(line, Exceeded::Aliases))
        } else if depth + node.height() > DEPTH {
            Err(Stop::at(line, Exceeded::Depth))
        } else {
            Ok(node.value.clone())
        }
    }

    fn list(&mut self, depth: usize) -> Result<Value, Stop> {
        let mut items = Vec::new();
        loop {
            match self.next()? {
                (Event::SequenceEnd { .. }, _) => return Ok(Value::List(items)),
                (event, line) => items.push(self.node(event, line, depth)?),
            }
        }
    }

    /// Reads a map. With `objects`, the map is the root of a document, and its `items` are passed on one by one.
    fn map(&mut self, depth: usize, mut objects: Option<&mut Objects<'_, '_>>) -> Result<Value, Stop> {
        let mut entries = Vec::new();
        loop {
            let (event, line) = self.next()?;
            let is_merge = matches!(event.scalar(), Some(("<<", ScalarStyle::Plain { .. })));
            let key = match event {
                Event::MappingEnd { .. } => return Ok(Value::Map(last_of_each_key(entries))),
                event => self.key(event, line, depth)?,
            };
            let (event, value_line) = self.next()?;
            let is_literal = matches!(event.scalar(), Some((_, ScalarStyle::Literal { .. })));
            let value = match (&event, objects.as_deref_mut()) {
                (Event::SequenceStart { anchor_id: 0, .. }, Some(objects)) if key == "items" => {
                    self.stream_items(&entries, objects)?;
                    Value::List(Vec::new())
                }
                _ => self.node(event, value_line, depth)?.value,
            };
            if is_merge {
                merge(&mut entries, value).map_err(|cause| Stop::at(line, cause))?;
            } else {
                entries.push(Entry { key, node: Node { is_literal, ..Node::new(line, value) }, is_merged: false });
            }
        }
    }

    fn key(&mut self, event: Event<'static>, line: usize, depth: usize) -> Result<String, Stop> {
        // `{{ name }}` is valid YAML: a map whose key is a map.
        if matches!(event, Event::MappingStart { .. } | Event::SequenceStart { .. }) {
            return Err(self.syntax_error(line, "a key must be text"));
        }
        match self.node(event, line, depth)?.value {
            Value::Scalar(Scalar::String(key)) => Ok(key),
            Value::Scalar(Scalar::Bool(key)) => Ok(key.to_string()),
            Value::Scalar(Scalar::Number(key)) => Ok(key.to_string()),
            _ => Err(self.syntax_error(line, "a key must be text")),
        }
    }

    fn stream_items(&mut self, earlier: &[Entry], objects: &mut Objects<'_, '_>) -> Result<(), Stop> {
        let text_of = |key| earlier.iter().rfind(|entry| entry.key == key).and_then(|entry| entry.node.as_str());
        let list = ListType::new(text_of("apiVersion"), text_of("kind"));
        let root = self.built;
        loop {
            self.start_object();
            match self.next()? {
                (Event::SequenceEnd { .. }, _) => break,
                (event, line) => objects.item(self.node(event, line, 0)?, list.as_ref())?,
            }
        }
        self.built = root;
        Ok(())
    }
}

fn typed(text: String, style: ScalarStyle, tag: Option<&Tag>) -> Result<Scalar, String> {
    let is_typed = match tag {
        Some(tag) => matches!(tag.core_suffix(), Some("bool" | "float" | "int" | "null")),
        None => matches!(style, ScalarStyle::Plain { .. }),
    };
    if is_typed { scalar::plain(text) } else { Ok(Scalar::String(text)) }
}

struct Entry {
    key: String,
    node: Node,
    is_merged: bool,
}

/// Applies a `<<` merge. kubectl applies it at its position, so it overrides the keys above it.
fn merge(entries: &mut Vec<Entry>, value: Value) -> Result<(), &'static str> {
    let maps = match value {
        Value::List(maps) => maps.into_iter().rev().map(|node| node.value).collect(),
        map => vec![map],
    };
    for map in maps {
        let Value::Map(merged) = map else { return Err("`<<` takes a map or a list of maps") };
        entries.extend(merged.into_iter().map(|(key, node)| Entry { key, node, is_merged: true }));
    }
    Ok(())
}

fn last_of_each_key(mut entries: Vec<Entry>) -> Vec<(String, Node)> {
    entries.sort_by(|a, b| a.key.cmp(&b.key));
    entries.dedup_by(|later, kept| {
        let is_same = later.key == kept.key;
        if is_same {
            later.node.repeated = !kept.is_merged;
            std::mem::swap(later, kept);
        }
        is_same
    });
    entries.into_iter().map(|entry| (entry.key, entry.node)).collect()
}
