//! Replicas that share a Lease.

use dovetail_model::{SignedDuration, Timestamp};
use dovetail_reconciler::{Election, Lease, LeaseAction};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

fn held(holder: &str, renewed: i64) -> Option<Lease> {
    Some(Lease { holder: holder.into(), renewed: Some(at(renewed)), duration: Election::DURATION })
}

#[test]
fn a_lease_is_taken_once_it_has_not_changed_for_its_duration() {
    let mut election = Election::new("me".into());
    // The holder's clock is a day behind.
    assert_eq!(election.read(held("other", 0), at(86_400)), LeaseAction::Wait);
    assert_eq!(election.read(held("other", 10), at(86_410)), LeaseAction::Wait);
    assert_eq!(election.read(held("other", 10), at(86_424)), LeaseAction::Wait);
    assert_eq!(election.read(held("other", 10), at(86_425)), LeaseAction::Write);

    let long = held("other", 11).map(|lease| Lease { duration: SignedDuration::from_secs(60), ..lease });
    assert_eq!(
        [0, 59, 60].map(|wait| election.read(long.clone(), at(90_000 + wait))),
        [LeaseAction::Wait, LeaseAction::Wait, LeaseAction::Write]
    );
}

#[test]
fn a_released_or_absent_lease_is_taken_at_once_but_a_deleted_one_is_waited_out() {
    assert_eq!(Election::new("me".into()).read(None, at(0)), LeaseAction::Write);
    let mut election = Election::new("me".into());
    assert_eq!(election.read(held("other", 0), at(0)), LeaseAction::Wait);
    assert_eq!(election.read(None, at(14)), LeaseAction::Wait);
    assert_eq!(election.read(held("", 14), at(14)), LeaseAction::Write);
}

#[test]
fn a_leader_renews_until_another_holds_the_lease() {
    let mut election = Election::new("me".into());
    assert_eq!(election.written(at(0)), at(10));
    assert_eq!(election.read(held("me", 0), at(2)), LeaseAction::Write);
    assert_eq!(election.read(None, at(4)), LeaseAction::Write);
    assert_eq!(election.read(held("other", 5), at(6)), LeaseAction::StepDown);
}

/// Each replica stalls at random, between its reading and its write too, and some replies are lost.
#[test]
fn two_replicas_never_act_at_once() {
    struct Replica {
        name: String,
        election: Election,
        wakes: i64,
        /// When it was sent, and the version that it expects.
        write: Option<(i64, u64)>,
        acts_until: Option<Timestamp>,
    }
    let fresh = |name: String| Replica {
        election: Election::new(name.as_str().into()),
        name,
        wakes: 0,
        write: None,
        acts_until: None,
    };
    for seed in 0..50 {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let (mut lease, mut version, mut terms) = (None, 0, 0);
        let mut replicas = ["a", "b", "c"].map(|name| fresh(name.into()));
        for now in 0..2000 {
            for replica in replicas.iter_mut().filter(|replica| replica.wakes <= now) {
                if replica.acts_until.is_some_and(|end| end <= at(now)) {
                    *replica = fresh(format!("{}-{now}", &replica.name[..1]));
                }
                replica.wakes = now + if rng.random_bool(0.05) { rng.random_range(2..40) } else { 1 };
                match replica.write.take() {
                    Some((sent, expected)) if expected == version => {
                        (lease, version) = (held(&replica.name, sent), version + 1);
                        if rng.random_bool(0.9) {
                            terms += u32::from(replica.acts_until.is_none());
                            replica.acts_until = Some(replica.election.written(at(sent)));
                        }
                    }
                    Some(_) => {}
                    None => {
                        let turn = replica.election.read(lease.clone(), at(now));
                        replica.write = (turn == LeaseAction::Write).then_some((now, version));
                    }
                }
            }
            let acting = replicas.iter().filter(|replica| replica.acts_until.is_some_and(|end| at(now) < end));
            assert!(acting.count() <= 1, "seed {seed}, second {now}");
        }
        assert!(terms > 10, "seed {seed}: the leader changed only {terms} times");
    }
}
