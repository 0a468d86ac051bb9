# A dipole's pulse meets a glass ball: Maxwell's equations on Yee's grid, in a perfectly matched layer.
# The speed of light is 1. Each E lies half a cell ahead along its own axis, and each H along the other two.
grid: {size: [96, 96, 96], spacing: [1 / nx, 1 / ny, 1 / nz], origin: -0.5}
precision: f32
params: {dt: '0.5 * min(hx, hy, hz)', layer: 0.1, strength: 150, peak: 5}
indices: {q: 2}
boundary: 0
fields:
  Ex: {}
  Ey: {}
  Ez: {}
  Hx: {}
  Hy: {}
  Hz: {}
  eps: {init: 'if((x - 0.15)^2 + y^2 + z^2 < 0.1^2, 2.25, 1)'}
  # What the layer adds to the two differences of E across it, and to those of H.
  Ax: {index: q, only: depth(x + hx / 2) > 0}
  Ay: {index: q, only: depth(y + hy / 2) > 0}
  Az: {index: q, only: depth(z + hz / 2) > 0}
  Bx: {index: q, only: depth(x) > 0}
  By: {index: q, only: depth(y) > 0}
  Bz: {index: q, only: depth(z) > 0}
define: |
  depth(s) = max(abs(s) - 0.5 + layer, 0) / layer
  decay(s) = exp(-dt * strength * depth(s)^2)
scalars:
  energy: 0.5 * integral(eps * (Ex^2 + Ey^2 + Ez^2) + Hx^2 + Hy^2 + Hz^2)
update:
  - |
    ex[q] = dxf(if(q == 0, Ey, Ez)); X[q] = decay(x + hx / 2) * (ex[q] + Ax[q]); Ax[q]' = X[q] - ex[q]
    ey[q] = dyf(if(q == 0, Ez, Ex)); Y[q] = decay(y + hy / 2) * (ey[q] + Ay[q]); Ay[q]' = Y[q] - ey[q]
    ez[q] = dzf(if(q == 0, Ex, Ey)); Z[q] = decay(z + hz / 2) * (ez[q] + Az[q]); Az[q]' = Z[q] - ez[q]
    Hx' = Hx - dt * (Y[0] - Z[1])
    Hy' = Hy - dt * (Z[0] - X[1])
    Hz' = Hz - dt * (X[0] - Y[1])
  - |
    bx[q] = dxb(if(q == 0, Hy, Hz)); X[q] = decay(x) * (bx[q] + Bx[q]); Bx[q]' = X[q] - bx[q]
    by[q] = dyb(if(q == 0, Hz, Hx)); Y[q] = decay(y) * (by[q] + By[q]); By[q]' = Y[q] - by[q]
    bz[q] = dzb(if(q == 0, Hx, Hy)); Z[q] = decay(z) * (bz[q] + Bz[q]); Bz[q]' = Z[q] - bz[q]
    Ex' = Ex + dt * (Y[0] - Z[1]) / eps
    Ey' = Ey + dt * (Z[0] - X[1]) / eps
    Ez' = Ez + dt * (X[0] - Y[1]) / eps
sources:
  - {field: Ez, at: [-0.12, 0, 0], add: 'dt * ricker(peak, 1.2 / peak) / (hx * hy * hz)'}
time: 0.62
output: {fields: [Ez], scalars: 10}
