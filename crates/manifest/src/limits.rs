//! The limits on input, which `docs/reference/input-files.md` states.

use std::fmt;
use std::io::{self, Read};
use std::ops::AddAssign;

/// An indented JSON dump of 5,000 nodes and 150,000 pods is about 2 GiB.
pub(crate) const FILE_BYTES: u64 = 16 << 30;
pub(crate) const FILE_OBJECTS: usize = 2_000_000;
/// An API server accepts no request over 3 MiB. The rest of this limit allows for indentation and comments.
pub(crate) const OBJECT: Size = Size { values: 500_000, bytes: 16 << 20 };
/// What anchors and aliases may copy in one file.
pub(crate) const COPIES: Size = Size { values: 1_000_000, bytes: 64 << 20 };
/// Below serde_json's own limit, so that whatever passes here can be deserialized.
pub(crate) const DEPTH: usize = 100;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Size {
    pub values: usize,
    pub bytes: usize,
}

impl Size {
    pub(crate) fn exceeds(self, limit: Size) -> bool {
        self.values > limit.values || self.bytes > limit.bytes
    }
}

impl AddAssign for Size {
    fn add_assign(&mut self, other: Size) {
        self.values += other.values;
        self.bytes += other.bytes;
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} MiB or {} values", self.bytes >> 20, self.values)
    }
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Exceeded {
    #[error("the file is larger than the limit of {} GiB", FILE_BYTES >> 30)]
    File,
    #[error("the file holds more than the limit of {FILE_OBJECTS} objects")]
    Objects,
    #[error("this object is larger than the limit of {OBJECT}")]
    Object,
    #[error("anchors and aliases expand past the limit of {OBJECT} in one object, or {COPIES} in one file")]
    Aliases,
    #[error("values are nested deeper than the limit of {DEPTH} levels")]
    Depth,
}

/// Enforces the limit on a file's size for a pipe, whose length is not known in advance.
pub(crate) struct Capped<R>(io::Take<R>);

impl<R: Read> Capped<R> {
    pub(crate) fn new(bytes: R) -> Self {
        Self(bytes.take(FILE_BYTES + 1))
    }
}

impl<R: Read> Read for Capped<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.0.limit() == 0 { Err(io::Error::other(Exceeded::File)) } else { self.0.read(buffer) }
    }
}
