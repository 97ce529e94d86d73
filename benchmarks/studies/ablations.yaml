# The SIURec paper's Tables 3 and 4, and its Figures 5 to 7.
# Every row keeps the settings that were tuned for the full model with two layers, which favours it.
dataset: beauty-paper
recipe: table2
models:
  SIURec:
  FSI: {model: SIURec, variant: FSI}
  CSI: {model: SIURec, variant: CSI}
  UU: {model: SIURec, variant: UU}
  CW: {model: SIURec, variant: CW}
  AO: {model: SIURec, variant: AO}

  3 layers: {model: SIURec, n_layers: 3}
  4 layers: {model: SIURec, n_layers: 4}
  5 layers: {model: SIURec, n_layers: 5}

  DirectAU:
sweeps:
  initial_alpha_u: {model: SIURec, values: [0.01, 0.1, 1, 5]}
  gamma: {model: DirectAU, values: [0.01, 0.1, 1, 5]}
