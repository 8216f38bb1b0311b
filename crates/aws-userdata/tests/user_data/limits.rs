//! What holds for every family.

use dovetail_aws_userdata::{Error, MAX_BYTES};

use super::*;

const GENERATING: [&str; 4] = ["AL2", "AL2023", "Bottlerocket", "Windows2022"];

#[test]
fn custom_user_data_is_verbatim_up_to_the_limit() {
    for text in ["", "\u{feff}[not\r\nanything", &"x".repeat(MAX_BYTES)] {
        assert_eq!(rendered(&class("Custom", text)), text);
        assert_notes(&class("Custom", text), &[]);
    }
    assert_refused(&class("Custom", &format!("{}x", "123456\n\n".repeat(MAX_BYTES / 8))), 4097, "1 over EC2's limit");
}

#[test]
fn the_limit_counts_what_is_added() {
    let script = |bytes| class("AL2", &format!("#!{}", "x".repeat(bytes)));
    let room = MAX_BYTES - rendered(&script(0)).len();
    assert_eq!(rendered(&script(room)).len(), MAX_BYTES);
    assert_notes(&script(room), &[(0, "left for the cluster's certificate")]);
    assert_eq!(render(&script(room + 1), &inputs()), Err(Error::TooLarge { bytes: MAX_BYTES + 1 }));
    assert_refused(&script(MAX_BYTES - 10), 1, "over EC2's limit of 16384");
}

#[test]
fn toml_comments_take_no_room_but_huge_input_is_refused_unread() {
    assert_notes(&class("Bottlerocket", &"# comment\n".repeat(2000)), &[]);
    assert_refused(&class("Bottlerocket", &"[".repeat(1 << 20)), 0, "over EC2's limit");
}

#[test]
fn the_order_and_repeats_of_taints_do_not_matter() {
    let mut shuffled = inputs();
    shuffled.taints.reverse();
    shuffled.taints.push(Taint::new("karpenter.sh/unregistered", "", Effect::NoExecute));
    shuffled.ca_bundle = Some(format!("{}\n{}\n", &CA[..8], &CA[8..]));
    for family in GENERATING {
        assert_eq!(render(&class(family, ""), &shuffled).unwrap(), rendered(&class(family, "")));
    }
}

#[test]
fn a_label_or_taint_that_could_be_read_as_more_is_refused() {
    for family in GENERATING {
        for text in ["a,b=c", "a --v=9", "it's", "$(pwd)", "50%", "a\nb"] {
            let labelled = Inputs { labels: [("key".into(), text.into())].into(), ..inputs() };
            let tainted = Inputs { taints: vec![Taint::new(text, "", Effect::NoSchedule)], ..inputs() };
            for inputs in [labelled, tainted] {
                let error = render(&class(family, ""), &inputs).unwrap_err().to_string();
                assert!(error.contains(&format!("{text:?}")), "{error}");
            }
        }
    }
}

#[test]
fn kubelet_settings_that_cannot_work_are_refused() {
    for family in GENERATING {
        assert_refused(&with_kubelet(family, "{clusterDNS: ['[10.0.0.10]']}"), 0, "not one plain IP address");
        assert_refused(&with_kubelet(family, "{evictionSoftGracePeriod: {pid.available: 1d}}"), 0, "not a duration");
        assert_refused(&with_kubelet(family, "{evictionHard: {pid.available: ''}}"), 0, "cannot take");
    }
}

#[test]
fn user_data_cut_short_anywhere_gets_one_verdict_from_check_and_render() {
    let archive = "MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=\"é\"\n\n--é\n\
        Content-Type: application/node.eks.aws\n\napiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\n--é--\n";
    for text in [archive, "[settings.kubernetes]\nnode-labels = { 'é' = \"é\" }", "<powershell>é</powershell>"] {
        for (end, _) in text.char_indices() {
            for spec in GENERATING.map(|family| class(family, &text[..end])) {
                assert_eq!(check(&spec).errors.is_empty(), render(&spec, &inputs()).is_ok(), "{spec:?}");
            }
        }
    }
}
