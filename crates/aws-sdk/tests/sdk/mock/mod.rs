//! Over HTTP, against the testbed's mock of AWS. It checks page sizes, limits, rates and the stock policy's conditions.

mod every_action;
mod launches;
mod requests;
mod snapshot;

use dovetail_aws::api::{
    Aws, FleetOverride, FleetRequest, FleetTemplate, Interface, Tags, TemplateData, TemplateRequest,
};
use dovetail_aws_sdk::Client;
use dovetail_testbed::aws::{AwsMock, AwsOptions, Family, Image};

const PROFILE: &str = "nodes";

struct Account {
    mock: AwsMock,
    aws: Client,
    image: String,
}

impl Account {
    /// Pages are so small that most listings have several.
    fn start() -> Self {
        let options = AwsOptions { stock_policy: true, page_size: Some(2) };
        let mock = AwsMock::start(options).unwrap();
        let image = Image { deprecated: Some("2025-06-01T00:00:00Z"), ..Image::new("ours", Family::Other) };
        Self { aws: crate::client_at(mock.url()), image: mock.add_image(&image).unwrap(), mock }
    }

    /// The tags that the stock policy requires.
    fn tags(&self) -> Tags {
        let cluster = &self.mock.cluster().name;
        Tags::from([
            (format!("kubernetes.io/cluster/{cluster}"), "owned".into()),
            ("eks:eks-cluster-name".into(), cluster.clone()),
            ("karpenter.sh/nodepool".into(), "default".into()),
            ("karpenter.k8s.aws/ec2nodeclass".into(), "default".into()),
            ("topology.kubernetes.io/region".into(), "us-east-1".into()),
        ])
    }

    async fn create_profile(&self) {
        self.aws.create_instance_profile(PROFILE, "/karpenter/", &self.tags()).await.unwrap();
        self.aws.add_role_to_instance_profile(PROFILE, &self.mock.cluster().node_role).await.unwrap();
    }

    fn template(&self, name: &str) -> TemplateRequest {
        let security_group_ids = self.mock.cluster().security_groups.clone();
        let data = TemplateData {
            image_id: self.image.clone(),
            instance_profile: PROFILE.into(),
            interfaces: vec![Interface { security_group_ids, ..Interface::default() }],
            tenancy: "default".into(),
            interface_tags: self.tags(),
            spot_request_tags: self.tags(),
            ..TemplateData::default()
        };
        TemplateRequest { name: name.into(), tags: self.tags(), data }
    }

    /// For an `m5.large` in the first zone.
    fn fleet(&self, template: &str, token: &str) -> FleetRequest {
        let subnet = &self.mock.cluster().subnets[0];
        let choice = FleetOverride {
            instance_type: "m5.large".into(),
            subnet_id: subnet.id.clone(),
            zone: subnet.zone.clone(),
            image_id: self.image.clone(),
            priority: 0,
        };
        FleetRequest {
            client_token: Some(token.into()),
            templates: vec![FleetTemplate { name: template.into(), overrides: vec![choice] }],
            tags: self.tags(),
            ..FleetRequest::default()
        }
    }
}
