//! The problems that `gridloom bench` times: built-ins with other sizes and data that is not zero, and
//! the files of `schemes/`, which are written as a user would write them.

use anyhow::Result;
use gridloom_solver::{Problem, ProblemBuilder, built_in};
use serde_json::json;

/// The grid's size and the steps to take.
#[derive(Clone, Copy)]
pub struct Scale(pub &'static [i64], pub u64);

#[derive(Clone, Copy)]
pub struct Case {
    pub name: &'static str,
    origin: Origin,
    pub on_gpu: Scale,
    pub on_cpu: Scale,
}

#[derive(Clone, Copy)]
enum Origin {
    BuiltIn {
        name: &'static str,
        precision: &'static str,
        sets: &'static [&'static str],
    },
    /// The text of a file whose param `n` is the size along each axis.
    Scheme(&'static str),
    Shot,
}

const PLANE: &str = "fields.u.init=1 + sin(0.37 * i) * cos(0.23 * j)";
const SPACE: &str = "fields.u.init=1 + sin(0.37 * i) * cos(0.23 * j) * sin(0.31 * k)";
const PERIODIC: &str = "fields.u.boundary={all: periodic}";
const BOX: &str = "update=u' = 0.25 * u + 0.125 * (u[0, -1] + u[0, 1] + u[-1, 0] + u[1, 0]) \
                   + 0.0625 * (u[-1, -1] + u[-1, 1] + u[1, -1] + u[1, 1])";

/// Each step solves from a guess of 0.
const AFRESH: &str = "update=[\"p' = 0\", {solve: outflow = heat, for: p}]";

const fn case(
    name: &'static str,
    built_in: &'static str,
    precision: &'static str,
    sets: &'static [&'static str],
    scales: [Scale; 2],
) -> Case {
    Case {
        name,
        origin: Origin::BuiltIn {
            name: built_in,
            precision,
            sets,
        },
        on_gpu: scales[0],
        on_cpu: scales[1],
    }
}

macro_rules! scheme {
    ($file:literal, $precision:literal, $scales:expr) => {
        Case {
            name: concat!($file, " ", $precision),
            origin: Origin::Scheme(include_str!(concat!("../../schemes/", $file, ".yaml"))),
            on_gpu: $scales[0],
            on_cpu: $scales[1],
        }
    };
}

/// The scheme of the same name, written with `dt(u) =` and an integrator.
macro_rules! as_rates {
    ($file:literal, $precision:literal, $scales:expr) => {
        Case {
            name: concat!($file, " ", $precision, ", as rates"),
            origin: Origin::Scheme(include_str!(concat!(
                "../../schemes/rates/",
                $file,
                ".yaml"
            ))),
            on_gpu: $scales[0],
            on_cpu: $scales[1],
        }
    };
}

const LARGE: [Scale; 2] = [Scale(&[16384; 2], 840), Scale(&[8192; 2], 48)];
const ODD: [Scale; 2] = [Scale(&[16381; 2], 840), Scale(&[8191; 2], 48)];
const MEDIUM: [Scale; 2] = [Scale(&[8192; 2], 840), Scale(&[4096; 2], 48)];
const SMALL: [Scale; 2] = [Scale(&[512; 2], 100_000), Scale(&[512; 2], 5000)];
const CUBE: [Scale; 2] = [Scale(&[768; 3], 240), Scale(&[256; 3], 48)];
const GAS: [Scale; 2] = [Scale(&[8192; 2], 40), Scale(&[1024; 2], 10)];
const SHEET: [Scale; 2] = [Scale(&[8192; 2], 120), Scale(&[2048; 2], 24)];
const SOLID: [Scale; 2] = [Scale(&[512; 3], 60), Scale(&[192; 3], 12)];
const FLOW: [Scale; 2] = [Scale(&[256; 3], 240), Scale(&[128; 3], 24)];
const SYSTEM: [Scale; 2] = [Scale(&[511; 3], 10), Scale(&[128; 3], 4)];
const ROUND: [Scale; 2] = [Scale(&[500; 3], 10), Scale(&[125; 3], 4)];

