# The scheme of ../maxwell3d.yaml as rates: a leapfrog of two Euler steps, each followed by the sponge.
params: {n: 48, layer: 10, dt: 0.5 * hx, smax: 2 / hx * 0.35}
grid: {size: [n, n, n], spacing: 1 / n}
precision: f32
define: |
  sx = smax * (max(0, layer - i, i - (n - 1 - layer)) / layer)^3
  sy = smax * (max(0, layer - j, j - (n - 1 - layer)) / layer)^3
  sz = smax * (max(0, layer - k, k - (n - 1 - layer)) / layer)^3
  damp = exp(-sx * dt) * exp(-sy * dt) * exp(-sz * dt)
  psi = exp(-((x - 0.4)^2 + (y - 0.5)^2 + (z - 0.5)^2) / 0.1^2) + 1e-3 * sin(20 * x) * sin(17 * y) * sin(13 * z)
fields:
  ex: {init: '(psi - psi[0, -1, 0]) / hy * 0.1'}
  ey: {init: '-(psi - psi[-1, 0, 0]) / hx * 0.1'}
  ez: {}
  bx: {}
  by: {}
  bz: {}
  ie: {init: 'if((x - 0.62)^2 + (y - 0.5)^2 + (z - 0.5)^2 < 0.1^2, 0.25, 1)'}
update:
  - |
    dt(bx) = dzf(ey) - dyf(ez)
    dt(by) = dxf(ez) - dzf(ex)
    dt(bz) = dyf(ex) - dxf(ey)
  - bx' = damp * bx; by' = damp * by; bz' = damp * bz
  - |
    dt(ex) = ie * (dyb(bz) - dzb(by))
    dt(ey) = ie * (dzb(bx) - dxb(bz))
    dt(ez) = ie * (dxb(by) - dyb(bx))
  - ex' = damp * ex; ey' = damp * ey; ez' = damp * ez
integrator: euler
steps: 200
output: {fields: [ex], formats: [png]}
