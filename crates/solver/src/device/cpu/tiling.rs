//! A model of a core's cache and memory, from which tiles and the length of a pass are chosen.
//! No choice here changes a field.

use gridloom_simd::code::VECTOR_BYTES;
use gridloom_stencil::ir::FieldId;
use gridloom_stencil::program::{Program, Sweep};
use gridloom_stencil::region::{Reach, Region};

use super::code::Loop;
use super::pipeline::Pipeline;

/// What a tile may keep in use. Server cores have 0.5 to 2 MiB of second-level cache.
pub const CACHE_BYTES: usize = 512 << 10;
/// What starting a row costs, as the bytes of a row that would take as long.
const ROW_BYTES: f64 = 384.0;
/// A block this small stays in the last-level cache from one pass to the next.
const RESIDENT_BYTES: usize = 8 << 20;
/// The cycles in which a cache line comes from the second-level cache, from the last level, and
/// from memory while all cores ask for it.
const CACHE_CYCLES: f64 = 2.0;
const RESIDENT_CYCLES: f64 = 3.0;
const MEMORY_CYCLES: f64 = 20.0;
/// The same for a core that has the memory to itself. Stages share a pass only if they gain even then.
const LONE_MEMORY_CYCLES: f64 = 10.0;
/// The cycles that it takes to exchange halos and wake the threads for a pass.
const PASS_CYCLES: f64 = 20_000.0;
/// No depth is chosen whose smallest tile needs more than so many times the cache.
const MOST_OVERFLOW: usize = 4;
/// A deeper halo costs memory and work that the model does not see, so a longer pass may take at most
/// this share of the time.
const MOST_SHARE: f64 = 0.95;
const DEPTHS: [usize; 8] = [1, 2, 3, 4, 6, 8, 12, 16];

/// The cells that a tile's first level computes beyond its last, along each axis.
fn overlap(pipeline: &Pipeline) -> [i64; 3] {
    [0, 1, 2].map(|axis| pipeline.extent.lo[axis] + pipeline.extent.hi[axis])
}

/// The tile that wastes least among those that fit `cache_bytes`. It spans all planes.
pub fn tile(
    pipeline: &Pipeline,
    size: [i64; 3],
    cell_bytes: usize,
    cache_bytes: usize,
) -> [i64; 3] {
    let lanes = (VECTOR_BYTES / cell_bytes) as i64;
    let cells = (cache_bytes / cell_bytes / pipeline.live_planes.max(1)) as i64;
    let overlap = overlap(pipeline);
    let vectors = (size[2] + lanes - 1) / lanes;
    // Where nothing fits, a tile of at least its own overlap at most doubles the work on an axis.
    let least = [1, 2].map(|axis| overlap[axis].clamp(1, size[axis].max(1)));
    let widest = (cells / (least[0] + overlap[1]) - overlap[2]).max(least[1]);
    let fewest = (size[2] + widest - 1) / widest;
    let tiles = (fewest.max(1)..=8 * fewest.max(1)).map(|parts| {
        let columns = ((vectors + parts - 1) / parts).max(1) * lanes;
        let rows = cells / (columns + overlap[2]) - overlap[1];
        [size[0], rows.min(size[1]).max(least[0]), columns]
    });
    let waste = |tile: &[i64; 3]| {
        let row = (overlap[2] as f64 + ROW_BYTES / cell_bytes as f64) / tile[2] as f64;
        // Even a single level reads the rows beside its tile.
        let beside = overlap[1].max(pipeline.ghosts.iter().map(|g| g.hi[1]).max().unwrap_or(0));
        (1.0 + row) * (1.0 + beside as f64 / tile[1] as f64)
    };
    let best = tiles.min_by(|a, b| waste(a).total_cmp(&waste(b)));
    best.expect("there is a candidate")
}

