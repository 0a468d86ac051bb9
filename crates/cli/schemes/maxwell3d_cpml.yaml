# Maxwell FDTD on a Yee grid in vacuum with a 10-cell convolutional PML. c = 1, unit cube.
params: {n: 48, layer: 10, dt: 0.5 * hx, smax: 0.8 * 4 / hx, alpha: 0.5, noise: 1e-3}
grid: {size: [n, n, n], spacing: 1 / n}
precision: f32
define: |
  sex = smax * (max(0, layer - (i), (i) - (n - 1 - layer)) / layer)^3
  Bex = exp(-(sex + alpha) * dt)
  Aex = sex / (sex + alpha) * (Bex - 1)
  shx = smax * (max(0, layer - (i + 0.5), (i + 0.5) - (n - 1 - layer)) / layer)^3
  Bhx = exp(-(shx + alpha) * dt)
  Ahx = shx / (shx + alpha) * (Bhx - 1)
  sey = smax * (max(0, layer - (j), (j) - (n - 1 - layer)) / layer)^3
  Bey = exp(-(sey + alpha) * dt)
  Aey = sey / (sey + alpha) * (Bey - 1)
  shy = smax * (max(0, layer - (j + 0.5), (j + 0.5) - (n - 1 - layer)) / layer)^3
  Bhy = exp(-(shy + alpha) * dt)
  Ahy = shy / (shy + alpha) * (Bhy - 1)
  sez = smax * (max(0, layer - (k), (k) - (n - 1 - layer)) / layer)^3
  Bez = exp(-(sez + alpha) * dt)
  Aez = sez / (sez + alpha) * (Bez - 1)
  shz = smax * (max(0, layer - (k + 0.5), (k + 0.5) - (n - 1 - layer)) / layer)^3
  Bhz = exp(-(shz + alpha) * dt)
  Ahz = shz / (shz + alpha) * (Bhz - 1)
  psi = exp(-((x - 0.5)^2 + (y - 0.5)^2 + (z - 0.5)^2) / 0.07^2) + noise * sin(20 * x) * sin(17 * y) * sin(13 * z)
fields:
  ex: {init: '(psi - psi[0, -1, 0]) / hy * 0.1'}
  ey: {init: '-(psi - psi[-1, 0, 0]) / hx * 0.1'}
  ez: {}
  bx: {}
  by: {}
  bz: {}
  pexy: {only: sey > 0}
  pexz: {only: sez > 0}
  peyz: {only: sez > 0}
  peyx: {only: sex > 0}
  pezx: {only: sex > 0}
  pezy: {only: sey > 0}
  pbxy: {only: shy > 0}
  pbxz: {only: shz > 0}
  pbyz: {only: shz > 0}
  pbyx: {only: shx > 0}
  pbzx: {only: shx > 0}
  pbzy: {only: shy > 0}
update:
  - |
    dpbxy = (ez[0, 1, 0] - ez); npbxy = Bhy * pbxy + Ahy * dpbxy; pbxy' = npbxy
    dpbxz = (ey[0, 0, 1] - ey); npbxz = Bhz * pbxz + Ahz * dpbxz; pbxz' = npbxz
    bx' = bx - dt / hx * ((dpbxy + npbxy) - (dpbxz + npbxz))
    dpbyz = (ex[0, 0, 1] - ex); npbyz = Bhz * pbyz + Ahz * dpbyz; pbyz' = npbyz
    dpbyx = (ez[1, 0, 0] - ez); npbyx = Bhx * pbyx + Ahx * dpbyx; pbyx' = npbyx
    by' = by - dt / hx * ((dpbyz + npbyz) - (dpbyx + npbyx))
    dpbzx = (ey[1, 0, 0] - ey); npbzx = Bhx * pbzx + Ahx * dpbzx; pbzx' = npbzx
    dpbzy = (ex[0, 1, 0] - ex); npbzy = Bhy * pbzy + Ahy * dpbzy; pbzy' = npbzy
    bz' = bz - dt / hx * ((dpbzx + npbzx) - (dpbzy + npbzy))
  - |
    dpexy = (bz - bz[0, -1, 0]); npexy = Bey * pexy + Aey * dpexy; pexy' = npexy
    dpexz = (by - by[0, 0, -1]); npexz = Bez * pexz + Aez * dpexz; pexz' = npexz
    ex' = ex + dt / hx * ((dpexy + npexy) - (dpexz + npexz))
    dpeyz = (bx - bx[0, 0, -1]); npeyz = Bez * peyz + Aez * dpeyz; peyz' = npeyz
    dpeyx = (bz - bz[-1, 0, 0]); npeyx = Bex * peyx + Aex * dpeyx; peyx' = npeyx
    ey' = ey + dt / hx * ((dpeyz + npeyz) - (dpeyx + npeyx))
    dpezx = (by - by[-1, 0, 0]); npezx = Bex * pezx + Aex * dpezx; pezx' = npezx
    dpezy = (bx - bx[0, -1, 0]); npezy = Bey * pezy + Aey * dpezy; pezy' = npezy
    ez' = ez + dt / hx * ((dpezx + npezx) - (dpezy + npezy))
steps: 200
output: {fields: [ex], formats: [png]}
