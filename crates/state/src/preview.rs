//! An edit that has not been applied, taken in as if it had been and the controller had answered.

use dovetail_model::{Claim, Class, ClassRef, HashKeys, Labels, Meta, Name, Pool, Stamp, differing_keys};

use crate::problem::Faults;
use crate::{ClassKind, Index, Object};

impl Index {
    /// Replaces the spec of a NodePool or EC2NodeClass, and leaves it and its claims with the hashes that the
    /// controller would give them. The status stays. Any other object is just stored.
    ///
    /// Returns the edited fields whose effect only AWS can tell, such as `spec.amiSelectorTerms`. The error names a
    /// field that is wrong, and the index is then of no further use.
    pub fn preview(&mut self, edited: impl Into<Object>) -> Result<Vec<String>, String> {
        let edited = edited.into();
        let name = edited.reference().id.name;
        let class = ClassKind::EC2.named(name.clone());
        let (is_pool, is_class) = (matches!(edited, Object::NodePool(_)), matches!(edited, Object::Ec2NodeClass(_)));
        let held_pool = self.cluster.pools.get(&name).filter(|_| is_pool).cloned();
        let held_class = self.cluster.classes.get(&class).filter(|_| is_class).cloned();
        if let Some(problem) = Faults(self.store(edited, Faults::default())).text() {
            return Err(problem);
        }
        if let Some(held) = held_pool {
            self.edit_pool(&held);
        }
        let for_aws = if is_class { self.edit_class(&class, held_class) } else { Vec::new() };
        self.settle();
        Ok(for_aws)
    }

    fn edit_pool(&mut self, held: &Pool) {
        let keys = HashKeys::POOL;
        let version = keys.version_for(&held.meta, false);
        let stamp = |hash: &Name| [(keys.version.into(), version.into()), (keys.hash.into(), hash.clone())];
        // Then its annotation is of an earlier template, and so are the claims that share it.
        let validated = held.status.conditions.get("ValidationSucceeded").and_then(|each| each.observed_generation);
        let is_unseen = validated.is_some_and(|generation| generation < held.meta.generation);
        self.annotate_claims(|claim| {
            let is_its = claim.pool() == Some(&held.meta.name);
            let is_behind = is_unseen && keys.differ(&claim.meta, &held.meta).is_some();
            let mut stamp = Labels::from(stamp(&held.template_hash));
            if is_behind || keys.has_drifted(claim, &held.meta) {
                stamp.remove(keys.hash);
            }
            is_its.then_some(stamp)
        });
        if let Some(pool) = self.cluster.pools.get_mut(&held.meta.name) {
            pool.meta = merged(&held.meta, &pool.meta, stamp(&pool.template_hash).into());
            pool.status = held.status.clone();
        }
    }

    fn edit_class(&mut self, reference: &ClassRef, held: Option<Class>) -> Vec<String> {
        let Some(edited) = self.cluster.classes.remove(reference) else { return Vec::new() };
        let held = held.unwrap_or_else(|| Class { meta: edited.meta.clone(), ..Class::default() });
        let terms = differing_keys(&held.digest.unhashed, &edited.digest.unhashed);
        let for_aws = terms.filter(|field| field.ends_with("Terms")).map(|field| format!("spec.{field}")).collect();

        // The annotation stands for the spec as it is, whether or not we reproduce it. The CA bundle cancels out.
        let annotated = held.meta.annotations.get(HashKeys::CLASS.hash).and_then(|hash| hash.parse().ok());
        let hash: u64 = annotated.unwrap_or(held.digest.hash);
        let bundle = Stamp::of(&held.meta).and_then(|mut stamp| stamp.fields.remove_entry(Stamp::CA_BUNDLE));
        let stamp = |class: &Class| Stamp {
            hash: (hash ^ held.digest.hash ^ class.digest.hash).to_string().into(),
            fields: class.digest.hashed.clone().into_iter().chain(bundle.clone()).collect(),
        };
        let (version, before) = (HashKeys::CLASS.version_for(&held.meta, false), stamp(&held));
        self.annotate_claims(|claim| {
            (claim.spec.class == *reference).then(|| before.for_claim(version, claim, &held.meta))
        });
        let meta = merged(&held.meta, &edited.meta, stamp(&edited).annotations(version));
        // The annotations count only once the conditions are of the same spec.
        let mut conditions = held.conditions;
        conditions.0.iter_mut().for_each(|condition| condition.observed_generation = Some(meta.generation));
        self.cluster.classes.insert(reference.clone(), Class { meta, conditions, digest: edited.digest, ..held });
        for_aws
    }

    fn annotate_claims(&mut self, annotations: impl Fn(&Claim) -> Option<Labels>) {
        let claims = self.cluster.claims().values().filter_map(|claim| Some((annotations(claim)?, claim.clone())));
        for (annotations, mut claim) in claims.collect::<Vec<_>>() {
            claim.meta.annotations.extend(annotations);
            self.cluster.insert_claim(claim);
        }
    }
}

fn merged(held: &Meta, edited: &Meta, stamp: Labels) -> Meta {
    let mut meta = held.clone();
    meta.labels.extend(edited.labels.clone());
    meta.annotations.extend(edited.annotations.clone().into_iter().chain(stamp));
    meta
}
