//! Written days, and the bugs that can be planted in their controller.

use dovetail_model::{Claim, Cluster, Kind, Pod, Policy, Pool, SignedDuration};
use dovetail_reconciler::Request;
use dovetail_sim::faults::{App, Manifests, endure};
use dovetail_sim::{BugInjector, Rule, Scenario, ScenarioEvent, World};
use dovetail_state::ModelObject;

#[derive(Clone, Copy)]
pub(crate) enum Bug {
    /// Changes what the controller is shown.
    Misreads(fn(&mut ModelObject)),
    MisreadsPools(fn(&mut Pool)),
    MisreadsPolicies(fn(&mut Policy)),
    MisreadsClaims(fn(&mut Claim)),
    /// Changes each request.
    Miswrites(fn(&mut Request)),
    /// Is given the controller's view and each request, and may send another beside it.
    AlsoSends(fn(&Cluster, &Request) -> Option<Request>),
    Withholds(fn(&Request) -> bool),
}

impl BugInjector for Bug {
    fn see(&mut self, object: &mut ModelObject) {
        match (*self, object) {
            (Self::Misreads(bug), object) => bug(object),
            (Self::MisreadsPools(bug), ModelObject::Pool(pool)) => bug(pool),
            (Self::MisreadsPolicies(bug), ModelObject::Policy(policy)) => bug(policy),
            (Self::MisreadsClaims(bug), ModelObject::Claim(claim)) => bug(claim),
            _ => {}
        }
    }

    fn send(&mut self, view: &Cluster, requests: &mut Vec<Request>) {
        match *self {
            Self::Miswrites(bug) => requests.iter_mut().for_each(bug),
            Self::AlsoSends(bug) => requests.extend(requests.iter().filter_map(|it| bug(view, it)).collect::<Vec<_>>()),
            Self::Withholds(bug) => requests.retain(|request| !bug(request)),
            _ => {}
        }
    }
}

/// A scenario that a test writes down.
pub(crate) struct Day {
    pub(crate) scenario: Scenario,
    manifests: Manifests,
}

impl Day {
    /// One pool, `default`, and one app, `web`, whose four pods each need a node. `edit` changes that.
    pub(crate) fn new(edit: impl FnOnce(&mut Manifests)) -> Self {
        let apps = vec![App::new("web", 2500, 4).one_per_node()];
        let mut manifests = Manifests { pools: vec![Manifests::pool("default")], apps, ..Manifests::default() };
        edit(&mut manifests);
        Self { scenario: manifests.scenario(), manifests }
    }

    pub(crate) fn at(mut self, minute: i64, event: ScenarioEvent) -> Self {
        self.scenario.timeline.push((minutes(minute), event));
        self
    }

    pub(crate) fn edit_at(mut self, minute: i64, edit: impl FnOnce(&mut Manifests)) -> Self {
        let event = self.manifests.edit(edit);
        self.at(minute, event)
    }

    /// The nodes of the first pool drift.
    pub(crate) fn drift_at(mut self, minute: i64) -> Self {
        let event = self.manifests.drift(0);
        self.at(minute, event)
    }

    /// The first app is scaled.
    pub(crate) fn scale_at(self, minute: i64, replicas: usize) -> Self {
        let app = self.manifests.apps[0].pod.id.clone();
        self.at(minute, ScenarioEvent::Scale(app, replicas))
    }

    pub(crate) fn world(&self) -> World {
        World::new(self.scenario.clone())
    }

    #[track_caller]
    pub(crate) fn assert_passes(&self) {
        assert_eq!(endure(self.world()).violations, []);
    }

    /// The day passes as it is, and breaks the rule once the bug is planted.
    #[track_caller]
    pub(crate) fn assert_catches(&self, rule: Rule, bug: Bug) {
        self.assert_passes();
        let mut world = self.world();
        world.inject_bugs(Box::new(bug));
        let violations = endure(world).violations;
        assert!(violations.iter().any(|violation| violation.rule == rule), "no {rule:?} in {violations:?}");
    }
}

pub(crate) fn minutes(count: i64) -> SignedDuration {
    SignedDuration::from_mins(count)
}

pub(crate) fn eviction(pod: &Pod) -> Request {
    Request::Evict { pod: pod.id.clone(), uid: pod.uid.clone() }
}

pub(crate) fn deletion(claim: &Claim) -> Request {
    Request::Delete { kind: Kind::NodeClaim, object: (&claim.meta).into() }
}
