//! Opens the files, folders and standard input that a user names.

use std::fmt::Display;
use std::fs::File;
use std::io;
use std::ops::ControlFlow;
use std::path::Path;

use walkdir::{DirEntry, WalkDir};

use crate::limits::{Exceeded, FILE_BYTES};
use crate::objects::Visit;
use crate::{Error, Source, read_stream};

pub(crate) fn read(path: &Path, visit: &mut Visit<'_>) -> ControlFlow<()> {
    if path == Path::new("-") {
        read_stream("<stdin>", &mut io::stdin().lock(), visit)
    } else if path.is_dir() {
        read_folder(path, visit)
    } else {
        read_file(path, visit)
    }
}

fn read_folder(folder: &Path, visit: &mut Visit<'_>) -> ControlFlow<()> {
    let is_hidden = |entry: &DirEntry| entry.depth() > 0 && entry.file_name().as_encoded_bytes().starts_with(b".");
    let entries = WalkDir::new(folder).follow_links(true).sort_by_file_name().into_iter();
    let mut is_empty = true;
    for entry in entries.filter_entry(|entry| !is_hidden(entry)) {
        match entry {
            Ok(entry) if entry.file_type().is_file() && is_manifest(entry.path()) => {
                is_empty = false;
                read_file(entry.path(), visit)?;
            }
            Ok(_) => {}
            Err(cause) => visit(Err(error(folder, cause)))?,
        }
    }
    if is_empty {
        visit(Err(error(folder, "the folder holds no .yaml, .yml or .json file")))?;
    }
    ControlFlow::Continue(())
}

fn is_manifest(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default();
    ["yaml", "yml", "json"].iter().any(|known| extension.eq_ignore_ascii_case(known))
}

fn read_file(path: &Path, visit: &mut Visit<'_>) -> ControlFlow<()> {
    match File::open(path) {
        Ok(file) if file.metadata().is_ok_and(|file| file.len() > FILE_BYTES) => {
            visit(Err(error(path, Exceeded::File)))
        }
        Ok(mut file) => read_stream(&path.display().to_string(), &mut file, visit),
        Err(cause) => visit(Err(error(path, cause))),
    }
}

fn error(path: &Path, cause: impl Display) -> Error {
    Error::new(Source { file: path.display().to_string().into(), line: 0 }, cause)
}
