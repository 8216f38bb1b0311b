//! One object as it was written: values with their lines.

use dovetail_api::field;
use serde::{Serialize, Serializer};
use serde_json::Number;

use crate::limits::Size;

#[derive(Clone, Debug)]
pub(crate) struct Node {
    /// For a value in a map, the line of its key.
    pub line: usize,
    /// Whether this value replaced an earlier one under the same key.
    pub repeated: bool,
    /// Whether this is a `|` block, whose lines are the file's lines after `line`.
    pub is_literal: bool,
    pub value: Value,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Scalar {
    Null,
    Bool(bool),
    Number(Number),
    String(String),
}

#[derive(Clone, Debug)]
pub(crate) enum Value {
    Scalar(Scalar),
    List(Vec<Node>),
    /// Each key appears once.
    Map(Vec<(String, Node)>),
}

impl Node {
    pub(crate) fn new(line: usize, value: Value) -> Self {
        Self { line, repeated: false, is_literal: false, value }
    }

    pub(crate) fn get(&self, key: &str) -> Option<&Node> {
        self.entries().iter().find(|(name, _)| name == key).map(|(_, node)| node)
    }

    pub(crate) fn as_str(&self) -> Option<&str> {
        match &self.value {
            Value::Scalar(Scalar::String(text)) => Some(text),
            _ => None,
        }
    }

    pub(crate) fn is_null(&self) -> bool {
        matches!(self.value, Value::Scalar(Scalar::Null))
    }

    pub(crate) fn entries(&self) -> &[(String, Node)] {
        if let Value::Map(entries) = &self.value { entries } else { &[] }
    }

    pub(crate) fn items(&self) -> &[Node] {
        if let Value::List(items) = &self.value { items } else { &[] }
    }

    fn children(&self) -> impl Iterator<Item = &Node> {
        self.items().iter().chain(self.entries().iter().map(|(_, node)| node))
    }

    pub(crate) fn size(&self) -> Size {
        let keys: usize = self.entries().iter().map(|(key, _)| key.len()).sum();
        let mut size = Size { values: 1, bytes: keys + self.as_str().map_or(0, str::len) };
        self.children().for_each(|child| size += child.size());
        size
    }

    /// How many lists and maps are nested here.
    pub(crate) fn height(&self) -> usize {
        match self.value {
            Value::Scalar(_) => 0,
            _ => 1 + self.children().map(Node::height).max().unwrap_or(0),
        }
    }

    /// The value at a path such as `spec.limits.nvidia.com/gpu`, or else its nearest ancestor.
    pub(crate) fn nearest(&self, path: &str) -> &Node {
        let path = path.trim_start_matches([']', '"', '.', '[']);
        // Keys may hold dots, so the longest one that fits is the one meant.
        let by_key = self.entries().iter().filter_map(|(key, node)| Some((node, path.strip_prefix(key)?)));
        let by_key = by_key.filter(|(_, rest)| rest.is_empty() || rest.starts_with(['.', '[', ']', '"']));
        let by_index = || {
            let (index, rest) = path.split_once(']')?;
            Some((self.items().get(index.parse::<usize>().ok()?)?, rest))
        };
        by_key.min_by_key(|(_, rest)| rest.len()).or_else(by_index).map_or(self, |(node, rest)| node.nearest(rest))
    }

    /// Calls `visit` with this node and all below it, each with its path.
    pub(crate) fn walk<'a>(&'a self, path: &str, visit: &mut impl FnMut(&str, &'a Node)) {
        visit(path, self);
        for (key, node) in self.entries() {
            node.walk(&field::child(path, key), visit);
        }
        for (index, node) in self.items().iter().enumerate() {
            node.walk(&format!("{path}[{index}]"), visit);
        }
    }
}

impl Serialize for Node {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &self.value {
            Value::Scalar(Scalar::Null) => serializer.serialize_unit(),
            Value::Scalar(Scalar::Bool(value)) => value.serialize(serializer),
            Value::Scalar(Scalar::Number(value)) => value.serialize(serializer),
            Value::Scalar(Scalar::String(value)) => value.serialize(serializer),
            Value::List(items) => serializer.collect_seq(items),
            Value::Map(entries) => serializer.collect_map(entries.iter().map(|(key, node)| (key, node))),
        }
    }
}
