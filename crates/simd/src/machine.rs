//! The interpreter. All of it is inlined into a caller that enables the instruction set.

use std::mem::MaybeUninit;
use std::slice;

use gridloom_math::Float;

use crate::code::{Function, Instruction, Operand};
use crate::lane::Lane;
use crate::vector::Vector;

const CACHE_LINE: usize = 64;

/// Runs `code` over rows, `WIDTH` vectors at a time and then fewer.
///
/// # Safety
/// As for `Real::run`, on a processor that has `V`.
#[inline(always)]
pub(crate) unsafe fn run<V: Vector, const WIDTH: usize>(
    code: &[Instruction],
    operands: &[Operand<V::Lane>],
    rows: usize,
    columns: usize,
) {
    for row in 0..rows {
        let mut column = 0;
        while column < columns {
            let left = columns - column;
            let operands = Cursor {
                next: operands.as_ptr(),
                row,
                column,
            };
            // SAFETY: each of the vectors holds at least one cell of the row.
            column += unsafe {
                match left.div_ceil(V::LANES) {
                    vectors if vectors >= WIDTH => run_once::<V, WIDTH>(code, operands, left),
                    4.. => run_once::<V, 4>(code, operands, left),
                    2.. => run_once::<V, 2>(code, operands, left),
                    _ => run_once::<V, 1>(code, operands, left),
                }
            };
        }
    }
}

/// The operands that are still to be taken at one place in a row.
struct Cursor<T> {
    next: *const Operand<T>,
    row: usize,
    column: usize,
}

impl<T> Cursor<T> {
    /// # Safety
    /// An operand must be left.
    #[inline(always)]
    unsafe fn take(&mut self) -> *mut T {
        // SAFETY: the caller's promise.
        let operand = unsafe { &*self.next };
        self.next = self.next.wrapping_add(1);
        let cell = self.row * operand.row_stride + (self.column & operand.column_mask);
        operand.start.wrapping_add(cell)
    }
}

/// Runs `code` on `N` vectors, of which only the last may reach past the `left` cells that remain
/// of the row. Gives the number of cells that they hold.
#[inline(always)]
unsafe fn run_once<V: Vector, const N: usize>(
    code: &[Instruction],
    mut operands: Cursor<V::Lane>,
    left: usize,
) -> usize {
    // `each!(a = f(a, p), p)` takes the operand `p` and sets every vector of `a`.
    macro_rules! each {
        ($target:ident = $value:expr $(, $row:ident)*) => {{
            $(let $row = operands.take().cast::<V>();)*
            for (_index, $target) in $target.iter_mut().enumerate() {
                $(let $row = $row.add(_index).read_unaligned();)*
                *$target = $value;
            }
        }};
    }
    // `with!(s, ...)` first takes the scalar `s`.
    macro_rules! with {
        ($scalar:ident, $body:expr) => {{
            let $scalar = V::splat(*operands.take());
            $body
        }};
    }

    // SAFETY: the caller of `run` answers for the instruction set, and for the operands' number
    // and extent.
    unsafe {
        let mut a = [V::splat(false.into()); N];
        for &instruction in code {
            match instruction {
                Instruction::Load => each!(a = p, p),
                Instruction::Splat => with!(s, each!(a = s)),
                Instruction::Store if left < N * V::LANES => store_part(a, operands.take(), left),
                Instruction::Store | Instruction::Keep => {
                    let to = operands.take().cast::<V>();
                    for (index, &vector) in a.iter().enumerate() {
                        to.add(index).write_unaligned(vector);
                    }
                }
                Instruction::Add(terms) => {
                    for _ in 0..terms {
                        each!(a = a.add(p), p);
                    }
                }
                Instruction::AddScalar => with!(s, each!(a = a.add(s))),
                Instruction::Subtract => each!(a = a.sub(p), p),
                Instruction::SubtractScalar => with!(s, each!(a = a.sub(s))),
                Instruction::SubtractFrom => each!(a = p.sub(*a), p),
                Instruction::Multiply => each!(a = a.mul(p), p),
                Instruction::Scale => with!(s, each!(a = a.mul(s))),
                Instruction::Square => each!(a = a.mul(*a)),
                Instruction::Divide => each!(a = a.div(p), p),
                Instruction::DivideByScalar => with!(s, each!(a = a.div(s))),
                Instruction::DivideInto => each!(a = p.div(*a), p),
                Instruction::Negate => each!(a = a.neg()),
                Instruction::ScaleAdd => with!(s, each!(a = a.mul_add(s, p), p)),
                Instruction::MultiplyAdd => each!(a = a.mul_add(p, q), p, q),
                Instruction::AddProduct => each!(a = p.mul_add(q, *a), p, q),
                Instruction::AddScaledSum(terms) => with!(s, {
                    let mut sum = a;
                    each!(sum = p, p);
                    for _ in 1..terms {
                        each!(sum = sum.add(p), p);
                    }
                    for index in 0..N {
                        a[index] = s.mul_add(sum[index], a[index]);
                    }
                }),
                Instruction::AddScaledDifference => {
                    with!(s, each!(a = s.mul_add(p.sub(q), *a), p, q));
                }
                Instruction::Prefetch => {
                    let start = operands.take().cast::<u8>();
                    for line in 0..size_of::<[V; N]>().div_ceil(CACHE_LINE) {
                        prefetch(start.wrapping_add(line * CACHE_LINE));
                    }
                }
                Instruction::Apply(function) => a = apply::<V, N>(function, &mut operands),
            }
        }
    }
    N * V::LANES
}

