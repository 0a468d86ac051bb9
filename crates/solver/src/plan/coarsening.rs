//! The axes along which each level of a multigrid solve is coarsened.

/// A smoother leaves errors rough along an axis whose weights are less than this share of another's.
const STRONG: f64 = 0.5;

/// One entry for each level but the last, given the size of the weights along each axis.
pub fn coarsenings(mut size: [i64; 3], mut strengths: [f64; 3]) -> impl Iterator<Item = [bool; 3]> {
    std::iter::from_fn(move || {
        let own = [0, 1, 2].map(|axis| if size[axis] > 1 { strengths[axis] } else { 0.0 });
        let most = own.into_iter().fold(0.0, f64::max);
        let is_coarsened = own.map(|own| own > 0.0 && own >= STRONG * most);
        for axis in (0..3).filter(|&axis| is_coarsened[axis]) {
            size[axis] = (size[axis] + 1) / 2;
            strengths[axis] /= 4.0;
        }
        is_coarsened.contains(&true).then_some(is_coarsened)
    })
}
