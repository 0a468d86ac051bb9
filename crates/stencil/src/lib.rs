//! The stencil compiler of `gridloom`. `front` turns text into a graph of values, `passes` lower
//! that to the `ir`, and `cuda` writes kernels for it.
//!
//! It is pure: no I/O, MPI or GPU. It exists to serve the `gridloom` command, whose flags and
//! files are the stable interface; the items here are its internals and are hidden for that reason.

#[doc(hidden)]
pub mod cuda;
#[doc(hidden)]
pub mod front;
#[doc(hidden)]
pub mod ghosts;
#[doc(hidden)]
pub mod ir;
mod liveness;
mod merging;
mod passes;
#[doc(hidden)]
pub mod program;
#[doc(hidden)]
pub mod region;
#[doc(hidden)]
pub mod sharing;
