//! Checks against the files of other projects, in the directory that `DOVETAIL_REFERENCE_DIR` names.

mod apps_live;
mod apps;
mod crds;
mod verdicts;
