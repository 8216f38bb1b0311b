use std::sync::Arc;

use dovetail_check::Problem;
use dovetail_model::keys::{HOSTNAME, ZONE};
use dovetail_model::*;

use crate::fixture::*;

fn app(name: &str) -> Selector {
    Selector::AllOf(vec![Requirement::equals("app", name)])
}

fn term(key: &str, name: &str) -> AffinityTerm {
    let namespaces = vec!["default".into()];
    AffinityTerm { key: key.into(), selector: app(name), namespaces, namespace_selector: Selector::Nothing }
}

fn spread(key: &str) -> Spread {
    let selector = app("web");
    Spread { key: key.into(), selector, max_skew: 1, min_domains: 1, honors_affinity: true, honors_taints: false }
}

fn spreading(name: &str, spread: Spread) -> Pod {
    pod(name, |needs| needs.spread.push(spread))
}

fn seeking(name: &str, terms: &[AffinityTerm]) -> Pod {
    pod(name, |needs| needs.affinity = terms.to_vec())
}

fn avoiding(name: &str, term: AffinityTerm) -> Pod {
    pod(name, |needs| needs.anti_affinity.push(term))
}

fn skew_of_2(key: &str) -> Problem {
    Problem::Spread { key: key.into(), skew: 2, max_skew: 1 }
}

/// Nodes `a` and `b`, each in the zone of its name, and one `web` pod on `a`.
fn lopsided() -> (Fixture, Target, Target) {
    let mut fixture = Fixture::new();
    let (a, b) = (fixture.node("a", "a"), fixture.node("b", "b"));
    fixture.bind(plain("web-0"), "a");
    (fixture, a, b)
}

#[test]
fn spread_counts_bound_pods_and_earlier_placements() {
    let (mut fixture, a, b) = lopsided();
    assert_eq!(fixture.refusal(spreading("web-1", spread(ZONE)), &a), skew_of_2(ZONE));
    fixture.accept(spreading("other", spread(ZONE)), &a);
    fixture.accept(plain("web-1"), &b);
    fixture.accept(spreading("web-2", spread(ZONE)), &b);
    assert_eq!(fixture.refusal(spreading("web-3", spread(ZONE)), &b), skew_of_2(ZONE));
    fixture.accept(spreading("web-3", spread(ZONE)), &a);
    fixture.accept(spreading("web-4", spread(ZONE)), &a);
}

#[test]
fn spread_leaves_out_terminating_pods_other_namespaces_and_leaving_nodes() {
    let mut fixture = Fixture::new();
    let a = fixture.node("a", "a");
    fixture.node("b", "b");
    fixture.node("leaving", "a");
    fixture.edit_node("leaving", |node| node.meta.deleting = Some(Timestamp::UNIX_EPOCH));
    fixture.bind(plain("web-1"), "leaving");
    fixture.bind(Pod { deleting: Some(Timestamp::UNIX_EPOCH), ..plain("web-2") }, "a");
    fixture.bind(Pod { id: ObjectId::new("other", "web-3"), ..plain("web-3") }, "a");
    fixture.place(Pod { id: ObjectId::new("other", "web-4"), ..plain("web-4") }, &a);
    fixture.accept(spreading("web-5", spread(ZONE)), &a);
}

#[test]
fn spread_selectors_that_are_absent_empty_or_repetitive() {
    let (mut fixture, a, _) = lopsided();
    fixture.accept(spreading("web-1", Spread { selector: Selector::Nothing, ..spread(ZONE) }), &a);
    fixture.accept(spreading("web-2", Spread { selector: Selector::AllOf(Vec::new()), ..spread(ZONE) }), &a);
    for requirement in [("app", Operator::In, vec!["web", "web"]), ("app", Operator::Exists, vec![])] {
        let selector = Selector::AllOf(vec![Requirement::new(requirement.0, requirement.1, requirement.2)]);
        let problem = fixture.refusal(spreading("web-3", Spread { selector, ..spread(ZONE) }), &a);
        assert_eq!(problem, Problem::Spread { key: ZONE.into(), skew: 4, max_skew: 1 });
    }
}

