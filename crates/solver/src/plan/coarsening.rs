//! The axes along which each level of a multigrid solve is coarsened.

/// A smoother leaves errors rough along an axis whose weights are less than this share of another's.
const STRONG: f64 = 0.5;
/// The same for the many steps of levels that interpolate. Those then halve more axes at once, and so
/// lose the grains of a medium in fewer stages.
const STRONG_IN_GRAINS: f64 = 0.015;

/// One entry for each level but the last, given the size of the weights along each axis. From the
/// depth `grains` on, they interpolate in such a medium.
pub fn coarsenings(
    mut size: [i64; 3],
    mut strengths: [f64; 3],
    grains: Option<usize>,
) -> impl Iterator<Item = [bool; 3]> {
    (0..).map_while(move |depth| {
        let strong = match grains.is_some_and(|first| depth >= first) {
            true => STRONG_IN_GRAINS,
            false => STRONG,
        };
        let own = [0, 1, 2].map(|axis| if size[axis] > 1 { strengths[axis] } else { 0.0 });
        let most = own.into_iter().fold(0.0, f64::max);
        let is_coarsened = own.map(|own| own > 0.0 && own >= strong * most);
        for axis in (0..3).filter(|&axis| is_coarsened[axis]) {
            size[axis] = (size[axis] + 1) / 2;
            strengths[axis] /= 4.0;
        }
        is_coarsened.contains(&true).then_some(is_coarsened)
    })
}
