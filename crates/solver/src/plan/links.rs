//! What measured links between ranks add to a step, and the split and depth that follow from that.

use gridloom_stencil::program::Program;
use gridloom_stencil::region::{Reach, Region};
use serde::{Deserialize, Serialize};

use super::candidates::{self, Candidate};
use super::{Choices, Fusion, Partition, partition, program};
use crate::problem::Problem;

/// The part of a pass that is its interior, and so hides its messages.
const INTERIOR: f64 = 0.75;
/// A plan must take less than this part of the time of the one that `check` shows, to replace it.
/// So the noise of a trial seldom changes which kernels a run compiles.
const MARGIN: f64 = 0.9;
/// Of a GPU's memory, for a step that the model has not priced.
const BYTES_A_SECOND: f64 = 2.8e12;

/// The cost of a message between two GPUs.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Link {
    /// In seconds.
    pub latency: f64,
    /// In bytes a second, each way.
    pub bandwidth: f64,
}

impl Link {
    pub fn seconds(self, bytes: f64) -> f64 {
        self.latency + bytes / self.bandwidth
    }

    /// The worse of each figure.
    pub fn slower(self, other: Self) -> Self {
        Self {
            latency: self.latency.max(other.latency),
            bandwidth: self.bandwidth.min(other.bandwidth),
        }
    }
}

/// The links of a job, whose hosts each have a run of consecutive ranks.
#[derive(Clone, Copy, Debug)]
pub struct Links {
    pub within: Link,
    pub between: Link,
    pub ranks_a_host: usize,
}

impl Links {
    /// The usual `partition` and its `candidates`, or others that suit these links better, with
    /// the time that each would wait for them.
    pub fn weigh(
        &self,
        problem: &Problem,
        choices: &Choices,
        radius: [i64; 3],
        mut partition: Partition,
        mut candidates: Vec<Candidate>,
    ) -> (Partition, Vec<Candidate>) {
        let (program, size) = (&program::whole(problem, false), partition.size);
        let hidden = if choices.overlap { INTERIOR } else { 0.0 };
        let step = |fusion: &Fusion, split, compute: f64| {
            let wire = self.wire(program, fusion, size, split) / fusion.depth() as f64;
            compute + (wire - hidden * compute).max(0.0)
        };

        let usual = candidates::choose(candidates.clone());
        if choices.split.is_none() {
            let bytes = program.least_bytes(problem.fields.len());
            let bytes = Region::of_size(partition.largest()).cells() as f64 * bytes as f64;
            let compute = Some(usual.seconds).filter(|&seconds| seconds > 0.0);
            let compute = compute.unwrap_or(bytes / BYTES_A_SECOND);
            let effort = |split| partition::effort(size, split, radius);
            let seconds = |&split: &[usize; 3]| {
                let compute = compute * effort(split) / effort(partition.ranks);
                step(&usual.fusion, split, compute)
            };
            let splits = partition::splits(size, choices.ranks);
            let best = splits.min_by(|a, b| seconds(a).total_cmp(&seconds(b)));
            let best = best.filter(|best| seconds(best) < MARGIN * seconds(&partition.ranks));
            // Its blocks may be too thin for a rank's devices.
            if let Some(Ok(better)) = best.map(|best| Partition::new(size, best, &choices.shares)) {
                partition = better;
                candidates = candidates::candidates(problem, &partition, choices);
            }
        }
        for candidate in &mut candidates {
            let favour = if candidate.fusion == usual.fusion {
                MARGIN
            } else {
                1.0
            };
            candidate.seconds =
                favour * step(&candidate.fusion, partition.ranks, candidate.seconds);
        }
        (partition, candidates)
    }

