# The SIURec paper's Tables 3 and 4, and its Figures 5 to 7.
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

  first alpha 0.01: {model: SIURec, initial_alpha_u: 0.01}
  first alpha 1: {model: SIURec, initial_alpha_u: 1}
  first alpha 5: {model: SIURec, initial_alpha_u: 5}
  DirectAU:
  gamma 0.01: {model: DirectAU, gamma: 0.01}
  gamma 0.1: {model: DirectAU, gamma: 0.1}
  gamma 1: {model: DirectAU, gamma: 1}
  gamma 5: {model: DirectAU, gamma: 5}
