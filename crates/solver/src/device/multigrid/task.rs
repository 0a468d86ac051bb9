//! One trip through the arrays of a level. `cuda/multigrid/task.cu` has the same structs.
//!
//! Coordinates are those of the level's whole grid, so no task depends on where a block begins.

use anyhow::{Context, Result};
use gridloom_stencil::region::{Node, Region};

use super::links::LINKS;

/// The most sums that a task has.
pub const SUMS: usize = 4;

/// Where the value of each node lies.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[repr(C)]
pub struct Array {
    /// That of the node (0, 0, 0), which it need not hold. 0 stands for no array.
    pub address: u64,
    /// The cells between planes, and between rows.
    pub strides: [i32; 2],
    /// The `skip` planes, or rows, after the `pivot` are that one over again. So the matrix of a
    /// uniform medium is a few rows, which stay in cache.
    pub pivot: [i32; 2],
    pub skip: [i32; 2],
}

impl Array {
    /// The array in which `node` lies at `address`.
    pub fn around(node: Node, address: u64, strides: [i64; 2], cell_bytes: usize) -> Result<Self> {
        let narrow = |stride| i32::try_from(stride).context("a plane is too large for a solve");
        let array = Self {
            strides: [narrow(strides[0])?, narrow(strides[1])?],
            ..Self::default()
        };
        let address = address.wrapping_add_signed(-array.offset(node) * cell_bytes as i64);
        Ok(Self { address, ..array })
    }

    /// In cells.
    #[inline(always)]
    pub fn offset(&self, node: Node) -> i64 {
        let along = |axis: usize| {
            let skipped = (node[axis] - i64::from(self.pivot[axis])).max(0);
            (node[axis] - skipped.min(self.skip[axis].into())) * i64::from(self.strides[axis])
        };
        along(0) + along(1) + node[2]
    }

    /// Whether the row of `node` has cells of its own.
    #[inline(always)]
    pub fn stores(&self, node: Node) -> bool {
        (0..2).all(|axis| {
            !(1..=self.skip[axis].into()).contains(&(node[axis] - i64::from(self.pivot[axis])))
        })
    }

    /// The array of each node's neighbour at an `offset`, for cells of f32.
    pub fn moved(self, offset: Node) -> Self {
        assert_eq!(
            self.skip, [0; 2],
            "rows that share cells have no one neighbour"
        );
        self.at(self.address.wrapping_add_signed(4 * self.offset(offset)))
    }

    #[inline(always)]
    pub fn at(self, address: u64) -> Self {
        Self { address, ..self }
    }
}

/// The rows `mass * x + sum of weight * (x - neighbour)`, in arrays of one shape.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Matrix {
    /// Above 0 at a *live* node, where it is the inverse of the diagonal. At an *isolated* one, whose
    /// weights are all 0, it is `-1 / mass`, and at a *dead* one, which has no mass either, 0.
    pub inverse: Array,
    /// 0 if there is none.
    pub mass: u64,
    /// By axis and side. In a symmetric matrix an upper weight is the next node's lower one.
    pub weights: [[u64; 2]; 3],
    /// If not 0, a byte for each four columns, in which a GPU notes how many planes before them have
    /// the same rows. So it loads a medium that is made of a few materials only where that changes.
    pub repeats: u64,
    /// In place of `weights`, on a level whose nodes have diagonal neighbours too: the weights of the
    /// neighbours before a node, by their numbers, and then its own weights in their rows. In a
    /// symmetric matrix those are the same arrays. Its walls are mass.
    pub links: [[u64; LINKS]; 2],
}

impl Matrix {
    #[inline(always)]
    pub fn weight(&self, axis: usize, side: usize) -> Array {
        self.inverse.at(self.weights[axis][side])
    }

    #[inline(always)]
    pub fn has_links(&self) -> bool {
        self.links[0][LINKS - 1] != 0
    }

    #[inline(always)]
    pub fn is_symmetric(&self) -> bool {
        self.weights[2][1] == self.weights[2][0].wrapping_add(4)
    }

    /// The one in which a node's weights of the neighbours before it stand for both ways. The inverse
    /// stays.
    pub fn symmetric(mut self) -> Self {
        self.links[1] = self.links[0];
        let strides = [self.inverse.strides[0], self.inverse.strides[1], 1];
        for ([lower, upper], stride) in self.weights.iter_mut().zip(strides) {
            if *lower != 0 {
                *upper = lower.wrapping_add(4 * stride as u64);
            }
        }
        self
    }
}

