//! All blocks of all ranks, as a solve uses them. Sums and messages are collective.

use anyhow::Result;
use gridloom_stencil::ir::{FieldId, Scaling, Term};
use gridloom_stencil::region::Region;

use super::levels::Shape;
use super::routes::{self, Wanted};
use crate::comm::Comm;
use crate::device::LocalBlock;
use crate::device::multigrid::{Array, Cells, Kind, Multigrid, SUMS, Sum, Task};
use crate::plan::{BlockId, Partition};

/// The stages of a solve, which write its auxiliary field.
pub trait Stages {
    fn blocks(&mut self) -> &mut [LocalBlock];

    /// For all of them from now on. It is [`Scaling::Written`] before a solve, and must be after it.
    fn set_scaling(&mut self, scaling: Scaling) -> Result<()>;

    /// Gives a term on the `regions` of each block's own nodes.
    fn term(&mut self, term: Term, regions: &dyn Fn(Region) -> Vec<Region>) -> Result<()>;

    /// Gives the residual, after an exchange if the unknown `has_changed`.
    fn residual(&mut self, has_changed: bool) -> Result<()>;
}

/// What one of this rank's blocks sends to another block, or gets from it.
struct Message {
    slot: usize,
    /// The other's.
    rank: usize,
    /// The sender and the receiver, which order the messages between two ranks.
    ends: [BlockId; 2],
    boxes: Vec<Region>,
}

fn bytes_of(boxes: &[Region]) -> usize {
    4 * boxes.iter().map(Region::cells).sum::<usize>()
}

/// What this rank sends, and what it receives.
pub struct Route([Vec<Message>; 2]);

pub struct Machine<'a> {
    pub stages: &'a mut dyn Stages,
    pub comm: &'a Comm,
    pub partition: &'a Partition,
    /// Those that the grid has.
    pub axes: &'static [usize],
    /// For each slot, the room in which its messages are packed, and its bytes.
    pub buffers: &'a mut [Option<(Cells, usize)>],
}

