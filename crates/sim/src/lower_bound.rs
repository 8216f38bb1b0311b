//! The least that CPU and memory can cost, if machines come in fractions.

use dovetail_model::{Cluster, Price, Resources};

/// The CPU and memory that a dollar an hour buys, for each offering that no other beats in both.
pub(crate) struct Frontier(Vec<(f64, f64)>);

impl Frontier {
    /// Reservations are left out, since they cost nothing and run out.
    pub(crate) fn of(cluster: &Cluster) -> Self {
        let mut yields = Vec::new();
        for (pool, catalog) in cluster.pools.iter().filter_map(|(name, pool)| Some((pool, cluster.catalogs.get(name)?)))
        {
            let rules = || {
                pool.template
                    .requirements
                    .iter()
                    .map(|it| &it.requirement)
                    .filter(|it| catalog.decides(&it.key, pool.provider_labels()))
            };
            for (each, offering) in
                catalog.types().iter().flat_map(|each| each.offerings.iter().map(move |it| (each, it)))
            {
                let is_allowed = rules()
                    .all(|rule| rule.matches(&pool.provider_labels().expected(&[&offering.labels, &each.labels])));
                if is_allowed
                    && offering.available
                    && offering.reserved.is_none()
                    && pool.provider_labels().is_on_sale_to(&offering.labels, rules())
                {
                    let price = offering.price.per_hour().max(f64::EPSILON);
                    yields.push((each.allocatable.cpu as f64 / price, each.allocatable.memory as f64 / price));
                }
            }
        }
        yields.sort_by(|a, b| b.0.total_cmp(&a.0).then(b.1.total_cmp(&a.1)));
        let mut most_memory = -1.0;
        yields.retain(|(_, memory)| {
            let is_unbeaten = *memory > most_memory;
            most_memory = memory.max(most_memory);
            is_unbeaten
        });
        Self(yields)
    }

    /// With two resources, the best mix has at most two kinds of machine.
    pub(crate) fn price_of(&self, demand: &Resources) -> Price {
        let (cpu, memory) = (demand.cpu as f64, demand.memory as f64);
        let alone = self.0.iter().map(|(c, m)| (cpu / c).max(memory / m));
        let pairs = self.0.iter().enumerate().flat_map(|(index, a)| self.0[index + 1..].iter().map(move |b| (a, b)));
        let mixed = pairs.filter_map(|((c1, m1), (c2, m2))| {
            let determinant = c1 * m2 - c2 * m1;
            let (first, second) = ((cpu * m2 - memory * c2) / determinant, (memory * c1 - cpu * m1) / determinant);
            (first >= 0.0 && second >= 0.0).then_some(first + second)
        });
        Price::from_dollars(alone.chain(mixed).min_by(f64::total_cmp).unwrap_or(0.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_demand_between_two_shapes_takes_some_of_each() {
        let frontier = Frontier(vec![(4.0, 8.0), (2.0, 16.0)]);
        let price = |cpu, memory| frontier.price_of(&Resources::new(cpu, memory, 1)).per_hour();
        assert_eq!([price(6, 24), price(8, 1), price(1, 32)], [2.0, 2.0, 2.0]);
    }
}
