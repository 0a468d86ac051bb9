//! The stencil kernels of one block: which to generate, and how to cut regions into a launch.

use anyhow::{Context, Result, ensure};
use gridloom_stencil::cuda::args::TiledBox;
use gridloom_stencil::cuda::model::{self, Card};
use gridloom_stencil::cuda::{self, Kernel, Placement, Request};
use gridloom_stencil::program::Program;
use gridloom_stencil::region::Region;

use super::driver::Function;
use super::toolchain::Toolchain;
use crate::plan::{Compact, Layout, Pass, TileSettings};
use gridloom_formats::BadInput;

pub type Boxes = [TiledBox; 6];

const UNUSED: TiledBox = TiledBox {
    lo: [0; 3],
    hi: [0; 3],
    tiles: [0; 3],
    chunk: 0,
    band: 0,
    first_block: i64::MAX,
};

/// The kernel for a sweep over a block.
pub fn generate(program: &Program, layout: &Layout, pass: Pass) -> Result<Kernel> {
    let tile = (pass.tile).context("this is a plan for CPUs, which has no kernels")?;
    let request = Request {
        program,
        task: pass.task(),
        tile,
        strides: [layout.strides[0], layout.strides[1]],
        placements: &placements(program, layout),
        long_axes: has_long_axes(layout),
    };
    let refusal = |why| BadInput(format!("{}: {why}", TileSettings::name(tile)));
    Ok(cuda::generate(&request).map_err(refusal)?)
}

/// The kernels for the reductions over a block, if there are any.
pub fn reducers(program: &Program, layout: &Layout) -> Option<cuda::reduce::Reducers> {
    let strides = [layout.strides[0], layout.strides[1]];
    let any = !program.update.steering.reducers.is_empty();
    let placements = placements(program, layout);
    any.then(|| cuda::reduce::generate(program, strides, &placements, has_long_axes(layout)))
}

fn placements(program: &Program, layout: &Layout) -> Vec<Placement> {
    Vec::from_iter(layout.compacts(program).iter().map(Compact::placement))
}

fn has_long_axes(layout: &Layout) -> bool {
    layout.padded.size().iter().any(|&cells| cells >= 1 << 30)
}

pub struct Compiled {
    /// At step 0.
    pub pass: Pass,
    pub kernel: Kernel,
    pub function: Function,
    resident: i64,
    card: Card,
    /// The cuts made so far. A block has one for its rim and one for its interior.
    launches: Vec<(Vec<Region>, Boxes, i64)>,
}

impl Compiled {
    pub fn new(
        toolchain: &Toolchain,
        program: &Program,
        layout: &Layout,
        pass: Pass,
    ) -> Result<Self> {
        let kernel = generate(program, layout, pass)?;
        let module = toolchain.build(&kernel.source)?;
        let function = module.function("sweep", kernel.shape.shared_bytes)?;
        let resident = function.resident(kernel.shape.tile.width * kernel.shape.tile.warps)?;
        Ok(Self {
            pass,
            kernel,
            function,
            resident,
            card: toolchain.card,
            launches: vec![],
        })
    }

    /// The boxes of a launch over up to six regions, and its thread blocks.
    pub fn cut(&mut self, layout: &Layout, regions: &[Region]) -> Result<(Boxes, i64)> {
        if let Some(&(_, boxes, blocks)) = self.launches.iter().find(|launch| launch.0 == regions) {
            return Ok((boxes, blocks));
        }
        let (mut boxes, mut blocks) = ([UNUSED; 6], 0);
        ensure!(
            regions.len() <= boxes.len(),
            "a launch takes at most six regions"
        );
        for (tiled, region) in boxes
            .iter_mut()
            .zip(regions.iter().filter(|region| !region.is_empty()))
        {
            assert_eq!(
                region.intersect(&layout.own),
                *region,
                "a pass stores own cells"
            );
            let [lo, hi] =
                [region.lo, region.hi].map(|node| self.kernel.shape.tile.view(layout.local(node)));
            let local = Region { lo, hi };
            let chunk = model::chunk(&self.kernel.shape, &local, self.resident, self.card);
            let [down, across] = self.kernel.shape.tiles(&local);
            let tiles = [(local.size()[0] + chunk - 1) / chunk, down, across];
            *tiled = TiledBox {
                lo,
                hi,
                tiles,
                chunk,
                band: model::band(&self.kernel.shape, &local, self.resident, self.card),
                first_block: blocks,
            };
            blocks += tiles.iter().product::<i64>();
        }
        self.launches.push((regions.to_vec(), boxes, blocks));
        Ok((boxes, blocks))
    }
}
