"""Races of kcpca against the fastest other ways to get its answers: `python -m peers --help`.

    harness.py   what a race is; the timer; the search for a peer's settings
    judges.py    ways to compare two answers
    usual.py     peers from scikit-learn, and the usual few lines of NumPy
    expert.py    peers that an expert would assemble
    races/       the races, in groups
    summary.py   the tables and charts of the performance page

To add a race, write a function from rows to a contest, and list it in a group:

    def rbf(rows, gamma):
        X = rows.load()
        peer = Peer("scikit-learn", lambda: rbf_kernel(X, gamma=gamma))
        return Contest(lambda: gram(X, gamma=gamma), [peer], close())

    GROUPS = {"rbf": races("gram", rbf, {Rows("patches", 8000, 16): 5}, gamma=[0.1, 1])}

That is one race for each gamma, with a target ratio of 5.
"""