/// The tiles of `region` that fall to thread `index` of `threads`.
///
/// Threads take slabs of planes, as they did when they first touched the memory. If slabs would be
/// thin beside their overlap, a group of threads shares each, and they take it column by column.
pub fn share(
    pipeline: &Pipeline,
    region: Region,
    tile: [i64; 3],
    lanes: i64,
    [index, threads]: [i64; 2],
) -> impl Iterator<Item = Region> {
    let size = region.size();
    let thinnest = 16 * overlap(pipeline)[0].max(1);
    let fits = |slabs: &i64| threads % slabs == 0 && size[0] >= slabs * thinnest;
    let slabs = (1..=threads).rev().find(fits).unwrap_or(1);
    let (slab, member, members) = (
        index / (threads / slabs),
        index % (threads / slabs),
        threads / slabs,
    );
    let [first, end] = [slab, slab + 1].map(|slab| region.lo[0] + size[0] * slab / slabs);
    let planes = (end - first).max(1);

    let vectors = (size[2] + lanes - 1) / lanes;
    let bands = (size[1] + tile[1] - 1) / tile[1];
    let mut strips = (size[2] + tile[2] - 1) / tile[2];
    if planes < members {
        strips = strips.max(members.min(vectors));
    }
    let units = i64::from(end > first) * bands * strips * planes;
    let [from, to] = [member, member + 1].map(|member| units * member / members);
    let columns = from / planes..(to + planes - 1) / planes;
    let tiles = columns.map(move |column| {
        let corner = |past: i64| {
            let plane = ([from, to][past as usize] - column * planes).clamp(0, planes);
            let row = size[1] * (column / strips + past) / bands;
            let cell = (vectors * (column % strips + past) / strips * lanes).min(size[2]);
            [first + plane, region.lo[1] + row, region.lo[2] + cell]
        };
        Region {
            lo: corner(0),
            hi: corner(1),
        }
    });
    tiles.filter(|tile| !tile.is_empty())
}

/// The number of steps in a pass at which a block of this size should run fastest.
pub fn best_depth(program: &Program, block_size: [i64; 3]) -> usize {
    let [rotating, plain] = with_and_without_rotations(program);
    let mut best = (1, f64::INFINITY);
    for depth in DEPTHS {
        let program = if depth == 1 { &rotating } else { &plain };
        let pass = Estimate::new(program, program.sweep(depth), block_size);
        if !pass.fits() {
            break;
        }
        // A store first reads its cache line, unless it lands on what was just read.
        let sweep = pass.pipeline.sweep;
        let written = program.stored(sweep).len();
        let inputs = program.cone(sweep).inputs.into_iter();
        let lines = inputs.map(|reach| pass.grown(reach)).sum::<f64>()
            + (2 * written - program.rotations.len()) as f64;
        let cycles = pass.computing(|reach| reach) + pass.waiting(lines, MEMORY_CYCLES);
        let cycles = cycles / depth as f64;
        if cycles < MOST_SHARE * best.1 {
            best = (depth, cycles);
        }
    }
    best.0
}

/// The lengths of the passes in which a run of a step's stages should be fastest.
///
/// A longer pass keeps what the stages hand on in the cache, but computes more around its tiles. That
/// pays for the sub-steps of a Runge-Kutta method, whose values then never reach memory. It seldom
/// does for a leapfrog, which must store both of its halves anyway.
pub fn best_cut(program: &Program, run: Sweep, block_size: [i64; 3]) -> Vec<usize> {
    whole_or_halves(&with_and_without_rotations(program), run, block_size).0
}

/// The faster of one pass and the best cuts of the run's halves, with its cycles.
fn whole_or_halves(programs: &[Program; 2], run: Sweep, size: [i64; 3]) -> (Vec<usize>, f64) {
    let Sweep { first, levels } = run;
    let pass = Estimate::new(&programs[usize::from(levels > 1)], run, size);
    let cycles = pass.computing(|reach| pass.in_whole_vectors(reach))
        + pass.waiting(pass.lines(), LONE_MEMORY_CYCLES);
    if levels == 1 {
        return (vec![1], cycles);
    }
    let half = levels / 2;
    let [early, late] = [(first, half), (first + half, levels - half)]
        .map(|(first, levels)| whole_or_halves(programs, Sweep { first, levels }, size));
    match pass.fits() && cycles < MOST_SHARE * (early.1 + late.1) {
        true => (vec![levels], cycles),
        false => ([early.0, late.0].concat(), early.1 + late.1),
    }
}

fn with_and_without_rotations(program: &Program) -> [Program; 2] {
    let [mut rotating, mut plain] = [program.clone(), program.clone()];
    rotating.rotate(&[]);
    plain.rotations.clear();
    [rotating, plain]
}

