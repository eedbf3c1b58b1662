import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))
from codes import stage

name, folder, *numbers = sys.argv[1:]
print(*stage(name, Path(folder), *map(int, numbers)))
