//! The arguments of a launch, laid out as the driver takes them.

use bytemuck::Pod;

/// It is kept from launch to launch, so that the time loop allocates nothing.
#[derive(Default)]
pub struct Arguments {
    /// The arguments end to end, and the words that each takes.
    pub words: Vec<u64>,
    pub lengths: Vec<usize>,
}

impl Arguments {
    pub fn clear(&mut self) {
        self.words.clear();
        self.lengths.clear();
    }

    /// Adds an address, or one of the structs of [`gridloom_stencil::cuda::args`].
    pub fn push<T: Pod>(&mut self, value: T) {
        self.push_table(bytemuck::cast_slice(&[value]).iter().copied());
    }

    /// Adds one argument whose length depends on the program.
    pub fn push_table(&mut self, words: impl Iterator<Item = u64>) {
        let before = self.words.len();
        self.words.extend(words);
        self.lengths.push(self.words.len() - before);
    }
}
