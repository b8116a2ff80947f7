from tfdefect.config import PRESETS, preset  # TEMPORARY
