# Its defaults are the authors'.
