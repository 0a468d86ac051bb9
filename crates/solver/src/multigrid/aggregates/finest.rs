//! The finest level as tiles: where their nodes lie, and their graphs from the devices' matrix.

use std::collections::BTreeMap;

use anyhow::Result;
use gridloom_stencil::region::{Node, Region};
use rayon::prelude::*;

use super::graph::Graph;
use super::layout::{Home, Layout, Place, Run};
use super::sparse::TOO_LARGE;
use super::tiles::Tiles;
use crate::device::multigrid::{Grid, NEGLIGIBLE};
use crate::multigrid::level::{self, Level};
use crate::multigrid::machine::Machine;
use crate::plan::{BlockId, Partition};

/// A rank aggregates so many tiles while it fetches the next. Any count gives the same result.
const BATCH: usize = 16;

/// A box of a tile, and its weights for each axis and side, with any masses after those.
type Piece = ([Node; 2], Vec<f32>);

/// A tile belongs to the block that holds its middle. A vector starts at its block's first node.
pub struct Finest<'a> {
    tiles: Tiles,
    owners: Vec<Home>,
    partition: &'a Partition,
    axes: &'static [usize],
    grid: Grid,
}

impl<'a> Finest<'a> {
    pub fn new(machine: &Machine<'a>, grid: Grid) -> Result<Self> {
        let largest = Region::of_size(machine.partition.largest());
        let [rows, pitch] = level::padded_plane(largest, machine.axes);
        if i32::try_from(largest.size()[0] * rows * pitch).is_err() {
            return Err(machine.comm.error(TOO_LARGE.to_owned(), true));
        }
        let mut finest = Self {
            tiles: Tiles::new(machine.partition.size),
            owners: vec![],
            partition: machine.partition,
            axes: machine.axes,
            grid,
        };
        let owner = |tile: usize| {
            let Region { lo, hi } = finest.tiles.region(tile);
            let middle = Region::of_node([0, 1, 2].map(|axis| lo[axis].midpoint(hi[axis])));
            let (block, _) = (finest.partition.overlapping(middle).next()).expect("a block has it");
            finest.home(block)
        };
        finest.owners = (0..finest.tiles.count()).map(owner).collect();
        Ok(finest)
    }

    fn home(&self, block: BlockId) -> Home {
        let (rank, slot) = self.partition.owner(block);
        Home { rank, slot }
    }

    fn pieces(&self, tile: usize) -> impl Iterator<Item = (BlockId, Region)> {
        self.partition.overlapping(self.tiles.region(tile))
    }

    /// The cell of each node of a block.
    fn cell_in(&self, block: BlockId) -> impl Fn(Node) -> usize {
        let own = self.partition.region(block);
        let [rows, pitch] = level::padded_plane(own, self.axes);
        move |node| {
            let [plane, row, column] = [0, 1, 2].map(|axis| node[axis] - own.lo[axis]);
            ((plane * rows + row) * pitch + column) as usize
        }
    }

    /// What `take` makes of the graph of each tile of this rank. Collective.
    pub fn load<T: Send>(
        &self,
        machine: &mut Machine,
        level: &Level,
        take: impl Fn(&Graph) -> T + Sync,
    ) -> Result<BTreeMap<usize, T>> {
        let mut batches = BTreeMap::<usize, Vec<usize>>::new();
        let mut counts = vec![0; machine.comm.size()];
        for (tile, owner) in self.owners.iter().enumerate() {
            (batches.entry(counts[owner.rank] / BATCH).or_default()).push(tile);
            counts[owner.rank] += 1;
        }
        let take_all = |tiles: BTreeMap<usize, Vec<Piece>>| {
            (tiles.into_par_iter()).map(|(tile, pieces)| (tile, take(&self.graph(tile, pieces))))
        };
        let (mut all, mut last) = (BTreeMap::new(), BTreeMap::new());
        for batch in batches.values() {
            // Only this thread may call MPI.
            last = rayon::in_place_scope(|scope| {
                scope.spawn(|_| all.par_extend(take_all(last)));
                self.collect(machine, level, batch)
            })?;
        }
        all.par_extend(take_all(last));
        Ok(all)
    }

