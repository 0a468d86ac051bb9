//! Runs `gridloom`'s stencils on a CPU, in one of two ways that give the same bits.
//!
//! On x86-64 with AVX2, a loop over a row becomes machine code (`native`). Everywhere, it can be
//! interpreted (`code`) by a machine with one accumulator, several vectors wide, which stays in
//! registers while a list of instructions runs over a short run of cells. Decoding an instruction
//! thus costs little beside its loads.
//!
//! It is a crate of its own so that it is optimised in every profile and seldom rebuilt. The items
//! here are internals of the `gridloom` command, and are hidden for that reason.

#[doc(hidden)]
pub mod code;
#[doc(hidden)]
pub mod isa;
#[doc(hidden)]
pub mod lane;
mod machine;
#[doc(hidden)]
pub mod native;
#[doc(hidden)]
pub mod real;
mod scan;
mod vector;

#[doc(hidden)]
pub use machine::prefetch;
