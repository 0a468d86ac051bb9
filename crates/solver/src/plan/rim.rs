//! Splits a block into the rim that its neighbours wait for and the interior, which hides the wait.

use gridloom_stencil::program::OCTET;
use gridloom_stencil::region::Region;

/// Along a row, cuts fall on whole vectors, and on whole terms of an l2 norm.
const VECTOR: i64 = OCTET;

#[derive(Clone, Debug, PartialEq)]
pub struct Rim {
    /// At most six disjoint slabs, which cover every box that is sent.
    pub slabs: Vec<Region>,
    /// The rest. A thin block has none.
    pub interior: Option<Region>,
}

impl Rim {
    /// No slab is thinner than `granule` unless the block is.
    pub fn new(own: Region, sent: &[Region], granule: [i64; 3]) -> Self {
        let mut largest_first = sent.to_vec();
        largest_first.sort_by_key(|region| std::cmp::Reverse(region.cells()));
        let mut interior = own;
        for region in largest_first {
            if region.intersect(&interior).is_empty() {
                continue;
            }
            let trimmed = (0..3).flat_map(|axis| {
                let unit = if axis == 2 { VECTOR } else { 1 };
                let down = |node: i64| node - (node - own.lo[axis]).rem_euclid(unit);
                let up = |node: i64| down(node + unit - 1);
                let lo = up(region.hi[axis]).max(down(own.lo[axis] + granule[axis]));
                let hi = down(region.lo[axis]).min(up(own.hi[axis] - granule[axis]));
                [
                    interior.along(axis, lo, interior.hi[axis]),
                    interior.along(axis, interior.lo[axis], hi),
                ]
            });
            interior = trimmed
                .max_by_key(Region::cells)
                .expect("there are six ways to trim");
        }
        if interior.is_empty() {
            return Self {
                slabs: vec![own],
                interior: None,
            };
        }
        let (mut slabs, mut rest) = (vec![], own);
        for axis in 0..3 {
            slabs.extend([
                rest.along(axis, own.lo[axis], interior.lo[axis]),
                rest.along(axis, interior.hi[axis], own.hi[axis]),
            ]);
            rest = rest.along(axis, interior.lo[axis], interior.hi[axis]);
        }
        slabs.retain(|slab| !slab.is_empty());
        Self {
            slabs,
            interior: Some(interior),
        }
    }
}