    /// The pieces of those `tiles` that are this rank's. Collective.
    fn collect(
        &self,
        machine: &mut Machine,
        level: &Level,
        tiles: &[usize],
    ) -> Result<BTreeMap<usize, Vec<Piece>>> {
        let mut sent = vec![];
        for &tile in tiles {
            let own = self.download(machine, level, tile)?.into_iter();
            sent.extend(own.map(|piece| (self.owners[tile].rank, (tile, piece))));
        }
        let mut all = BTreeMap::<usize, Vec<Piece>>::new();
        for (tile, piece) in machine.comm.all_to_all(sent) {
            all.entry(tile).or_default().push(piece);
        }
        Ok(all)
    }

    /// Those of a tile that this rank has.
    fn download(&self, machine: &mut Machine, level: &Level, tile: usize) -> Result<Vec<Piece>> {
        let mut pieces = vec![];
        for (block, region) in self.pieces(tile) {
            let Home { rank, slot } = self.home(block);
            if rank == machine.comm.rank() {
                let matrix = level.part(slot).matrix();
                let weights = self.faces().map(|(axis, side)| matrix.weight(axis, side));
                let masses = (level.form.has_mass).then(|| matrix.inverse.at(matrix.mass));
                let arrays = Vec::from_iter(weights.chain(masses));
                pieces.push(([region.lo, region.hi], machine.read(slot, &arrays, region)?));
            }
        }
        Ok(pieces)
    }

    fn faces(&self) -> impl Iterator<Item = (usize, usize)> + use<> {
        self.axes.iter().flat_map(|&axis| [(axis, 0), (axis, 1)])
    }

    /// Walls are mass, and terms that are negligible or below 0 are left out.
    fn graph(&self, tile: usize, pieces: Vec<Piece>) -> Graph {
        let (region, faces) = (self.tiles.region(tile), Vec::from_iter(self.faces()));
        let (nodes, [_, rows, columns]) = (region.cells(), region.size());
        let mut terms = vec![0.0; nodes * (faces.len() + 1)];
        for ([lo, hi], values) in pieces {
            let (piece, width) = (Region { lo, hi }, (hi[2] - lo[2]) as usize);
            for (terms, values) in terms.chunks_mut(nodes).zip(values.chunks(piece.cells())) {
                for (row, values) in piece.rows().zip(values.chunks(width)) {
                    terms[region.position(row)..][..width].copy_from_slice(values);
                }
            }
        }
        let mut graph = Graph::empty(nodes, nodes * faces.len());
        for (index, node) in region.nodes().enumerate() {
            let own = terms[nodes * faces.len() + index];
            let mut mass = if own < NEGLIGIBLE { 0.0 } else { own };
            for (face, &(axis, side)) in faces.iter().enumerate() {
                let (weight, step) = (terms[nodes * face + index], 2 * side as i64 - 1);
                if weight < NEGLIGIBLE {
                    continue;
                }
                if (region.lo[axis]..region.hi[axis]).contains(&(node[axis] + step)) {
                    let stride = [rows * columns, columns, 1][axis];
                    graph.push_edge((index as i64 + step * stride) as usize, weight);
                } else if self.grid.is_wall(node, axis, side) {
                    mass += weight;
                } else {
                    let mut other = node;
                    other[axis] = (node[axis] + step).rem_euclid(self.grid.size[axis].into());
                    if !region.contains(other) {
                        graph.push_edge(nodes + graph.outer.len(), weight);
                        graph.outer.push(self.tiles.id(other));
                    } else if other != node {
                        graph.push_edge(region.position(other), weight);
                    }
                }
            }
            graph.push_node(mass);
        }
        graph
    }
}

impl Layout for Finest<'_> {
    fn owners(&self) -> &[Home] {
        &self.owners
    }

    fn runs(&self, tile: usize) -> Vec<Run> {
        let region = self.tiles.region(tile);
        let of_piece = |(block, piece): (BlockId, Region)| {
            let (home, cell) = (self.home(block), self.cell_in(block));
            piece.rows().map(move |row| Run {
                nodes: region.position(row)..region.position(row) + piece.size()[2] as usize,
                first: Place {
                    home,
                    cell: cell(row),
                },
            })
        };
        self.pieces(tile).flat_map(of_piece).collect()
    }
}
