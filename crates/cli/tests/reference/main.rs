//! Checks against the files of other projects, in the directory that `DOVETAIL_REFERENCE_DIR` names.

mod apps;
mod apps_live;
mod crds;
mod ec2;
mod user_data;
mod values;
mod verdicts;
