//! The last level, by Gaussian elimination in f64 on the host.
//!
//! Each pivot is the sum of what is left of its row, as in the method of Grassmann, Taksar and Heyman.
//! Nothing is subtracted, so the weakest mass keeps its digits, and a region with none has a pivot of
//! exactly 0.

use super::graph::Graph;

pub struct Factors {
    /// The weights of each row. Those before the diagonal are divided by their column's pivot.
    rows: Vec<Vec<f64>>,
    /// Of the pivots, and 0 for one that is 0.
    inverses: Vec<f64>,
}

impl Factors {
    /// It must have no outer nodes.
    pub fn of(graph: &Graph) -> Self {
        let nodes = graph.nodes();
        let (mut rows, mut masses, mut inverses) = (Vec::<Vec<f64>>::new(), vec![], vec![]);
        for node in 0..nodes {
            let (mut row, mut mass) = (vec![0.0; nodes], f64::from(graph.masses[node]));
            (graph.edges(node)).for_each(|(end, weight)| row[end] = weight.into());
            for (before, other) in rows.iter().enumerate() {
                row[before] *= inverses[before];
                let share = row[before];
                if share > 0.0 {
                    mass += share * masses[before];
                    let after = row.iter_mut().zip(other).skip(before + 1);
                    after.for_each(|(own, other)| *own += share * other);
                }
            }
            let pivot = mass + row[node + 1..].iter().sum::<f64>();
            inverses.push(if pivot > 0.0 { 1.0 / pivot } else { 0.0 });
            masses.push(mass);
            rows.push(row);
        }
        Self { rows, inverses }
    }

    pub fn nodes(&self) -> usize {
        self.rows.len()
    }

    pub fn solve(&self, rhs: &[f32]) -> Vec<f32> {
        let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
        let mut x = Vec::from_iter(rhs.iter().map(|&value| f64::from(value)));
        for (node, row) in self.rows.iter().enumerate() {
            x[node] += dot(&row[..node], &x);
        }
        for (node, row) in self.rows.iter().enumerate().rev() {
            x[node] = self.inverses[node] * (x[node] + dot(&row[node + 1..], &x[node + 1..]));
        }
        Vec::from_iter(x.into_iter().map(|value| value as f32))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_faint_mass_holds_its_region_and_one_with_none_ends_at_0() {
        let mut graph = Graph::chain(&[1e20, 1e20, 0.0, 2.0]);
        graph.masses[0] = 0.25;
        let x = Factors::of(&graph).solve(&[0.0, 0.0, 1.0, 1.0, -1.0]);
        assert_eq!(x, [4.0, 4.0, 4.0, 0.5, 0.0]);
    }
}
