//! Checks against the files of other projects, in the directory that `DOVETAIL_REFERENCE_DIR` names.

mod crds;
mod verdicts;
