//! Sources or probes on a GPU, in the two forms that the kernels search them in.

use anyhow::Result;
use gridloom_stencil::cuda::args::{Point, SparsePoints};
use gridloom_stencil::ir::FieldId;
use gridloom_stencil::region::Node;

use super::driver::{Allocation, CudaStream, Gpu};
use crate::plan::Block;

pub struct PointTable {
    pub count: usize,
    /// A [`Point`] for each, for the helper kernels.
    pub points: Allocation,
    keys: Allocation,
    planes: Allocation,
    /// A value for each step of a batch and each point: amounts or samples.
    pub values: Allocation,
}

impl PointTable {
    /// `nodes` are sorted by field and then by node.
    pub fn new(
        gpu: &Gpu,
        stream: &CudaStream,
        block: &Block,
        nodes: &[(FieldId, Node)],
        steps: usize,
    ) -> Result<Self> {
        let (layout, padded) = (&block.layout, block.layout.padded);
        let compacts = layout.compacts(&block.program);
        let points: Vec<Point> = nodes
            .iter()
            .map(|&(field, node)| Point {
                field: field as i64,
                offset: match block.program.extent_number(field) {
                    Some(number) => compacts[number].offset(node),
                    None => layout.offset(node),
                } as i64,
                node,
            })
            .collect();
        let corner = layout.offset(padded.lo) as i64;
        let keys: Vec<i64> = (nodes.iter())
            .map(|point| layout.offset(point.1) as i64 - corner)
            .collect();
        // The table of planes is read only by programs that have such points.
        let has_points = !(block.program.sourced.is_empty() && block.program.probed.is_empty());
        let starts = (0..if has_points {
            block.program.fields.len()
        } else {
            0
        })
            .flat_map(|field| {
                (padded.lo[0]..=padded.hi[0]).map(move |plane| {
                    nodes.partition_point(|&(f, node)| (f, node[0]) < (field, plane))
                })
            });
        let planes = starts.map(i32::try_from).collect::<Result<Vec<_>, _>>()?;

        let upload = |bytes: &[u8]| {
            let allocation = gpu.allocate(bytes.len())?;
            stream.upload(&allocation, bytes).map(|()| allocation)
        };
        Ok(Self {
            count: nodes.len(),
            points: upload(bytemuck::cast_slice(&points))?,
            keys: upload(bytemuck::cast_slice(&keys))?,
            planes: upload(bytemuck::cast_slice(&planes))?,
            values: gpu.allocate(steps * nodes.len() * block.program.precision.bytes())?,
        })
    }

    /// The form that sweeps search.
    pub fn sparse(&self) -> SparsePoints {
        SparsePoints {
            keys: self.keys.address.into(),
            planes: self.planes.address.into(),
            count: self.count as i64,
        }
    }
}
