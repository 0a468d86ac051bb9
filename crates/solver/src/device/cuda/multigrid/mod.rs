//! The tasks of a solve on a GPU. Large ones are a launch each, and a run of small ones is one.

mod source;

use std::collections::HashMap;

use anyhow::Result;
use bytemuck::{Zeroable, cast_slice, cast_slice_mut};
use gridloom_stencil::cuda::args::{SolveSum, SolveTally};
use gridloom_stencil::ir::FieldId;
use gridloom_stencil::program::Program;

use super::driver::{Allocation, Function};
use super::{Cuda, Toolchain};
use crate::device::multigrid::{Array, Cells, Kind, Multigrid, SUMS, Sum, Task};
use source::{LIST_THREADS, THREADS};
pub use source::{Set, source};

/// Up to so many nodes, one thread block is done with a task before another launch would be.
const SMALL: usize = 4096;
/// A thread walks through at most so many planes, and through fewer if that leaves a multiprocessor
/// less than so many tiles.
const MOST_PLANES: i64 = 16;
const TILES_EACH: i64 = 32;

/// Those of one [`Set`].
struct Kernels {
    each: Vec<(Kind, Function)>,
    list: Function,
    collect: Function,
}

impl Kernels {
    fn new(toolchain: &Toolchain, source: &str, set: Set) -> Result<Self> {
        let module = toolchain.build(source)?;
        let function = |&kind: &Kind| Ok((kind, module.function(&format!("{kind:?}"), 0)?));
        Ok(Self {
            each: set.kinds().iter().map(function).collect::<Result<_>>()?,
            list: module.function("list", 2 * size_of::<Task>())?,
            collect: module.function("collect", 0)?,
        })
    }
}

pub struct Tasks {
    /// For each set. All but the plain ones are built for the first task that needs them.
    kernels: [Option<Kernels>; Set::ALL.len()],
    tallies: Allocation,
    results: Allocation,
    /// Small tasks that are not launched yet, and the set whose `list` can run them.
    waiting: Vec<Task>,
    waiting_set: Set,
    /// The runs of those that the GPU has. Every cycle has the same.
    lists: HashMap<Vec<u64>, Allocation>,
}

impl Tasks {
    /// None if the program solves nothing.
    pub fn new(toolchain: &Toolchain, program: &Program) -> Result<Option<Self>> {
        let Some(source) = source(program, Set::Plain) else {
            return Ok(None);
        };
        Ok(Some(Self {
            kernels: [
                Some(Kernels::new(toolchain, &source, Set::Plain)?),
                None,
                None,
            ],
            tallies: toolchain.gpu.allocate(size_of::<[SolveTally; SUMS]>())?,
            results: toolchain.gpu.allocate(size_of::<[SolveSum; SUMS]>())?,
            waiting: vec![],
            waiting_set: Set::Plain,
            lists: HashMap::new(),
        }))
    }

    fn kernels(&self, set: Set) -> &Kernels {
        (self.kernels[set as usize].as_ref()).expect("they are built before a task is taken")
    }

    fn kernel(&self, kind: Kind) -> &Function {
        let found = (self.kernels(Set::of(kind)).each.iter()).find(|own| own.0 == kind);
        &found.expect("each kind is in a set").1
    }
}

/// The nodes that a task visits, roughly.
fn nodes(task: &Task) -> usize {
    let (cells, size) = (task.region().cells(), task.region().size());
    match task.kind {
        Kind::Wrap => (0..3)
            .filter(|axis| task.axis >> axis & 1 == 1)
            .map(|axis| cells / size[axis] as usize)
            .sum(),
        Kind::Interpolate | Kind::Distribute => {
            cells.div_ceil(1 << task.grid.coarsened().count_ones())
        }
        _ => cells,
    }
}

/// Whether a task's threads share it node by node, and not in strips.
fn is_by_nodes(kind: Kind) -> bool {
    match Set::of(kind) {
        Set::Plain => matches!(
            kind,
            Kind::Copy | Kind::Wrap | Kind::Isolate | Kind::Diffuse | Kind::Coarsen
        ),
        Set::Linked => !matches!(kind, Kind::BondLooseness | Kind::Noise),
        Set::Sparse => true,
    }
}

/// Whether it is left to the kernel `list`.
fn is_listed(task: &Task) -> bool {
    use Kind::*;
    let most = match task.kind {
        Copy | Wrap | Start | Smooth | Prolong | Restrict => SMALL,
        // A thread has one node of these at a time, and more to load for it.
        Relax | Colour | Link | Defect | Interpolate | Distribute => SMALL / 8,
        Gather | Scatter | SparseDefect | Sweep => SMALL / 8,
        _ => return false,
    };
    task.sums == 0 && nodes(task) <= most
}

/// `Tiles` of `launch.cu`, and the thread blocks.
fn cut(task: &Task, multiprocessors: i64) -> ([u64; 4], i64) {
    let divide = |count: i64, by: i64| (count + by - 1) / by;
    if is_by_nodes(task.kind) {
        return (
            [0; 4],
            divide(nodes(task) as i64, THREADS).min(64 * multiprocessors),
        );
    }
    let (region, is_restrict) = (task.region(), i32::from(task.kind == Kind::Restrict));
    let [planes, rows] =
        [0, 1].map(|axis| 1 + i64::from(is_restrict * task.grid.is_coarsened[axis]));
    let (lines, groups) = (
        divide(region.size()[1], rows),
        divide(region.hi[2], 4) - region.lo[2] / 4,
    );
    let up = |count: i64| (count as u64).next_power_of_two() as i64;
    let lanes = up(groups).min(32).max(THREADS / up(lines));
    let (across, down) = (divide(groups, lanes), divide(lines, THREADS / lanes));
    let deep = region.size()[0] * across * down / (TILES_EACH * multiprocessors);
    let deep = divide(deep.clamp(1, MOST_PLANES), planes) * planes;
    let tiles = [lanes, across, down, deep].map(|count| count as u64);
    (tiles, across * down * divide(region.size()[0], deep))
}

