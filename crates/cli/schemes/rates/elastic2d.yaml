# The scheme of ../elastic2d.yaml as rates: a leapfrog of two Euler steps, each followed by the sponge.
params: {n: 256, dt: 0.5 * hx / 4000, L: n * hx, layer: 20}
grid: {size: [n, n], spacing: 10}
precision: f32
define: |
  deep = y < 0.35 * L + 0.1 * x
  rho = if(deep, 2500, 2000); vp = if(deep, 4000, 3000); vs = vp / sqrt(3)
  damp = exp(-(0.015 * max(0, layer - i, i - (n - 1 - layer)))^2) * exp(-(0.015 * max(0, layer - j, j - (n - 1 - layer)))^2)
  pulse = 1e6 * exp(-((x - L / 2)^2 + (y - 0.6 * L)^2) / (5 * hx)^2) + 1e3 * sin(0.011 * x) * sin(0.013 * y)
fields:
  vx: {}
  vy: {}
  sxx: {init: pulse}
  syy: {init: pulse}
  sxy: {}
  b: {init: 1 / rho}
  lam: {init: rho * (vp^2 - 2 * vs^2)}
  mu: {init: rho * vs^2}
update:
  - |
    dt(vx) = b * (dxf(sxx, 4) + dyb(sxy, 4))
    dt(vy) = b * (dxb(sxy, 4) + dyf(syy, 4))
  - vx' = damp * vx; vy' = damp * vy
  - |
    exx = dxb(vx, 4); eyy = dyb(vy, 4)
    dt(sxx) = lam * (exx + eyy) + 2 * mu * exx
    dt(syy) = lam * (exx + eyy) + 2 * mu * eyy
    dt(sxy) = mu * (dyf(vx, 4) + dxf(vy, 4))
  - sxx' = damp * sxx; syy' = damp * syy; sxy' = damp * sxy
integrator: euler
steps: 400
output: {fields: [vx], formats: [png]}
