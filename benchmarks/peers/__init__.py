"""Comparisons with other libraries, in accuracy and in the time to reach it.

Each side is a module with ``train(task, settings, lengths, watch)``. It trains on ``task.X`` and
``task.groups``, and calls ``watch.record`` at each length. A side that reads raw rows in its own
way also has ``prepare(task)``. The peers are no dependencies: one that is missing is skipped.
"""
