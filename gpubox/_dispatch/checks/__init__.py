"""The input checks, for every operation and backend.

`_core/traits.py` says what can be true of a row, `faults.py` which of that is refused and in what
words, and `_checks.py` when and where that is found out.
"""

from ._checks import Checks
from ._judge import Verdict, finding_among
from ._sample import SampledLevel

__all__ = ["Checks", "SampledLevel", "Verdict", "finding_among"]