impl Machine<'_> {
    pub fn device(&mut self, slot: usize) -> &mut dyn Multigrid {
        self.stages.blocks()[slot].device.multigrid()
    }

    pub fn blocks(&mut self) -> Vec<BlockId> {
        Vec::from_iter(self.stages.blocks().iter().map(|block| block.id.block))
    }

    pub fn allocate(&mut self, slot: usize, cells: usize) -> Result<Cells> {
        self.device(slot).allocate(cells)
    }

    /// For each slot. A field that a solve uses stays in its buffer until that is over.
    pub fn field(&mut self, field: FieldId) -> Result<Vec<Array>> {
        let blocks = self.stages.blocks().iter_mut();
        blocks
            .map(|block| block.device.multigrid().field(field))
            .collect()
    }

    pub fn run(&mut self, slot: usize, task: Task) -> Result<()> {
        if task.region().is_empty() {
            return Ok(());
        }
        // SAFETY: tasks are made within this module's parent alone, of a part's arrays, which hold its
        // nodes with their halo, or of sparse rows and the vectors that they were made for.
        // No array is dropped before a sum after its last task has been waited for.
        unsafe { self.device(slot).run(&task) }
    }

    pub fn flush(&mut self) -> Result<()> {
        (self.stages.blocks().iter_mut()).try_for_each(|block| block.device.multigrid().flush())
    }

    /// Has the auxiliary field hold a term at every node.
    pub fn give(&mut self, term: Term) -> Result<()> {
        self.flush()?;
        self.stages.term(term, &|own| vec![own])
    }

    pub fn set_scaling(&mut self, scaling: Scaling) -> Result<()> {
        self.flush()?;
        self.stages.set_scaling(scaling)
    }

    /// What the tasks since the last call have summed, over the whole grid.
    pub fn sums(&mut self) -> Result<[Sum; SUMS]> {
        let mut all = [Sum::EMPTY; SUMS];
        self.flush()?;
        for block in self.stages.blocks() {
            let own = block.device.multigrid().sums()?;
            (all.iter_mut().zip(own)).for_each(|(all, own)| all.merge(own));
        }
        let mut tops = all.map(|sum| f64::from(sum.top));
        self.comm.all_max(&mut tops);
        (all.iter_mut().zip(tops)).for_each(|(sum, top)| sum.raise(top as i32));
        // Units travel as digits of 32 bits, whose sums over 2^21 ranks an f64 holds exactly.
        let digits = |units: i128| {
            [
                f64::from(units as u32),
                f64::from((units >> 32) as u32),
                (units >> 64) as f64,
            ]
        };
        let mut digits = all.map(|sum| sum.units.map(digits));
        self.comm
            .all_sum(digits.as_flattened_mut().as_flattened_mut());
        for (sum, digits) in all.iter_mut().zip(digits) {
            sum.units = digits.map(|[low, middle, high]| {
                low as i128 + ((middle as i128) << 32) + ((high as i128) << 64)
            });
        }
        Ok(all)
    }

    pub fn values(&mut self) -> Result<[f64; SUMS]> {
        Ok(self.sums()?.map(|sum| sum.value()))
    }

    pub fn route(&mut self, from: &Shape, to: &Shape, wanted: Wanted) -> Route {
        let mut route = [vec![], vec![]];
        for (slot, block) in self.blocks().into_iter().enumerate() {
            let both = routes::boxes(from, to, self.axes, wanted, block);
            for (end, boxes) in both.into_iter().enumerate() {
                route[end].extend(boxes.into_iter().map(|(other, boxes)| Message {
                    slot,
                    rank: self.partition.owner(other).0,
                    ends: if end == 0 {
                        [block, other]
                    } else {
                        [other, block]
                    },
                    boxes,
                }));
            }
        }
        (route.iter_mut()).for_each(|messages| messages.sort_by_key(|message| message.ends));
        Route(route)
    }

    /// Copies along a route between arrays, which are given by slot. Messages pass through the host.
    pub fn send(
        &mut self,
        Route([sends, receives]): &Route,
        from: impl Fn(usize) -> Array,
        to: impl Fn(usize) -> Array,
    ) -> Result<()> {
        let mut sent = Vec::with_capacity(sends.len());
        for message in sends {
            let (x, mut bytes) = (from(message.slot), vec![0; bytes_of(&message.boxes)]);
            self.copy(message.slot, &message.boxes, |_, out| Task {
                x,
                out,
                ..Task::default()
            })?;
            let (device, buffer) = self.buffer(message.slot, &message.boxes)?;
            device.download(buffer, &mut bytes)?;
            sent.push((message.rank, bytes));
        }
        let due = receives
            .iter()
            .map(|message| (message.rank, bytes_of(&message.boxes)));
        for (message, bytes) in receives.iter().zip(self.comm.trade(sent, due)) {
            let (out, (device, buffer)) =
                (to(message.slot), self.buffer(message.slot, &message.boxes)?);
            device.upload(buffer, 0, &bytes)?;
            self.copy(message.slot, &message.boxes, |_, x| Task {
                x,
                out,
                ..Task::default()
            })?;
        }
        Ok(())
    }

    /// The values of some arrays in a box, one array after another.
    pub fn read(&mut self, slot: usize, arrays: &[Array], region: Region) -> Result<Vec<f32>> {
        let mut values = vec![0.0; arrays.len() * region.cells()];
        let boxes = vec![region; arrays.len()];
        self.copy(slot, &boxes, |number, out| Task {
            x: arrays[number],
            out,
            ..Task::default()
        })?;
        let (device, buffer) = self.buffer(slot, &boxes)?;
        device.download(buffer, bytemuck::cast_slice_mut(&mut values))?;
        Ok(values)
    }

    /// A device and its buffer, which grows until it holds any `boxes`.
    fn buffer(
        &mut self,
        slot: usize,
        boxes: &[Region],
    ) -> Result<(&mut dyn Multigrid, &mut Cells)> {
        let device = self.stages.blocks()[slot].device.multigrid();
        let (buffer, bytes) = (&mut self.buffers[slot], bytes_of(boxes));
        if buffer.as_ref().is_none_or(|(_, room)| *room < bytes) {
            device.flush()?;
            *buffer = Some((device.allocate(bytes / 4)?, bytes));
        }
        Ok((device, &mut buffer.as_mut().expect("it has been made").0))
    }

    /// Copies each box, by the task that `copy` makes of its number and its place in the buffer.
    fn copy(
        &mut self,
        slot: usize,
        boxes: &[Region],
        copy: impl Fn(usize, Array) -> Task,
    ) -> Result<()> {
        let mut address = self.buffer(slot, boxes)?.1.address;
        for (number, &region) in boxes.iter().enumerate() {
            let [_, rows, columns] = region.size();
            let packed = Array::around(region.lo, address, [rows * columns, columns], 4)?;
            self.run(
                slot,
                Task {
                    kind: Kind::Copy,
                    ..copy(number, packed)
                }
                .on(region),
            )?;
            address += 4 * region.cells() as u64;
        }
        Ok(())
    }
}
