"""The chaos drill shares its mixed work with the soak, which is in bench/."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[3]))