#[test]
fn too_few_domains_make_the_least_count_zero() {
    let (mut fixture, a, _) = lopsided();
    fixture.bind(plain("web-1"), "b");
    assert_eq!(fixture.refusal(spreading("web-2", Spread { min_domains: 3, ..spread(ZONE) }), &a), skew_of_2(ZONE));
    fixture.accept(spreading("web-2", Spread { min_domains: 2, ..spread(ZONE) }), &a);
}

#[test]
fn node_policies_decide_which_domains_count() {
    let (mut fixture, a, _) = lopsided();
    let confined = |honors_affinity| {
        pod("web-1", |needs| {
            needs.nodes = only(ZONE, "a");
            needs.spread.push(Spread { honors_affinity, ..spread(ZONE) });
        })
    };
    assert_eq!(fixture.refusal(confined(false), &a), skew_of_2(ZONE));
    fixture.accept(confined(true), &a);

    let (mut fixture, a, _) = lopsided();
    fixture.edit_node("b", |node| node.taints.push(Taint::new("dedicated", "", Effect::NoSchedule)));
    assert_eq!(fixture.refusal(spreading("web-1", spread(ZONE)), &a), skew_of_2(ZONE));
    fixture.accept(spreading("web-1", Spread { honors_taints: true, ..spread(ZONE) }), &a);
}

#[test]
fn a_node_counts_only_with_the_keys_of_all_constraints() {
    let (mut fixture, a, b) = lopsided();
    fixture.edit_node("a", |node| node.meta.labels.extend(labels(&[("rack", "1")])));
    let web = pod("web-1", |needs| needs.spread = vec![spread(ZONE), spread("rack")]);
    assert_eq!(fixture.refusal(web.clone(), &b), Problem::MissingTopologyKey("rack".into()));
    fixture.accept(web, &a);
}

#[test]
fn new_nodes_appear_together_at_the_first_placement_on_one() {
    let mut fixture = Fixture::new();
    let old = fixture.node("old", "a");
    let (first, second) = (fixture.buy("a", &["small"]), fixture.buy("a", &["small"]));
    fixture.accept(spreading("web-1", spread(HOSTNAME)), &old);
    fixture.accept(spreading("web-2", spread(HOSTNAME)), &old);
    fixture.accept(spreading("web-3", spread(HOSTNAME)), &first);
    assert_eq!(fixture.refusal(spreading("web-4", spread(HOSTNAME)), &first), skew_of_2(HOSTNAME));
    fixture.accept(spreading("web-4", spread(HOSTNAME)), &second);
    assert_eq!(fixture.refusal(spreading("web-5", spread(HOSTNAME)), &old), skew_of_2(HOSTNAME));
}

#[test]
fn affinity_needs_a_match_in_the_domain() {
    let (mut fixture, _, b) = lopsided();
    let (near, cache) = (fixture.buy("a", &["small"]), seeking("cache", &[term(ZONE, "web")]));
    assert_eq!(fixture.refusal(cache.clone(), &b), Problem::Affinity { key: ZONE.into(), selector: app("web") });
    fixture.accept(cache, &near);
}

#[test]
fn only_the_first_pod_that_selects_itself_is_excused() {
    let (mut fixture, a, b) = lopsided();
    let lonely = Problem::Affinity { key: ZONE.into(), selector: app("db") };
    assert_eq!(fixture.refusal(seeking("cache", &[term(ZONE, "db")]), &a), lonely);
    assert_eq!(fixture.refusal(seeking("db-1", &[term("rack", "db")]), &a), Problem::MissingTopologyKey("rack".into()));
    fixture.accept(seeking("db-1", &[term(ZONE, "db")]), &a);
    assert_eq!(fixture.refusal(seeking("db-2", &[term(ZONE, "db")]), &b), lonely);
    fixture.accept(seeking("db-2", &[term(ZONE, "db")]), &a);
}

