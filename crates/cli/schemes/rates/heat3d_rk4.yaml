# The scheme of ../heat3d_rk4.yaml as a rate.
params: {n: 48, dt: 0.05}
grid: {size: [n, n, n]}
precision: f32
fields: {u: {init: sin(x)}}
update: dt(u) = laplace(u)
integrator: rk4
steps: 200
output: {fields: [u], formats: [png]}
