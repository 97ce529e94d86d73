datasets: [tiny.csv]
tune: {max_evals: 2}
reference: a+
sweeps: {train_noise: [0.5]}
models: {a+: {model: RP3beta}, a++: {model: Pop}}
