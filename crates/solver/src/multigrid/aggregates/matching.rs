//! Which nodes of a tile share a parent: pairs, and then pairs of those, after Notay's aggregation
//! (Electron. Trans. Numer. Anal. 37, 2010).
//!
//! The *looseness* of two nodes with the diagonals `a` and `b` is `a * b / (a + b)` over the weight between
//! them. One value for both may be that many times too stiff, and no smoothing makes up for that.

use super::graph::{Graph, NONE};

/// In a uniform medium, a pair has 2 in two axes and 3 in three, and so has a pair of pairs.
const MOST_LOOSENESS: f32 = 4.0;
/// However many neighbours a node has, it may join one with this share of its largest weight. So the
/// levels go on shrinking as their rows grow.
const NEARLY_STRONGEST: f32 = 0.7;
/// A later neighbour must be better by this factor, so that roundings do not break up regular boxes.
const BETTER: f32 = 0.9;
/// A node whose mass is this share of its diagonal is left to the smoother.
const HELD: f32 = 0.5;

/// A node that has no parent yet.
const FREE: u32 = NONE - 1;

/// The parent of each node, and the graph of those.
pub fn aggregate(graph: &Graph) -> (Vec<u32>, Graph) {
    let diagonals = Vec::from_iter((0..graph.nodes()).map(|node| graph.diagonal(node)));
    let (mut parents, sums) = pair(graph, &diagonals, NEARLY_STRONGEST);
    let pairs = graph.coarsened(&parents, sums.len());
    // The smoother has the diagonals of the nodes, and not those of the pairs.
    let (next, sums) = pair(&pairs, &sums, f32::INFINITY);
    for parent in parents.iter_mut().filter(|parent| **parent != NONE) {
        *parent = next[*parent as usize];
    }
    let mut coarse = pairs.coarsened(&next, sums.len());
    coarse.shrink_to_fit();
    (parents, coarse)
}

/// Gives each node's parent, and the sum of the `diagonals` in each family. A node that finds no partner
/// joins the family of a neighbour that it follows. A weight that is `enough` of its largest will do for both.
fn pair(graph: &Graph, diagonals: &[f32], enough: f32) -> (Vec<u32>, Vec<f32>) {
    let is_held = |node: usize| graph.masses[node] >= HELD * diagonals[node];
    let mut parents =
        Vec::from_iter((0..graph.nodes()).map(|node| if is_held(node) { NONE } else { FREE }));
    let mut sums = vec![];
    for (node, &diagonal) in diagonals.iter().enumerate() {
        if parents[node] != FREE {
            continue;
        }
        let (mut partner, mut leader) = (Choice::NOBODY, Choice::NOBODY);
        let mut strongest = 0.0_f32;
        for (end, weight) in graph.edges(node) {
            strongest = strongest.max(weight);
            match parents.get(end) {
                None | Some(&NONE) => {}
                Some(&FREE) => {
                    let share = diagonals[end] / (diagonal + diagonals[end]);
                    partner.consider(end, weight, share * diagonal / weight);
                }
                Some(_) => leader.consider(end, weight, diagonal / weight),
            }
        }
        let will_do =
            |own: &Choice| own.looseness <= MOST_LOOSENESS || own.weight > enough * strongest;
        parents[node] = sums.len() as u32;
        if will_do(&partner) {
            parents[partner.end] = parents[node];
            sums.push(diagonal + diagonals[partner.end]);
        } else if will_do(&leader) {
            parents[node] = parents[leader.end];
            sums[parents[node] as usize] += diagonal;
        } else {
            sums.push(diagonal);
        }
    }
    (parents, sums)
}

/// The best neighbour so far.
struct Choice {
    end: usize,
    weight: f32,
    looseness: f32,
}

impl Choice {
    const NOBODY: Self = Self {
        end: 0,
        weight: 0.0,
        looseness: f32::INFINITY,
    };

    fn consider(&mut self, end: usize, weight: f32, looseness: f32) {
        if looseness < BETTER * self.looseness {
            *self = Self {
                end,
                weight,
                looseness,
            };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_uniform_row_is_joined_in_fours() {
        let (parents, coarse) = aggregate(&Graph::chain(&[1.0; 7]));
        assert_eq!(parents, [0, 0, 0, 0, 1, 1, 1, 1]);
        assert_eq!(Vec::from_iter(coarse.edges(0)), [(1, 1.0)]);
    }

    #[test]
    fn grains_and_closed_pores_keep_their_own_parents() {
        let mut graph = Graph::chain(&[1e3, 1e3, 1.0, 1e3, 0.0, 0.0, 1.0]);
        graph.masses[7] = 1e-6;
        let (parents, coarse) = aggregate(&graph);
        assert_eq!(parents, [0, 0, 0, 1, 1, NONE, 2, 2]);
        // The pore is then one node, which the smoother solves.
        assert_eq!((coarse.edges(2).count(), coarse.masses[2]), (0, 1e-6));
        assert_eq!(aggregate(&coarse).0, [0, 0, NONE]);
    }
}
