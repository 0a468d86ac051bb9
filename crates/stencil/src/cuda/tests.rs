//! The schedule and the text of kernels. What they compute is tested by running them, in tests/solver.

use super::model::{Card, Estimate, Model, band};
use super::pipeline::Pipeline;
use super::text::{identifier, literal};
use super::{Task, Tile, parts};
use crate::ir::{Binary, Boundary, Formula, Offset, Op, Precision, Stage, Unary, Update};
use crate::program::{Field, Program};
use crate::region::{Reach, Region};

/// `u'` is the sum of `u` at these offsets.
fn sum_of(name: &str, dimensions: usize, offsets: &[Offset]) -> Program {
    let mut ops = vec![Op::Read(0, offsets[0])];
    for &offset in &offsets[1..] {
        let sum = ops.len() - 1;
        ops.extend([Op::Read(0, offset), Op::Binary(Binary::Add, sum, sum + 1)]);
    }
    let outputs = vec![(0, ops.len() - 1)];
    let update = Update {
        steering: Default::default(),
        stages: vec![Stage {
            ops,
            outputs,
            params: vec![],
        }],
        profiles: vec![],
        clocks: vec![],
    };
    let boundaries = [(); 3].map(|()| [(); 2].map(|()| Boundary::Fixed(Formula::constant(0.0))));
    Program::new(
        Precision::F64,
        dimensions,
        vec![Field {
            name: name.into(),
            boundaries,
            extent: None,
        }],
        update,
        vec![],
        vec![],
    )
}

fn star(dimensions: usize, radius: i32) -> Program {
    let along = |&axis: &usize| {
        [-radius, radius].map(|d| std::array::from_fn(|a| if a == axis { d } else { 0 }))
    };
    let offsets: Vec<Offset> = crate::region::storage_axes(dimensions)
        .iter()
        .flat_map(along)
        .collect();
    sum_of("u", dimensions, &offsets)
}

/// The model's choice for so many steps.
fn best(program: &Program, depth: usize, size: [i64; 3], card: Card) -> Option<Estimate> {
    let estimates = Model::new(program, size, card).estimates(program.sweep(depth).into());
    estimates.first().copied()
}

fn pipeline<'a>(program: &'a Program, depth: usize, settings: &str) -> Pipeline<'a> {
    let (task, tile) = (program.sweep(depth).into(), Tile::PLAIN.with(settings));
    Pipeline::new(program, &[], task, tile.unwrap())
}

fn lags(program: &Program, flat: bool) -> Vec<i64> {
    let pipeline = pipeline(program, 3, if flat { "flat=1" } else { "" });
    pipeline.levels.iter().map(|level| level.lag).collect()
}

#[test]
fn each_level_trails_by_the_planes_that_it_reads_ahead() {
    assert_eq!(lags(&star(2, 2), false), [0, 2, 4]);
    assert_eq!(
        lags(&sum_of("u", 2, &[[-1, 0, 0], [0, 0, 1]]), false),
        [0, 0, 0]
    );
}

#[test]
fn another_warps_row_costs_a_turn_except_in_a_flat_tile() {
    assert_eq!(lags(&sum_of("u", 3, &[[1, 1, 0]]), false), [0, 2, 4]);
    assert_eq!(lags(&sum_of("u", 3, &[[0, 1, 0]]), true), [0, 0, 0]);
}

#[test]
fn tiles_overlap_only_on_the_sides_that_are_read() {
    let program = sum_of("u", 2, &[[-1, 0, 0], [0, 0, 2]]);
    assert_eq!(
        pipeline(&program, 3, "ahead=1").overlap(),
        Reach {
            lo: [3, 0, 0],
            hi: [0, 0, 6]
        }
    );
}

#[test]
fn a_flux_is_computed_once_and_as_late_as_its_reader_allows() {
    // sqrt(u[1, 0]) + sqrt(u) + sqrt(u[0, 1] * u[0, 1]) + sqrt(u * u), as the front end spells it out.
    let mut program = sum_of("u", 2, &[[0; 3]]);
    let mut ops = vec![];
    for (offset, squared) in [
        ([1, 0, 0], false),
        ([0; 3], false),
        ([0, 0, 1], true),
        ([0; 3], true),
    ] {
        let read = ops.len();
        ops.push(Op::Read(0, offset));
        ops.extend(squared.then_some(Op::Binary(Binary::Mul, read, read)));
        ops.push(Op::Unary(Unary::Sqrt, ops.len() - 1));
        ops.extend((read > 0).then(|| Op::Binary(Binary::Add, read - 1, ops.len() - 1)));
    }
    program.update.stages[0].outputs = vec![(0, ops.len() - 1)];
    program.update.stages[0].ops = ops;
    let (parts, tile) = (parts::of_stages(&program), Tile::PLAIN.with("shares=1"));
    let pipeline = Pipeline::new(&program, &parts, program.sweep(1).into(), tile.unwrap());
    let is_root = |op: &&Op| matches!(op, Op::Unary(Unary::Sqrt, _));
    let levels = pipeline.levels.iter();
    let levels = levels.map(|level| (level.lag, level.code.ops.iter().filter(is_root).count()));
    assert_eq!(Vec::from_iter(levels), [(0, 1), (1, 1), (1, 0)]);
}

