# The scheme of ../maxwell3d_cpml.yaml as rates: a leapfrog of two Euler steps.
params: {n: 48, layer: 10, dt: 0.5 * hx, smax: 0.8 * 4 / hx, alpha: 0.5, noise: 1e-3}
grid: {size: [n, n, n], spacing: 1 / n}
precision: f32
define: |
  sigma(s) = smax * (max(0, layer - s, s - (n - 1 - layer)) / layer)^3
  # The layer's memory p of a slope, at the index s. With this rate, an Euler step is the exact decay over dt.
  rate(p, slope, s) = (exp(-(sigma(s) + alpha) * dt) - 1) / dt * (p + sigma(s) / (sigma(s) + alpha) * slope)
  stretched(p, slope, s) = slope + (p + dt * rate(p, slope, s))
  psi = exp(-((x - 0.5)^2 + (y - 0.5)^2 + (z - 0.5)^2) / 0.07^2) + noise * sin(20 * x) * sin(17 * y) * sin(13 * z)
fields:
  ex: {init: '(psi - psi[0, -1, 0]) / hy * 0.1'}
  ey: {init: '-(psi - psi[-1, 0, 0]) / hx * 0.1'}
  ez: {}
  bx: {}
  by: {}
  bz: {}
  pexy: {only: sigma(j) > 0}
  pexz: {only: sigma(k) > 0}
  peyz: {only: sigma(k) > 0}
  peyx: {only: sigma(i) > 0}
  pezx: {only: sigma(i) > 0}
  pezy: {only: sigma(j) > 0}
  pbxy: {only: sigma(j + 0.5) > 0}
  pbxz: {only: sigma(k + 0.5) > 0}
  pbyz: {only: sigma(k + 0.5) > 0}
  pbyx: {only: sigma(i + 0.5) > 0}
  pbzx: {only: sigma(i + 0.5) > 0}
  pbzy: {only: sigma(j + 0.5) > 0}
update:
  - |
    dt(bx) = stretched(pbxz, dzf(ey), k + 0.5) - stretched(pbxy, dyf(ez), j + 0.5)
    dt(pbxz) = rate(pbxz, dzf(ey), k + 0.5); dt(pbxy) = rate(pbxy, dyf(ez), j + 0.5)
    dt(by) = stretched(pbyx, dxf(ez), i + 0.5) - stretched(pbyz, dzf(ex), k + 0.5)
    dt(pbyx) = rate(pbyx, dxf(ez), i + 0.5); dt(pbyz) = rate(pbyz, dzf(ex), k + 0.5)
    dt(bz) = stretched(pbzy, dyf(ex), j + 0.5) - stretched(pbzx, dxf(ey), i + 0.5)
    dt(pbzy) = rate(pbzy, dyf(ex), j + 0.5); dt(pbzx) = rate(pbzx, dxf(ey), i + 0.5)
  - |
    dt(ex) = stretched(pexy, dyb(bz), j) - stretched(pexz, dzb(by), k)
    dt(pexy) = rate(pexy, dyb(bz), j); dt(pexz) = rate(pexz, dzb(by), k)
    dt(ey) = stretched(peyz, dzb(bx), k) - stretched(peyx, dxb(bz), i)
    dt(peyz) = rate(peyz, dzb(bx), k); dt(peyx) = rate(peyx, dxb(bz), i)
    dt(ez) = stretched(pezx, dxb(by), i) - stretched(pezy, dyb(bx), j)
    dt(pezx) = rate(pezx, dxb(by), i); dt(pezy) = rate(pezy, dyb(bx), j)
integrator: euler
steps: 200
output: {fields: [ex], formats: [png]}
