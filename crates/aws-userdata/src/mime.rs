//! The multipart archives that cloud-init and nodeadm read.

use std::ops::Range;

use mail_builder::mime::MimePart;
use mail_parser::{Message, MessageParser, MimeHeaders};

use crate::Findings;
use crate::finding::USER_DATA;
use crate::source::Source;

pub(crate) const NODE_CONFIG: &str = "application/node.eks.aws";
const SHELL_SCRIPT: &str = "text/x-shellscript";

/// The text at fault, and the cause.
type Fault<'a> = (&'a str, String);

/// A part of the user's archive.
pub(crate) struct Part<'a> {
    pub media_type: String,
    pub is_quoted_printable: bool,
    pub body: &'a str,
    whole: &'a str,
}

impl<'a> Part<'a> {
    /// The part as it was written, with all its headers.
    pub(crate) fn verbatim(&self) -> MimePart<'a> {
        MimePart::raw(self.whole)
    }

    /// The part without its file name. cloud-init runs scripts in the order of their file names, and keeps only one of
    /// each name.
    pub(crate) fn unnamed(&self) -> MimePart<'a> {
        match self.header("Content-Disposition") {
            Some(span) => MimePart::raw([&self.whole[..span.start], &self.whole[span.end..]].concat()),
            None => self.verbatim(),
        }
    }

    /// Checks the Content-Type strictly. nodeadm fails the boot on some values that cloud-init accepts.
    pub(crate) fn check_content_type(&self, source: &Source, findings: &mut Findings) {
        let Some(header) = self.header("Content-Type").map(|span| &self.whole[span]) else { return };
        let value = header.split_once(':').map_or("", |(_, value)| value);
        let pieces: Vec<_> = value.trim().trim_end_matches(';').split(';').map(str::trim).collect();
        if pieces.join("; ").parse::<::mime::Mime>().is_err() {
            let cause = format!("not valid MIME: expected a Content-Type such as `{SHELL_SCRIPT}; charset=\"utf-8\"`");
            findings.error(USER_DATA, source.position_of(header), cause);
        }
    }

    /// The position of a header in the part, including its continuation lines.
    fn header(&self, name: &str) -> Option<Range<usize>> {
        let mut lines = lines(&self.whole[..self.whole.len() - self.body.len()]);
        let (first, _) =
            lines.find(|(_, line)| line.split_once(':').is_some_and(|(found, _)| found.eq_ignore_ascii_case(name)))?;
        let last = lines.take_while(|(_, line)| line.starts_with([' ', '\t'])).last();
        Some(first.start..last.map_or(first.end, |(span, _)| span.end))
    }
}

/// A NodeConfig part. It is not encoded, since nodeadm ignores the transfer encoding.
pub(crate) fn node_config(yaml: &str) -> MimePart<'_> {
    MimePart::new(NODE_CONFIG, yaml.as_bytes()).transfer_encoding("8bit")
}

pub(crate) fn script(text: &str) -> MimePart<'_> {
    for_cloud_init(SHELL_SCRIPT, text)
}

/// A part for cloud-init, which corrupts text that is not ASCII unless it is encoded.
fn for_cloud_init<'a>(media_type: &'a str, text: &'a str) -> MimePart<'a> {
    let part = MimePart::new(media_type, text);
    if text.is_ascii() { part.transfer_encoding("7bit") } else { part }
}

/// Wraps user data that is not a MIME archive in a part, whose type depends on its first line.
pub(crate) fn plain<'a>(source: &'a Source, findings: &mut Findings) -> Option<MimePart<'a>> {
    match source.text.trim_start() {
        "" => None,
        text if text.starts_with("#cloud-config") => Some(for_cloud_init("text/cloud-config", text)),
        text if text.starts_with("#cloud-boothook") => Some(for_cloud_init("text/cloud-boothook", text)),
        text => {
            if !text.starts_with("#!") {
                let cause = "sent as a script, but cloud-init runs none that lacks a first line such as `#!/bin/bash`";
                findings.note(USER_DATA, source.position_of(text), cause);
            }
            Some(script(text))
        }
    }
}

pub(crate) fn write(parts: Vec<MimePart<'_>>) -> String {
    let written = |part: MimePart<'_>| {
        let mut bytes = Vec::new();
        part.write_part(&mut bytes);
        String::from_utf8_lossy(&bytes).replace("\r\n", "\n")
    };
    let contents: String = parts.iter().cloned().map(written).collect();
    let mut boundary = "//".to_owned();
    let mut attempts = 0;
    while contents.contains(&format!("--{boundary}")) {
        attempts += 1;
        boundary = format!("//{attempts}");
    }
    let content_type = mail_builder::headers::content_type::ContentType::new("multipart/mixed");
    format!("MIME-Version: 1.0\n{}", written(MimePart::new(content_type.attribute("boundary", boundary), parts)))
}

