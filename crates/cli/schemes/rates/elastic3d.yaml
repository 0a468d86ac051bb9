# The scheme of ../elastic3d.yaml as rates: a leapfrog of two Euler steps, each followed by the sponge.
params: {n: 48, dt: 0.45 * hx / 4000, L: n * hx, layer: 12}
grid: {size: [n, n, n], spacing: 10}
precision: f32
define: |
  deep = z < 0.35 * L + 0.1 * x
  rho = if(deep, 2500, 2000); vp = if(deep, 4000, 3000); vs = vp / sqrt(3)
  damp = (exp(-(0.025 * max(0, layer - i, i - (n - 1 - layer)))^2) * exp(-(0.025 * max(0, layer - j, j - (n - 1 - layer)))^2)
          * exp(-(0.025 * max(0, layer - k, k - (n - 1 - layer)))^2))
  pulse = 1e6 * exp(-((x - L / 2)^2 + (y - L / 2)^2 + (z - 0.6 * L)^2) / (4 * hx)^2) + 1e3 * sin(0.011 * x) * sin(0.013 * y) * sin(0.017 * z)
fields:
  vx: {}
  vy: {}
  vz: {}
  sxx: {init: pulse}
  syy: {init: sxx}
  szz: {init: sxx}
  sxy: {}
  sxz: {}
  syz: {}
  b: {init: 1 / rho}
  lam: {init: rho * (vp^2 - 2 * vs^2)}
  mu: {init: rho * vs^2}
update:
  - |
    dt(vx) = b * (dxf(sxx, 4) + dyb(sxy, 4) + dzb(sxz, 4))
    dt(vy) = b * (dxb(sxy, 4) + dyf(syy, 4) + dzb(syz, 4))
    dt(vz) = b * (dxb(sxz, 4) + dyb(syz, 4) + dzf(szz, 4))
  - vx' = damp * vx; vy' = damp * vy; vz' = damp * vz
  - |
    exx = dxb(vx, 4); eyy = dyb(vy, 4); ezz = dzb(vz, 4)
    dt(sxx) = lam * (exx + eyy + ezz) + 2 * mu * exx
    dt(syy) = lam * (exx + eyy + ezz) + 2 * mu * eyy
    dt(szz) = lam * (exx + eyy + ezz) + 2 * mu * ezz
    dt(sxy) = mu * (dyf(vx, 4) + dxf(vy, 4))
    dt(sxz) = mu * (dzf(vx, 4) + dxf(vz, 4))
    dt(syz) = mu * (dzf(vy, 4) + dyf(vz, 4))
  - |
    sxx' = damp * sxx; syy' = damp * syy; szz' = damp * szz
    sxy' = damp * sxy; sxz' = damp * sxz; syz' = damp * syz
integrator: euler
steps: 200
output: {fields: [vx], formats: [png]}
