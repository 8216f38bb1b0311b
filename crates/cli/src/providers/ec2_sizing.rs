//! The settings that size EC2's types. The controller and the offline commands share them, and so decide alike.

use dovetail_aws_catalog::Settings;

use crate::solver_settings::gate_values;

#[derive(Debug, Clone, clap::Args)]
pub(crate) struct Ec2Sizing {
    /// The share of an EC2 type's memory that its hypervisor and kernel take, from 0 to 1
    #[arg(long, env = "VM_MEMORY_OVERHEAD_PERCENT", value_parser = share, allow_negative_numbers = true)]
    #[arg(default_value_t = Settings::default().vm_memory_overhead)]
    vm_memory_overhead_percent: f64,

    /// How many of an EC2 type's network interfaces hold no pod addresses
    #[arg(long, env = "RESERVED_ENIS", default_value_t = 0, allow_negative_numbers = true)]
    reserved_enis: u32,

    /// NodeClassCEL=true allows CEL in an EC2NodeClass's kubelet, and RebootForRepair=true lets repair reboot a node
    #[arg(long, env = "AWS_FEATURE_GATES", default_value = "", hide_default_value = true)]
    #[arg(value_parser = AwsFeatureGates::parse)]
    aws_feature_gates: AwsFeatureGates,
}

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct AwsFeatureGates {
    node_class_cel: bool,
    reboot_for_repair: bool,
}

impl AwsFeatureGates {
    const CEL: &str = "NodeClassCEL";
    const REBOOT: &str = "RebootForRepair";
    /// What the last two turn on in Karpenter is always on here.
    const KNOWN: [&str; 4] = [Self::CEL, Self::REBOOT, "DRANVIDIAGPU", "DRAEFA"];

    fn parse(text: &str) -> Result<Self, String> {
        let gates = gate_values(text)?;
        let is_on = |name| gates.get(name) == Some(&true);
        Ok(Self { node_class_cel: is_on(Self::CEL), reboot_for_repair: is_on(Self::REBOOT) })
    }

    /// The gates that a valid setting turns on, and that Dovetail does not have.
    pub(crate) fn unknown_in(text: &str) -> impl Iterator<Item = &str> {
        gate_values(text)
            .into_iter()
            .flatten()
            .filter_map(|(name, is_on)| (is_on && !Self::KNOWN.contains(&name)).then_some(name))
    }
}

impl Default for Ec2Sizing {
    fn default() -> Self {
        let Settings { vm_memory_overhead, reserved_enis, .. } = Settings::default();
        Self {
            vm_memory_overhead_percent: vm_memory_overhead,
            reserved_enis,
            aws_feature_gates: AwsFeatureGates::default(),
        }
    }
}

impl Ec2Sizing {
    pub(crate) fn reboots_for_repair(&self) -> bool {
        self.aws_feature_gates.reboot_for_repair
    }

    pub(crate) fn settings(&self) -> Settings {
        Settings {
            vm_memory_overhead: self.vm_memory_overhead_percent,
            reserved_enis: self.reserved_enis,
            kubelet_expressions: self.aws_feature_gates.node_class_cel,
        }
    }
}

fn share(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|share| (0.0..1.0).contains(share)).ok_or("write a share below 1, such as 0.075 for 7.5%")
}
