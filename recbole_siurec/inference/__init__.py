"""Recommendations, similar items and vectors from a finished run, in the user's ids.

A request travels through these modules:

1. `recommender`, or the HTTP server, puts its arguments into a `requests.query.Query`.
2. `requests.handler` translates the query's ids and column names into indices and `rules`.
3. `batch_recommender` has one of the `scorers` score the users, and `picking` applies the rules.
4. The handler turns the picks into columns of ids, which become a DataFrame, a file or JSON.
"""
