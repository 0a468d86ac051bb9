// A field with `only`, whose buffers hold just some of the indices along AXIS. The profile TABLE gives
// each index its slot there, or -1. A pointer to such a field points at the start of its buffer, where a
// vector of zeros lies. Every load from outside the field goes there, so it needs no branch and stays in
// the cache. FIRST is the place of slot 0 at the block's first own cell, and `Offset` holds any place.
template <int AXIS, int TABLE, class Offset, Offset FIRST, Offset PLANES, Offset ROWS> struct Compact {
    // Where the cell lies that is so far from the site, or 0 if the field has none there.
    static DEVICE Offset offset(Site site, int d0, int d1, int d2) {
        site.index[0] += d0, site.index[1] += d1, site.index[2] += d2;
        const int slot = (int)site.profile(TABLE, AXIS);
        site.index[AXIS] = slot;
        return slot < 0 ? 0 : FIRST + site.index[0] * PLANES + site.index[1] * ROWS + site.index[2];
    }

    // The vector that starts there.
    static DEVICE Cells load(const real* field, const Site& site, int d0 = 0, int d1 = 0, int d2 = 0) {
        if (AXIS < 2) return load_cells(field + offset(site, d0, d1, d2));
        Cells cells;
        UNROLL for (int c = 0; c < V; ++c) cells.v[c] = field[offset(site, d0, d1, d2 + c)];
        return cells;
    }

    template <bool PARTIAL> static DEVICE void store(real* field, const Site& site, const Cells& cells, const Tile& tile) {
        UNROLL for (int c = 0; c < (AXIS < 2 ? 1 : V); ++c) {
            const Offset at = offset(site, 0, 0, c);
            if (at && AXIS < 2) ::store<PARTIAL>(field + at, cells, tile, site.index[2]);
            if (at && AXIS == 2 && (!PARTIAL || tile.holds(2, site.index[2] + c))) field[at] = cells.v[c];
        }
    }

    // Reads around cell c of the vector at the site.
    struct Loads {
        const real* field;
        Site site;
        int c;

        DEVICE real operator()(int d0, int d1, int d2) const {
            const int vector = (c + d2) & -V;
            return load(field, site, d0, d1, vector).v[c + d2 - vector];
        }
    };
};
