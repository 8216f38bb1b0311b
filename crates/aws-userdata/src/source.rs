//! The user's own text.

use crate::Position;

/// `spec.userData` with Unix line ends and no byte-order mark.
pub(crate) struct Source {
    pub text: String,
    line_starts: Vec<usize>,
}

impl Source {
    pub(crate) fn new(written: &str) -> Self {
        let text = written.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        let line_starts = std::iter::once(0).chain(text.match_indices('\n').map(|(at, _)| at + 1)).collect();
        Self { text, line_starts }
    }

    pub(crate) fn position(&self, offset: usize) -> Option<Position> {
        let offset = self.text.floor_char_boundary(offset);
        let line = self.line_starts.partition_point(|&start| start <= offset);
        let before = self.text.get(*self.line_starts.get(line - 1)?..offset)?;
        Some(Position { line, column: before.chars().count() + 1 })
    }

    /// Where `slice`, which is a part of the text, begins.
    pub(crate) fn position_of(&self, slice: &str) -> Option<Position> {
        self.position(slice.as_ptr().addr().checked_sub(self.text.as_ptr().addr())?)
    }
}
