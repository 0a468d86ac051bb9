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
    pub fn jumps(self, room: &mut Room) {
        let (task, counts) = (self.task, &mut room.terms[0][..self.length]);
        let (x, bound) = (self.read::<f32>(task.x), task.numbers[0] as f32);
        let jumps = |weight: f32, by: f32| {
            if by.abs() <= bound {
                false
            } else {
                weight != 0.0
            }
        };
        for ((count, &mass), &x) in counts.iter_mut().zip(self.mass()).zip(x) {
            *count = f64::from(jumps(mass, x));
        }
        let mut look = |weights: &[f32], others: &[f32]| {
            for (at, count) in counts.iter_mut().enumerate() {
                *count = count.max(f64::from(jumps(weights[at], x[at] - others[at])));
            }
        };
        if task.matrix.has_links() {
            for offset in self.neighbours() {
                look(
                    self.links(offset).as_flattened(),
                    self.moved(offset).read(task.x),
                );
            }
        } else {
            for (axis, side) in self.faces() {
                look(
                    self.read(task.matrix.weight(axis, side)),
                    self.beside(axis, side).read(task.x),
                );
            }
        }
    }
}
