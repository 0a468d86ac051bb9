//! The rows of one tile, `mass * x + sum of weight * (x - neighbour)`, in compressed sparse form.

use serde::{Deserialize, Serialize};

use super::tiles::Id;

/// The parent of a node that the next level leaves out, and so holds at 0.
pub const NONE: u32 = u32::MAX;

#[derive(Serialize, Deserialize)]
pub struct Graph {
    /// Where the edges of each node begin, and where those of the last end.
    pub starts: Vec<u32>,
    /// The node that each edge leads to. The numbers after the tile's own are those of `outer`.
    pub ends: Vec<u32>,
    pub weights: Vec<f32>,
    pub masses: Vec<f32>,
    /// Neighbours in other tiles.
    pub outer: Vec<Id>,
}

impl Graph {
    /// With room for so many nodes and edges.
    pub fn empty(nodes: usize, edges: usize) -> Self {
        let mut starts = Vec::with_capacity(nodes + 1);
        starts.push(0);
        Self {
            starts,
            ends: Vec::with_capacity(edges),
            weights: Vec::with_capacity(edges),
            masses: Vec::with_capacity(nodes),
            outer: vec![],
        }
    }

    pub fn shrink_to_fit(&mut self) {
        self.ends.shrink_to_fit();
        self.weights.shrink_to_fit();
    }

    pub fn nodes(&self) -> usize {
        self.masses.len()
    }

    pub fn edges(&self, node: usize) -> impl Iterator<Item = (usize, f32)> {
        let own = self.starts[node] as usize..self.starts[node + 1] as usize;
        let pairs = self.ends[own.clone()].iter().zip(&self.weights[own]);
        pairs.map(|(&end, &weight)| (end as usize, weight))
    }

    pub fn diagonal(&self, node: usize) -> f32 {
        (self.edges(node)).fold(self.masses[node], |sum, (_, weight)| sum + weight)
    }

    /// Adds an edge to the node that the next [`Self::push_node`] adds.
    pub fn push_edge(&mut self, end: usize, weight: f32) {
        self.ends.push(end as u32);
        self.weights.push(weight);
    }

    pub fn push_node(&mut self, mass: f32) {
        self.masses.push(mass);
        self.starts.push(self.ends.len() as u32);
    }

    /// Adds a node for each of the `families` of `other`, whose row is the sum of theirs. `parents` has
    /// the number here of each node of `other`, and of its outer ones after those.
    pub fn push_sums<'a>(
        &mut self,
        other: &Self,
        families: impl Iterator<Item = &'a [u32]>,
        parents: &[u32],
    ) {
        let most = parents.iter().map(|parent| parent.wrapping_add(1)).max();
        // For each end, how many edges there were after the last that leads to it.
        let mut seen = vec![0; most.unwrap_or(0) as usize];
        for family in families {
            let (own, first, mut mass) = (self.nodes() as u32, self.ends.len() as u32, 0.0);
            for &child in family {
                mass += other.masses[child as usize];
                for (end, weight) in other.edges(child as usize) {
                    match parents[end] {
                        NONE => mass += weight,
                        end if end == own => {}
                        end if seen[end as usize] > first => {
                            self.weights[seen[end as usize] as usize - 1] += weight;
                        }
                        end => {
                            self.push_edge(end as usize, weight);
                            seen[end as usize] = self.ends.len() as u32;
                        }
                    }
                }
            }
            self.push_node(mass);
        }
    }

    /// Galerkin's product, for children that take the value of their parent. The outer nodes stay.
    pub fn coarsened(&self, parents: &[u32], count: usize) -> Self {
        let outer = (count..count + self.outer.len()).map(|end| end as u32);
        let all = Vec::from_iter(parents.iter().copied().chain(outer));
        let mut coarse = Self::empty(count, self.ends.len());
        coarse.push_sums(self, Families::of(parents, count).iter(), &all);
        coarse.outer.clone_from(&self.outer);
        coarse
    }
}

/// The children of each parent, in rising order.
pub struct Families {
    starts: Vec<u32>,
    children: Vec<u32>,
}

impl Families {
    pub fn of(parents: &[u32], count: usize) -> Self {
        let pairs = || (parents.iter().enumerate()).filter(|&(_, &parent)| parent != NONE);
        let mut starts = vec![0; count + 1];
        pairs().for_each(|(_, &parent)| starts[parent as usize] += 1);
        (0..count).for_each(|parent| starts[parent + 1] += starts[parent]);
        let mut children = vec![0; starts[count] as usize];
        for (child, &parent) in pairs().rev() {
            starts[parent as usize] -= 1;
            children[starts[parent as usize] as usize] = child as u32;
        }
        Self { starts, children }
    }

    pub fn iter(&self) -> impl Iterator<Item = &[u32]> {
        (self.starts.windows(2)).map(|ends| &self.children[ends[0] as usize..ends[1] as usize])
    }
}

#[cfg(test)]
impl Graph {
    /// A row of nodes with those weights between them, and no masses.
    pub fn chain(weights: &[f32]) -> Self {
        let mut graph = Self::empty(0, 0);
        for node in 0..=weights.len() {
            if node > 0 && weights[node - 1] > 0.0 {
                graph.push_edge(node - 1, weights[node - 1]);
            }
            if node < weights.len() && weights[node] > 0.0 {
                graph.push_edge(node + 1, weights[node]);
            }
            graph.push_node(0.0);
        }
        graph
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn weights_between_families_add_up_and_those_to_a_node_left_out_are_mass() {
        let coarse = Graph::chain(&[1.0, 2.0, 4.0, 8.0]).coarsened(&[0, 0, 1, 0, NONE], 2);
        assert_eq!(Vec::from_iter(coarse.edges(0)), [(1, 6.0)]);
        assert_eq!(Vec::from_iter(coarse.edges(1)), [(0, 6.0)]);
        assert_eq!(coarse.masses, [8.0, 0.0]);
    }
}