/// The parts of the user's archive, or `None` if the user data is not a MIME archive.
pub(crate) fn read<'a>(source: &'a Source, findings: &mut Findings) -> Option<Vec<Part<'a>>> {
    let text = source.text.trim_start();
    let (first_header, _) = text.split_once(':')?;
    if !["MIME-Version", "Content-Type"].iter().any(|name| name.eq_ignore_ascii_case(first_header)) {
        return None;
    }
    let mut note_unsent = |text: &str, position: &str| {
        if !text.trim().is_empty() {
            findings.note(USER_DATA, source.position_of(text.trim_start()), format!("text {position} is not sent"));
        }
    };
    let parts = archive(text).and_then(|archive| {
        note_unsent(archive.preamble, "before the first MIME boundary");
        note_unsent(archive.epilogue, "after the closing MIME boundary");
        archive.parts.into_iter().filter(|whole| !whole.trim().is_empty()).map(part).collect()
    });
    Some(parts.unwrap_or_else(|(at, cause)| {
        findings.error(USER_DATA, source.position_of(at), format!("not valid MIME: {cause}"));
        Vec::new()
    }))
}

struct Archive<'a> {
    preamble: &'a str,
    parts: Vec<&'a str>,
    epilogue: &'a str,
}

/// Splits an archive into its parts. `mail_parser` would also split at a boundary in the middle of a line, as in `sed
/// 's/--//'`, which a node does not.
fn archive(text: &str) -> Result<Archive<'_>, Fault<'_>> {
    let (headers, body) = split_headers(text)?;
    let boundary = headers
        .as_ref()
        .and_then(|headers| headers.content_type().filter(|found| found.ctype() == "multipart")?.attribute("boundary"));
    let Some(boundary) = boundary.filter(|boundary| !boundary.is_empty()) else {
        return Err((text, "expected the header `Content-Type: multipart/mixed; boundary=\"...\"`".into()));
    };
    let (opening, closing) = (format!("--{boundary}"), format!("--{boundary}--"));

    let mut pieces = Vec::new();
    let mut start = 0;
    let mut is_closed = false;
    for (span, line) in lines(body) {
        is_closed = line.trim_end() == closing;
        if is_closed || line.trim_end() == opening {
            // The line end before a boundary belongs to the boundary.
            let piece = &body[start..span.start];
            pieces.push(piece.strip_suffix('\n').unwrap_or(piece));
            start = span.end;
        }
        if is_closed {
            break;
        }
    }
    let rest = &body[start..];
    match pieces.split_first() {
        None => Err((body, format!("no line is the boundary `{opening}`"))),
        // Ending on an opening boundary is common, and loses nothing.
        Some(_) if !is_closed && !rest.trim().is_empty() => {
            Err((rest, format!("this part never ends; add the line `{closing}` after it")))
        }
        Some((preamble, parts)) => Ok(Archive { preamble, parts: parts.to_vec(), epilogue: rest }),
    }
}

fn part(whole: &str) -> Result<Part<'_>, Fault<'_>> {
    let (headers, body) = split_headers(whole)?;
    let media_type = match headers.as_ref().and_then(Message::content_type) {
        None => "text/plain".to_owned(),
        Some(found) => match found.subtype() {
            Some(subtype) => format!("{}/{subtype}", found.ctype()),
            None => return Err((whole, format!("expected a Content-Type such as `{SHELL_SCRIPT}`"))),
        },
    };
    let encoding = headers.as_ref().and_then(Message::content_transfer_encoding);
    let is_quoted_printable = encoding.is_some_and(|encoding| encoding.eq_ignore_ascii_case("quoted-printable"));
    Ok(Part { media_type, is_quoted_printable, body, whole })
}

/// Splits the headers from the body, and refuses a line that is not a header. `mail_parser` would skip it, but on a
/// node it fails the boot or drops a script's first lines.
fn split_headers(text: &str) -> Result<(Option<Message<'_>>, &str), Fault<'_>> {
    let is_name = |name: &str| !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_graphic());
    let mut body_start = text.len();
    for (span, line) in lines(text) {
        if line == "\n" {
            body_start = span.end;
            break;
        }
        let is_continued = span.start > 0 && line.starts_with([' ', '\t']);
        if !is_continued && !line.split_once(':').is_some_and(|(name, _)| is_name(name)) {
            return Err((line, "expected a header, or the empty line that ends the headers".into()));
        }
    }
    let (headers, body) = text.split_at(body_start);
    let headers = MessageParser::new().parse_headers(&format!("{headers}\n\n")).map(Message::into_owned);
    Ok((headers, body))
}

fn lines(text: &str) -> impl Iterator<Item = (Range<usize>, &str)> {
    text.split_inclusive('\n').scan(0, |end, line| {
        let start = std::mem::replace(end, *end + line.len());
        Some((start..*end, line))
    })
}
