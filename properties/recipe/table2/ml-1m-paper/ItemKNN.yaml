k: 1000
shrink: 0
