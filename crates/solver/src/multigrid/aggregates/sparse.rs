//! A sparse matrix on the devices of a rank. Its *ghosts* are the columns that other devices hold.

use anyhow::{Result, ensure};
use bytemuck::{Pod, cast_slice, cast_vec};
use rayon::prelude::*;

use super::graph::Graph;
use super::layout::{Home, Place};
use super::mailbox::{self, Mailbox};
use crate::device::multigrid::{Cells, Kind, Sparse, Task};
use crate::multigrid::machine::Machine;
use gridloom_stencil::region::Region;

pub const TOO_LARGE: &str = "a block is too large for the sparse levels of a solve, which count in 31 bits: use more ranks or devices";

/// Some rows of a device, on the host. See [`Sparse`].
#[derive(Default)]
pub struct Draft {
    /// Where the entries of each row end.
    pub ends: Vec<u32>,
    pub columns: Vec<i32>,
    pub weights: Vec<f32>,
    pub masses: Vec<f32>,
    ghosts: Vec<Place>,
}

impl Draft {
    /// The rows of a graph whose nodes lie from `first` on, and whose outer ones at those places.
    pub fn of_graph(graph: Graph, first: Place, outer: impl Iterator<Item = Place>) -> Self {
        let mut draft = Self::default();
        let inner = (0..graph.nodes()).map(|node| first.after(node));
        let columns = Vec::from_iter(
            inner
                .chain(outer)
                .map(|place| draft.column(first.home, place)),
        );
        draft.columns = cast_vec(graph.ends);
        (draft.columns.iter_mut()).for_each(|end| *end = columns[*end as usize]);
        Self {
            ends: graph.starts[1..].to_vec(),
            weights: graph.weights,
            masses: graph.masses,
            ..draft
        }
    }

    /// For rows that are at `home`.
    pub fn column(&mut self, home: Home, place: Place) -> i32 {
        if place.home == home {
            return place.cell as i32;
        }
        self.ghosts.push(place);
        -(self.ghosts.len() as i32)
    }

    /// Puts it after so many entries and ghosts.
    fn shift(&mut self, [entries, ghosts]: [usize; 2]) {
        self.ends.iter_mut().for_each(|end| *end += entries as u32);
        let own = self.columns.iter_mut().filter(|column| **column < 0);
        own.for_each(|column| *column -= ghosts as i32);
    }
}

struct Part {
    rows: usize,
    arrays: [Cells; 4],
    /// The cells that are ghosts of other devices, in the order of its `packed` values.
    shared: Cells,
}

/// Each has an entry for each slot.
pub struct Rows {
    parts: Vec<Part>,
    ghosts: Vec<Mailbox>,
    packed: Vec<Mailbox>,
}

/// The `pieces` end to end, after so many cells of 0. Each is freed as soon as it has gone.
fn upload<T: Pod>(
    machine: &mut Machine,
    slot: usize,
    mut first: usize,
    pieces: Vec<Vec<T>>,
) -> Result<Cells> {
    let count = first + pieces.iter().map(Vec::len).sum::<usize>();
    let mut cells = machine.allocate(slot, count.max(1))?;
    for piece in pieces {
        (machine.device(slot)).upload(&mut cells, first, cast_slice(&piece))?;
        first += piece.len();
    }
    Ok(cells)
}

fn taken<T>(drafts: &mut [Draft], array: fn(&mut Draft) -> &mut Vec<T>) -> Vec<Vec<T>> {
    (drafts.iter_mut().map(array).map(std::mem::take)).collect()
}

