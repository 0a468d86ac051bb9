//! A sparse matrix on the devices of a rank, and the values that its rows need from other devices.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use bytemuck::{Pod, cast_slice, pod_collect_to_vec};
use gridloom_stencil::region::Region;
use indexmap::IndexSet;

use super::layout::{Home, Place};
use crate::device::multigrid::{Cells, Kind, Sparse, Task};
use crate::multigrid::machine::Machine;

/// The column of the first ghost, which is always 0.
pub const ZERO: i32 = -1;

/// The rows of one device, on the host. See [`Sparse`] for the arrays that may stay empty.
pub struct Draft {
    pub home: Home,
    pub starts: Vec<u32>,
    pub columns: Vec<i32>,
    pub weights: Vec<f32>,
    pub masses: Vec<f32>,
    /// Those after [`ZERO`].
    ghosts: IndexSet<Place>,
}

impl Draft {
    pub fn new(home: Home) -> Self {
        Self {
            home,
            starts: vec![],
            columns: vec![],
            weights: vec![],
            masses: vec![],
            ghosts: IndexSet::new(),
        }
    }

    pub fn column(&mut self, place: Place) -> i32 {
        match place.home == self.home {
            true => place.cell as i32,
            false => ZERO - 1 - self.ghosts.insert_full(place).0 as i32,
        }
    }
}

struct Part {
    home: Home,
    rows: usize,
    arrays: [Option<Cells>; 4],
    ghosts: Cells,
    /// Each sender, and the ghosts that its values are.
    receives: BTreeMap<Home, Vec<usize>>,
    /// Each receiver, and how many values it gets.
    sends: BTreeMap<Home, usize>,
    /// The cells that they get, end to end, and the room in which those are packed.
    wanted: Option<Cells>,
    packed: Cells,
}

pub struct Rows(Vec<Part>);

fn upload<T: Pod>(machine: &mut Machine, slot: usize, values: &[T]) -> Result<Option<Cells>> {
    if values.is_empty() {
        return Ok(None);
    }
    let mut cells = machine.allocate(slot, values.len())?;
    machine
        .device(slot)
        .upload(&mut cells, cast_slice(values))?;
    Ok(Some(cells))
}

fn address(cells: &Option<Cells>) -> u64 {
    cells.as_ref().map_or(0, |cells| cells.address)
}

impl Rows {
    /// From a draft for each slot. Collective.
    pub fn new(machine: &mut Machine, drafts: Vec<Draft>) -> Result<Self> {
        let (mut all_receives, mut orders) = (vec![], vec![]);
        for draft in &drafts {
            let mut receives = BTreeMap::<Home, Vec<usize>>::new();
            for (ghost, place) in draft.ghosts.iter().enumerate() {
                receives.entry(place.home).or_default().push(1 + ghost);
            }
            for (&sender, ghosts) in &receives {
                let cells = ghosts
                    .iter()
                    .map(|ghost| draft.ghosts[ghost - 1].cell as i32);
                orders.push((
                    sender.rank,
                    (sender.slot, draft.home, Vec::from_iter(cells)),
                ));
            }
            all_receives.push(receives);
        }
        let mut orders = machine.comm.all_to_all(orders);
        orders.sort_by_key(|order| order.1);
        let part = |(draft, receives): (Draft, _)| {
            ensure!(
                u32::try_from(draft.columns.len()).is_ok(),
                "a block is too large for a solve"
            );
            let slot = draft.home.slot;
            let orders = || orders.iter().filter(|order| order.0 == slot);
            let wanted = Vec::from_iter(orders().flat_map(|order| &order.2).copied());
            Ok(Part {
                home: draft.home,
                rows: (draft.starts.len().checked_sub(1)).unwrap_or(draft.columns.len()),
                arrays: [
                    upload(machine, slot, &draft.starts)?,
                    upload(machine, slot, &draft.columns)?,
                    upload(machine, slot, &draft.weights)?,
                    upload(machine, slot, &draft.masses)?,
                ],
                ghosts: machine.allocate(slot, 1 + draft.ghosts.len())?,
                receives,
                sends: orders().map(|order| (order.1, order.2.len())).collect(),
                wanted: upload(machine, slot, &wanted)?,
                packed: machine.allocate(slot, wanted.len().max(1))?,
            })
        };
        let parts = drafts.into_iter().zip(all_receives).map(part);
        parts.collect::<Result<_>>().map(Self)
    }

    /// Runs a task on the rows of each device. Each vector has an address for each slot. Collective.
    pub fn run(
        &mut self,
        machine: &mut Machine,
        mut task: Task,
        x: Option<&[u64]>,
        rhs: Option<&[u64]>,
        out: &[u64],
    ) -> Result<()> {
        if let Some(x) = x {
            self.exchange(machine, x)?;
        }
        for (slot, part) in self.0.iter().enumerate() {
            let [starts, columns, weights, masses] = part.arrays.each_ref().map(address);
            [task.x.address, task.rhs.address, task.out.address] =
                [x, rhs, Some(out)].map(|vector| vector.map_or(0, |all| all[slot]));
            task.sparse = Sparse {
                starts,
                columns,
                weights,
                masses,
                ghosts: part.ghosts.address,
            };
            machine.run(slot, task.on(row(part.rows)))?;
        }
        Ok(())
    }

    /// Sets the ghosts from the vector `x`.
    fn exchange(&mut self, machine: &mut Machine, x: &[u64]) -> Result<()> {
        let mut sent = vec![];
        for part in self.0.iter_mut().filter(|part| !part.sends.is_empty()) {
            let (slot, count) = (part.home.slot, part.sends.values().sum());
            let mut task = Task::default();
            (task.kind, task.sparse.columns) = (Kind::Gather, address(&part.wanted));
            (task.x.address, task.out.address) = (x[slot], part.packed.address);
            machine.run(slot, task.on(row(count)))?;
            let mut bytes = vec![0; 4 * count];
            machine
                .device(slot)
                .download(&mut part.packed, &mut bytes)?;
            for (receiver, count) in part.sends.iter().rev() {
                let own = bytes.split_off(bytes.len() - 4 * count);
                sent.push(((receiver.slot, slot), (receiver.rank, own)));
            }
        }
        // Two ranks take their messages in the order of the receiver's slots, and then the sender's.
        sent.sort_by_key(|&(slots, _)| slots);
        let due = self.0.iter().flat_map(|part| &part.receives);
        let due = due.map(|(sender, ghosts)| (sender.rank, 4 * ghosts.len()));
        let sent = sent.into_iter().map(|(_, message)| message).collect();
        let mut received = machine.comm.trade(sent, due).into_iter();
        for part in self.0.iter_mut().filter(|part| !part.receives.is_empty()) {
            let mut values = vec![0.0; 1 + part.receives.values().map(Vec::len).sum::<usize>()];
            for (ghosts, bytes) in part.receives.values().zip(&mut received) {
                let pairs = ghosts.iter().zip(pod_collect_to_vec::<u8, f32>(&bytes));
                pairs.for_each(|(&ghost, value)| values[ghost] = value);
            }
            (machine.device(part.home.slot)).upload(&mut part.ghosts, cast_slice(&values))?;
        }
        Ok(())
    }
}

fn row(cells: usize) -> Region {
    Region::of_size([1, 1, cells as i64])
}
