//! Which fusion and which tiles a plan takes: [`candidates`], and then [`choose`].

use gridloom_stencil::cuda::model;
use gridloom_stencil::program::Program;
use gridloom_stencil::region::{Reach, Region};
use serde::{Deserialize, Serialize};

use super::on_gpu::OnGpu;
use super::{Choices, Fusion, Partition, Target, obstacles, program, runs};
use crate::problem::Problem;

/// A given depth is lowered until a block with its halo is at most so many times the block,
const MOST_GROWTH: usize = 4;
/// or has so few cells that its cost does not matter.
const NEGLIGIBLE_CELLS: usize = 1 << 18;
/// A trial takes so many fusions.
const FUSIONS_TRIED: usize = 4;

/// A fusion that can run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Candidate {
    pub fusion: Fusion,
    /// On a GPU, which tile each pass takes, counted from the model's best.
    pub tile_rank: usize,
    /// What a step takes by a GPU's model, or 0 where that gives no time.
    pub seconds: f64,
    /// Why the depth is 1, or less than was asked for, if this one is chosen.
    pub why_shallow: Option<String>,
}

/// The fusions worth weighing, of which there is at least one. Of those that take the same time, as
/// all do for a CPU, the earlier is the better.
pub fn candidates(problem: &Problem, partition: &Partition, choices: &Choices) -> Vec<Candidate> {
    let obstacle = obstacle(problem, choices);
    let stage_by_stage = obstacle.is_some() || choices.fuse == Some(1);
    let program = &program::whole(problem, !stage_by_stage);
    let size = partition.largest();
    let room = room(program, partition);
    let on_gpu = match choices.target {
        Target::Gpu { card, .. } => Some(OnGpu::new(problem, program, size, card, room.is_some())),
        Target::Cpu { .. } => None,
    };
    let offers = Offers {
        program,
        size,
        target: &choices.target,
        on_gpu: on_gpu.as_ref(),
        stage_by_stage,
    };
    if let Some(why) = obstacle {
        return offers.of_depths([1], |_| Some(why.clone()));
    }
    if program.update.steering.has_feedback() {
        return offers.of_depths([1], |_| Some("each step waits for a reduction".into()));
    }
    let fits = |&depth: &usize| {
        let seconds = |on_gpu: &OnGpu| on_gpu.seconds(&Fusion::Steps(depth));
        on_gpu.as_ref().is_none_or(|own| !seconds(own).is_empty())
    };

    if let Some(asked) = choices.fuse {
        let by_hand =
            matches!(&choices.target, Target::Gpu { tiles, .. } if !tiles.fused.is_empty());
        let mut depths = (2..=asked).rev();
        let pays = depths.find(|&depth| can_pay(program, size, depth));
        let mut depths = (2..=pays.unwrap_or(1)).rev();
        let depth = depths.find(|depth| by_hand || fits(depth)).unwrap_or(1);
        let why = match depth < pays.unwrap_or(1) {
            true => format!("{asked} steps of this stencil do not fit in a GPU's registers"),
            false => format!("the halo of {asked} steps would be several times the block itself"),
        };
        return offers.of_depths([depth], |_| (depth < asked).then(|| why.clone()));
    }

    let (most, limit) = most_depth(problem, room);
    let (depths, why) = match choices.target {
        Target::Cpu { best_depth, .. } => {
            let best = best_depth(program, size).min(most);
            let is_fair =
                |&depth: &usize| (1..=most).contains(&depth) && can_pay(program, size, depth);
            let near = [best - 1, best + 1, best / 2].into_iter().filter(is_fair);
            let why = "on a CPU, fusing steps would not make this stencil faster";
            (Vec::from_iter([best].into_iter().chain(near)), why)
        }
        Target::Gpu { .. } => {
            let deeper = (2..=most.min(model::MOST_DEPTH)).take_while(fits);
            let depths = Vec::from_iter([1].into_iter().chain(deeper));
            let why = match depths.len() {
                1 => "two steps of this stencil do not fit in a GPU's registers",
                _ => "the overlap of tiles would cost more than fusing steps saves",
            };
            (depths, why)
        }
    };
    let why = if most == 1 { limit } else { why };
    offers.of_depths(depths, |depth| (depth == 1).then(|| why.to_owned()))
}

/// Why no pass can hold more than one stage, if none can.
fn obstacle(problem: &Problem, choices: &Choices) -> Option<String> {
    let (program, grid) = (&program::whole(problem, false), &problem.grid);
    (choices.coupled)
        .then(|| "coupled components exchange at every stage".to_owned())
        .or_else(|| (!problem.iterated.is_empty()).then(|| "a stage is iterated".to_owned()))
        .or_else(|| obstacles::mixed_periodicity(program, grid))
        .or_else(|| obstacles::unwrapped_corner(program, grid, &Vec::from_iter(problem.reads())))
}

