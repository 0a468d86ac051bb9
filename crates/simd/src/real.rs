//! The two precisions.

use crate::code::{Instruction, Operand};
use crate::isa::{self, Isa};
use crate::lane::Lane;

/// `f32` or `f64`. The machine is entered through this trait, and not through a generic function,
/// so that it is compiled in this crate and not in its caller.
pub trait Real: Lane {
    /// Runs `code` at each cell of `rows` rows of `columns` cells.
    ///
    /// # Safety
    /// The operands must be those that `code` takes. Each must be valid for all those cells, and a
    /// row that is read must be readable for [`crate::code::VECTOR_BYTES`] from its last cell. No
    /// other thread may use the cells that are written.
    unsafe fn run(
        isa: Isa,
        code: &[Instruction],
        operands: &[Operand<Self>],
        rows: usize,
        columns: usize,
    );

    /// The largest absolute difference, or NaN if any is.
    fn largest_change(isa: Isa, new: &[Self], old: &[Self]) -> f64;

    /// Puts the squares in f64 of the differences in `room`. With `in_octets`, it puts the sum of each
    /// eight, in order.
    fn squares<'a>(
        isa: Isa,
        new: &[Self],
        old: &[Self],
        in_octets: bool,
        room: &'a mut [f64],
    ) -> &'a [f64];

    /// The place of the first value that is NaN or infinite.
    fn first_non_finite(isa: Isa, values: &[Self]) -> Option<usize>;
}

/// Multiplies up to 2^20 terms by `scale`, which must bring all from 0 to below 2^32. Gives the sums of
/// their whole parts, and of each 32 of the 96 bits that follow.
#[inline(never)]
pub fn slices(isa: Isa, terms: &[f64], scale: f64) -> [f64; 4] {
    isa.enable(
        #[inline(always)]
        || crate::scan::slices(terms, scale),
    )
}

macro_rules! real {
    ($real:ty) => {
        impl Real for $real {
            #[inline(never)]
            unsafe fn run(
                isa: Isa,
                code: &[Instruction],
                operands: &[Operand<Self>],
                rows: usize,
                columns: usize,
            ) {
                // SAFETY: the caller's promise is the same.
                unsafe { isa::run(isa, code, operands, rows, columns) }
            }

            #[inline(never)]
            fn largest_change(isa: Isa, new: &[Self], old: &[Self]) -> f64 {
                isa.enable(
                    #[inline(always)]
                    || crate::scan::largest_change(new, old),
                )
            }

            #[inline(never)]
            fn squares<'a>(
                isa: Isa,
                new: &[Self],
                old: &[Self],
                in_octets: bool,
                room: &'a mut [f64],
            ) -> &'a [f64] {
                isa.enable(
                    #[inline(always)]
                    || match in_octets {
                        true => crate::scan::squares::<_, 8>(new, old, room),
                        false => crate::scan::squares::<_, 1>(new, old, room),
                    },
                )
            }

            #[inline(never)]
            fn first_non_finite(isa: Isa, values: &[Self]) -> Option<usize> {
                isa.enable(
                    #[inline(always)]
                    || crate::scan::first_non_finite(values),
                )
            }
        }
    };
}

real!(f32);
real!(f64);
