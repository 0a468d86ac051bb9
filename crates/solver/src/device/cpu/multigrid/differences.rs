//! The tasks that compare two solutions, rounding for rounding as in `differences.cu`.

use gridloom_simd::real::Real;

use super::piece::{Piece, Room};

impl Piece<'_> {
    #[inline(always)]
    pub fn compare<T: Real>(self, room: &mut Room) {
        let (task, [scale, bound, _]) = (self.task, self.task.numbers);
        let (field, out) = (self.read::<T>(task.field), self.write::<f32>(task.out));
        let with = (task.with.address != 0).then(|| self.read::<T>(task.with));
        let [sizes, counts, ..] = &mut room.terms;
        for (at, &inverse) in self.read::<f32>(task.matrix.inverse).iter().enumerate() {
            let difference = field[at].into() - with.map_or(0.0, |with| with[at].into());
            let value = if inverse == 0.0 {
                0.0
            } else {
                scale * difference
            };
            out[at] = value as f32;
            (sizes[at], counts[at]) = if value.abs() <= bound {
                (0.0, 0.0)
            } else {
                (value.abs(), 1.0)
            };
        }
    }

    #[inline(always)]
    pub fn jumps<T: Real>(self, room: &mut Room) {
        let (task, [bound, least, by_ties]) = (self.task, self.task.numbers);
        let (weights, x) = (self.read::<T>(task.field), self.read::<f32>(task.x));
        let other = (task.other.address != 0).then(|| self.read::<f32>(task.other));
        for (at, count) in room.terms[0][..self.length].iter_mut().enumerate() {
            let other = other.map_or(0.0, |other| other[at]);
            let is_small = |value: f32| value.abs() <= bound as f32;
            let is_near = match by_ties != 0.0 {
                true => is_small(x[at]) || !is_small(other),
                false => is_small(x[at] - other),
            };
            let weight: f64 = weights[at].into();
            *count = f64::from(!is_near && weight.abs() > least);
        }
    }
}
