//! The findings and the steps of the trial launch, as they are printed.

use std::fmt::{self, Display};

use dovetail_offline::checks::{Finding, Findings, Severity};
use serde::Serialize;

/// The worst come last, where a terminal shows them.
const SECTIONS: [(Severity, &str); 4] = [
    (Severity::Passed, "Passed"),
    (Severity::Unknown, "Unknown"),
    (Severity::Warning, "Warnings"),
    (Severity::Failed, "Failed"),
];

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Report {
    summary: Summary,
    /// The ARN whose rights were tried.
    aws_identity: Option<String>,
    findings: Vec<Finding>,
    /// The steps of `--launch`, in order.
    launch: Vec<Finding>,
}

#[derive(Debug, Serialize)]
struct Summary {
    passed: usize,
    unknown: usize,
    warnings: usize,
    failed: usize,
}

impl Report {
    pub(super) fn new(findings: Findings, aws_identity: Option<String>, launch: Vec<Finding>) -> Self {
        let findings = findings.into_sorted();
        let count = |(severity, _)| findings.iter().chain(&launch).filter(|it| it.severity == severity).count();
        let [passed, unknown, warnings, failed] = SECTIONS.map(count);
        Self { summary: Summary { passed, unknown, warnings, failed }, aws_identity, findings, launch }
    }

    pub(super) fn has_failed(&self) -> bool {
        self.summary.failed > 0
    }
}

impl Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (severity, heading) in SECTIONS {
            let section: Vec<_> = self.findings.iter().filter(|finding| finding.severity == severity).collect();
            if !section.is_empty() {
                writeln!(f, "{heading}:")?;
                write_merged(f, &section)?;
                writeln!(f)?;
            }
        }
        if !self.launch.is_empty() {
            writeln!(f, "Trial launch:")?;
            for step in &self.launch {
                writeln!(f, "  {}", line_of_step(step))?;
                write_remedy(f, step)?;
            }
            writeln!(f)?;
        }
        let Summary { passed, unknown, warnings, failed } = self.summary;
        writeln!(f, "{passed} passed, {unknown} unknown, {warnings} with warnings, {failed} failed.")
    }
}

/// Findings that differ only in their subjects share a line.
fn write_merged(f: &mut fmt::Formatter<'_>, findings: &[&Finding]) -> fmt::Result {
    let is_alike = |a: &Finding, b: &Finding| (a.topic, &a.detail, &a.remedy) == (b.topic, &b.detail, &b.remedy);
    for (index, finding) in findings.iter().enumerate() {
        if !findings[..index].iter().any(|earlier| is_alike(earlier, finding)) {
            let alike = findings[index..].iter().filter(|other| is_alike(other, finding));
            let subjects: Vec<_> = alike.map(|other| other.subject.as_str()).collect();
            writeln!(f, "  {}: {}", subjects.join(", "), finding.detail)?;
            write_remedy(f, finding)?;
        }
    }
    Ok(())
}

fn write_remedy(f: &mut fmt::Formatter<'_>, finding: &Finding) -> fmt::Result {
    if finding.remedy.is_empty() { Ok(()) } else { writeln!(f, "    -> {}", finding.remedy) }
}

pub(super) fn line_of_step(Finding { severity, subject, detail, .. }: &Finding) -> String {
    format!("{} {subject}: {detail}", if *severity == Severity::Passed { "ok    " } else { "FAILED" })
}