    /// The seconds that the messages of a round of passes take, for the rank that is worst placed.
    fn wire(&self, program: &Program, fusion: &Fusion, size: [i64; 3], split: [usize; 3]) -> f64 {
        let sweeps = fusion.sweeps(program, fusion.depth());
        let cones = Vec::from_iter(sweeps.iter().map(|&sweep| program.cone(sweep)));
        let radius = |field: usize| {
            let reaches = cones.iter().map(|cone| cone.inputs[field]);
            reaches.fold(Reach::default(), Reach::union).radius()
        };
        let block = [0, 1, 2].map(|axis| (size[axis] as f64 / split[axis] as f64).ceil());
        let cells: f64 = block.iter().product();
        let exchange = |&sweep| {
            let written = program.stored(sweep);
            let (mut latency, mut seconds) = (0.0, 0.0);
            for (axis, width) in block.iter().enumerate() {
                let planes: i64 = written.iter().map(|&field| radius(field)[axis]).sum();
                let bytes = planes as f64 * cells / width * program.precision.bytes() as f64;
                for link in self.along(split, axis).filter(|_| planes > 0) {
                    latency = link.latency.max(latency);
                    seconds += bytes / link.bandwidth;
                }
            }
            latency + seconds
        };
        sweeps.iter().map(exchange).sum()
    }

    /// The links to a rank's neighbours along an axis. With 8 ranks a host, 4x2x4 has two links
    /// between hosts along x and none along y or z.
    fn along(&self, split: [usize; 3], axis: usize) -> impl Iterator<Item = Link> {
        let stride: usize = split[axis + 1..].iter().product();
        let neighbours = (split[axis] - 1).min(2);
        let ranks: usize = split.iter().product();
        let is_inside =
            ranks <= self.ranks_a_host || self.ranks_a_host.is_multiple_of(stride * split[axis]);
        let away = match is_inside {
            true => 0,
            false if 2 * stride <= self.ranks_a_host => 1,
            false => 2,
        };
        (0..neighbours).map(move |each| {
            if each < away {
                self.between
            } else {
                self.within
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use gridloom_stencil::cuda::model::Card;

    use super::*;
    use crate::plan::{Decision, Target};
    use crate::problem::{ProblemBuilder, built_in};

    const NVLINK: Link = Link {
        latency: 10e-6,
        bandwidth: 300e9,
    };

    /// The split and the depth, on hosts with 8 GPUs.
    fn plan(name: &str, size: &[i64], ranks: usize, between: Option<Link>) -> ([usize; 3], usize) {
        let builder = ProblemBuilder::from_yaml(name, built_in(name).unwrap());
        let problem = builder.with("grid.size", size).build().unwrap();
        let choices = Choices {
            ranks,
            first_rank: 0,
            split: None,
            fuse: None,
            shares: vec![1.0],
            target: Target::Gpu {
                card: Card::H100,
                tiles: Default::default(),
            },
            coupled: false,
            overlap: true,
            twin_halo: None,
            links: between.map(|between| Links {
                within: NVLINK,
                between,
                ranks_a_host: 8,
            }),
        };
        let decision = Decision::new(&problem, &choices).unwrap();
        (decision.partition.ranks, decision.fusion.depth())
    }

    #[test]
    fn fast_links_leave_the_plan_as_check_shows_it() {
        for ranks in [2, 8, 64] {
            let plan = |between| plan("jacobi3d", &[1536; 3], ranks, between);
            assert_eq!(plan(Some(NVLINK)), plan(None));
        }
    }

    #[test]
    fn a_narrow_network_gets_the_split_that_sends_least_over_it() {
        let narrow = Link {
            latency: 30e-6,
            bandwidth: 1e9,
        };
        let plan = |between| plan("jacobi3d", &[1536; 3], 32, between).0;
        let hosts = Links {
            within: NVLINK,
            between: narrow,
            ranks_a_host: 8,
        };
        let faces_away = |split: [usize; 3]| -> usize {
            let is_away = |link: &Link| link.bandwidth == narrow.bandwidth;
            let away = |axis| hosts.along(split, axis).filter(is_away).count() * split[axis];
            (0..3).map(away).sum()
        };
        assert!(faces_away(plan(Some(narrow))) < faces_away(plan(None)));
    }

    #[test]
    fn a_long_latency_gets_a_deeper_pass() {
        let distant = Link {
            latency: 2e-3,
            bandwidth: 50e9,
        };
        let depth = |between| plan("jacobi2d", &[32768; 2], 16, between).1;
        assert!(depth(Some(distant)) > depth(None));
    }
}
