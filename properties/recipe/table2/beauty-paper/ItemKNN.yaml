k: 100
shrink: 10
