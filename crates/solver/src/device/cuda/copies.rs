//! Copies between a block's fields and buffers, as the `copy` kernel of `helpers.cu` takes them.

use anyhow::Result;
use bytemuck::Zeroable;
use gridloom_stencil::cuda::args::{self, CompactField, Strided};
use gridloom_stencil::region::Region;

use super::driver::{Address, Allocation, CudaStream, Gpu};
use crate::plan::{Block, BoxCopy, Buffers, Layout};

/// Which end of each copy is in a buffer, and so lies densely after the copy before it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    Pack,
    Unpack,
    /// Neither: from field to field.
    Fill,
}

/// `None` if a copy would reach past the block's fields.
pub fn describe(
    block: &Block,
    copies: &[BoxCopy],
    direction: Direction,
) -> Option<Vec<args::BoxCopy>> {
    let layout = &block.layout;
    let inside = |region: Region| region.intersect(&layout.padded) == region;
    let fits = |copy: &BoxCopy| {
        copy.field < block.program.fields.len()
            && copy.from.size() == copy.to.size()
            && (direction == Direction::Unpack || inside(copy.from))
            && (direction == Direction::Pack || inside(copy.to))
    };
    if !copies.iter().all(fits) {
        return None;
    }
    let mut packed = 0;
    let in_field = |region: Region, mirrored: [bool; 3]| {
        let start = [0, 1, 2].map(|axis| {
            if mirrored[axis] {
                region.hi[axis] - 1
            } else {
                region.lo[axis]
            }
        });
        Strided {
            first: layout.offset(start) as i64,
            strides: [0, 1, 2]
                .map(|axis| layout.strides[axis] * if mirrored[axis] { -1 } else { 1 }),
        }
    };
    let copies = copies.iter().map(|copy| {
        let size = copy.to.size();
        let in_buffer = Strided {
            first: packed,
            strides: [size[1] * size[2], size[2], 1],
        };
        packed += copy.to.cells() as i64;
        let from = if direction == Direction::Unpack {
            in_buffer
        } else {
            in_field(copy.from, copy.mirrored)
        };
        let to = if direction == Direction::Pack {
            in_buffer
        } else {
            in_field(copy.to, [false; 3])
        };
        let negate = copy.negate && direction != Direction::Unpack;
        args::BoxCopy {
            field: copy.field as i64,
            size,
            from,
            to,
            a: if negate { -1 } else { 1 },
        }
    });
    Some(copies.collect())
}

/// The same for several parts of one buffer, each with its first cell there.
pub fn describe_parts(
    block: &Block,
    parts: &[(&[BoxCopy], i64)],
    direction: Direction,
) -> Option<Vec<args::BoxCopy>> {
    let mut all = vec![];
    for &(copies, first) in parts {
        for mut copy in describe(block, copies, direction)? {
            match direction {
                Direction::Pack => copy.to.first += first,
                Direction::Unpack => copy.from.first += first,
                Direction::Fill => {}
            }
            all.push(copy);
        }
    }
    Some(all)
}

/// What the kernel must know of each field, unless none has an extent. `table` gives the address of a
/// profile, and the slots of the extents follow those.
pub fn compact_fields(
    Block {
        program,
        layout,
        profiles,
        ..
    }: &Block,
    buffers: &Buffers,
    table: impl Fn(usize) -> Address,
) -> Option<Vec<CompactField>> {
    let (compacts, owners) = (
        layout.compacts(program),
        Vec::from_iter(buffers.owners(program)),
    );
    let padded = |layout: &Layout| Strided {
        first: layout.offset(layout.padded.lo) as i64,
        strides: layout.strides,
    };
    let of_buffer = |&buffer: &usize| match program.extent_number(owners[buffer]) {
        None => CompactField::zeroed(),
        Some(number) => CompactField {
            slots: table(profiles.len() + number).into(),
            axis: compacts[number].axis as i64,
            whole: padded(layout),
            compact: padded(&compacts[number].layout),
        },
    };
    (!compacts.is_empty()).then(|| buffers.current.iter().map(of_buffer).collect())
}

/// A list of copies on the GPU.
pub struct Copies {
    memory: Allocation,
    pub list: CopyList,
}

/// What a launch needs of [`Copies`].
#[derive(Clone, Copy, Default)]
pub struct CopyList {
    pub address: Address,
    pub count: i64,
    /// The cells of the largest copy.
    pub largest: i64,
}

impl Copies {
    pub fn new(gpu: &Gpu, stream: &CudaStream, copies: &[args::BoxCopy]) -> Result<Self> {
        let mut new = Self {
            memory: gpu.allocate(size_of_val(copies))?,
            list: CopyList::default(),
        };
        new.replace(stream, copies)?;
        stream.wait()?;
        Ok(new)
    }

    pub fn replace(&mut self, stream: &CudaStream, copies: &[args::BoxCopy]) -> Result<()> {
        let cells = copies.iter().map(|copy| copy.size.iter().product());
        self.list = CopyList {
            address: self.memory.address,
            count: copies.len() as i64,
            largest: cells.max().unwrap_or(0),
        };
        stream.upload(&self.memory, bytemuck::cast_slice(copies))
    }
}
