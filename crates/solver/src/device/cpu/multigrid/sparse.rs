//! The tasks on sparse rows, rounding for rounding as in `sparse.cu`.

use std::ops::Range;

use super::piece::Piece;

impl Piece<'_> {
    /// One value of an array of the task's rows or entries.
    #[inline(always)]
    fn load<T: Copy>(&self, address: u64, at: usize) -> T {
        // SAFETY: as promised to `new`, the arrays hold all that the rows name.
        unsafe { *(address as *const T).add(at) }
    }

    #[inline(always)]
    fn own_rows(&self) -> Range<usize> {
        self.node[2] as usize..self.node[2] as usize + self.length
    }

    #[inline(always)]
    fn entries(&self, row: usize) -> Range<usize> {
        match self.task.sparse.starts {
            0 => row..row + 1,
            starts => {
                self.load::<u32>(starts, row) as usize..self.load::<u32>(starts, row + 1) as usize
            }
        }
    }

    /// That of `x` in the column of an entry.
    #[inline(always)]
    fn value(&self, entry: usize) -> f32 {
        match self.load::<i32>(self.task.sparse.columns, entry) {
            ghost @ ..0 => self.load(self.task.sparse.ghosts, !ghost as usize),
            cell => self.load(self.task.x.address, cell as usize),
        }
    }

    /// A row's own `x`, its `A x` and its diagonal. With no `x`, that is 0.
    #[inline(always)]
    fn row_product(&self, row: usize) -> [f32; 3] {
        let (sparse, x) = (&self.task.sparse, self.task.x.address);
        let own = if x == 0 { 0.0 } else { self.load(x, row) };
        let mut diagonal: f32 = self.load(sparse.masses, row);
        let mut product = diagonal * own;
        for entry in self.entries(row) {
            let weight: f32 = self.load(sparse.weights, entry);
            if x != 0 {
                product = weight.mul_add(own - self.value(entry), product);
            }
            diagonal += weight;
        }
        [own, product, diagonal]
    }

    #[inline(always)]
    pub fn gather(self) {
        for (out, row) in self
            .write::<f32>(self.task.out)
            .iter_mut()
            .zip(self.own_rows())
        {
            *out = (self.entries(row)).fold(-0.0, |sum, entry| sum + self.value(entry));
        }
    }

    #[inline(always)]
    pub fn scatter(self) {
        let (task, x) = (self.task, self.read::<f32>(self.task.x));
        let cell = |address: u64, at: i32| (address as *mut f32).wrapping_add(at as usize);
        for (&value, row) in x.iter().zip(self.own_rows()) {
            for entry in self.entries(row) {
                // SAFETY: as in `load`, and no other row has that column.
                unsafe {
                    match self.load::<i32>(task.sparse.columns, entry) {
                        ghost @ ..0 => *cell(task.sparse.ghosts, !ghost) = value,
                        own => *cell(task.out.address, own) += value,
                    }
                }
            }
        }
    }

    #[inline(always)]
    pub fn sparse_defect(self) {
        let (out, rhs) = (
            self.write::<f32>(self.task.out),
            self.read::<f32>(self.task.rhs),
        );
        for ((out, rhs), row) in out.iter_mut().zip(rhs).zip(self.own_rows()) {
            *out = rhs - self.row_product(row)[1];
        }
    }

    #[inline(always)]
    pub fn sweep(self) {
        let (task, [a, b, _]) = (self.task, self.task.numbers.map(|number| number as f32));
        let (out, rhs) = (self.write::<f32>(task.out), self.read::<f32>(task.rhs));
        for ((out, &rhs), row) in out.iter_mut().zip(rhs).zip(self.own_rows()) {
            let [own, product, diagonal] = self.row_product(row);
            *out = match self.entries(row).is_empty() {
                true if diagonal == 0.0 => 0.0,
                true => rhs / diagonal,
                false => (a / diagonal).mul_add((-b).mul_add(product, rhs), b * own),
            };
        }
    }
}
