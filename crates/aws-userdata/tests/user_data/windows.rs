use super::*;

#[test]
fn the_users_script_runs_before_the_bootstrap() {
    let spec = Spec {
        user_data: Some("Write-Host hi\r\n".into()),
        ..with_kubelet("Windows2022", "{evictionHard: {memory.available: 5%}}")
    };
    let expected = format!(
        "<powershell>\nWrite-Host hi\n\n& \"$env:ProgramFiles\\Amazon\\EKS\\Start-EKSBootstrap.ps1\" -EKSClusterName 'prod' \
         -APIServerEndpoint '{ENDPOINT}' -Base64ClusterCA '{CA}' -KubeletExtraArgs '--node-labels={LABELS} \
         --register-with-taints={TAINTS} --max-pods=58 --eviction-hard=\"memory.available<5%\"' \
         -DNSClusterIP '10.100.0.10'\n</powershell>\n"
    );
    assert_eq!(rendered(&spec), expected);
}

#[test]
fn tags_around_the_script_come_off_and_others_are_refused() {
    let wrapped = class("Windows2019", "<PowerShell>\nWrite-Host hi\n</PowerShell>\n");
    assert_eq!(rendered(&wrapped), rendered(&class("Windows2019", "Write-Host hi")));
    assert_refused(&class("Windows2025", "<powershell>\nhi\n</powershell>\n<persist>true</persist>"), 3, "tags");
    assert_refused(&class("Windows2025", "\n<powershell>\nhi"), 2, "tags");
}

#[test]
fn a_cluster_name_stays_text_or_is_refused() {
    let text = render(&class("Windows2022", ""), &named("it's ’$(x)`")).unwrap();
    assert!(text.contains(" -EKSClusterName 'it''s ’’$(x)`' "), "{text}");
    for name in ["</powershell>", "a\"b", "a\nb"] {
        assert!(render(&class("Windows2022", ""), &named(name)).is_err());
    }
}
