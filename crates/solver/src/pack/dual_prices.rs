//! Computes what a unit of each resource is worth, given the pods' requests and the types on offer.

use smallvec::SmallVec;

use super::efficient_types::BinType;

/// Dollars per hour for one unit of each resource.
pub(crate) type UnitPrices = SmallVec<[f64; 4]>;

const EPSILON: f64 = 1e-9;
/// A resource in surplus is still worth up to this share of a node, so that no pod is worth nothing.
const FLOOR: f64 = 0.002;

/// Solves the dual of the linear programme "buy the cheapest fractions of machines that cover `demand`". The result is
/// the unit prices that make the demand worth most, while no bin type's room is worth more than its price. This is the
/// simplex method, on a tableau with one column per resource.
pub(super) fn unit_prices(demand: &[f64], bin_types: &[BinType]) -> UnitPrices {
    let axes = demand.len();
    let width = axes + 1;
    // Each variable is the total worth of one resource, which keeps bytes and millicores on one scale.
    let mut tableau = Vec::with_capacity((bin_types.len() + 1) * width);
    for bin_type in bin_types {
        tableau.extend(
            (0..axes).map(|axis| if demand[axis] > 0.0 { bin_type.room[axis] as f64 / demand[axis] } else { 0.0 }),
        );
        tableau.push(bin_type.price);
    }
    let objective = tableau.len();
    tableau.extend(std::iter::repeat_n(-1.0, axes).chain([0.0]));
    let mut in_column: SmallVec<[Option<usize>; 4]> = (0..axes).map(Some).collect();
    let mut in_row: Vec<Option<usize>> = vec![None; bin_types.len()];

    for _ in 0..8 * axes {
        let improving = (0..axes).filter(|column| tableau[objective + column] < -EPSILON);
        let mut pivots = improving.filter_map(|column| {
            let bounding = (0..bin_types.len()).filter(|row| tableau[row * width + column] > EPSILON);
            let ratio = |row: &usize| tableau[row * width + axes] / tableau[row * width + column];
            Some((bounding.map(|row| (ratio(&row), row)).min_by(|a, b| a.0.total_cmp(&b.0))?.1, column))
        });
        let Some((row, column)) = pivots.next() else { break };
        pivot(&mut tableau, width, row, column);
        std::mem::swap(&mut in_column[column], &mut in_row[row]);
    }

    let mut worth: UnitPrices = smallvec::smallvec![0.0; axes];
    for (row, axis) in in_row.iter().enumerate().filter_map(|(row, axis)| Some((row, (*axis)?))) {
        worth[axis] = tableau[row * width + axes];
    }
    let unit_price = |axis: usize| {
        let per_unit = bin_types
            .iter()
            .filter(|bin_type| bin_type.room[axis] > 0)
            .map(|bin_type| bin_type.price / bin_type.room[axis] as f64);
        let floor = FLOOR * per_unit.min_by(f64::total_cmp).unwrap_or(0.0);
        if demand[axis] > 0.0 { floor.max(worth[axis] / demand[axis]) } else { 0.0 }
    };
    (0..axes).map(unit_price).collect()
}

fn pivot(tableau: &mut [f64], width: usize, row: usize, column: usize) {
    let scale = 1.0 / tableau[row * width + column];
    tableau[row * width + column] = 1.0;
    let pivot_row: SmallVec<[f64; 5]> = tableau[row * width..][..width].iter().map(|cell| cell * scale).collect();
    for (index, cells) in tableau.chunks_exact_mut(width).enumerate() {
        if index == row {
            cells.copy_from_slice(&pivot_row);
            continue;
        }
        let factor = std::mem::take(&mut cells[column]);
        cells.iter_mut().zip(&pivot_row).for_each(|(cell, pivot)| *cell -= factor * pivot);
    }
}

#[cfg(test)]
mod tests {
    use dovetail_model::Resources;

    use super::*;
    use crate::vector::Axes;

    fn bin_type(cpu: i64, memory: i64, price: f64) -> BinType {
        let room = Axes::of(std::iter::empty(), Vec::new()).vector(&Resources::new(cpu, memory, 1000));
        BinType { template: 0, offering: 0, instance_type: 0, price, room }
    }

    #[test]
    fn a_mix_of_two_types_prices_both_resources() {
        // 4c + 8m = 0.16 and 4c + 16m = 0.2. The third type is never worth its price.
        let bin_types = [bin_type(4, 8, 0.16), bin_type(4, 16, 0.2), bin_type(4, 12, 0.5)];
        let unit_prices = unit_prices(&[100.0, 300.0, 10.0], &bin_types);
        assert!((unit_prices[0] - 0.03).abs() < 1e-9 && (unit_prices[1] - 0.005).abs() < 1e-9, "{unit_prices:?}");
    }

    #[test]
    fn a_resource_in_surplus_is_nearly_free() {
        let unit_prices = unit_prices(&[100.0, 10.0, 10.0], &[bin_type(4, 8, 0.16), bin_type(4, 16, 0.2)]);
        assert!((unit_prices[0] - 0.04).abs() < 1e-9, "{unit_prices:?}");
        assert!((unit_prices[1] * 16.0 - 0.2 * FLOOR).abs() < 1e-9, "{unit_prices:?}");
    }
}
