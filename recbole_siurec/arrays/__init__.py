"""Operations on NumPy arrays and sparse matrices that know nothing of recommenders."""
