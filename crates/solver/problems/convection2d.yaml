# A cavity heated from the side: buoyant flow by projection, with implicit diffusion, to its steady state.
#
# The units are the width and the time in which heat diffuses across it. Try:  --set params.ra=1e5
grid: {size: [64, 64], spacing: [1 / nx, 1 / ny], origin: [hx / 2, hy / 2]}
params: {ra: 1e4, pr: 0.71}
fields:
  T: {init: 0.5, boundary: {xmin: {value: 1}, xmax: {value: 0}, y: symmetric}}
  # Each velocity lies half a cell ahead of its node, so the last one lies on the wall.
  u: {boundary: {x: 0, y: antisymmetric}}
  v: {boundary: {x: antisymmetric, y: 0}}
  p: {boundary: symmetric}
  phi: {boundary: symmetric}                # the change in pressure
define: |
  free_u = i < nx - 1; free_v = j < ny - 1
  # What the flow carries of q, which lies half a cell towards (di, dj), out of its cell.
  carried(q, di, dj) = (dxb((u + u[di, dj]) * (q + q[1, 0])) + dyb((v + v[di, dj]) * (q + q[0, 1]))) / 4
  buoyancy = ra * pr * ((T + T[0, 1]) / 2 - 0.5)
  divergence = dxb(u) + dyb(v)
scalars:
  dt: min(0.01, 0.5 / sqrt(1 + abs(ra) * pr), min(pr, 1) / (1 + maximum(u^2 + v^2)))
  nusselt: total(if(i == 0, -dxb(T), 0)) / ny
  unsteadiness: mean(abs(laplace(T) - carried(T, 0, 0)))
update:
  - solve: T - dt * laplace(T) = T - dt * carried(T, 0, 0)
    for: T
  - solve: u - dt * pr * free_u * laplace(free_u * u) = free_u * (u - dt * (carried(u, 1, 0) + dxf(p)))
    for: u
  - solve: v - dt * pr * free_v * laplace(free_v * v) = free_v * (v - dt * (carried(v, 0, 1) + dyf(p) - buoyancy))
    for: v
  - solve: laplace(phi) = divergence / dt
    for: phi
    tolerance: 1e-3
  - |
    u' = u - dt * dxf(phi)
    v' = v - dt * dyf(phi)
    p' = p + phi - pr * divergence
until: unsteadiness < 1e-3
time: 5
output: {fields: [T, u, v], scalars: 10}
