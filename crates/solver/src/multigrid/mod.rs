//! Linear solves: Krylov methods, preconditioned by multigrid.
//!
//! The problem's own stages give the terms of the matrix and the true residual, in its precision.
//! All else is in f32 and only proposes corrections, so no rounding here limits a result.
//!
//! | File | Job |
//! |---|---|
//! | `levels` | The grids and their blocks. Pure |
//! | `routes` | The boxes that blocks send each other. Pure |
//! | `level` | A level's arrays on this rank |
//! | `machine` | Tasks, sums and messages over all blocks |
//! | `terms` | The finest matrix, from the stencil |
//! | `survey` | What that turns out to be, with `medium` its jumps and `skew` how far it is from symmetric |
//! | `hierarchy` | The matrices of all levels |
//! | `remedies` | When to give those up for others |
//! | `pockets` | Regions whose error no residual shows |
//! | `aggregates` | Coarse levels that follow the matrix and not the grid |
//! | `looseness` | How well the next level can stand for a level |
//! | `interpolation` | From a level to the next and back, where pairs cannot be joined |
//! | `influence` | The factors of residuals on their way down, for a skewed matrix |
//! | `smoother` | The steps that each level takes, and which levels are repeated |
//! | `stability` | Those steps, for a skewed matrix |
//! | `cycle` | The V-cycle, with two passes on some levels |
//! | `system` | What the parts of one solve share |
//! | `conjugate` | A `round` of conjugate gradients, and `fall` when to restart |
//! | `stabilized` | One of BiCGSTAB |
//! | `pace` | Whether a solve is too slow. Pure |
//! | `right_side` | Its size, and whether it can be met |
//! | `scaling` | Back from a balanced system to the one that was written |
//! | `target` | How small the residual must be. Pure |
//! | `runaway` | Whether a level has grown without bound |
//! | `doubt` | Whether a field that meets that may yet be wrong, and `confirmation` whether it is, from a `second_guess` |
//! | `iteration` | When to stop, with `progress` whether it stalls, and `finish` how at a floor |
//! | `solver` | All that in order |
//! | `failure` | What went wrong, with the likely `cause` from its `symptoms` |
//!
//! Every value is a function of the whole grid, and every sum free of its order. So devices, ranks
//! and the split change no bit.

mod aggregates;
mod cause;
mod confirmation;
mod conjugate;
mod cycle;
mod doubt;
mod failure;
mod fall;
mod finish;
mod hierarchy;
mod influence;
mod interpolation;
mod iteration;
mod level;
mod levels;
mod looseness;
mod machine;
mod medium;
mod pace;
mod pockets;
mod progress;
mod remedies;
mod right_side;
mod round;
mod routes;
mod runaway;
mod scaling;
mod second_guess;
mod skew;
mod smoother;
mod solver;
mod stability;
mod stabilized;
mod survey;
mod symptoms;
mod system;
mod target;
mod terms;

pub use machine::Stages;
pub use solver::Solver;
