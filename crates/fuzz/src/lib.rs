//! Seeded mutations of text, for the tests of Dovetail's parsers.

use std::ops::Range;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

const MOST_BYTES: usize = 4096;

/// At and just past the limits of each width.
const NUMBERS: &str = "0 00 255 256 65536 2147483647 2147483648 4294967296 9007199254740993 9223372036854775807 \
    9223372036854775808 18446744073709551616 340282366920938463463374607431768211456 0.000000000000000000001 1e999";
/// Two to four bytes long: digits and spaces that are not ASCII, and a letter that grows in lower case.
const WIDE: [&str; 9] = ["é", "µ", "İ", "\u{a0}", "１", "\u{2019}", "\u{2028}", "\u{feff}", "😀"];
const SYNTAX: &str = " \t\n\r\0\"'\\+-.,:;=/*?%@#&<>[]{}";

/// Calls `check` with each sample, and then with `cases` mutations of them, or as many as `DOVETAIL_FUZZ_CASES` says.
///
/// The texts are the same on every run. The one that makes `check` panic is printed.
pub fn mutations(samples: &[&str], cases: u64, mut check: impl FnMut(&str)) {
    let cases = match std::env::var("DOVETAIL_FUZZ_CASES") {
        Ok(text) => text.parse().expect("DOVETAIL_FUZZ_CASES must be a whole number"),
        Err(_) => cases,
    };
    let mut mutator = Mutator { rng: ChaCha8Rng::seed_from_u64(0), samples };
    let mutated = (0..cases).map(|_| mutator.text());
    for text in samples.iter().map(|sample| (*sample).to_owned()).chain(mutated) {
        let case = Case(text);
        check(&case.0);
    }
}

struct Case(String);

impl Drop for Case {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("the text was {:?}", self.0);
        }
    }
}

struct Mutator<'a> {
    rng: ChaCha8Rng,
    samples: &'a [&'a str],
}

impl Mutator<'_> {
    fn text(&mut self) -> String {
        let mut text = self.pick(self.samples).to_owned();
        for _ in 0..self.pick(&[1, 1, 1, 2, 2, 3, 6]) {
            self.mutate(&mut text);
            text.truncate(text.floor_char_boundary(MOST_BYTES));
        }
        text
    }

    fn mutate(&mut self, text: &mut String) {
        let span = self.span(text);
        let point = span.start..span.start;
        let (span, new) = match self.below(10) {
            0 => (span, String::new()),
            1 => (span.start..text.len(), String::new()),
            2 => (point, text[span].repeat(self.pick(&[1, 1, 2, 20, 200]))),
            3 | 4 => {
                let other = self.pick(self.samples);
                let piece = other[self.span(other)].to_owned();
                (if self.below(2) == 0 { span } else { point }, piece)
            }
            5 | 6 => (digits_from(text, span.start), self.below(70).to_string()),
            7 => {
                let numbers: Vec<_> = NUMBERS.split(' ').collect();
                (digits_from(text, span.start), self.pick(&numbers).to_owned())
            }
            8 => (point, self.pick(&WIDE).to_owned()),
            _ => (point, char::from(self.pick(SYNTAX.as_bytes())).to_string()),
        };
        text.replace_range(span, &new);
    }

    /// Mostly a short one.
    fn span(&mut self, text: &str) -> Range<usize> {
        let start = text.floor_char_boundary(self.below(text.len() + 1));
        let longest = self.pick(&[1, 2, 8, 64]);
        let end = start + 1 + self.below(longest);
        start..text.ceil_char_boundary(end.min(text.len()))
    }

    fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.below(items.len())]
    }

    fn below(&mut self, end: usize) -> usize {
        self.rng.random_range(0..end)
    }
}

/// The first run of digits from `start` on, or else the empty span there.
fn digits_from(text: &str, start: usize) -> Range<usize> {
    let first = start + text[start..].find(|c: char| c.is_ascii_digit()).unwrap_or(0);
    first..first + text[first..].bytes().take_while(u8::is_ascii_digit).count()
}