/// Asks for a line in the second-level cache, where the instruction set has a stable way to.
#[inline(always)]
pub fn prefetch(_address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has it, and it never faults.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T1>(_address.cast());
    }
}

/// Stores the first `cells` lanes, which end within the last vector.
#[inline(always)]
unsafe fn store_part<V: Vector, const N: usize>(vectors: [V; N], to: *mut V::Lane, cells: usize) {
    let last = vectors[N - 1];
    let lanes = (&raw const last).cast::<V::Lane>();
    // SAFETY: `to` has room for `cells`. The writes are volatile so that they do not become a call
    // of memcpy, for which the accumulator would have to leave its registers.
    unsafe {
        for (index, &vector) in vectors[..N - 1].iter().enumerate() {
            to.cast::<V>().add(index).write_unaligned(vector);
        }
        for (lane, cell) in ((N - 1) * V::LANES..cells).enumerate() {
            to.add(cell).write_volatile(*lanes.add(lane));
        }
    }
}

/// Goes lane by lane from memory to memory, which the compiler vectorises where it can.
#[inline(always)]
unsafe fn apply<V: Vector, const N: usize>(
    function: Function,
    operands: &mut Cursor<V::Lane>,
) -> [V; N] {
    let mut result = MaybeUninit::<[V; N]>::uninit();
    let lanes = result.as_mut_ptr().cast::<V::Lane>();
    macro_rules! each {
        ($value:expr $(, $row:ident)*) => {{
            $(let $row = operands.take().cast::<V>();)*
            for index in 0..N {
                // Copies, which the compiler can see do not overlap the result.
                $(let $row = $row.add(index).read_unaligned();)*
                for lane in 0..V::LANES {
                    $(let $row = *(&raw const $row).cast::<V::Lane>().add(lane);)*
                    lanes.add(index * V::LANES + lane).write($value);
                }
            }
        }};
    }
    let zero = V::Lane::from(false);
    // SAFETY: as in `run_once`. Every arm sets every lane of the result.
    unsafe {
        let mut call = |function: fn(f64, f64) -> f64, arguments: usize| {
            let p = operands.take();
            let q = if arguments == 2 { operands.take() } else { p };
            call_each(function, p, q, lanes, N * V::LANES);
        };
        match function {
            Function::Floor => call(|p, _| libm::floor(p), 1),
            Function::Round => call(|p, _| libm::round(p), 1),
            Function::Remainder => call(libm::fmod, 2),
            Function::Hash => call(hash, 2),
            Function::Math(function) => {
                let (cells, p) = (N * V::LANES, operands.take());
                let q = if function.arguments() == 2 {
                    operands.take()
                } else {
                    p
                };
                let [p, q] = [p, q].map(|row| slice::from_raw_parts(row, cells));
                lanes.write_bytes(0, cells);
                Float::apply(function, p, q, slice::from_raw_parts_mut(lanes, cells));
            }
            Function::Abs => each!(p.abs(), p),
            Function::Sqrt => each!(p.sqrt(), p),
            Function::Larger => each!(if (p < q) | q.is_nan() { q } else { p }, p, q),
            Function::Smaller => each!(if (q < p) | q.is_nan() { q } else { p }, p, q),
            Function::Less => each!((p < q).into(), p, q),
            Function::LessEqual => each!((p <= q).into(), p, q),
            Function::Equal => each!((p == q).into(), p, q),
            Function::NotEqual => each!((p != q).into(), p, q),
            Function::And => each!(((p != zero) & (q != zero)).into(), p, q),
            Function::Or => each!(((p != zero) | (q != zero)).into(), p, q),
            Function::Select => each!(if p != zero { q } else { r }, p, q, r),
        }
        result.assume_init()
    }
}

fn hash(p: f64, q: f64) -> f64 {
    let mixed = [p, q].into_iter().fold(0u64, |state, whole| {
        let z = (state ^ whole as i64 as u64).wrapping_add(0x9e37_79b9_7f4a_7c15);
        let z = (z ^ z >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let z = (z ^ z >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        z ^ z >> 31
    });
    f64::from((mixed >> 40) as u32) / f64::from(1 << 24)
}

/// Not inlined, since a loop of calls gains nothing from being unrolled for every width.
#[inline(never)]
unsafe fn call_each<T: Lane>(
    function: fn(f64, f64) -> f64,
    p: *const T,
    q: *const T,
    to: *mut T,
    cells: usize,
) {
    for cell in 0..cells {
        // SAFETY: all three hold `cells` values.
        unsafe {
            let value = function((*p.add(cell)).into(), (*q.add(cell)).into());
            to.add(cell).write(T::nearest(value));
        }
    }
}
