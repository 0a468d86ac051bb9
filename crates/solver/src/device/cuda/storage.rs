//! A block's fields on a GPU, which the host reads and writes through a scratch buffer.

use anyhow::Result;
use gridloom_stencil::cuda::args::Strided;
use gridloom_stencil::ir::FieldId;
use gridloom_stencil::region::{Node, Region};

use super::copies::{Direction, describe};
use super::driver::Function;
use super::{Cuda, SCRATCH_CELLS};
use crate::device::{Storage, Stream};
use crate::plan::{BoxCopy, Buffers};

impl Cuda {
    /// Queues a copy between the scratch buffer and a box of a field.
    fn copy_slab(&mut self, field: FieldId, slab: Region, direction: Direction) -> Result<()> {
        let copies = describe(&self.block, &[BoxCopy::in_place(field, slab)], direction);
        let copies = copies.expect("the box lies in the block");
        self.scratch_copy.replace(&self.streams.interior, &copies)?;
        let (from, to) = if direction == Direction::Pack {
            (0, self.scratch.address)
        } else {
            (self.scratch.address, 0)
        };
        self.launch_copy(self.scratch_copy.list, from, to, Stream::Interior)
    }

    /// Gives what a helper makes of the word `start`.
    fn scan(&mut self, helper: Function, field: FieldId, start: u64) -> Result<u64> {
        let mut word = start.to_le_bytes();
        self.streams.join()?;
        self.streams.interior.upload(&self.scratch, &word)?;
        self.launch_scan(helper, field, self.scratch.address)?;
        self.streams.interior.download(&mut word, &self.scratch)?;
        Ok(u64::from_le_bytes(word))
    }
}

impl Storage for Cuda {
    fn write(&mut self, field: FieldId, region: Region, mut bytes: &[u8]) -> Result<()> {
        self.streams.join()?;
        for slab in region.slabs(SCRATCH_CELLS) {
            let (now, later) = bytes.split_at(slab.cells() * self.cell_bytes() as usize);
            self.streams.interior.upload(&self.scratch, now)?;
            self.copy_slab(field, slab, Direction::Unpack)?;
            bytes = later;
        }
        Ok(())
    }

    fn write_ghosts(&mut self, field: FieldId, region: Region, bytes: &[u8]) -> Result<()> {
        let current = self.buffers.current[field];
        let written = self
            .buffers
            .homes(field)
            .to_vec()
            .into_iter()
            .try_for_each(|home| {
                self.buffers.current[field] = home;
                self.write(field, region, bytes)
            });
        self.buffers.current[field] = current;
        written
    }

    fn read(&mut self, field: FieldId, region: Region, mut bytes: &mut [u8]) -> Result<()> {
        self.streams.join()?;
        for slab in region.slabs(SCRATCH_CELLS) {
            let (now, later) = bytes.split_at_mut(slab.cells() * self.cell_bytes() as usize);
            self.copy_slab(field, slab, Direction::Pack)?;
            self.streams.interior.download(now, &self.scratch)?;
            bytes = later;
        }
        Ok(())
    }

    fn find_non_finite(&mut self, field: FieldId) -> Result<Option<Node>> {
        let first = self.scan(self.helpers.find_non_finite.clone(), field, u64::MAX)?;
        let kept = &self.layouts[self.buffers.current[field]];
        Ok((first != u64::MAX).then(|| kept.node(kept.layout.own.node(first as usize))))
    }

    fn find_largest(&mut self, field: FieldId) -> Result<f64> {
        (self.scan(self.helpers.find_largest.clone(), field, 0)).map(f64::from_bits)
    }

    fn expose(&mut self) -> Result<(&mut Buffers, Vec<u64>)> {
        let addresses = self.memory.iter().map(|buffer| buffer.address);
        Ok((&mut self.buffers, addresses.collect()))
    }

    unsafe fn write_from(&mut self, field: FieldId, address: u64, strides: [i64; 3]) -> Result<()> {
        self.streams.join()?;
        let own = BoxCopy::in_place(field, self.block.layout.own);
        let mut copies = describe(&self.block, &[own], Direction::Unpack).expect("it is the block");
        let (copy, given) = (copies[0], Strided { first: 0, strides });
        let buffer = &self.memory[self.buffers.current[field]];
        let mut steps = vec![(given, address, copy.to, 0)];
        // An array that lies in the field itself, such as its mirror image, is set aside first.
        let is_own = (buffer.address..buffer.address + buffer.bytes as u64).contains(&address);
        let bytes = own.to.cells() * self.cell_bytes() as usize;
        let aside = (is_own.then(|| self.toolchain.gpu.allocate(bytes))).transpose()?;
        if let Some(aside) = &aside {
            steps = vec![
                (given, address, copy.from, aside.address),
                (copy.from, aside.address, copy.to, 0),
            ];
        }
        for (from, source, to, target) in steps {
            (copies[0].from, copies[0].to) = (from, to);
            self.scratch_copy.replace(&self.streams.interior, &copies)?;
            self.launch_copy(self.scratch_copy.list, source, target, Stream::Interior)?;
        }
        self.streams.interior.wait()
    }
}
