# Sets that are fetched from their makers. RecBole's link, if it has one, is tried second.
# A file's counts are its rows, users and items.

ml-1m:
  url: https://files.grouplens.org/datasets/movielens/ml-1m.zip
  counts: {inter: [1000209, 6040, 3706]}
  terms: &grouplens >-
    MovieLens is GroupLens's: for research, with no redistribution or commercial use without their
    permission. Cite Harper and Konstan, ACM TiiS 2015. See https://grouplens.org/datasets/movielens/
ml-10m:
  url: https://files.grouplens.org/datasets/movielens/ml-10m.zip
  counts: {inter: [10000054, 69878, 10677]}
  terms: *grouplens
ml-20m:
  url: https://files.grouplens.org/datasets/movielens/ml-20m.zip
  counts: {inter: [20000263, 138493, 26744]}
  terms: *grouplens

# A folder of train.txt, valid.txt and test.txt, with a user and their items on each line.
gowalla-lightgcn:
  url: https://raw.githubusercontent.com/geon0325/LightGCNpp/a394f79a7aceb8f485f6bcb549b4865fe83f1d49/data/gowalla/
  counts:
    train.inter: [719081, 29858, 40979]
    valid.inter: [91047, 29858, 31583]
    test.inter: [217242, 29858, 38546]
  terms: >-
    Gowalla's check-ins were collected for research by Cho, Myers and Leskovec (KDD 2011); cite them.
    The split is LightGCN's (He et al., SIGIR 2020), with LightGCN++'s validation part.
yelp2018-lightgcn:
  url: https://raw.githubusercontent.com/geon0325/LightGCNpp/a394f79a7aceb8f485f6bcb549b4865fe83f1d49/data/yelp2018/
  counts:
    train.inter: [1093508, 31668, 38038]
    valid.inter: [143751, 31668, 31883]
    test.inter: [324147, 31668, 36073]
  terms: >-
    Yelp2018 comes from the Yelp Open Dataset, which is for academic use under Yelp's terms
    (https://www.yelp.com/dataset). The split is LightGCN's (He et al., SIGIR 2020), with
    LightGCN++'s validation part.