const NONE: &str = "only a program with solves is given their tasks";

fn own(cells: &Cells) -> &Allocation {
    (cells.memory.downcast_ref()).expect("cells stay with their device")
}

impl Cuda {
    /// # Safety
    /// As for [`Multigrid::run`].
    unsafe fn launch_task(&mut self, task: &Task) -> Result<()> {
        self.streams.join()?;
        let (tasks, arguments) = (self.tasks.as_ref().expect(NONE), &mut self.arguments);
        let (tiles, blocks) = cut(task, self.toolchain.card.multiprocessors);
        let kernel = tasks.kernel(task.kind);
        arguments.clear();
        arguments.push_table(task.words().into_iter());
        arguments.push(tiles);
        arguments.push(tasks.tallies.address);
        let (stream, words, lengths) =
            (&self.streams.interior, &arguments.words, &arguments.lengths);
        // SAFETY: the caller's promise, and these are the arguments of each such kernel.
        unsafe { stream.launch(kernel, [blocks, 1], [THREADS, 1], words, lengths) }
    }
}

impl Multigrid for Cuda {
    fn allocate(&mut self, cells: usize) -> Result<Cells> {
        // Those may name arrays that this one replaces.
        self.tasks.as_mut().expect(NONE).lists.clear();
        let memory = self.toolchain.gpu.allocate(4 * cells)?;
        Ok(Cells {
            address: memory.address,
            memory: Box::new(memory),
        })
    }

    fn field(&mut self, field: FieldId) -> Result<Array> {
        let (layout, bytes) = (&self.block.layout, self.cell_bytes());
        let first = self.memory[self.buffers.current[field]].address + layout.first as u64 * bytes;
        Array::around(
            layout.own.lo,
            first,
            [layout.strides[0], layout.strides[1]],
            bytes as usize,
        )
    }

    unsafe fn run(&mut self, task: &Task) -> Result<()> {
        let (tasks, set) = (self.tasks.as_mut().expect(NONE), Set::of(task.kind));
        if tasks.kernels[set as usize].is_none() {
            let source = source(&self.block.program, set).expect(NONE);
            tasks.kernels[set as usize] = Some(Kernels::new(&self.toolchain, &source, set)?);
        }
        if is_listed(task) {
            // All lists take copies.
            if set != tasks.waiting_set && !matches!(task.kind, Kind::Copy | Kind::Wrap) {
                self.flush()?;
                self.tasks.as_mut().expect(NONE).waiting_set = set;
            }
            self.tasks.as_mut().expect(NONE).waiting.push(*task);
            return Ok(());
        }
        self.flush()?;
        // SAFETY: the caller's promise.
        unsafe { self.launch_task(task) }
    }

    fn flush(&mut self) -> Result<()> {
        let tasks = self.tasks.as_mut().expect(NONE);
        match tasks.waiting[..] {
            [] => return Ok(()),
            [task] => {
                tasks.waiting.clear();
                // SAFETY: as was promised when it was given.
                return unsafe { self.launch_task(&task) };
            }
            _ => self.streams.join()?,
        }
        let (stream, count) = (&self.streams.interior, tasks.waiting.len() as u64);
        let words = Vec::from_iter(tasks.waiting.drain(..).flat_map(Task::words));
        let address = match tasks.lists.get(&words) {
            Some(list) => list.address,
            None => {
                let list = self.toolchain.gpu.allocate(size_of_val(&words[..]))?;
                stream.upload(&list, cast_slice(&words))?;
                tasks.lists.entry(words).or_insert(list).address
            }
        };
        // SAFETY: likewise, and the list waits for the GPU before it is freed.
        unsafe {
            stream.launch(
                &tasks.kernels(tasks.waiting_set).list,
                [1, 1],
                [LIST_THREADS, 1],
                &[address, count],
                &[],
            )
        }
    }

    fn sums(&mut self) -> Result<[Sum; SUMS]> {
        self.flush()?;
        let (tasks, stream) = (self.tasks.as_ref().expect(NONE), &self.streams.interior);
        let arguments = [tasks.tallies.address, tasks.results.address];
        // SAFETY: it takes those two, and has a thread for each bin.
        unsafe {
            stream.launch(
                &tasks.kernels(Set::Plain).collect,
                [SUMS as i64, 1],
                [64, 1],
                &arguments,
                &[],
            )
        }?;
        let mut results = [SolveSum::zeroed(); SUMS];
        stream.download(cast_slice_mut(&mut results), &tasks.results)?;
        Ok(results.map(|SolveSum { low, high, top }| Sum {
            top: top as i32,
            units: [0, 1].map(|bin| i128::from(low[bin]) + (i128::from(high[bin]) << 32)),
        }))
    }

    fn download(&mut self, cells: &mut Cells, bytes: &mut [u8]) -> Result<()> {
        self.flush()?;
        self.streams.interior.download(bytes, own(cells))
    }

    fn upload(&mut self, cells: &mut Cells, first: usize, bytes: &[u8]) -> Result<()> {
        self.flush()?;
        self.streams
            .interior
            .upload_at(own(cells), 4 * first, bytes)
    }
}
