//! The settings that shape a plan. `run` takes the same ones as `plan`, so that both decide alike.
//!
//! No setting has a `value_name`, so that an error names its variable as well as its flag.

use std::collections::BTreeMap;

use dovetail_model::parse_percentage;
use dovetail_offline::input::Features;
use dovetail_planner::{ConsolidationParams, Gates, MinValuesPolicy, Options, PreferencePolicy, SizeCap};
use dovetail_state::{GatedKinds, SchedulerConfig};

#[derive(Debug, Clone, clap::Args)]
#[command(next_help_heading = "Solver")]
pub(crate) struct SolverSettings {
    /// The largest node to buy unless a pod needs more: auto, a number of CPUs, or none
    #[arg(long, env = "MAX_NODE_CPUS", default_value = "auto", value_parser = size_cap)]
    max_node_cpus: SizeCap,

    /// The share of all spot CPUs past which one instance type in one zone is avoided: a percentage, or none to buy
    /// spot by price alone
    #[arg(long, env = "MAX_SPOT_SHARE", default_value = "20%", value_parser = spot_share)]
    max_spot_share: SpotShare,

    /// How to treat preferred affinities and ScheduleAnyway spreads
    #[arg(long, env = "PREFERENCE_POLICY", default_value = "Respect", ignore_case = true)]
    preference_policy: Preferences,

    /// Under Bounded, how much a preference may add to the cost of its pods, as a percentage
    #[arg(long, env = "PREFERENCE_MAX_EXTRA_COST", default_value = "20%", value_parser = parse_percentage)]
    preference_max_extra_cost: f64,

    /// What to do when a pod leaves fewer choices than a pool's minValues asks for
    #[arg(long, env = "MIN_VALUES_POLICY", default_value = "Strict", ignore_case = true)]
    min_values_policy: MinValues,

    /// What consolidation must save for each pod that it evicts, as a share of what an average pod of the pool
    /// costs. Raise it for fewer evictions, lower it for a cheaper fleet
    #[arg(long, env = "SAVING_PER_EVICTION", default_value = "100%", value_parser = parse_percentage)]
    saving_per_eviction: f64,

    /// kube-scheduler's default spread constraints, as YAML or JSON with podTopologySpread.defaultConstraints
    #[arg(long, env = "SCHEDULER_CONFIG", default_value = "", hide_default_value = true)]
    #[arg(value_parser = str::parse::<SchedulerConfig>)]
    pub(crate) scheduler_config: SchedulerConfig,

    /// Features to turn on or off, such as NodeOverlay=true,ReservedCapacity=false. Only ReservedCapacity is on by default
    #[arg(long, env = "FEATURE_GATES", default_value = "", hide_default_value = true)]
    #[arg(value_parser = FeatureGates::parse)]
    pub(crate) feature_gates: FeatureGates,
}

#[derive(Debug, Clone, Copy, PartialEq)]
struct SpotShare(Option<f64>);

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
#[value(rename_all = "verbatim")]
enum Preferences {
    /// Follow them wherever the pod can still be placed
    Respect,
    /// Plan as if they were not there
    Ignore,
    /// Follow them within --preference-max-extra-cost
    Bounded,
}

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
#[value(rename_all = "verbatim")]
enum MinValues {
    /// Do not use that pool for the pod
    Strict,
    /// Launch with the choices that are left
    BestEffort,
}

/// The feature gates of Karpenter's that change what Dovetail does.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct FeatureGates {
    pub(crate) reserved_capacity: bool,
    pub(crate) kinds: GatedKinds,
    pub(crate) planner: Gates,
    spot_to_spot: bool,
}

impl SolverSettings {
    pub(crate) fn options(&self) -> Options {
        Options {
            size_cap: self.max_node_cpus,
            max_spot_share: self.max_spot_share.0,
            preferences: match self.preference_policy {
                Preferences::Respect => PreferencePolicy::Respect,
                Preferences::Ignore => PreferencePolicy::Ignore,
                Preferences::Bounded => PreferencePolicy::Bounded { share: self.preference_max_extra_cost },
            },
            min_values: match self.min_values_policy {
                MinValues::Strict => MinValuesPolicy::Strict,
                MinValues::BestEffort => MinValuesPolicy::BestEffort,
            },
            use_reservations: self.feature_gates.reserved_capacity,
            ..Options::default()
        }
    }

    pub(crate) fn kinds(&self) -> GatedKinds {
        GatedKinds { services: self.scheduler_config.has_default_spread(), ..self.feature_gates.kinds }
    }

    pub(crate) fn for_input(&self) -> Features {
        Features { kinds: self.kinds(), scheduler: self.scheduler_config.clone(), ..self.feature_gates.for_input() }
    }

    pub(crate) fn consolidation(&self) -> ConsolidationParams {
        ConsolidationParams {
            saving_per_eviction: self.saving_per_eviction,
            spot_to_spot: self.feature_gates.spot_to_spot,
            ..ConsolidationParams::default()
        }
    }
}

impl FeatureGates {
    pub(crate) fn for_input(self) -> Features {
        Features { kinds: self.kinds, static_capacity: self.planner.static_capacity, ..Features::default() }
    }

