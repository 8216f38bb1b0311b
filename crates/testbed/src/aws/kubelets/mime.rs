//! User data of several parts, as cloud-init and nodeadm split it.

use anyhow::{Context, Result, ensure};
use mail_parser::{MessageParser, MimeHeaders};

/// The bodies of the parts of one type, in order. User data that is not MIME is one part of whatever type is wanted.
pub(super) fn parts(user_data: &str, wanted: &str) -> Result<Vec<String>> {
    if !user_data.starts_with("MIME-Version:") && !user_data.starts_with("Content-Type:") {
        return Ok(vec![user_data.to_owned()]);
    }
    let message = MessageParser::default().parse(user_data).context("the user data is malformed MIME")?;
    ensure!(message.root_part().is_multipart(), "the user data has no MIME parts");
    let mut bodies = Vec::new();
    for part in &message.parts {
        ensure!(!part.is_encoding_problem, "a MIME part is malformed");
        let kind = part.content_type().map(|kind| format!("{}/{}", kind.ctype(), kind.subtype().unwrap_or_default()));
        if kind.as_deref() == Some(wanted) {
            bodies.push(String::from_utf8(part.contents().to_vec())?);
        }
    }
    Ok(bodies)
}
