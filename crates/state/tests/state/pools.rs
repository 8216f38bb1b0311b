use dovetail_api::{NodeClaim, NodePool};
use dovetail_model::{BudgetSize, ConsolidationPolicy, DisruptionReason, Pool, SignedDuration};
use dovetail_state::Index;

use crate::{EC2, KWOK, KWOK_CLASS, id, index, node_class, yaml};

/// Each argument is the inside of a mapping, and ends in a comma if it is not empty.
fn index_with(in_spec: &str, in_template: &str, in_template_spec: &str) -> Index {
    let requirements = if in_template_spec.contains("requirements") { "" } else { "requirements: []," };
    let mut index = index();
    index.apply(yaml::<NodePool>(&format!(
        "{{metadata: {{name: p}}, spec: {{{in_spec} template: {{{in_template} spec: {{{in_template_spec} {requirements}
            nodeClassRef: {{group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}}}}}}}}}}"
    )));
    index
}

fn pool(in_spec: &str, in_template: &str, in_template_spec: &str) -> Pool {
    index_with(in_spec, in_template, in_template_spec).cluster().pools["p"].clone()
}

#[test]
fn the_hash_is_karpenters() {
    let hash = |in_template, in_spec| pool("", in_template, in_spec).template_hash;
    let plain = "6821555240594823858";
    assert_eq!(hash("", "expireAfter: 720h,"), plain);
    assert_eq!(hash("", ""), plain);
    assert_eq!(hash("metadata: {},", "requirements: [{key: a, operator: Exists}],"), plain);
    assert_eq!(hash("", "expireAfter: Never,"), "17369979337536258260");
    assert_ne!(hash("", "taints: [],"), plain);
    assert_ne!(hash("metadata: {labels: {}},", ""), plain);
    assert_eq!(
        hash("", "taints: [{key: a, effect: NoSchedule}, {key: b, effect: NoExecute}],"),
        hash("", "taints: [{key: b, effect: NoExecute}, {key: a, value: '', effect: NoSchedule}],")
    );
}

#[test]
fn defaults_are_karpenters() {
    let plain = pool("", "", "");
    assert_eq!(plain.template.expire_after, Some(SignedDuration::from_hours(720)));
    assert_eq!(plain.disruption.policy, ConsolidationPolicy::WhenEmptyOrUnderutilized);
    assert_eq!(plain.disruption.consolidate_after, Some(SignedDuration::ZERO));
    assert_eq!(plain.disruption.budgets[0].size, BudgetSize::Percent(10));
    assert_eq!(plain.problem, None);
    assert_eq!(pool("disruption: {budgets: []},", "", "").disruption.budgets, []);
    let for_repair = pool("disruption: {budgets: [{reasons: [Unhealthy]}]},", "", "").disruption.budgets;
    assert_eq!(for_repair[0].reasons, Some(vec![DisruptionReason::Unhealthy]));
}

#[test]
fn a_limit_of_zero_is_a_limit() {
    assert_eq!(pool("limits: {cpu: 0, nodes: 3},", "", "").limits, [("cpu".into(), 0), ("nodes".into(), 3)].into());
}

#[test]
fn a_bad_budget_stops_disruption_but_not_launches() {
    let index = index_with("disruption: {budgets: [{nodes: '5'}, {nodes: '5', schedule: '@daily'}]},", "", "");
    let pool = &index.cluster().pools["p"];
    assert_eq!((&pool.problem, pool.disruption.budgets[0].size), (&None, BudgetSize::Nodes(0)));
    assert!(index.cluster().problems.values().any(|problem| problem.starts_with("spec.disruption.budgets[1]: ")));
}

#[test]
fn run_time_validation_names_the_field() {
    for (in_spec, field) in [
        ("requirements: [{key: kubernetes.io/hostname, operator: Exists}],", "requirements[0].key"),
        ("requirements: [{key: karpenter.sh/nodepool, operator: Exists}],", "requirements[0].key"),
        ("requirements: [{key: x.karpenter.sh/a, operator: Exists}],", "requirements[0].key"),
        ("requirements: [{key: a, operator: Is}],", "requirements[0].operator"),
        ("requirements: [{key: a, operator: In}],", "requirements[0].values"),
        ("requirements: [{key: a, operator: In, values: [x, 'y z']}],", "requirements[0].values[1]"),
        ("requirements: [{key: a, operator: Gt, values: [4Gi]}],", "requirements[0].values"),
        (
            "requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [ondemand]}],",
            "requirements[0].values",
        ),
        (
            "requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [spot, od], minValues: 2}],",
            "requirements[0].minValues",
        ),
        ("taints: [{key: a, effect: NoSchedule}], startupTaints: [{key: a, effect: NoSchedule}],", "startupTaints[0]"),
        ("taints: [{key: a/b/c, effect: NoSchedule}],", "taints[0].key"),
        ("expireAfter: 30d,", "expireAfter"),
    ] {
        let problem = pool("", "", in_spec).problem.expect(in_spec);
        assert!(problem.starts_with(&format!("spec.template.spec.{field}: ")), "{problem}");
    }
    assert!(pool("", "metadata: {labels: {karpenter.sh/do-not-disrupt: 'true'}},", "").problem.is_some());
    assert_eq!(pool("", "metadata: {labels: {node-role.kubernetes.io/web: ''}},", "").problem, None);
}

#[test]
fn claims_of_other_class_kinds_are_left_out() {
    let claim = |name, class| -> NodeClaim {
        yaml(&format!(
            "{{metadata: {{name: {name}, annotations: {{dovetail.dev/planned-pods: 'default/a,default/b'}}}},
               spec: {{nodeClassRef: {class}, requirements: []}}}}"
        ))
    };
    let mut index = index();
    assert_eq!(index.apply(claim("theirs", "{group: eks.amazonaws.com, kind: NodeClass, name: default}")), []);
    index.apply(claim("ours", KWOK_CLASS));
    let [ours] = &index.cluster().claims().values().collect::<Vec<_>>()[..] else { panic!("one claim is ours") };
    assert_eq!(ours.planned_pods, [id("a"), id("b")]);
    assert!(ours.meta.annotations.is_empty());
}

#[test]
fn a_class_that_needs_checking_is_not_ready_until_its_spec_has_been() {
    let mut index = index();
    index.apply(node_class(KWOK, "metadata: {name: a}"));
    assert_eq!(index.cluster().classes[&KWOK.named("a")].problem, None);
    for (seen, is_ready) in [(1, false), (2, true)] {
        index.apply(node_class(
            EC2,
            &format!(
                "{{metadata: {{name: b, generation: 2}}, status: {{conditions: [{{type: Ready, status: 'True',
                observedGeneration: {seen}, lastTransitionTime: '2026-01-01T00:00:00Z'}}]}}}}"
            ),
        ));
        assert_eq!(index.cluster().classes[&EC2.named("b")].problem.is_none(), is_ready);
    }
}

#[test]
fn a_kwok_class_that_was_refused_is_ready_again_once_it_is_edited() {
    let mut index = index();
    for (generation, problem) in [(1, Some("a bad delay")), (2, None)] {
        index.apply(node_class(
            KWOK,
            &format!(
            "{{metadata: {{name: a, generation: {generation}}}, status: {{conditions: [{{type: Ready, status: 'False',
                message: a bad delay, observedGeneration: 1, lastTransitionTime: '2026-01-01T00:00:00Z'}}]}}}}"
        ),
        ));
        assert_eq!(index.cluster().classes[&KWOK.named("a")].problem.as_deref(), problem);
    }
}