/// A pass over a block of some size, with the tile that it would take.
struct Estimate<'a> {
    program: &'a Program,
    pipeline: Pipeline,
    size: [i64; 3],
    tile: Region,
}

impl<'a> Estimate<'a> {
    fn new(program: &'a Program, sweep: Sweep, size: [i64; 3]) -> Self {
        let pipeline = Pipeline::new(program, sweep);
        let tile = tile(&pipeline, size, program.precision.bytes(), CACHE_BYTES);
        Self {
            program,
            pipeline,
            size,
            tile: Region::of_size(tile),
        }
    }

    fn fits(&self) -> bool {
        let pipeline = &self.pipeline;
        let too_deep = (0..3).any(|axis| 2 * overlap(pipeline)[axis] > self.size[axis]);
        let live = (self.tile.grow(pipeline.extent)).along(0, 0, pipeline.live_planes as i64);
        let too_large = live.cells() * self.program.precision.bytes() > MOST_OVERFLOW * CACHE_BYTES;
        !too_deep && !too_large && pipeline.levels.len() <= 64
    }

    /// How many times the tile's cells there are within `reach` of it.
    fn grown(&self, reach: Reach) -> f64 {
        self.tile.grow(reach).cells() as f64 / self.tile.cells() as f64
    }

    /// A row of 48 cells in f32 that must reach one further at each end is computed as 80.
    fn in_whole_vectors(&self, mut reach: Reach) -> Reach {
        let lanes = (VECTOR_BYTES / self.program.precision.bytes()) as i64;
        for cells in [&mut reach.lo[2], &mut reach.hi[2]] {
            *cells = (*cells + lanes - 1) / lanes * lanes;
        }
        reach
    }

    /// The cache lines that it waits for with each vector of cells, if it loads only what it reads.
    fn lines(&self) -> f64 {
        let (program, sweep) = (self.program, self.pipeline.sweep);
        let inputs = program.cone(sweep).inputs;
        let load = |field: FieldId| program.arrays([field]) * self.grown(inputs[field]);
        let loads: f64 = program.loaded(sweep, None).into_iter().map(load).sum();
        let store = |field: FieldId| {
            let lands_on_old = program.rotations.iter().any(|&(new, _)| new == field);
            // A result that goes through a ring is copied out with no prefetch, and takes twice as long.
            let mut levels = self.pipeline.levels.iter();
            let is_copied = levels.any(|level| level.results.contains(&field));
            let lines = match (lands_on_old, is_copied) {
                (true, _) => 1.0,
                (_, false) => 2.0,
                (_, true) => 4.0,
            };
            lines * program.arrays([field])
        };
        loads + program.stored(sweep).into_iter().map(store).sum::<f64>()
    }

    /// Roughly the cycles that its loops take for each vector of cells, if they run as far as `widen` says.
    fn computing(&self, widen: impl Fn(Reach) -> Reach) -> f64 {
        let (program, pipeline) = (self.program, &self.pipeline);
        let row_bytes = self.tile.size()[2] as usize * program.precision.bytes();
        let row = 1.0 + ROW_BYTES / row_bytes as f64;
        let streams = CACHE_CYCLES * pipeline.live_planes as f64 / pipeline.levels.len() as f64;
        let grown = |reach| self.grown(widen(reach));
        let levels = pipeline.levels.iter().map(|level| {
            let work = |own: &Loop| own.work(program) as f64 * grown(level.extent.then(own.extent));
            (level.loops.iter().map(work).sum::<f64>() + streams * grown(level.extent)) * row
        });
        levels.sum()
    }

    /// Those that it waits, for so many cache `lines` and to start.
    fn waiting(&self, lines: f64, memory_cycles: f64) -> f64 {
        let program = self.program;
        let bytes = Region::of_size(self.size).cells() * program.precision.bytes();
        let vectors = (bytes / VECTOR_BYTES).max(1);
        let buffers = program.fields.len() + program.stored(program.sweep(1)).len();
        let line = match vectors * VECTOR_BYTES * buffers <= RESIDENT_BYTES {
            true => RESIDENT_CYCLES,
            false => memory_cycles,
        };
        line * lines + PASS_CYCLES / vectors as f64
    }
}
