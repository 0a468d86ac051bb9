// The tasks that make and use a matrix with links, rounding for rounding as in `links.rs`.

constexpr int ALL_AXES = 4 | has(1) << 1 | has(0);

DEVICE float lesser(float a, float b) { return a < b ? a : b; }
DEVICE float greater(float a, float b) { return a > b ? a : b; }

DEVICE int number_of(Node offset) { return 9 * offset.at[0] + 3 * offset.at[1] + offset.at[2] + LINKS; }

// Visits the offsets of at most one node along the bits of `axes`, in the order of their numbers.
template <class Visit> DEVICE void each_offset(int axes, Visit visit) {
    const int reach[3] = {has(0) && axes & 1, has(1) && axes & 2, axes >> 2};
    for (int plane = -reach[0]; plane <= reach[0]; ++plane)
        for (int row = -reach[1]; row <= reach[1]; ++row)
            for (int column = -reach[2]; column <= reach[2]; ++column) visit(Node{plane, row, column});
}

// The same for all axes and without 0, with constants for offsets.
template <class Visit> DEVICE void each_neighbour(Visit visit) {
    UNROLL for (int number = 0; number <= 2 * LINKS; ++number) {
        const Node offset = {number / 9 - 1, number / 3 % 3 - 1, number % 3 - 1};
        if (number != LINKS && (has(0) || !offset.at[0]) && (has(1) || !offset.at[1])) visit(offset);
    }
}

DEVICE float& cell(const Array& array, Node node) { return array.cells()[array.plain(node)]; }

// The `way` 1 is the one back to the node.
DEVICE float link_at(const Matrix& matrix, Node node, Node offset, int way = 0) {
    const int number = number_of(offset);
    const long long at = matrix.inverse.plain(node);
    return number < LINKS ? matrix.links[way][number][at] : matrix.links[1 - way][2 * LINKS - number][at + matrix.inverse.plain(offset)];
}

DEVICE float product_of_links(const Task& task, Node node) {
    const float* x = &cell(task.x, node);
    float product = task.matrix.mass[task.matrix.inverse.plain(node)] * *x;
    each_neighbour([&](Node offset) { product = fma(link_at(task.matrix, node, offset), *x - x[task.x.plain(offset)], product); });
    return product;
}

DEVICE void relax(const Task& task, Share share) {
    const float factor = task.numbers[0];
    share.each_node(task.lo, task.hi, [&](Node node) {
        const float inverse = cell(task.matrix.inverse, node), rhs = cell(task.rhs, node);
        if (!task.x.address) cell(task.out, node) = factor * fabs(inverse) * rhs;
        else cell(task.out, node) = inverse > 0 ? fma(factor * inverse, rhs - product_of_links(task, node), cell(task.x, node)) : fabs(inverse) * rhs;
    });
}

DEVICE void invert_links(const Task& task, Share share) {
    share.each_node(task.lo, task.hi, [&](Node node) {
        float diagonal = task.matrix.mass[task.matrix.inverse.plain(node)], total = 0;
        each_neighbour([&](Node offset) {
            const float link = link_at(task.matrix, node, offset);
            diagonal += link, total += fabs(link);
        });
        const bool is_lost = task.x.address && diagonal <= (float)task.numbers[0] * cell(task.x, node);
        cell(task.matrix.inverse, node) = is_lost ? 0 : inverse_of(diagonal, total);
    });
}

// The index that a link leads to, or -1 if there is none.
DEVICE int linked(const Grid& grid, int axis, int index) {
    const int size = grid.size[axis];
    if (grid.is_periodic[axis] && size > 2) return index < 0 ? size - 1 : index == size ? 0 : index;
    return index < size ? index : -1;
}

// Whether a link can lead to `index`, and the task's number for the axis is its colour.
DEVICE bool has_colour(const Task& task, int axis, int index) {
    const int size = task.grid.size[axis], in_fours = 4 * (size % 3) * task.grid.is_periodic[axis];
    index = linked(task.grid, axis, index);
    const int colour = index >= in_fours ? (index - in_fours) % 3 : size == 5 ? index : index % 4;
    return index >= 0 && colour == (int)task.numbers[axis];
}

DEVICE void colour(const Task& task, Share share) {
    share.each_node(task.lo, task.hi, [&](Node node) {
        cell(task.out, node) = has_colour(task, 0, node.at[0]) && has_colour(task, 1, node.at[1]) && has_colour(task, 2, node.at[2]);
    });
}

DEVICE void set_links(const Task& task, Share share) {
    share.each_node(task.lo, task.hi, [&](Node node) {
        Node offset = {};
        EACH_AXIS(axis) {
            offset.at[axis] = -1;
            while (!has_colour(task, axis, node.at[axis] + offset.at[axis]))
                if (++offset.at[axis] > 1) return;
        }
        if (number_of(offset) < LINKS) task.matrix.links[0][number_of(offset)][task.matrix.inverse.plain(node)] = cell(task.x, node);
    });
}

DEVICE void diagonal(const Task& task, Share share) {
    share.each_node(task.lo, task.hi, [&](Node node) {
        const float inverse = task.matrix.inverse.cells()[task.matrix.inverse.offset(node)];
        cell(task.out, node) = inverse > 0 ? 1 / inverse : 0;
    });
}

DEVICE void ground(const Task& task, Share share) {
    const Matrix& matrix = task.matrix;
    share.each_node(task.lo, task.hi, [&](Node node) {
        float& mass = matrix.mass[matrix.inverse.plain(node)];
        each_neighbour([&](Node offset) { mass += cell(matrix.inverse, node + offset) == 0 ? link_at(matrix, node, offset) : 0; });
    });
}

DEVICE void prune(const Task& task, Share share) {
    const Matrix& matrix = task.matrix;
    share.each_node(task.lo, task.hi, [&](Node node) {
        const long long at = matrix.inverse.plain(node);
        const bool is_dead = cell(matrix.inverse, node) == 0;
        if (is_dead) matrix.mass[at] = 0;
        each_neighbour([&](Node offset) {
            if (number_of(offset) < LINKS && (is_dead || cell(matrix.inverse, node + offset) == 0))
                matrix.links[0][number_of(offset)][at] = matrix.links[1][number_of(offset)][at] = 0;
        });
    });
}
