//! Gathers the arguments of each kernel and queues it.

use std::sync::Arc;

use anyhow::Result;
use bytemuck::{Pod, Zeroable};
use gridloom_stencil::cuda::args::{
    CollectArgs, CopyArgs, InjectArgs, Pointer, Real, SampleArgs, ScanArgs, SteerArgs, SweepArgs,
};
use gridloom_stencil::cuda::{Array, reduce};
use gridloom_stencil::ir::FieldId;
use gridloom_stencil::region::Region;

use super::Cuda;
use super::arguments::Arguments;
use super::copies::CopyList;
use super::driver::{Address, Function, Module};
use super::points::PointTable;
use crate::device::Stream;
use crate::plan::Pass;

const THREADS: i64 = 256;

/// The kernels of `helpers.cu`.
pub struct Helpers {
    copy: Function,
    inject: Function,
    sample: Function,
    collect: Function,
    pub find_non_finite: Function,
    pub find_largest: Function,
}

impl Helpers {
    pub fn new(module: Arc<Module>) -> Result<Self> {
        Ok(Self {
            copy: module.function("copy", 0)?,
            inject: module.function("inject", 0)?,
            sample: module.function("sample", 0)?,
            collect: module.function("collect", 0)?,
            find_non_finite: module.function("find_non_finite", 0)?,
            find_largest: module.function("find_largest", 0)?,
        })
    }
}

fn blocks_for(threads: i64) -> i64 {
    (threads + THREADS - 1) / THREADS
}

impl Cuda {
    /// Queues a kernel with what was just put in `self.arguments`.
    fn launch(
        &mut self,
        stream: Stream,
        function: Function,
        blocks: [i64; 2],
        threads: [i64; 2],
    ) -> Result<()> {
        if blocks.contains(&0) {
            return Ok(());
        }
        let (stream, Arguments { words, lengths }) = (self.streams.enter(stream)?, &self.arguments);
        // SAFETY: each caller in this file gives its kernel's arguments. They name memory that this
        // device or a borrowed buffer owns, and freeing waits for queued work.
        unsafe { stream.launch(&function, blocks, threads, words, lengths) }
    }

    /// Queues a kernel of `helpers.cu` that takes `args` and then `Fields`.
    fn launch_on_fields(
        &mut self,
        stream: Stream,
        function: Function,
        blocks: [i64; 2],
        args: impl Pod,
    ) -> Result<()> {
        let current = self.buffers.current.iter();
        let addresses = current.map(|&buffer| self.memory[buffer].address);
        let compacts = self.compacts.as_ref().map_or(0, |table| table.address);
        self.arguments.clear();
        self.arguments.push(args);
        self.arguments.push_table(addresses.chain([compacts]));
        self.launch(stream, function, blocks, [THREADS, 1])
    }

    /// Where a buffer's first own cell is.
    fn own_cells(&self, buffer: usize) -> Address {
        self.memory[buffer].address + self.layouts[buffer].layout.first as u64 * self.cell_bytes()
    }

    /// What a stencil kernel takes for a field that is in one of `buffers`.
    fn array(&self, field: FieldId, buffers: &[usize]) -> Address {
        match self.block.program.fields[field].extent {
            Some(_) => self.memory[buffers[field]].address,
            None => self.own_cells(buffers[field]),
        }
    }

    fn row_of(&self, points: &PointTable, step: usize) -> Pointer<Real> {
        (points.values.address + (step * points.count) as u64 * self.cell_bytes()).into()
    }

    pub(super) fn clocks_of(&self, step: usize) -> Address {
        self.clocks.address
            + (step * self.block.program.update.clocks.len()) as u64 * self.cell_bytes()
    }

    pub(super) fn launch_reducer(&mut self, reducer: usize, step: usize) -> Result<()> {
        assert!(step < self.steps, "the step lies past its batch");
        let (layout, reducers) = (
            self.block.layout,
            self.reducers.as_ref().expect("it has this one"),
        );
        let size @ [planes, rows, columns] = layout.own.size();
        let mut args = SweepArgs {
            pad_lo: layout.local(layout.padded.lo),
            pad_hi: layout.local(layout.padded.hi),
            profile_stride: self.profile_stride as i64,
            tallies: reducers.tallies.address(0).into(),
            ..SweepArgs::zeroed()
        };
        args.boxes[0].hi = size;
        self.arguments.clear();
        self.arguments.push(args);
        (self.arguments).push_table(reducers.generated.params.iter().copied());
        for &array in &reducers.generated.arrays[reducer] {
            self.arguments.push(match array {
                Array::Profiles => self.profiles.address,
                Array::Clocks => self.clocks_of(step),
                Array::Input(field) => self.array(field, &self.buffers.current),
                Array::Output(_) => unreachable!("a reducer writes no field"),
            });
        }
        // Enough to fill the card, and few enough that their warps' atomics cost nothing.
        let pieces = planes * rows * ((columns + reduce::STRETCH - 1) / reduce::STRETCH);
        let blocks = pieces.min(8 * self.toolchain.card.multiprocessors);
        let function = reducers.functions[reducer].clone();
        self.launch(
            Stream::Interior,
            function,
            [blocks, 1],
            [reduce::THREADS, 1],
        )
    }