pub const CASES: &[Case] = &[
    case("jacobi2d f64", "jacobi2d", "f64", &[PLANE], LARGE),
    case("jacobi2d f32", "jacobi2d", "f32", &[PLANE], LARGE),
    case(
        "jacobi2d f32, l2 every step",
        "jacobi2d",
        "f32",
        &[PLANE, "monitor={field: u, norm: l2, every: 1}"],
        LARGE,
    ),
    case("jacobi2d f64, odd size", "jacobi2d", "f64", &[PLANE], ODD),
    case("jacobi2d f64, small", "jacobi2d", "f64", &[PLANE], SMALL),
    case("jacobi3d f64", "jacobi3d", "f64", &[SPACE], CUBE),
    case("jacobi3d f32", "jacobi3d", "f32", &[SPACE], CUBE),
    case("wave3d f32, order 8", "wave3d", "f32", &[SPACE], CUBE),
    case(
        "gray-scott f64",
        "gray-scott",
        "f64",
        &["fields.v.init=0.1 + 0.05 * sin(0.37 * i) * cos(0.23 * j)"],
        MEDIUM,
    ),
    case("9-point box f64", "jacobi2d", "f64", &[PLANE, BOX], MEDIUM),
    case(
        "heat2d f64, conductivity",
        "heat2d",
        "f64",
        &[PLANE],
        MEDIUM,
    ),
    case(
        "radius 2 f64",
        "jacobi2d",
        "f64",
        &[PLANE, "update=u' = u + 0.1 * laplace(u, 4)"],
        MEDIUM,
    ),
    case(
        "cavity3d f32",
        "cavity3d",
        "f32",
        &[
            "fields.f.init=0.001 * sin(0.37 * i) * cos(0.23 * j) * sin(0.31 * k)",
            "params.re=20",
        ],
        FLOW,
    ),
    case(
        "euler2d f64, fixed step",
        "euler2d",
        "f64",
        &["time=", "scalars.dt=", "params.dt=0.1 * hx"],
        GAS,
    ),
    case(
        "euler2d f64, adaptive step",
        "euler2d",
        "f64",
        &["time="],
        GAS,
    ),
    case("poisson3d f64", "poisson3d", "f64", &[AFRESH], SYSTEM),
    case(
        "poisson3d f64, other size",
        "poisson3d",
        "f64",
        &[AFRESH],
        ROUND,
    ),
    case(
        "poisson3d f64, jumps of 1000",
        "poisson3d",
        "f64",
        &[AFRESH, "params.contrast=1000"],
        SYSTEM,
    ),
    scheme!("euler2d_kh", "f64", GAS),
    as_rates!("euler2d_kh", "f64", GAS),
    scheme!("burgers2d_rk3", "f64", SHEET),
    as_rates!("burgers2d_rk3", "f64", SHEET),
    scheme!("burgers2d_rk3_onestage", "f64", SHEET),
    scheme!("cahn_hilliard2d", "f64", SHEET),
    as_rates!("cahn_hilliard2d", "f64", SHEET),
    scheme!("heat3d_rk4", "f32", SOLID),
    as_rates!("heat3d_rk4", "f32", SOLID),
    scheme!("elastic2d", "f32", SHEET),
    as_rates!("elastic2d", "f32", SHEET),
    scheme!("elastic3d", "f32", SOLID),
    as_rates!("elastic3d", "f32", SOLID),
    scheme!("maxwell3d", "f32", SOLID),
    as_rates!("maxwell3d", "f32", SOLID),
    scheme!("maxwell3d_cpml", "f32", SOLID),
    as_rates!("maxwell3d_cpml", "f32", SOLID),
];

/// A shot with its absorbing edges, source and receivers, and the case that has none of them.
pub const SHOT: (Case, &str) = (
    Case {
        name: "shot3d f32, order 8",
        origin: Origin::Shot,
        on_gpu: CUBE[0],
        on_cpu: CUBE[1],
    },
    "wave3d f32, order 8",
);

/// Blocks that are their own neighbours on every side, each with the case that has walls instead.
pub const EXCHANGES: &[(Case, &str)] = &[
    (
        case(
            "exchange, jacobi2d f64",
            "jacobi2d",
            "f64",
            &[PLANE, PERIODIC],
            LARGE,
        ),
        "jacobi2d f64",
    ),
    (
        case(
            "exchange, jacobi3d f64",
            "jacobi3d",
            "f64",
            &[SPACE, PERIODIC],
            CUBE,
        ),
        "jacobi3d f64",
    ),
];

impl Case {
    pub fn problem(&self, Scale(size, steps): Scale) -> Result<Problem> {
        let builder = match self.origin {
            Origin::BuiltIn {
                name,
                precision,
                sets,
            } => ProblemBuilder::from_yaml(name, built_in(name)?)
                .with("precision", precision)
                .overridden(sets),
            Origin::Scheme(text) => {
                ProblemBuilder::from_yaml("scheme", text).with("params.n", size[0])
            }
            Origin::Shot => return gridloom_seismic::bench_problem(size.try_into()?, steps),
        };
        builder
            .with("grid.size", size)
            .with("steps", steps)
            .with("output", json!({"fields": []}))
            .build()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_row_is_a_problem_at_both_of_its_scales() {
        let exchanges = EXCHANGES.iter().map(|(case, _)| case);
        for case in CASES.iter().chain(exchanges) {
            for scale in [case.on_gpu, case.on_cpu] {
                let problem = case.problem(scale).expect(case.name);
                assert_eq!((&problem.shape()[..], problem.steps()), (scale.0, scale.1));
            }
        }
    }
}
