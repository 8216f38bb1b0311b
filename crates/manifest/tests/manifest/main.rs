mod errors;
mod forms;
mod fuzz;
mod limits;

use dovetail_manifest::{self as manifest, Error};
use serde_json::Value;

/// Each object of a file that holds `bytes`, or the message that a user would see.
fn read(bytes: impl AsRef<[u8]>) -> Result<Vec<Value>, String> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("in.yaml");
    std::fs::write(&path, bytes).unwrap();
    let mut objects = Vec::new();
    let outcome = manifest::read(&[path], |document| {
        objects.push(document.parse()?);
        Ok::<_, Error>(())
    });
    outcome.map(|()| objects).map_err(|error| error.to_string().replace(&format!("{}/", folder.path().display()), ""))
}

#[track_caller]
fn assert_refused(bytes: impl AsRef<[u8]>, start: &str) {
    let message = read(bytes).map(|objects| objects.len()).unwrap_err();
    assert!(message.starts_with(start), "expected `{start}`, but got `{message}`");
}