#[test]
fn small_grids_get_flat_tiles_and_large_ones_stream() {
    let flat = |nodes| {
        let best = best(&star(2, 1), 8, [nodes, 1, nodes], Card::H100);
        best.unwrap().tile.flat
    };
    assert!(flat(400) && !flat(10_000));
}

/// The depth at which a step is fastest, and its tile.
fn fastest(program: &Program, size: [i64; 3], card: Card) -> (usize, Tile) {
    let fitting = (1..=12).filter_map(|depth| {
        let best = best(program, depth, size, card).filter(|best| best.fits)?;
        Some((best.seconds / depth as f64, depth, best.tile))
    });
    let (_, depth, tile) = fitting.min_by(|a, b| a.0.total_cmp(&b.0)).unwrap();
    (depth, tile)
}

#[test]
fn a_deeper_pass_is_not_bought_with_a_poor_tile() {
    let program = Program {
        precision: Precision::F32,
        ..star(3, 1)
    };
    let (_, tile) = fastest(&program, [768; 3], Card::H100);
    assert_eq!((tile.cells, tile.warps), (4, 16));
}

#[test]
fn a_card_that_is_slow_in_f64_fuses_fewer_steps() {
    let for_games = Card {
        f64_slowdown: 64.0,
        ..Card::H100
    };
    let depth = |card| fastest(&star(2, 1), [8192, 1, 8192], card).0;
    assert!(depth(for_games) <= 3 && depth(Card::H100) >= 8);
}

#[test]
fn a_pass_of_one_step_takes_as_long_as_the_cards_own_memory() {
    let slower = Card {
        bytes_a_second: Card::H100.bytes_a_second / 4.0,
        ..Card::H100
    };
    let seconds = |card| best(&star(2, 1), 1, [8192, 1, 8192], card).unwrap().seconds;
    assert!((3.5..4.5).contains(&(seconds(slower) / seconds(Card::H100))));
}

#[test]
fn a_wide_stencil_in_three_dimensions_is_not_fused() {
    let depth = |radius| fastest(&star(3, radius), [500; 3], Card::H100).0;
    assert!(depth(1) > 1 && depth(8) == 1);
}

#[test]
fn a_tile_fits_the_shared_memory_of_the_card() {
    let (program, card) = (
        star(3, 1),
        Card {
            multiprocessors: 40,
            shared_bytes: 64 << 10,
            ..Card::H100
        },
    );
    let request = super::Request {
        program: &program,
        task: Task::from(program.sweep(4)),
        tile: best(&program, 4, [500; 3], card).unwrap().tile,
        strides: [512 * 512, 512],
        placements: &[],
        long_axes: false,
    };
    assert!(super::generate(&request).unwrap().shape.shared_bytes <= card.shared_bytes);
}

#[test]
fn rows_go_by_bands_only_if_a_card_cannot_hold_a_plane() {
    let shape = super::Shape {
        tile: Tile::PLAIN,
        stored: [8, 128],
        warm_up: 0,
        closing: 0,
        shared_bytes: 0,
    };
    let band = |size, resident| band(&shape, &Region::of_size(size), resident, Card::H100);
    assert_eq!(band([512; 3], 2), 64);
    assert_eq!(band([512; 3], 1), 22);
    assert_eq!(band([9, 20, 100_000], 1), 1);
}

#[test]
fn a_name_cannot_become_code() {
    for (name, expected) in [
        ("T", "t_0"),
        ("int", "int_0"),
        ("9;}/*é\n#x", "x_0"),
        ("ρ", "field_0"),
    ] {
        assert_eq!(identifier(&sum_of(name, 1, &[[0; 3]]), 0), expected);
    }
}

#[test]
fn literals_are_exact_and_of_the_problems_precision() {
    assert_eq!(literal(Precision::F32, 0.1), "0.1f");
    assert_eq!(literal(Precision::F32, 2.0), "2.0f");
    assert_eq!(literal(Precision::F64, -0.0), "-0.0");
    assert_eq!(literal(Precision::F64, 5e-324), "5e-324");
    assert_eq!(
        literal(Precision::F32, 1e300),
        "(real)__longlong_as_double(0x7ff0000000000000ull)"
    );
}
