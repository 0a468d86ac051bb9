# The scheme of ../burgers2d_rk3.yaml as a rate: MUSCL + minmod + Godunov flux, SSP-RK3.
params: {n: 128, dt: 0.25 * hx / 1.5}
grid: {size: [n, n], spacing: 1 / n, origin: hx / 2}
define: |
  minmod(a, b) = max(0, min(a, b)) + min(0, max(a, b))
  slope(di, dj) = minmod(u - u[-di, -dj], u[di, dj] - u)
  godunov(left, right) = 0.5 * max(max(left, 0)^2, min(right, 0)^2)
  flux(di, dj) = godunov(u + 0.5 * slope(di, dj), (u - 0.5 * slope(di, dj))[di, dj])
fields:
  u: {init: 0.5 + sin(2 * pi * (x + y)), boundary: periodic}
update: dt(u) = -dxb(flux(1, 0)) - dyb(flux(0, 1))
integrator: ssprk3
steps: 300
output: {fields: [u], formats: [png]}