impl Rows {
    /// From the drafts of each slot. Collective.
    pub fn new(machine: &mut Machine, mut drafts: Vec<Vec<Draft>>) -> Result<Self> {
        let places = drafts.iter_mut().map(|own| {
            let mut before = vec![[0; 2]];
            for draft in own.iter() {
                let [entries, ghosts] = before[before.len() - 1];
                before.push([entries + draft.columns.len(), ghosts + draft.ghosts.len()]);
            }
            ensure!(i32::try_from(before[own.len()][0]).is_ok(), TOO_LARGE);
            (own.par_iter_mut().zip(before)).for_each(|(draft, before)| draft.shift(before));
            Ok(taken(own, |draft| &mut draft.ghosts).concat())
        });
        let places = machine.comm.agree(places.collect::<Result<Vec<_>>>())?;
        let (ghosts, shared) = mailbox::connect(machine, &places)?;
        let (mut parts, mut packed) = (vec![], vec![]);
        for (slot, (own, (mailbox, cells))) in drafts.iter_mut().zip(shared).enumerate() {
            parts.push(Part {
                rows: own.iter().map(|draft| draft.ends.len()).sum(),
                arrays: [
                    upload(machine, slot, 1, taken(own, |draft| &mut draft.ends))?,
                    upload(machine, slot, 0, taken(own, |draft| &mut draft.columns))?,
                    upload(machine, slot, 0, taken(own, |draft| &mut draft.weights))?,
                    upload(machine, slot, 0, taken(own, |draft| &mut draft.masses))?,
                ],
                shared: upload(machine, slot, 0, vec![cells])?,
            });
            packed.push(mailbox);
        }
        Ok(Self {
            parts,
            ghosts,
            packed,
        })
    }

    /// Runs a task on the rows of each device, after bringing it the ghosts of any `x`. Each vector
    /// has an address for each slot. Collective.
    pub fn run(
        &mut self,
        machine: &mut Machine,
        task: Task,
        x: Option<&[u64]>,
        rhs: Option<&[u64]>,
        out: &[u64],
    ) -> Result<()> {
        if let Some(x) = x {
            self.on_shared(machine, Kind::Gather, |slot, packed| [x[slot], packed])?;
            mailbox::send(machine, &mut self.packed, &mut self.ghosts)?;
        }
        self.on_rows(machine, task, [x, rhs, Some(out)])
    }

    /// Adds each row's `x` to `out` in its columns, none of which may be in two rows. Collective.
    pub fn scatter(&mut self, machine: &mut Machine, x: &[u64], out: &[u64]) -> Result<()> {
        let task = Task {
            kind: Kind::Scatter,
            ..Task::default()
        };
        self.on_rows(machine, task, [Some(x), None, Some(out)])?;
        mailbox::send(machine, &mut self.ghosts, &mut self.packed)?;
        self.on_shared(machine, Kind::Scatter, |slot, packed| [packed, out[slot]])
    }

    fn on_rows(
        &self,
        machine: &mut Machine,
        mut task: Task,
        vectors: [Option<&[u64]>; 3],
    ) -> Result<()> {
        for (slot, part) in self.parts.iter().enumerate() {
            let [starts, columns, weights, masses] =
                part.arrays.each_ref().map(|cells| cells.address);
            let ghosts = self.ghosts[slot].cells.address;
            task.sparse = Sparse {
                starts,
                columns,
                weights,
                masses,
                ghosts,
            };
            [task.x.address, task.rhs.address, task.out.address] =
                vectors.map(|vector| vector.map_or(0, |all| all[slot]));
            machine.run(slot, task.on(row(part.rows)))?;
        }
        Ok(())
    }

    /// Runs a task with a row for each shared cell. `vectors` gives its `x` and `out`.
    fn on_shared(
        &self,
        machine: &mut Machine,
        kind: Kind,
        vectors: impl Fn(usize, u64) -> [u64; 2],
    ) -> Result<()> {
        for (slot, (part, packed)) in self.parts.iter().zip(&self.packed).enumerate() {
            let mut task = Task {
                kind,
                ..Task::default()
            };
            task.sparse.columns = part.shared.address;
            [task.x.address, task.out.address] = vectors(slot, packed.cells.address);
            machine.run(slot, task.on(row(packed.count)))?;
        }
        Ok(())
    }
}

fn row(cells: usize) -> Region {
    Region::of_size([1, 1, cells as i64])
}
