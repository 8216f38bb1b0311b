//! Mutated AMI aliases.

use dovetail_api::ec2::{Family, ImageTerm, Spec};
use dovetail_fuzz::mutations;

#[test]
fn an_alias_is_a_family_and_the_rest() {
    mutations(
        &["al2023@latest", "al2@v20240807", "bottlerocket@v1.46.0", "windows2022@latest", "custom@1"],
        3000,
        |text| {
            let term = ImageTerm { alias: Some(text.into()), ..ImageTerm::default() };
            let spec = Spec { ami_selector_terms: vec![term], ..Spec::default() };
            let lower = text.to_ascii_lowercase();
            let named = Family::ALL.into_iter().find(|family| lower.starts_with(&format!("{family}@").to_lowercase()));
            assert_eq!(spec.family(), named.unwrap_or(Family::Custom));
            let written = spec.alias().map(|alias| format!("{}@{}", alias.family, alias.version).to_ascii_lowercase());
            assert_eq!(written, (spec.family() != Family::Custom).then_some(lower));
        },
    );
}
