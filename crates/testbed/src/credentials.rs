//! Keys and kubeconfigs.

use std::fs;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use anyhow::Result;
use kube::config::{KubeConfigOptions, Kubeconfig};
use rcgen::{CertificateParams, DnType, KeyPair};
use serde_json::{Value, json};

pub(crate) const CERTIFICATE: &str = "testbed.crt";
pub(crate) const PRIVATE_KEY: &str = "testbed.key";
pub(crate) const PUBLIC_KEY: &str = "testbed.pub";

/// Writes one self-signed certificate that is the server's, the administrator's and the authority for both.
/// Returns the administrator's entry for a kubeconfig.
pub(crate) fn generate(directory: &Path) -> Result<Value> {
    let key = KeyPair::generate()?;
    let mut params = CertificateParams::new(["127.0.0.1".to_owned()])?;
    params.distinguished_name.push(DnType::CommonName, "admin");
    params.distinguished_name.push(DnType::OrganizationName, "system:masters");
    fs::write(directory.join(CERTIFICATE), params.self_signed(&key)?.pem())?;
    fs::write(directory.join(PUBLIC_KEY), key.public_key_pem())?;
    write_secret(&directory.join(PRIVATE_KEY), &key.serialize_pem())?;
    Ok(json!({"client-certificate": directory.join(CERTIFICATE), "client-key": directory.join(PRIVATE_KEY)}))
}

pub(crate) fn write_kubeconfig(path: &Path, server: &str, user: Value) -> Result<()> {
    let cluster = json!({"server": server, "certificate-authority": path.with_file_name(CERTIFICATE)});
    let kubeconfig = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "testbed",
        "clusters": [{"name": "testbed", "cluster": cluster}],
        "users": [{"name": "testbed", "user": user}],
        "contexts": [{"name": "testbed", "context": {"cluster": "testbed", "user": "testbed"}}],
    });
    write_secret(path, &format!("{kubeconfig:#}"))
}

pub(crate) async fn client_config(kubeconfig: &Path) -> Result<kube::Config> {
    let kubeconfig = Kubeconfig::read_from(kubeconfig)?;
    let mut config = kube::Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await?;
    config.proxy_url = None;
    Ok(config)
}

pub(crate) fn write_secret(path: &Path, text: &str) -> Result<()> {
    let mut file = fs::File::options().create(true).write(true).truncate(true).mode(0o600).open(path)?;
    Ok(file.write_all(text.as_bytes())?)
}
