"""The rules that assign boxes to points. Each is a module of formulas, which every backend runs.

All is in pixels. A rule has:

- `Settings`: a named tuple of one to four numbers. Each is the assigner's field of that name, or
  the `first_stride`, `second_stride` or `last_stride` of its levels.
- `SELECTION`: how a box chooses among its candidates.
- `FORCED_QUALITY`: the least that a forced point gets, so that it is trained at all.
- `search_window(xp, box, stride, settings)`: a rectangle that holds the candidates on one level.
- `is_candidate(xp, box, point, settings)`: whether a point is a candidate.
- `overlap(xp, box, other)`: with the point's predicted box, or for a static rule with its anchor.
- `matching_score(xp, pair, settings)`: the higher, the better. Minus infinity is never chosen.
- `quality(xp, pair, best_overlap, best_matching_score, settings)`: of a positive. Under `BEST`
  the two maxima are those of its box's positives; otherwise they are the pair's own.
- For `DYNAMIC`, `class_cost(xp, score, objectness)`: one class's share of `Pair.point_cost`.
"""
