use std::process::Command;

use super::*;

/// Runs our script under bash, and returns the arguments that reach a stand-in for `bootstrap.sh`.
fn arguments(spec: &Spec, inputs: &Inputs) -> Vec<String> {
    let directory = tempfile::tempdir().unwrap();
    let stand_in = directory.path().join("bootstrap.sh");
    std::fs::write(&stand_in, "#!/bin/bash\nprintf '%s\\n' \"$@\" > arguments\n").unwrap();

    let (_, script) = parts(&render(spec, inputs).unwrap()).pop().unwrap();
    let script = script.replace("/etc/eks/", "bash ./").replace("/var/log/", "./");
    let output = Command::new("bash").args(["-c", &script]).current_dir(&directory).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    std::fs::read_to_string(directory.path().join("arguments")).unwrap().lines().map(str::to_owned).collect()
}

#[test]
fn bootstrap_gets_the_cluster_and_every_kubelet_setting() {
    let flags = format!(
        "--node-labels={LABELS} --register-with-taints={TAINTS} --max-pods=20 --pods-per-core=4 \
         --system-reserved=cpu=100m,memory=1Gi --kube-reserved=cpu=1 \
         --eviction-hard=\"memory.available<5%,nodefs.available<10%\" --eviction-soft=\"memory.available<500Mi\" \
         --eviction-soft-grace-period=memory.available=1m30s --eviction-max-pod-grace-period=60 \
         --image-gc-high-threshold=85 --image-gc-low-threshold=0 --cpu-cfs-quota=false"
    );
    let expected = [
        ["--apiserver-endpoint", ENDPOINT],
        ["--b64-cluster-ca", CA],
        ["--dns-cluster-ip", "10.0.0.10"],
        ["--use-max-pods", "false"],
        ["--kubelet-extra-args", &flags],
        ["--local-disks", "raid0"],
    ];
    let arguments = arguments(&with_raid0(with_kubelet("AL2", KUBELET)), &inputs());
    assert_eq!(arguments[0], "prod");
    assert_eq!(arguments[1..], expected.concat());
}

#[test]
fn the_kubelets_flags_are_a_bash_array_as_ubuntu_needs() {
    let flags = arguments(&with_kubelet("AL2", KUBELET), &inputs()).pop().unwrap();
    let script = r#"declare -a words="($1)" && printf '%s\n' "${words[@]}""#;
    let output = Command::new("bash").args(["-c", script, "bash", &flags]).output().unwrap();
    let words = String::from_utf8(output.stdout).unwrap();
    assert!(words.lines().any(|word| word == "--eviction-soft=memory.available<500Mi"), "{words}");
}

#[test]
fn an_ipv6_address_is_plain_and_selects_ipv6() {
    let arguments = arguments(&with_kubelet("AL2", "{clusterDNS: ['fd00::a', 10.0.0.10]}"), &inputs());
    assert_eq!(arguments[5..9], ["--ip-family", "ipv6", "--dns-cluster-ip", "fd00::a"]);
    assert!(arguments[12].ends_with(" --max-pods=58"));
}

#[test]
fn a_cluster_name_stays_text() {
    for name in ["it's", "$(pwd)", "`pwd`;\"$HOME\"", "*", "!!", "café"] {
        assert_eq!(arguments(&class("AL2", ""), &named(name))[0], name);
    }
}

#[test]
fn a_cluster_name_that_bootstrap_would_misread_is_refused() {
    for name in ["a b", "a,b", "a&b", "a\\b", "a\nb"] {
        let error = render(&class("AL2", ""), &named(name)).unwrap_err().to_string();
        assert!(error.starts_with("AL2's bootstrap.sh cannot take"), "{error}");
    }
}

#[test]
fn plain_user_data_becomes_the_first_part() {
    for (written, media_type, sent) in [
        ("#!/bin/bash\necho hi\n", "text/x-shellscript", "#!/bin/bash\necho hi\n"),
        ("\u{feff}\r\n#!/bin/bash\r\necho hi", "text/x-shellscript", "#!/bin/bash\necho hi"),
        ("#!/bin/bash\na=b # déjà — vu\n", "text/x-shellscript", "#!/bin/bash\na=b # déjà — vu\n"),
        ("#!/bin/bash\ncat <<E\n--//\n--//--\nE\n", "text/x-shellscript", "#!/bin/bash\ncat <<E\n--//\n--//--\nE\n"),
        ("#cloud-config\nruncmd: []\n", "text/cloud-config", "#cloud-config\nruncmd: []\n"),
    ] {
        let archive = rendered(&class("AL2", written));
        assert!(archive.is_ascii() && !archive.contains('\r'));
        let parts = parts(&archive);
        assert_eq!((parts.len(), &parts[0]), (2, &(media_type.to_owned(), sent.to_owned())));
        assert_notes(&class("AL2", written), &[]);
    }
    assert_eq!(parts(&rendered(&class("AL2", " \n"))).len(), 1);
    assert_notes(&class("AL2", "\necho hi"), &[(2, "#!/bin/bash")]);
}

const HEADERS: &str = "MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=\"//\"\n\n";
const PART: &str = "Content-Type: text/x-shellscript\n\n#!/bin/bash\nsed 's/--//' file\n";

#[test]
fn parts_keep_their_headers_and_bodies() {
    let encoded =
        "Content-Type: text/cloud-config\nContent-Transfer-Encoding: base64\nMerge-Type: list(append)\n\nYTogYg==";
    let clean = format!("{HEADERS}--//\n{PART}\n--//\n{encoded}\n--//--\n");
    let archive = rendered(&class("AL2", &clean));
    assert!(archive.contains(&format!("\n--//1\n{PART}\n--//1\n{encoded}\n--//1\n")), "{archive}");

    for variant in [
        clean.replace('\n', "\r\n"),
        format!("\n{}", clean.trim_end()),
        clean.replace("--//--", "--//"),
        clean.replace("--//\n", "--//  \n"),
        clean.replace("MIME-Version", "Mime-Version").replace("; boundary=\"//\"", ";\n boundary=\"//\""),
    ] {
        assert_eq!(rendered(&class("AL2", &variant)), archive, "{variant}");
        assert_notes(&class("AL2", &variant), &[]);
    }
    assert_notes(&class("AL2", &format!("{clean}\necho lost")), &[(18, "after the closing MIME boundary is not sent")]);
}

#[test]
fn a_broken_archive_is_refused_with_its_line() {
    for family in ["AL2", "AL2023"] {
        for (text, line, words) in [
            (format!("{HEADERS}--//\n{PART}"), 5, "add the line `--//--`"),
            (format!("{HEADERS}--B\n{PART}--B--"), 4, "no line is the boundary `--//`"),
            (format!("{HEADERS}--//\n{}--//--", PART.replace("\n\n", "\n")), 6, "expected a header"),
            (format!("{HEADERS}--//\nContent-Type: shell\n\nx\n--//--"), 5, "expected a Content-Type"),
            (format!("{}\n--//\n{PART}--//--", HEADERS.trim()), 3, "expected a header"),
            (PART.to_owned(), 1, "multipart/mixed"),
            ("Content-Type: multipart/mixed\n\n".to_owned(), 1, "boundary"),
        ] {
            assert_refused(&class(family, &text), line, words);
        }
    }
}