/// The addresses of compressed sparse rows. A task has one of those for each of its columns, and its
/// vectors have only an address.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Sparse {
    /// Of u32: where the entries of each row begin, and where the last end. With none, each row has one.
    pub starts: u64,
    /// Of i32: for each entry, a cell of a vector, or the complement of one of `ghosts`.
    pub columns: u64,
    /// For each entry and for each row, as in [`Matrix`]. `Gather` and `Scatter` need neither.
    pub weights: u64,
    pub masses: u64,
    pub ghosts: u64,
}

/// The grid of a level. Flags are 0 or 1.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[repr(C)]
pub struct Grid {
    pub size: [i32; 3],
    pub is_periodic: [i32; 3],
    /// See `Operator::is_halved`.
    pub is_halved: [[i32; 2]; 3],
    /// Whether the next level joins pairs of nodes along an axis.
    pub is_coarsened: [i32; 3],
    /// The width of the last cell, where the others have 1. An odd size leaves it with no partner.
    pub last_width: [f32; 3],
}

impl Grid {
    /// Whether the neighbour on a `side` is a ghost, which counts as 0.
    #[inline(always)]
    pub fn is_wall(&self, node: Node, axis: usize, side: usize) -> bool {
        self.is_periodic[axis] == 0 && node[axis] == side as i64 * i64::from(self.size[axis] - 1)
    }

    /// The index on the next level, also of a ghost.
    #[inline(always)]
    pub fn parent(&self, axis: usize, index: i64) -> i64 {
        let shift = self.is_coarsened[axis];
        (index + i64::from(index == i64::from(self.size[axis]) && shift == 1)) >> shift
    }
}

