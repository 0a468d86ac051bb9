//! Holds the fast path to the scalar evaluator, bit for bit.

mod random;
mod rig;

use std::sync::Arc;

use fastrand::Rng;
use gridloom_simd::isa::Isa;
use gridloom_stencil::ir::reduce::{Partial, Reduce};
use gridloom_stencil::ir::{FieldId, Norm};
use gridloom_stencil::program::{Program, Sweep};
use gridloom_stencil::region::{Node, Reach, Region};
use gridloom_stencil::sharing;

use super::fused::Tuning;
use super::{open, open_with, reference};
use crate::device::{BatchResults, Residence, Stream};
use crate::plan::{BoxCopy, Pass};
use rig::{World, noise};

/// Every field on the whole grid.
type State = Vec<Vec<f64>>;
/// A field's first value at a node.
type Start = fn(FieldId, Node) -> f64;

fn world(rng: &mut Rng, program: Program) -> World {
    let size = match program.dimensions {
        1 => [1, 1, rng.i64(3..700)],
        2 => [rng.i64(3..12), 1, rng.i64(3..170)],
        _ => [rng.i64(3..8), rng.i64(3..8), rng.i64(3..40)],
    };
    let mut points = |fields: &[FieldId]| {
        let fields = fields.iter().flat_map(|&field| [field; 6]);
        let mut points: Vec<_> = fields.map(|f| (f, size.map(|n| rng.i64(0..n)))).collect();
        points.sort();
        points
    };
    let (sources, mut probes) = (points(&program.sourced), points(&program.probed));
    probes.dedup();
    World {
        program: Arc::new(program),
        grid: Region::of_size(size),
        sources,
        probes,
    }
}

fn single_stages(program: &Program, steps: usize) -> Vec<Pass> {
    let passes = (0..steps * program.stages()).map(|level| Pass {
        sweep: Sweep {
            first: level % program.stages(),
            levels: 1,
        },
        step: level / program.stages(),
        measured: true,
        reducer: None,
        tile: None,
        is_remainder: false,
    });
    passes.collect()
}

/// The state before each stage and after the last, and what the probes saw.
fn truth(world: &World, steps: usize, start: Start) -> (Vec<State>, BatchResults) {
    let (block, fields) = (world.block(world.grid, 1), 0..world.program.fields.len());
    let device = &mut *reference(block.clone()).unwrap();
    world.start(device, block.layout, steps);
    let initial = |field| world.grid.nodes().map(|node| start(field, node)).collect();
    let mut states: Vec<State> = vec![fields.clone().map(initial).collect()];
    for pass in single_stages(&world.program, steps) {
        for (field, values) in states[states.len() - 1].iter().enumerate() {
            world.write(device, field, block.layout.padded, values);
        }
        device.begin_pass(pass).unwrap();
        device
            .advance(pass, &[world.grid], Stream::Interior)
            .unwrap();
        let read = |field| world.read(device, field, world.grid);
        states.push(fields.clone().map(read).collect());
    }
    let mut results = BatchResults::default();
    device.end_batch(&mut results).unwrap();
    (states, results)
}

fn same(a: f64, b: f64) -> bool {
    a.to_bits() == b.to_bits() || (a.is_nan() && b.is_nan())
}

/// Returns whether the case ended on finite values, and so could have shown a fault.
fn check(seed: u64, start: Start) -> bool {
    let rng = &mut Rng::with_seed(seed);
    let split = rng.u8(..3) == 0;
    let program = random::program(rng, split);
    let depth = if split { 1 } else { rng.usize(1..=4) };
    let (mut world, steps) = (world(rng, program), depth + rng.usize(1..=2));
    let (states, expected) = truth(&world, steps, start);

    let mut passes = single_stages(&world.program, steps);
    if split {
        Arc::make_mut(&mut world.program).rotate(&[]);
    } else {
        let whole_steps = (0..steps).step_by(depth).map(|step| Pass {
            sweep: world.program.sweep(depth.min(steps - step)),
            step,
            measured: true,
            reducer: None,
            tile: None,
            is_remainder: false,
        });
        passes = whole_steps.collect();
    }
    let (program, mut own) = (&*world.program, world.grid);
    for axis in (0..3).filter(|_| rng.u8(..3) == 0).collect::<Vec<_>>() {
        let lo = rng.i64(0..own.hi[axis]);
        own = own.along(axis, lo, rng.i64(lo + 1..=own.hi[axis]));
    }
    let block = world.block(own, depth);
    let tuning = Tuning {
        isa: rng.choice(Isa::available()).unwrap(),
        native: rng.u8(..4) > 0,
        cache_bytes: 1 << rng.u8(8..20),
        least_share: 1,
    };
    let device = &mut *open_with(block.clone(), rng.usize(1..=4), tuning).unwrap();
    let probes = world.start(device, block.layout, steps);
    device.prepare(&passes).unwrap();

    let mut level = 0;
    for pass in passes {
        // Only the cone is given, so a read outside it meets NaN or a stale value.
        let cone = program.cone(pass.sweep).inputs;
        for (field, values) in states[level].iter().enumerate() {
            world.write(device, field, own.grow(cone[field]), values);
        }
        let axis = rng.usize(..3);
        let cut = rng.i64(own.lo[axis]..=own.hi[axis]);
        device.begin_pass(pass).unwrap();
        for (lo, hi) in [(cut, own.hi[axis]), (own.lo[axis], cut)] {
            (device.advance(pass, &[own.along(axis, lo, hi)], Stream::Interior)).unwrap();
        }
        level += pass.sweep.levels;
        for (field, values) in states[level].iter().enumerate() {
            for (node, found) in own.nodes().zip(world.read(device, field, own)) {
                let wanted = values[world.grid.position(node)];
                assert!(
                    same(found, wanted),
                    "seed {seed}: field {field} at {node:?} is {found}, not {wanted}, after {pass:?}"
                );
            }
        }
    }

    let mut results = BatchResults::default();
    device.end_batch(&mut results).unwrap();
    for step in 0..steps {
        for (place, &probe) in probes.iter().enumerate() {
            let (field, node) = world.probes[probe];
            let wanted = states[step * program.stages()][field][world.grid.position(node)];
            let by_reference = expected.samples[step * world.probes.len() + probe];
            let found = results.samples[step * probes.len() + place];
            assert!(
                same(found, wanted) && same(by_reference, wanted),
                "seed {seed}"
            );
        }
        let Some(measure) = program.measure else {
            continue;
        };
        let [old, new] = [step, step + 1].map(|s| &states[s * program.stages()][measure.field]);
        let changes = own.nodes().map(|node| world.grid.position(node));
        let changes = changes.map(|at| program.precision.round(new[at] - old[at]).abs());
        let mut wanted = Partial::EMPTY;
        changes.for_each(|change| match measure.norm {
            Norm::Max => wanted.add(Reduce::Maximum, &[change]),
            Norm::L2 => wanted.add(Reduce::Total, &[change * change]),
        });
        let [found, wanted] = [results.changes[step], wanted].map(|own| own.norm(measure.norm));
        assert!(
            same(found, wanted),
            "seed {seed}: step {step} changed by {found}, not {wanted}"
        );
    }
    states[level]
        .iter()
        .flatten()
        .all(|value| value.is_finite())
}