    pub(super) fn launch_collect(&mut self, args: CollectArgs) -> Result<()> {
        self.arguments.clear();
        self.arguments.push(args);
        let (function, blocks) = (self.helpers.collect.clone(), [blocks_for(args.count), 1]);
        self.launch(Stream::Interior, function, blocks, [THREADS, 1])
    }

    pub(super) fn launch_steer(&mut self, args: SteerArgs) -> Result<()> {
        let function = self
            .reducers
            .as_ref()
            .and_then(|reducers| reducers.steer.clone());
        self.arguments.clear();
        self.arguments.push(args);
        self.launch(
            Stream::Interior,
            function.expect("it has an autopilot"),
            [1, 1],
            [1, 1],
        )
    }

    pub(super) fn launch_sweep(
        &mut self,
        kernel: usize,
        pass: Pass,
        regions: &[Region],
        stream: Stream,
    ) -> Result<()> {
        let layout = self.block.layout;
        let (boxes, blocks) = self.kernels[kernel].cut(&layout, regions)?;
        let compiled = &self.kernels[kernel];
        let (function, tile) = (compiled.function.clone(), compiled.kernel.shape.tile);
        // A face far from the block must stay far when it is narrowed to 32 bits.
        let grid = Region::of_size(self.block.size).intersect(&Region {
            lo: layout.padded.lo.map(|lo| lo - (1 << 20)),
            hi: layout.padded.hi.map(|hi| hi + (1 << 20)),
        });
        let local = |node| tile.view(layout.local(node));
        let idle_levels = compiled.pass.sweep.levels - pass.sweep.levels;
        let args = SweepArgs {
            boxes,
            grid_lo: local(grid.lo),
            grid_hi: local(grid.hi),
            pad_lo: local(layout.padded.lo),
            pad_hi: local(layout.padded.hi),
            profile_stride: self.profile_stride as i64,
            idle_steps: (idle_levels / self.block.program.stages()) as i64,
            sources: self.sources.sparse(),
            probes: self.probes.sparse(),
            amounts: self.row_of(&self.sources, pass.step),
            samples: self.row_of(&self.probes, pass.step),
            changes: self.changes.address(pass.step).into(),
            tallies: (self.reducers.as_ref())
                .map_or(0, |reducers| reducers.tallies.address(0))
                .into(),
        };
        self.arguments.clear();
        self.arguments.push(args);
        (self.arguments).push_table(compiled.kernel.params.iter().copied());
        for &array in &compiled.kernel.arrays {
            self.arguments.push(match array {
                Array::Profiles => self.profiles.address,
                Array::Clocks => self.clocks_of(pass.step),
                Array::Input(field) => self.array(field, &self.buffers.previous),
                Array::Output(field) => self.array(field, &self.buffers.current),
            });
        }
        self.launch(stream, function, [blocks, 1], [tile.width, tile.warps])
    }

    /// A null address stands for each copy's field.
    pub(super) fn launch_copy(
        &mut self,
        list: CopyList,
        from: Address,
        to: Address,
        stream: Stream,
    ) -> Result<()> {
        let args = CopyArgs {
            copies: list.address.into(),
            count: list.count,
            from: from.into(),
            to: to.into(),
        };
        // Few enough blocks to slip in beside a sweep, and enough to fill the card without one.
        let across = blocks_for(list.largest).min(4 * self.toolchain.card.multiprocessors);
        self.launch_on_fields(
            stream,
            self.helpers.copy.clone(),
            [across, list.count.min(65535)],
            args,
        )
    }

    pub(super) fn launch_inject(
        &mut self,
        step: usize,
        region: &Region,
        stream: Stream,
    ) -> Result<()> {
        let args = InjectArgs {
            points: self.sources.points.address.into(),
            count: self.sources.count as i64,
            amounts: self.row_of(&self.sources, step),
            lo: region.lo,
            hi: region.hi,
        };
        self.launch_on_fields(
            stream,
            self.helpers.inject.clone(),
            [blocks_for(args.count), 1],
            args,
        )
    }

    pub(super) fn launch_sample(&mut self, step: usize) -> Result<()> {
        let args = SampleArgs {
            points: self.probes.points.address.into(),
            count: self.probes.count as i64,
            samples: self.row_of(&self.probes, step),
        };
        let blocks = [blocks_for(args.count), 1];
        self.launch_on_fields(Stream::Interior, self.helpers.sample.clone(), blocks, args)
    }

    /// `function` is one of the helpers that take [`ScanArgs`].
    pub(super) fn launch_scan(
        &mut self,
        function: Function,
        field: FieldId,
        result: Address,
    ) -> Result<()> {
        let layout = self.layouts[self.buffers.current[field]].layout;
        let size @ [planes, rows, columns] = layout.own.size();
        self.arguments.clear();
        self.arguments.push(ScanArgs {
            size,
            strides: [layout.strides[0], layout.strides[1]],
            result: result.into(),
        });
        (self.arguments).push(self.own_cells(self.buffers.current[field]));
        let enough = 32 * self.toolchain.card.multiprocessors;
        let lines = (planes * rows).min(enough);
        let stretches = blocks_for(columns).min((enough / lines.max(1)).max(1));
        self.launch(Stream::Interior, function, [lines, stretches], [THREADS, 1])
    }
}
