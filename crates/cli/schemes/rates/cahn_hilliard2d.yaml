# The scheme of ../cahn_hilliard2d.yaml as a rate.
params: {n: 128, kappa: 1, dt: 0.01}
grid: {size: [n, n]}
fields:
  c: {init: 0.1 + 0.05 * sin(43758.5453 * sin(12.9898 * i + 78.233 * j)), boundary: periodic}
update: |
  mu = c^3 - c - kappa * laplace(c)
  dt(c) = laplace(mu)
integrator: euler
steps: 1000
output: {fields: [c], formats: [png]}