/// What a task does at each of its nodes. `a`, `b` and `c` are its numbers, `A` its matrix, and a
/// *step* from `x` with the factor `a` is `x + a * inverse * (rhs - A x)`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(i32)]
pub enum Kind {
    /// `out = x`.
    #[default]
    Copy,
    /// Fills the ghosts of `out` in the box, along the axes that are the bits of `axis`.
    Wrap,
    /// `out` is a step from 0 with `b`, and then one with `a`. It may overwrite `x`.
    Start,
    /// `out` is a step from `x`. Sums `out * rhs`, if it sums at all.
    Smooth,
    /// `out` is a step from `x` plus the parent's `other`. It may overwrite `x`.
    Prolong,
    /// Each parent's `out` is the sum of `rhs - A x` over its children.
    Restrict,
    /// `out = x + a * other`. Sums `out * A out`.
    Direct,
    /// `out -= a * A x`, and if there is an `other`, `field += b * x + c * other`. Sums `out^2`.
    Advance,
    /// With `v = a * (field - c)`, any `out` is `v`, halved as its row is, less `b`. Only live nodes
    /// have `b` and `c`. Sums `v^2`, `(inverse * out)^2`, the halved `v` of live nodes, and `v^2` of
    /// dead ones.
    Residual,
    /// `out = a * x + b * rhs + c * other`. Sums `out^2` and `out * with`, and both times `inverse^2`.
    Combine,
    /// `field += a * x`, times any `with`, which is in the problem's precision too.
    Correct,
    /// `field = a * field + b` at live nodes, and `a * field` at isolated ones. An `a` of 0 clears NaN
    /// too. Any `with` multiplies `b`, as in `Correct`.
    Shift,
    /// Sums `field` over live nodes.
    Total,
    /// `out` is `a * (field - with)`, or 0 at a dead node. Any `with` is in the problem's precision too.
    /// Where that is not within `b` of 0, sums its absolute value and 1.
    Compare,
    /// Any `out` is `a * field`, halved as its row is. Sums the absolute value of that, and counts
    /// where it is between 0 and `b`.
    Term,
    /// As `Term` at the upper wall of `axis`. Elsewhere it counts the nodes whose `out` differs.
    Mirror,
    /// Sets the inverse from the rest of the matrix.
    Invert,
    /// Moves to the mass each weight of a neighbour that is not live.
    Isolate,
    /// Where the two weights along an axis differ in sign, adds to both what takes the lower one up to `-a`
    /// times the mass.
    Diffuse,
    /// Sets the mass and the weights of `coarse`, at nodes of the next level. Its upper walls are also
    /// where [`Matrix::symmetric`] looks for them.
    Coarsen,
    /// Sums the absolute weights between nodes, for each axis. Counts the nodes at which one of those
    /// is at least `b` but less than `a` times their total, or at which an upper weight differs from
    /// the weight back by more than `c` times their sum. The total leaves out an axis whose size in the
    /// task's grid is 1, so a caller that wants only the count may set it so.
    Strengths,
    /// Over live nodes, sums 1 where the *anchor* is at least `a` times the diagonal, the anchor, the mass
    /// below 0, and 1 halved as the row is. A `b` that is not 0 adds the weights below 0 to the third.
    /// Here the anchor is the absolute mass and weights of walls. With a `c` that is not 0, it is the sum
    /// of the node's column instead.
    Survey,
    /// At nodes of the next level, counts those whose *looseness* is above `a`, above `b` and above `c`.
    /// A child's tie is its mass and the weakest weight on its best way, among the children, to the
    /// one with the largest diagonal. The looseness is the largest ratio of diagonal to tie.
    Looseness,
    /// For a matrix with links, `out` is a step from `x`, or from 0 if there is none.
    Relax,
    /// As `Invert`, for a matrix with links. A node is dead if its diagonal is at most `a` times any `x`.
    InvertLinks,
    /// `out` is 1 at the nodes whose colours along the axes are `a`, `b` and `c`, and else 0.
    Colour,
    /// `x` becomes the link to the neighbour of those colours.
    Link,
    /// At the nodes of those colours, each neighbour's `x` becomes the link back from there.
    LinkBack,
    /// Where a link and the one back differ in sign, adds the smaller of their sizes to both.
    Upwind,
    /// `out` is a step of Jacobi's on the transpose, from `x` with the factor `a`, and at least `b`. Its
    /// right side is the mass and the walls, and terms below 0 count as 0. With no `x`, `out` is 1.
    Influence,
    /// `out = rhs - A x`, times any `with`, or 0 at a dead node. With no `rhs`, that is `a` times the
    /// sum of the row.
    Defect,
    /// At the nodes that are between along the bits of `axis`, `out` is the mean of the neighbours'
    /// by their bonds, and of `a` by the anchor. At those that the next level keeps, it is
    /// their `other`. It is added to any `x`.
    ///
    /// The *anchor* is the mass, unless that is weak, and the walls along those axes. Links do not tell
    /// these apart, so beside no wall but one of another axis they have none.
    Interpolate,
    /// The transpose. At those nodes, `x` takes in the `x` of neighbours by their bonds to it, and is
    /// divided by its anchor and bonds. At those that the next level keeps, the sum is their `out`.
    Distribute,
    /// As `Looseness`, at those nodes, for the ratio of the diagonal to the mass, anchor and bonds.
    BondLooseness,
    /// `out` is the diagonal at live nodes, and else 0.
    Diagonal,
    /// Adds to the mass each link to a dead neighbour.
    Ground,
    /// Clears the mass and the links of dead nodes.
    Prune,
    /// `out` is `a` or `-a` at random. Counts the nodes at which `x` is not within `b` of 0, and sums `x^2`.
    Noise,
    /// Counts the nodes at which `field` is not within `b` of 0, and `x` not within `a` of any `other`, or of 0.
    /// With a `c`, those at which `other` is within `a` of 0 instead, and `x` is not.
    Jumps,
    /// `out` is the sum of `x` over the columns of a sparse row. It starts from -0, so that of one is a copy.
    Gather,
    /// Adds a sparse row's `x` to `out` in its columns. A ghost is set to it.
    Scatter,
    /// For sparse rows, `out = rhs - A x`.
    SparseDefect,
    /// For those, `out` is a step from `b * x`, or from 0 if there is none. It solves a row with no entries.
    Sweep,
}

#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Task {
    pub kind: Kind,
    pub axis: i32,
    /// How many of its kind's sums it takes.
    pub sums: i64,
    pub lo: [i32; 3],
    pub hi: [i32; 3],
    pub grid: Grid,
    pub numbers: [f64; 3],
    /// In the problem's precision.
    pub field: Array,
    pub x: Array,
    pub rhs: Array,
    pub other: Array,
    pub with: Array,
    pub out: Array,
    pub matrix: Matrix,
    pub coarse: Matrix,
    pub sparse: Sparse,
}

impl Task {
    const WORDS: usize = 70 + 4 * LINKS;

    pub fn region(&self) -> Region {
        Region {
            lo: self.lo.map(i64::from),
            hi: self.hi.map(i64::from),
        }
    }

    pub fn on(self, region: Region) -> Self {
        Self {
            lo: region.lo.map(|index| index as i32),
            hi: region.hi.map(|index| index as i32),
            ..self
        }
    }

    /// As a kernel takes it.
    pub fn words(self) -> [u64; Self::WORDS] {
        // SAFETY: the sizes of its members add up to that of the words, so it has no padding.
        unsafe { std::mem::transmute(self) }
    }
}
