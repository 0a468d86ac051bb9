//! The tasks of the cycle and of the Krylov methods, rounding for rounding as in `vectors.cu`.

#![expect(clippy::needless_range_loop, reason = "one index serves several rows")]

use gridloom_simd::real::Real;

use super::piece::{Piece, Room};
use crate::device::multigrid::Kind;

#[inline(always)]
fn products(terms: &mut [f64], a: &[f32], b: &[f32]) {
    for ((term, &a), &b) in terms.iter_mut().zip(a).zip(b) {
        *term = f64::from(a) * f64::from(b);
    }
}

impl Piece<'_> {
    #[inline(always)]
    fn numbers(&self) -> [f32; 3] {
        let [a, b, c] = self.task.numbers;
        [a as f32, b as f32, c as f32]
    }

    #[inline(always)]
    pub fn copy(self) {
        (self.write::<f32>(self.task.out)).copy_from_slice(self.read(self.task.x));
    }

    #[inline(always)]
    pub fn wrap(self) {
        let (task, mut image) = (self.task, self.node);
        let size =
            |axis: usize| (task.axis >> axis & 1 == 1).then_some(task.grid.size[axis].into());
        for axis in 0..2 {
            image[axis] = size(axis).map_or(image[axis], |size| image[axis].rem_euclid(size));
        }
        let copy = |from: i64, to: i64, length: i64| {
            let from = self.at([image[0], image[1], from], length as usize);
            let to = self.at([self.node[0], self.node[1], to], length as usize);
            to.write::<f32>(task.out)
                .copy_from_slice(from.read(task.out));
        };
        let (mut first, mut past) = (self.node[2], self.node[2] + self.length as i64);
        if let Some(size) = size(2) {
            let ghosts = [-1, size]
                .into_iter()
                .filter(|ghost| (first..past).contains(ghost));
            ghosts.for_each(|ghost| copy(ghost.rem_euclid(size), ghost, 1));
            (first, past) = (first.max(0), past.min(size));
        }
        if image != self.node && first < past {
            copy(first, first, past - first);
        }
    }

    /// Stores the values that the task's stencil reads.
    #[inline(always)]
    pub fn inputs(self) {
        let (task, [a, b, _]) = (self.task, self.numbers());
        match task.kind {
            Kind::Start => {
                let (x, rhs) = (self.write::<f32>(task.x), self.read::<f32>(task.rhs));
                let inverse = self.read::<f32>(task.matrix.inverse);
                for at in 0..self.length {
                    x[at] = (b * inverse[at].abs()) * rhs[at];
                }
            }
            Kind::Direct => {
                let (out, x) = (self.write::<f32>(task.out), self.read::<f32>(task.x));
                let other = self.read::<f32>(task.other);
                for at in 0..self.length {
                    out[at] = a.mul_add(other[at], x[at]);
                }
            }
            _ => self.add_parents(),
        }
    }

    #[inline(always)]
    fn add_parents(self) {
        let (task, grid) = (self.task, &self.task.grid);
        let first = [0, 1, 2].map(|axis| grid.parent(axis, self.node[axis]));
        let last = grid.parent(2, self.node[2] + self.length as i64 - 1);
        let parents = self.at(first, (last - first[2] + 1) as usize);
        let (x, parents) = (self.write::<f32>(task.x), parents.read::<f32>(task.other));
        if grid.is_coarsened[2] == 0 {
            for (x, parent) in x.iter_mut().zip(parents) {
                *x += parent;
            }
            return;
        }
        // The last may be the ghost after a node with no partner, and the first a second child.
        let (end, x) = x.split_last_mut().expect("a piece has a node");
        *end += parents[parents.len() - 1];
        let (lone, x) = x.split_at_mut(x.len().min((self.node[2] & 1) as usize));
        lone.iter_mut().for_each(|x| *x += parents[0]);
        let ((pairs, rest), parents) = (x.as_chunks_mut::<2>(), &parents[lone.len()..]);
        rest.iter_mut().for_each(|x| *x += parents[pairs.len()]);
        for (pair, parent) in pairs.iter_mut().zip(parents) {
            *pair = [pair[0] + parent, pair[1] + parent];
        }
    }

    #[inline(always)]
    pub fn smooth(self, room: &mut Room) {
        let (task, [a, ..]) = (self.task, self.numbers());
        let product = self.product(task.x, &mut room.values[0]);
        let (x, rhs) = (self.read::<f32>(task.x), self.read::<f32>(task.rhs));
        let (inverse, out) = (self.read::<f32>(task.matrix.inverse), self.write(task.out));
        for at in 0..self.length {
            let stepped = (a * inverse[at]).mul_add(rhs[at] - product[at], x[at]);
            let solved = inverse[at].abs() * rhs[at];
            out[at] = if inverse[at] > 0.0 { stepped } else { solved };
        }
        if task.sums > 0 {
            products(&mut room.terms[0], out, rhs);
        }
    }

    #[inline(always)]
    pub fn restrict(self, room: &mut Room) {
        let (task, shift) = (self.task, self.task.grid.is_coarsened);
        let parent = [0, 1, 2].map(|axis| self.node[axis] >> shift[axis]);
        let parents = self.at(parent, self.length.div_ceil(1 << shift[2]));
        let out = parents.write::<f32>(task.out);
        out.fill(0.0);
        let children = |axis: usize| {
            self.node[axis]..(self.node[axis] + (1 << shift[axis])).min(task.hi[axis].into())
        };
        for plane in children(0) {
            for row in children(1) {
                let child = self.at([plane, row, self.node[2]], self.length);
                let residual = child.product(task.x, &mut room.values[0]);
                for (value, rhs) in residual.iter_mut().zip(child.read::<f32>(task.rhs)) {
                    *value = rhs - *value;
                }
                if shift[2] == 0 {
                    for (out, value) in out.iter_mut().zip(residual) {
                        *out += *value;
                    }
                    continue;
                }
                let (pairs, rest) = residual.as_chunks::<2>();
                for (out, [a, b]) in out.iter_mut().zip(pairs) {
                    *out += a + b;
                }
                rest.iter().for_each(|lone| out[pairs.len()] += lone + 0.0);
            }
        }
    }

    #[inline(always)]
    pub fn direct(self, room: &mut Room) {
        let product = self.product(self.task.out, &mut room.values[0]);
        products(&mut room.terms[0], self.read(self.task.out), product);
    }

    #[inline(always)]
    pub fn advance<T: Real>(self, room: &mut Room) {
        let (task, [a, ..]) = (self.task, self.numbers());
        let (product, out) = (
            self.product(task.x, &mut room.values[0]),
            self.write(task.out),
        );
        for at in 0..self.length {
            out[at] = (-a).mul_add(product[at], out[at]);
        }
        products(&mut room.terms[0], out, out);
        if task.other.address == 0 {
            return;
        }
        let ([_, b, c], field) = (task.numbers, self.write::<T>(task.field));
        let (x, other) = (self.read::<f32>(task.x), self.read::<f32>(task.other));
        for ((field, &x), &other) in field.iter_mut().zip(x).zip(other) {
            *field = T::nearest(b.mul_add(x.into(), c.mul_add(other.into(), (*field).into())));
        }
    }

    /// A `number` for each node, times any `with`.
    #[inline(always)]
    fn times_with<T: Real>(self, number: f64, room: &mut Room) -> &[f64] {
        let values = &mut room.terms[0][..self.length];
        values.fill(number);
        if self.task.with.address != 0 {
            let with = self.read::<T>(self.task.with);
            (values.iter_mut().zip(with)).for_each(|(value, &with)| *value *= with.into());
        }
        values
    }

    #[inline(always)]
    pub fn correct<T: Real>(self, room: &mut Room) {
        let factors = self.times_with::<T>(self.task.numbers[0], room);
        let (field, x) = (
            self.write::<T>(self.task.field),
            self.read::<f32>(self.task.x),
        );
        for at in 0..self.length {
            field[at] = T::nearest(factors[at].mul_add(x[at].into(), field[at].into()));
        }
    }

    #[inline(always)]
    pub fn residual<T: Real>(self, room: &mut Room) {
        let (task, [scale, shift, offset], length) = (self.task, self.task.numbers, self.length);
        let (field, inverse) = (
            self.read::<T>(task.field),
            self.read::<f32>(task.matrix.inverse),
        );
        let [squares, scaled, halved, dead] = room.terms.each_mut().map(|row| &mut row[..length]);
        let if_live = |at: usize, value: f64| if inverse[at] > 0.0 { value } else { 0.0 };
        for at in 0..length {
            halved[at] = scale * (field[at].into() - if_live(at, offset));
            squares[at] = halved[at] * halved[at];
        }
        self.halve(halved);
        if task.out.address != 0 {
            let out = self.write::<f32>(task.out);
            for at in 0..length {
                let value = (halved[at] - if_live(at, shift)) as f32;
                out[at] = if inverse[at] == 0.0 { 0.0 } else { value };
            }
        }
        for at in 0..length {
            let value = (halved[at] - if_live(at, shift)) * f64::from(inverse[at]);
            scaled[at] = value * value;
        }
        if task.sums <= 2 {
            return;
        }
        for at in 0..length {
            halved[at] = if_live(at, halved[at]);
            dead[at] = if inverse[at] == 0.0 { squares[at] } else { 0.0 };
        }
    }

    #[inline(always)]
    pub fn combine(self, room: &mut Room) {
        let (task, [a, b, c]) = (self.task, self.numbers());
        let (x, rhs) = (self.read::<f32>(task.x), self.read::<f32>(task.rhs));
        let (other, values) = (
            self.read::<f32>(task.other),
            &mut room.values[0][..self.length],
        );
        for at in 0..self.length {
            values[at] = c.mul_add(other[at], b.mul_add(rhs[at], a * x[at]));
        }
        products(&mut room.terms[0], values, values);
        products(&mut room.terms[1], values, self.read(task.with));
        self.write(task.out).copy_from_slice(values);
        if task.sums <= 2 {
            return;
        }
        let [squares, products, scaled_squares, scaled_products] = &mut room.terms;
        for (at, &inverse) in self.read::<f32>(task.matrix.inverse).iter().enumerate() {
            let weight = f64::from(inverse) * f64::from(inverse);
            (scaled_squares[at], scaled_products[at]) =
                (squares[at] * weight, products[at] * weight);
        }
    }

    #[inline(always)]
    pub fn shift<T: Real>(self, room: &mut Room) {
        let (task, [a, b, _]) = (self.task, self.task.numbers);
        let shifts = self.times_with::<T>(b, room);
        let (field, inverse) = (
            self.write::<T>(task.field),
            self.read::<f32>(task.matrix.inverse),
        );
        for at in 0..self.length {
            let kept = if a == 0.0 { 0.0 } else { a * field[at].into() };
            let shifted = kept + if inverse[at] > 0.0 { shifts[at] } else { 0.0 };
            field[at] = if inverse[at] == 0.0 {
                field[at]
            } else {
                T::nearest(shifted)
            };
        }
    }

    #[inline(always)]
    pub fn total<T: Real>(self, room: &mut Room) {
        let (task, terms) = (self.task, &mut room.terms[0][..self.length]);
        let (field, inverse) = (
            self.read::<T>(task.field),
            self.read::<f32>(task.matrix.inverse),
        );
        for at in 0..self.length {
            terms[at] = if inverse[at] > 0.0 {
                field[at].into()
            } else {
                0.0
            };
        }
    }
}
