# The scheme of ../euler2d_kh.yaml as rates: MUSCL + minmod + Rusanov, SSP-RK2.
params: {n: 128, gam: 5 / 3, dt: 0.35 * hx / 3}
grid: {size: [n, n], spacing: 1 / n, origin: hx / 2}
indices: {m: 4}
define: |
  band = 0.5 * (tanh((y - 0.25) / 0.025) - tanh((y - 0.75) / 0.025))
  r0 = 1 + band; u0 = 0.5 - band; v0 = 0.01 * sin(4 * pi * x)
  density = U[0]
  minmod(a, b) = max(0, min(a, b)) + min(0, max(a, b))
  slope(q, di, dj) = minmod(q - q[-di, -dj], q[di, dj] - q)
  # Of a state w of density, velocities and pressure, in which w[a] is the velocity through the face.
  conserved(w) = if(m == 0, w[0], if(m == 3, w[3] / (gam - 1) + 0.5 * w[0] * (w[1]^2 + w[2]^2), w[0] * w[m]))
  flux(w, a) = conserved(w) * w[a] + w[3] * if(m == a, 1, if(m == 3, w[a], 0))
  speed(w, a) = abs(w[a]) + sqrt(gam * w[3] / w[0])
  rusanov(L, R, a) = 0.5 * (flux(L, a) + flux(R, a) - max(speed(L, a), speed(R, a)) * (conserved(R) - conserved(L)))
fields:
  U: {index: m, boundary: periodic, init: 'if(m == 0, r0, if(m == 1, r0 * u0, if(m == 2, r0 * v0, 2.5 / (gam - 1) + 0.5 * r0 * (u0^2 + v0^2))))'}
update: |
  p[m] = if(m == 0, U[0], if(m == 3, (gam - 1) * (U[3] - 0.5 * (U[1]^2 + U[2]^2) / U[0]), U[m] / U[0]))
  Lx[m] = p[m] + 0.5 * slope(p[m], 1, 0); Rx[m] = (p[m] - 0.5 * slope(p[m], 1, 0))[1, 0]
  Ly[m] = p[m] + 0.5 * slope(p[m], 0, 1); Ry[m] = (p[m] - 0.5 * slope(p[m], 0, 1))[0, 1]
  dt(U[m]) = -dxb(rusanov(Lx, Rx, 1)) - dyb(rusanov(Ly, Ry, 2))
integrator: ssprk2
steps: 200
output: {fields: [density], formats: [png]}