fn cases() -> u64 {
    std::env::var("GRIDLOOM_TEST_CASES").map_or(200, |cases| cases.parse().unwrap())
}

#[test]
fn random_stencils_match_the_scalar_evaluator_on_any_tiles_threads_and_depth() {
    let finite = (0..cases()).filter(|&seed| check(seed, noise)).count();
    assert!(
        finite as u64 > cases() * 3 / 4,
        "only {finite} stayed finite"
    );
}

#[test]
fn they_match_on_ties_signed_zeros_infinities_and_nan() {
    let start: Start = |field, node| match (noise(field, node) * 16384.0) as i32 % 64 {
        0 => f64::NAN,
        1 => f64::INFINITY,
        -1 => f64::NEG_INFINITY,
        other => [0.0, -0.0, 1.0, -1.0][other.rem_euclid(4) as usize],
    };
    let finite = (0..cases()).filter(|&seed| check(seed, start)).count();
    assert!((finite as u64) < cases() / 2, "{finite} met no such value");
}

#[test]
fn many_of_them_share_values() {
    let shares = |seed: &u64| {
        let program = random::program(&mut Rng::with_seed(*seed), false);
        let (update, fields) = (&program.update, program.fields.len());
        let parts = |stage| sharing::split(stage, &update.profiles, fields).len();
        update.stages.iter().any(|stage| parts(stage) > 1)
    };
    let sharing = (0..200).filter(shares).count();
    assert!(sharing > 50, "only {sharing} do");
}

/// A world of three axes with at least one field.
fn small_world() -> World {
    let programs = (0..).map(|seed| random::program(&mut Rng::with_seed(seed), false));
    let program = programs.into_iter().find(|program| program.dimensions == 3);
    World {
        program: Arc::new(program.unwrap()),
        grid: Region::of_size([3, 4, 37]),
        sources: vec![],
        probes: vec![],
    }
}

#[test]
fn a_pack_buffer_carries_a_mirrored_and_negated_box_to_another_device() {
    let world = small_world();
    let block = world.block(world.grid, 1);
    let (mut from, mut to) = (open(block.clone(), 2).unwrap(), reference(block).unwrap());
    let values: Vec<f64> = (0..world.grid.cells()).map(|at| at as f64).collect();
    world.write(&mut *from, 0, world.grid, &values);
    let copy = BoxCopy {
        field: 0,
        from: Region::of_size([2, 2, 2]),
        to: Region::of_node([0; 3]).grow(Reach::of_offset([-1; 3])),
        mirrored: [true, false, true],
        negate: true,
    };
    let mut buffer = from.pack_buffer(vec![copy], Residence::Host).unwrap();
    from.pack(&mut buffer, Stream::Boundary).unwrap();
    to.unpack(&mut buffer, Stream::Boundary).unwrap();
    assert_eq!(
        world.read(&mut *to, 0, copy.to),
        [-149.0, -148.0, -186.0, -185.0, -1.0, -0.0, -38.0, -37.0]
    );
}

#[test]
fn the_first_value_that_is_not_finite_is_found_among_own_cells_only() {
    let world = small_world();
    let block = world.block(world.grid, 1);
    let device = &mut *open(block, 1).unwrap();
    let mut spoil = |node, value| {
        let bytes = world.program.precision.encode(&[value]);
        device.write(0, Region::of_node(node), &bytes).unwrap();
        device.find_non_finite(0).unwrap()
    };
    assert_eq!(spoil([0, 0, -1], f64::NAN), None);
    assert_eq!(spoil([2, 1, 36], f64::NEG_INFINITY), Some([2, 1, 36]));
    assert_eq!(spoil([1, 3, 20], f64::NAN), Some([1, 3, 20]));
}

#[test]
fn a_pass_deeper_than_the_halo_is_refused() {
    let world = small_world();
    let own = Region::of_node([1, 1, 18]);
    let pass = Pass {
        sweep: world.program.sweep(20),
        step: 0,
        measured: false,
        reducer: None,
        tile: None,
        is_remainder: false,
    };
    let mut device = open(world.block(own, 1), 1).unwrap();
    let error = device.prepare(&[pass]).unwrap_err().to_string();
    assert!(error.contains("the block holds only"), "{error}");
}