    /// The gates that a valid setting turns on, and that Dovetail does not have.
    pub(crate) fn unknown_in(text: &str) -> impl Iterator<Item = &str> {
        let with = |name: &str, value| Self::parse(&format!("{name}={value}"));
        let entries = text.split(',').filter_map(|entry| entry.split_once('='));
        let on =
            entries.filter(|(_, value)| crate::run::boolean(value.trim()) == Ok(true)).map(|(name, _)| name.trim());
        // What these gates turn on in Karpenter is on by default here.
        let is_default = |name: &str| matches!(name, "PodDeletionCostManagement" | "TerminateFirstRepair");
        on.filter(move |name| with(name, true) == with(name, false) && !is_default(name))
    }

    /// Unknown gates are ignored, so that the settings of any Karpenter release carry over.
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        let mut gates =
            Self { reserved_capacity: true, kinds: Default::default(), planner: Gates::default(), spot_to_spot: false };
        for (name, is_on) in gate_values(text)? {
            match name {
                "ReservedCapacity" => gates.reserved_capacity = is_on,
                "NodeOverlay" => gates.kinds.overlays = is_on,
                "SpotToSpotConsolidation" => gates.spot_to_spot = is_on,
                "NodeRepair" => gates.planner.node_repair = is_on,
                "StaticCapacity" => gates.planner.static_capacity = is_on,
                "TerminateFirstDrift" => gates.planner.terminate_first = is_on,
                "CapacityBuffer" => gates.kinds.buffers = is_on,
                _ => {}
            }
        }
        Ok(gates)
    }
}

/// The last value of each gate in a list such as `A=true,B=false`.
pub(crate) fn gate_values(text: &str) -> Result<BTreeMap<&str, bool>, String> {
    let entries = text.split(',').map(str::trim).filter(|entry| !entry.is_empty()).map(|entry| {
        let malformed = || format!("write each gate as NAME=true or NAME=false, not {entry:?}");
        let (name, value) = entry.split_once('=').ok_or_else(malformed)?;
        Ok((name.trim(), crate::run::boolean(value.trim()).map_err(|_| malformed())?))
    });
    entries.collect()
}

fn size_cap(text: &str) -> Result<SizeCap, &'static str> {
    match (text.to_lowercase().as_str(), text.parse()) {
        ("auto", _) => Ok(SizeCap::Auto),
        ("none", _) => Ok(SizeCap::None),
        (_, Ok(cpus @ 1..)) => Ok(SizeCap::Cpus(cpus)),
        _ => Err("write auto, none or a whole number of CPUs"),
    }
}

fn spot_share(text: &str) -> Result<SpotShare, &'static str> {
    match parse_percentage(text) {
        _ if text.eq_ignore_ascii_case("none") => Ok(SpotShare(None)),
        Ok(share) if (0.01..=1.0).contains(&share) => Ok(SpotShare(Some(share))),
        _ => Err("write a percentage from 1% to 100%, or none"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_the_gates_of_any_release() {
        let read = |text| FeatureGates::parse(text).map(|gates| (gates.reserved_capacity, gates.kinds.overlays));
        assert_eq!(read(""), Ok((true, false)));
        assert_eq!(read("Drift=true, NodeOverlay=True,ReservedCapacity=false,"), Ok((false, true)));
        assert!(read("NodeOverlay").is_err());
        assert!(read("NodeOverlay=yes").is_err());
    }

    #[test]
    fn refuses_numbers_that_are_ambiguous_or_useless() {
        assert_eq!(parse_percentage("12.5%"), Ok(0.125));
        assert!(["0.2", "-1%", "inf%"].into_iter().all(|text| parse_percentage(text).is_err()));
        assert_eq!(size_cap("32"), Ok(SizeCap::Cpus(32)));
        assert!(["0", "1.5", ""].into_iter().all(|text| size_cap(text).is_err()));
        assert_eq!([spot_share("25%"), spot_share("None")], [Ok(SpotShare(Some(0.25))), Ok(SpotShare(None))]);
        assert!(["0%", "101%", "0.2", "20", ""].into_iter().all(|text| spot_share(text).is_err()));
    }

    #[test]
    fn fuzzed_gates_take_their_last_value() {
        let samples = ["NodeOverlay=true,ReservedCapacity=false", "Drift=1, NodeOverlay = T,NodeOverlay=0,", ""];
        dovetail_fuzz::mutations(&samples, 3000, |text| {
            let entries = text.split(',').filter(|entry| !entry.trim().is_empty()).map(|entry| {
                let (name, value) = entry.split_once('=')?;
                let words = ["true", "t", "1", "false", "f", "0"];
                Some((name.trim(), words.iter().position(|word| word.eq_ignore_ascii_case(value.trim()))? < 3))
            });
            let expected = entries.collect::<Option<Vec<_>>>().map(|entries| {
                let last = |gate: &str| entries.iter().rfind(|entry| entry.0 == gate).map(|entry| entry.1);
                (last("ReservedCapacity").unwrap_or(true), last("NodeOverlay").unwrap_or(false))
            });
            let read = FeatureGates::parse(text).map(|gates| (gates.reserved_capacity, gates.kinds.overlays));
            assert_eq!(read.ok(), expected);
            assert!(FeatureGates::unknown_in(text).all(|name| !["NodeOverlay", "ReservedCapacity"].contains(&name)));
        });
    }
}
