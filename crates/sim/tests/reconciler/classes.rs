//! Classes that a provider looks up: their status and their finalizer.

use std::sync::Arc;

use dovetail_model::*;
use dovetail_reconciler::{Outcome, Request};

use crate::support::*;

const FINALIZER: &str = "karpenter.k8s.aws/termination";

fn edit(world: &mut World, edit: impl FnOnce(&mut Class)) {
    world.edit_class(edit);
    world.run(2);
}

fn guarded() -> World {
    let mut world = World::new();
    world.configure(|settings| settings.cloud.class_finalizer = Some(FINALIZER));
    edit(&mut world, |class| class.lookup = Lookup::Awaited);
    world
}

fn read(world: &mut World, resolved: ResolvedClass) {
    edit(world, |class| class.lookup = Lookup::Done(Arc::new(resolved)));
}

fn sound(fields: &str) -> ResolvedClass {
    let findings = vec![ProviderCondition::holds("SubnetsReady"), ProviderCondition::holds("AMIsReady")];
    ResolvedClass { generation: 1, findings, fields: Some(fields.into()), ..ResolvedClass::default() }
}

fn ready(world: &World) -> Condition {
    world.class().conditions.get("Ready").unwrap().clone()
}

fn status_writes(world: &World) -> usize {
    world.count_requests(|request| matches!(request, Request::SetClassStatus { .. }))
}

#[test]
fn a_reading_is_written_only_when_it_says_something_new() {
    let mut world = guarded();
    assert_eq!((world.class().meta.finalizers, status_writes(&world)), (vec![FINALIZER.into()], 0));
    read(&mut world, sound("one"));
    let first = ready(&world);
    assert_eq!((first.status, first.observed_generation), (Some(true), Some(1)));
    assert_eq!(world.class().fields, "one");

    world.restart();
    read(&mut world, sound("one"));
    assert_eq!(status_writes(&world), 1);
    read(&mut world, sound("two"));
    assert_eq!((status_writes(&world), world.class().fields, ready(&world)), (2, "two".into(), first));
}

#[test]
fn what_the_server_prunes_is_not_written_again() {
    let mut world = guarded();
    // An API server stores other than what it was sent where it prunes fields or sets defaults.
    world.intercept(|request| {
        if let Request::SetClassStatus { fields: Some(fields), .. } = request {
            *fields = fields.replace("pruned", "");
        }
        None
    });
    read(&mut world, sound("one pruned"));
    world.run(30);
    assert_eq!((status_writes(&world), world.class().fields), (1, "one ".into()));
    edit(&mut world, |class| class.fields = "tampered with".into());
    assert_eq!(world.class().fields, "one ");
}

#[test]
fn ready_repeats_the_cause_and_speaks_only_of_the_spec_that_was_read() {
    let mut world = guarded();
    read(&mut world, sound("one"));
    edit(&mut world, |class| class.meta.generation = 2);
    assert_eq!(ready(&world).observed_generation, Some(1));

    let findings = vec![ProviderCondition::fails("SubnetsReady", "SubnetsNotFound", "no subnet has the tag a=b")];
    read(&mut world, ResolvedClass { generation: 2, findings, ..sound("none") });
    let Condition { status, observed_generation, message, .. } = ready(&world);
    assert_eq!((status, observed_generation), (Some(false), Some(2)));
    assert_eq!(message, "SubnetsReady: no subnet has the tag a=b");
    assert_eq!(world.class().conditions.get("AMIsReady"), None);
}

#[test]
fn a_lookup_that_could_not_be_made_overturns_no_verdict() {
    let failure =
        Some(ProviderCondition { status: None, ..ProviderCondition::fails("Ready", "LookupFailed", "throttled") });
    let failed = ResolvedClass { generation: 1, failure, ..ResolvedClass::default() };
    let mut world = guarded();
    read(&mut world, failed.clone());
    assert_eq!((ready(&world).status, ready(&world).message), (None, "throttled".into()));
    read(&mut world, sound("one"));
    world.restart();
    read(&mut world, failed);
    assert_eq!((ready(&world).status, world.class().fields), (Some(true), "one".into()));
}

#[test]
fn a_deleted_class_waits_for_its_claims_and_then_for_the_provider() {
    let mut world = guarded();
    world.deploy("web", 1, pod(500));
    world.run_until(20, World::is_at_rest);
    let (now, claim) = (world.now(), world.first_claim().meta.name);
    let releases = |world: &World| world.count_requests(|request| matches!(request, Request::ReleaseClass { .. }));
    edit(&mut world, |class| class.meta.deleting = Some(now));
    world.run(30);
    assert_eq!(world.events("WaitingOnNodeClaimTermination"), [format!("waiting for the NodeClaim {claim} to go")]);
    assert_eq!(releases(&world), 0);

    world.answer(|request| matches!(request, Request::ReleaseClass { .. }), Outcome::Failed("access denied".into()));
    world.scale("web", 0);
    world.run_until(60, |world| releases(world) > 1);
    assert!(world.is_bare());
    assert_eq!(world.class().meta.finalizers, [FINALIZER]);

    world.stop_intercepting();
    world.restart();
    world.run_until(5, |world| world.cluster().classes.is_empty());
}
