//! From the aggregates of a level's tiles to the next level: its tiles, and their rows for the devices.

use std::collections::{BTreeMap, BTreeSet};

use indexmap::IndexSet;
use rayon::prelude::*;

use super::graph::{Families, Graph, NONE};
use super::layout::{Coarse, Home, Layout};
use super::sparse::Draft;
use super::tiles::Id;
use crate::comm::Comm;

/// A level of up to so many nodes is one tile, and the last.
const MOST_DIRECT: usize = 400;
/// So many tiles of any other give their parents to one, which keeps it about as large.
const JOINED: usize = 4;

pub struct Descent<'a> {
    above: &'a dyn Layout,
    pub layout: Coarse,
    /// Of the whole next level.
    pub nodes: usize,
    /// Those of each tile above that this rank needs, as [`super::matching::aggregate`] gave them.
    parents: BTreeMap<usize, Vec<u32>>,
    /// This rank's tiles of the next level.
    pub graphs: BTreeMap<usize, Graph>,
}

impl<'a> Descent<'a> {
    /// From what has been `found` for each tile of this rank. Collective.
    pub fn new(
        comm: &Comm,
        above: &'a dyn Layout,
        found: BTreeMap<usize, (Vec<u32>, Graph)>,
    ) -> Self {
        let mut counts = vec![0.0; above.owners().len()];
        (found.iter()).for_each(|(&tile, (_, graph))| counts[tile] = graph.nodes() as f64);
        comm.all_sum(&mut counts);
        let counts = Vec::from_iter(counts.into_iter().map(|count| count as usize));
        let nodes = counts.iter().sum();
        let joined = if nodes <= MOST_DIRECT {
            counts.len()
        } else {
            JOINED
        };
        let layout = Coarse::new(above.owners(), &counts, joined);

        let (mut parents, mut sent) = (BTreeMap::new(), vec![]);
        for (tile, (own, graph)) in found {
            parents.insert(tile, own);
            sent.push((layout.owners()[tile / joined].rank, (tile, graph)));
        }
        let mut parts = BTreeMap::<usize, BTreeMap<usize, Graph>>::new();
        let mut wanted = BTreeSet::new();
        for (tile, graph) in comm.all_to_all(sent) {
            wanted.insert(tile);
            wanted.extend(graph.outer.iter().map(|id| id.tile as usize));
            parts.entry(tile / joined).or_default().insert(tile, graph);
        }
        let mut descent = Self {
            above,
            layout,
            nodes,
            parents,
            graphs: BTreeMap::new(),
        };
        descent.fetch_parents(comm, wanted);
        let join = |(tile, parts)| (tile, descent.join(tile, parts));
        descent.graphs = parts.into_par_iter().map(join).collect();
        descent
    }

    pub fn is_last(&self) -> bool {
        self.nodes <= MOST_DIRECT
    }

    fn fetch_parents(&mut self, comm: &Comm, tiles: BTreeSet<usize>) {
        let missing = tiles
            .into_iter()
            .filter(|tile| !self.parents.contains_key(tile));
        let asked = missing.map(|tile| (self.above.owners()[tile].rank, (comm.rank(), tile)));
        let asked = comm.all_to_all(asked.collect()).into_iter();
        let answers = asked.map(|(rank, tile)| (rank, (tile, self.parents[&tile].clone())));
        let answers = comm.all_to_all(answers.collect());
        self.parents.extend(answers);
    }

    /// The graph of a tile from its `parts`, whose outer nodes are still those of the level above.
    fn join(&self, tile: usize, parts: BTreeMap<usize, Graph>) -> Graph {
        let edges = parts.values().map(|part| part.ends.len()).sum();
        let nodes = self.layout.nodes(tile);
        let (mut graph, mut outer) = (Graph::empty(nodes, edges), IndexSet::new());
        for (above, part) in parts {
            let inner = self.layout.parents[above].clone().map(|node| node as u32);
            let beyond = part.outer.iter().map(|child| {
                let above = child.tile as usize;
                match self.parents[&above][child.index as usize] {
                    NONE => NONE,
                    parent => match self.layout.id(above, parent) {
                        id if id.tile as usize == tile => id.index,
                        id => (nodes + outer.insert_full(id).0) as u32,
                    },
                }
            });
            let numbers = Vec::from_iter(inner.chain(beyond));
            let each = Vec::from_iter(0..part.nodes() as u32);
            graph.push_sums(&part, each.chunks(1), &numbers);
        }
        graph.outer.extend(outer);
        graph
    }

    /// For each of a device's nodes on the next level, the cells of its children.
    pub fn families(&self, home: Home) -> Vec<Draft> {
        let of_tile = |tile: usize| {
            let (mut draft, parents) = (Draft::default(), &self.parents[&tile]);
            let mut columns = vec![0; parents.len()];
            for run in self.above.runs(tile) {
                let children = run
                    .nodes
                    .enumerate()
                    .filter(|&(_, child)| parents[child] != NONE);
                for (further, child) in children {
                    columns[child] = draft.column(home, run.first.after(further));
                }
            }
            for family in Families::of(parents, self.layout.parents[tile].len()).iter() {
                (draft.columns).extend(family.iter().map(|&child| columns[child as usize]));
                draft.ends.push(draft.columns.len() as u32);
            }
            draft
        };
        let tiles = self
            .layout
            .tiles_of(home)
            .flat_map(|tile| self.layout.above(tile));
        Vec::from_iter(tiles).into_par_iter().map(of_tile).collect()
    }

    /// A device's rows of the next level's matrix, which take the place of their graphs.
    pub fn take_matrix(&mut self, home: Home) -> Vec<Draft> {
        let layout = &self.layout;
        let own = layout
            .tiles_of(home)
            .filter_map(|tile| self.graphs.remove_entry(&tile));
        let of_tile = |(tile, mut graph): (usize, Graph)| {
            let outer = std::mem::take(&mut graph.outer).into_iter();
            let first = layout.place(Id {
                tile: tile as u32,
                index: 0,
            });
            Draft::of_graph(graph, first, outer.map(|id| layout.place(id)))
        };
        Vec::from_iter(own).into_par_iter().map(of_tile).collect()
    }
}