struct Offers<'a> {
    program: &'a Program,
    size: [i64; 3],
    target: &'a Target,
    on_gpu: Option<&'a OnGpu<'a>>,
    /// Whether a depth of 1 allows only a pass for each stage.
    stage_by_stage: bool,
}

impl Offers<'_> {
    /// The first is offered even if its kernels spill registers.
    fn of_depths(
        &self,
        depths: impl IntoIterator<Item = usize>,
        why_shallow: impl Fn(usize) -> Option<String>,
    ) -> Vec<Candidate> {
        let mut all: Vec<Candidate> = vec![];
        for fusion in depths.into_iter().flat_map(|depth| self.fusions(depth)) {
            if all.iter().any(|known| known.fusion == fusion) {
                continue;
            }
            let mut seconds = self.on_gpu.map_or(vec![], |own| own.seconds(&fusion));
            if seconds.is_empty() && (self.on_gpu.is_none() || all.is_empty()) {
                seconds.push(0.0);
            }
            all.extend((0..).zip(seconds).map(|(tile_rank, seconds)| Candidate {
                fusion: fusion.clone(),
                tile_rank,
                seconds,
                why_shallow: why_shallow(fusion.depth()),
            }));
        }
        all
    }

    fn fusions(&self, depth: usize) -> Vec<Fusion> {
        if depth > 1 {
            return vec![Fusion::Steps(depth)];
        }
        let mut cuts = vec![vec![1; self.program.stages()]];
        if !self.stage_by_stage {
            let fastest = |on_gpu: &OnGpu| {
                runs::fastest(self.program, |sweep| on_gpu.of_pass(sweep).first().copied())
            };
            cuts.extend(self.on_gpu.map(fastest));
            cuts.push(runs::longest(self.program));
            if let Target::Cpu { best_cut, .. } = self.target {
                let cut = |run| best_cut(self.program, run, self.size);
                cuts.insert(0, runs::cut_by(self.program, cut));
            }
        }
        let fusion = |runs: &Vec<usize>| Fusion::of_runs(self.program, runs);
        cuts.iter().map(fusion).collect()
    }
}

/// The most steps that a pass may take, and why no more if that is 1.
fn most_depth(problem: &Problem, room: Option<u64>) -> (usize, &'static str) {
    let monitors = problem.monitors.as_ref();
    let limits = [
        (room, "the blocks are too thin for a deeper halo"),
        (problem.output.every, "a snapshot follows every step"),
        (
            problem.timing.next_snapshot(0),
            "a snapshot follows every step",
        ),
        (
            problem.output.scalars,
            "the scalars are recorded after every step",
        ),
        (
            (monitors.filter(|_| problem.monitor().is_none())).map(|monitors| monitors.every),
            "the monitors look after every step",
        ),
        (Some(problem.steps()), "the run is no longer than that"),
    ];
    limits
        .into_iter()
        .filter_map(|(most, why)| Some((most?.clamp(1, 64) as usize, why)))
        .min()
        .expect("steps are a limit")
}

/// The candidates of the fastest few fusions, each fusion's together and the fastest first.
pub fn best_few(candidates: Vec<Candidate>) -> Vec<Candidate> {
    let mut fusions = Vec::from_iter(candidates.chunk_by(|a, b| a.fusion == b.fusion));
    fusions.sort_by(|a, b| a[0].seconds.total_cmp(&b[0].seconds));
    fusions.truncate(FUSIONS_TRIED);
    fusions.concat()
}

/// The fastest by the model, which needs no device. So `check` can say what a run will do.
pub fn choose(candidates: Vec<Candidate>) -> Candidate {
    let fastest = (candidates.into_iter()).min_by(|a, b| a.seconds.total_cmp(&b.seconds));
    fastest.expect("a pass for each stage can always run")
}

/// A pass stores its halo and computes most of it, which no saving of traffic makes up for once
/// that dwarfs the block: 64 steps of radius 4 would grow 20^3 nodes to 532^3.
fn can_pay(program: &Program, size: [i64; 3], depth: usize) -> bool {
    let padded = |depth| {
        let reaches = program.cone(program.sweep(depth)).inputs.into_iter();
        let halo = reaches.fold(Reach::default(), Reach::union);
        Region::of_size(size).grow(halo).cells()
    };
    padded(depth) <= padded(1).saturating_mul(MOST_GROWTH).max(NEGLIGIBLE_CELLS)
}

/// How many steps' halos the thinnest neighbour holds, if blocks exchange any. A wider halo works,
/// but multiplies the messages.
fn room(program: &Program, partition: &Partition) -> Option<u64> {
    let reaches = program.cone(program.sweep(1)).inputs;
    let steps = |axis: usize| {
        let radius = reaches.iter().map(|reach| reach.radius()[axis]).max()?;
        let thinnest = partition.widths(axis).min()?;
        (partition.blocks_along(axis) > 1 && radius > 0).then(|| (thinnest / radius) as u64)
    };
    (0..3).filter_map(steps).min()
}