#[test]
fn one_pod_must_match_all_affinity_terms() {
    let (mut fixture, a, _) = lopsided();
    let front = Selector::AllOf(vec![Requirement::equals("tier", "front")]);
    let cache = seeking("cache", &[term(ZONE, "web"), AffinityTerm { selector: front, ..term(HOSTNAME, "") }]);
    fixture.bind(Pod { labels: Arc::new(labels(&[("tier", "front")])), ..plain("proxy") }, "a");
    assert_eq!(fixture.refusal(cache.clone(), &a), Problem::Affinity { key: ZONE.into(), selector: app("web") });
    fixture.bind(Pod { labels: Arc::new(labels(&[("app", "web"), ("tier", "front")])), ..plain("both") }, "a");
    fixture.accept(cache, &a);
}

#[test]
fn anti_affinity_avoids_bound_terminating_and_placed_pods() {
    let (mut fixture, a, b) = lopsided();
    fixture.bind(Pod { deleting: Some(Timestamp::UNIX_EPOCH), ..plain("web-1") }, "b");
    let (first, second) = (fixture.buy("a", &["small"]), fixture.buy("a", &["small"]));
    fixture.accept(avoiding("web-2", term(HOSTNAME, "web")), &first);
    for taken in [a, b, first] {
        let problem = fixture.refusal(avoiding("web-3", term(HOSTNAME, "web")), &taken);
        assert_eq!(problem, Problem::AntiAffinity { key: HOSTNAME.into(), selector: app("web") });
    }
    fixture.accept(avoiding("web-3", term(HOSTNAME, "web")), &second);
}

#[test]
fn other_pods_anti_affinity_repels() {
    let repelled = Problem::Repelled { key: ZONE.into(), selector: app("batch") };
    let (mut fixture, a, b) = lopsided();
    let db = fixture.bind(avoiding("db", term(ZONE, "batch")), "a");
    assert_eq!(fixture.refusal(plain("batch"), &a), repelled);
    fixture.accept(Pod { id: ObjectId::new("other", "batch"), ..plain("batch") }, &a);

    fixture.accept(db, &b);
    assert_eq!(fixture.refusal(plain("batch"), &b), repelled);
    fixture.accept(plain("batch"), &a);
}

#[test]
fn a_namespace_selector_widens_a_term() {
    let (mut fixture, a, _) = lopsided();
    fixture.bind(Pod { id: ObjectId::new("other", "db"), ..plain("db") }, "a");
    let anywhere = AffinityTerm { namespace_selector: Selector::AllOf(Vec::new()), ..term(ZONE, "db") };
    let problem = fixture.refusal(avoiding("batch", anywhere), &a);
    assert_eq!(problem, Problem::AntiAffinity { key: ZONE.into(), selector: app("db") });
    fixture.accept(avoiding("batch", term(ZONE, "db")), &a);
}

#[test]
fn planned_pods_and_daemons_are_neighbours_before_they_arrive() {
    let mut fixture = Fixture::new();
    fixture.daemon(plain("agent"));
    let planned = avoiding("db", term(HOSTNAME, "batch"));
    fixture.cluster.insert_pod(planned.clone());
    let starting = fixture.claim("starting", "a", |claim| claim.planned_pods.push(planned.id));
    let new = fixture.buy("a", &["small"]);
    let repelled = Problem::Repelled { key: HOSTNAME.into(), selector: app("batch") };
    assert_eq!(fixture.refusal(plain("batch"), &starting), repelled);
    fixture.accept(seeking("client-1", &[term(HOSTNAME, "agent")]), &starting);
    fixture.accept(seeking("client-2", &[term(HOSTNAME, "agent")]), &new);
}
